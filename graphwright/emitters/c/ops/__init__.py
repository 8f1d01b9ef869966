"""The spellings of the primitive ops, by family. Importing them registers them."""

from graphwright.emitters.c.ops import (
    control,
    elementwise,
    indexing,
    layout,
    randomness,
    reductions,
    signal,
    sizes,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "layout",
    "randomness",
    "reductions",
    "signal",
    "sizes",
]
