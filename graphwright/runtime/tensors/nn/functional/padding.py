"""Padding and cropping the last axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.ir import Value, dims, guards, op
from graphwright.ir.types import INT64
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import (
    Symbolic,
    as_dim,
    integers,
    maximum,
    minimum,
    scalar,
)
from graphwright.runtime.tensors.nn.functional.arguments import choice

__all__ = ["pad"]

PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _check_borders(x: Value, pad: Sequence[Any], mode: str) -> None:
    if x.rank - len(pad) // 2 not in (1, 2):
        raise TorchError(f"{mode} padding must leave out just the channels, and perhaps the batch")
    for index, amount in enumerate(map(as_dim, pad)):
        if amount is not None and mode != "replicate":
            least = amount + (mode == "reflect")
            guards.no_less(x.shape[-1 - index // 2], least, f"for this {mode} padding, a size")


@lowered
def pad(input: Value, pad: Sequence[Any], mode: str = "constant", value: Any = None) -> Value:
    """``pad`` holds the start and the end of the last axis, then of the one before, and so on."""
    if len(pad) % 2 or len(pad) > 2 * input.rank:
        raise TorchError(f"pad needs two amounts for each of up to {input.rank} axes")
    is_zero = value is None or (isinstance(value, int | float) and value == 0)
    if choice(mode, PAD_MODES, "mode") != "constant":
        if not is_zero:
            raise TorchError(f"{mode} padding takes no value")
        _check_borders(input, pad, mode)
    given = [Symbolic(scalar(a, INT64)) if isinstance(a, Value) else a for a in pad]
    given += [0] * (2 * input.rank - len(pad))
    amounts = given[-2::-2] + given[::-2]
    may_crop = any(a is None or not dims.at_least(a, 0) for a in map(as_dim, amounts))
    if may_crop and mode in ("reflect", "replicate"):
        # torch takes these borders from the whole input, where the IR would crop it first.
        grown = op.Pad(input, integers([maximum(a, 0) for a in amounts]), mode=PAD_MODES[mode])
        return op.Pad(grown, integers([minimum(a, 0) for a in amounts]))
    fill = None if is_zero else scalar(value, input.dtype)
    return op.Pad(input, integers(amounts), fill, mode=PAD_MODES[mode])
