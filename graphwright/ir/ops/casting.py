"""Changes of dtype."""

from __future__ import annotations

from typing import Any

from graphwright.ir.dims import Dim
from graphwright.ir.ops.rules import mapped, same_shape
from graphwright.ir.registry import primitive
from graphwright.ir.types import BOOL, Array, DType


def _cast_dim(item: Dim, to: DType, **_: Any) -> Dim | None:
    if isinstance(item, int):
        return bool(item) if to == BOOL else int(item)
    return item if to.itemsize >= 4 else None


@primitive(
    "Cast",
    shape=same_shape,
    dtype=lambda _, to, **__: to,
    contents=mapped(_cast_dim),
    elementwise=True,
    exact=True,
)
def cast(x: Array, *, to: DType) -> Array:
    """Floats are truncated towards zero, and integers wrap."""
    return x.astype(to)
