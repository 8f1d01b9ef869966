"""Index arithmetic for decompositions that gather or scatter items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.ir.builder import as_value, op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, item_count
from graphwright.ir.types import INT64


def counting(count: Any) -> Value:
    """0, 1, 2 and so on, below a dim or an int64 scalar."""
    return op.Range(0, count, 1)


def as_scalar(x: Value) -> Value:
    """A one-item value without its axes."""
    return x if x.has_rank and x.rank == 0 else op.Reshape(x, [])


def as_dim(size: Value) -> Dim:
    """A one-item integer as a dim. One that depends on data becomes the length of a range."""
    return size.dims[0] if size.dims else counting(cast(as_scalar(size), INT64)).shape[0]


def as_dims(sizes: Value) -> list[Dim]:
    """``as_dim`` of each item of a list."""
    return sizes.dims or [as_dim(op.Gather(sizes, index)) for index in range(item_count(sizes))]


def clamped(x: Value, low: Any, high: Any) -> Value:
    """``x`` within bounds that may be dims. Where they cross, ``high`` wins."""
    return op.Min(op.Max(x, low), high)


def tap_positions(count: Dim, width: Dim, stride: int, dilation: int, before: Dim = 0) -> Value:
    """Where each tap of each window lies along one axis, with the shape (count, width)."""
    starts = counting(count) * stride - before
    return op.Unsqueeze(starts, [1]) + counting(width) * dilation


def on_axis(positions: Value, axis: int, count: int) -> Value:
    """One of ``count`` axes' tap positions, shaped to broadcast as (*window, *tap)."""
    others = [index for index in range(2 * count) if index % count != axis]
    return op.Unsqueeze(positions, others) if others else positions


def flat_positions(positions: Sequence[Value], sizes: Sequence[Dim]) -> Value:
    """Row-major offsets from the positions along each axis, which broadcast together."""
    flat = positions[0]
    for position, size in zip(positions[1:], sizes[1:]):
        flat = flat * size + position
    return flat


def zeros(shape: Sequence[Dim], like: Value) -> Value:
    return op.ConstantOfShape(list(shape), value=like.dtype.type(0))


def true_positions(mask: Value) -> Value:
    """The indices at which a vector is true."""
    return op.Squeeze(op.NonZero(mask), [0])


def sorting_order(keys: Value, *, descending: bool = False) -> Value:
    """The indices that sort a vector, and keep equal items in their order."""
    return op.TopK(keys, as_value([keys.shape[0]], near=[keys]), largest=descending)[1]
