"""Finding the bin of each item, and counting the items of each bin."""

from __future__ import annotations

from typing import Any

from graphwright.ir import dims, guards
from graphwright.ir.builder import as_value, op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Shape


def _found_shape(bounds: Value, x: Value, **_: Any) -> Shape:
    guards.no_less(bounds.rank, 1, "the rank of the boundaries")
    if bounds.rank > 1:
        guards.same_sizes(x.shape[:-1], bounds.shape[:-1], "the leading axes of the items")
    return x.shape


@composite("SearchSorted", shape=_found_shape, dtype=INT64, alike=(0, 1), untrained=(0,))
def search_sorted(bounds: Value, x: Value, *, right: bool = False) -> Value:
    """How many ``bounds`` lie below each item, or with ``right`` not above it. NaN comes last.

    ``bounds`` is one sorted vector, or one for each row of ``x``. The search is torch's bisection.
    """
    size = bounds.shape[-1]
    pick = op.Gather if bounds.rank == 1 else op.GatherElements

    def bisect(start: Value, end: Value) -> list[Value]:
        middle = (start + end) / 2
        bound = pick(bounds, op.Min(middle, size - 1), axis=bounds.rank - 1)
        is_before = (bound > x if right else bound >= x) | (start >= end)
        return [op.Where(is_before, start, middle + 1), op.Where(is_before, middle, end)]

    span = [op.Expand(as_value(edge), list(x.shape)) for edge in (0, size)]
    if isinstance(size, int):
        for _ in range(size.bit_length()):
            span = bisect(*span)
        return span[0]

    def step(_: Value, __: Value, width: Value, *span: Value) -> list[Value]:
        return [width > 1, width / 2, *bisect(*span)]

    return control.loop(None, op.Greater(size, 0), [size, *span], step)[1]


def bin_totals(places: Value, amounts: Any, count: Dim | Value) -> Value:
    """The sum of ``amounts``, a vector or a scalar, at each of ``count`` places."""
    amounts = op.Expand(as_value(amounts), list(places.shape))
    shape = count if isinstance(count, Value) else [count]
    blank = op.ConstantOfShape(shape, value=amounts.dtype.type(0))
    return op.ScatterElements(blank, places, amounts, reduction="add")


def count_true(mask: Value) -> Value:
    return op.ReduceSum(cast(mask, INT64), keepdims=False)


def _counted_shape(x: Value, weights: Value | None, **_: Any) -> Shape:
    guards.same(x.rank, 1, "the rank of the input")
    if weights is not None:
        guards.same_sizes(weights.shape, x.shape, "the weights")
    return (dims.fresh(),)


@composite(
    "BinCount",
    shape=_counted_shape,
    dtype=lambda _, weights, **__: INT64 if weights is None else weights.dtype,
    sizes=(0,),
)
def bin_count(x: Value, weights: Value | None = None, *, minlength: int = 0) -> Value:
    """How often each number from 0 up occurs, or the sum of its weights."""
    x = cast(x, INT64)
    op.Check(op.Equal(count_true(x < 0), 0), message="bincount takes no negative numbers")
    count = op.ReduceMax(op.Concat(x + 1, [minlength], axis=0))
    return bin_totals(x, 1 if weights is None else weights, count)


def data_range(x: Value, margin: float) -> tuple[Value, Value]:
    """The least and the largest item of a vector, moved apart by ``margin`` if they are equal.

    A vector with no items counts as a zero.
    """
    is_unbounded = op.IsNaN(x) | op.IsInf(x)
    op.Check(op.Equal(count_true(is_unbounded), 0), message="the range of the items is not finite")
    if not dims.at_least(x.shape[0], 1):
        x = op.Pad(x, [0, dims.maximum(1 - x.shape[0], 0)])
    low, high = op.ReduceMin(x, keepdims=False), op.ReduceMax(x, keepdims=False)
    gap = cast(op.Equal(low, high), x.dtype) * margin
    return low - gap, high + gap


@composite("Histogram", shape=lambda _, bins, **__: (bins,))
def histogram(x: Value, *, bins: int, low: float = 0.0, high: float = 0.0) -> Value:
    """torch's ``histc``: the counts in equal bins. Equal bounds stand for the range of the items.

    The last bin includes ``high``. Items outside the bounds, and NaNs, are not counted.
    """
    items = widened(op.Reshape(x, [dims.product(x.shape)]))
    given = (as_value(bound, items.dtype) for bound in (low, high))
    first, last = data_range(items, 1) if low == high else given
    inside = (items >= first) & (items <= last)
    places = cast(op.Where(inside, (items - first) * bins / (last - first), 0), INT64)
    return cast(bin_totals(op.Min(places, bins - 1), cast(inside, INT64), bins), x.dtype)
