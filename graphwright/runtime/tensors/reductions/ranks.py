"""Statistics that follow from the order of the items: running extremes, quantiles and runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from graphwright.ir import Value, dims, guards, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.binning import count_true
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast, with_size
from graphwright.ir.ops.selection import runs
from graphwright.ir.types import INT32, INT64, is_float
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import flat
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.nn.functional.arguments import choice
from graphwright.runtime.tensors.pointwise.support import numeric, require_float
from graphwright.runtime.tensors.reductions.ordering import Found
from graphwright.runtime.tensors.reductions.support import on_axis, one_axis, reduction

__all__ = [
    "cummax", "cummin", "mode", "nanmedian", "nanquantile", "quantile", "unique_consecutive",
]  # fmt: skip


@reduction
def cummax(input: Value, dim: int) -> Found:
    return on_axis(lambda x, axis: Found(*op.CumMax(x, axis=axis)), input, dim)


@reduction
def cummin(input: Value, dim: int) -> Found:
    return on_axis(lambda x, axis: Found(*op.CumMin(x, axis=axis)), input, dim)


def _ascending(x: Value) -> list[Value]:
    return op.TopK(x, [x.shape[-1]], axis=-1, largest=False)


def _sorted_rows(x: Value) -> tuple[Value, Value]:
    """The stable order of each row with its NaNs last, and how many of its items are numbers.

    No NaN is compared, since ONNX leaves their order open.
    """
    if not is_float(x.dtype):
        count = op.Expand(x.shape[-1], list(with_size(x.shape, -1, 1)))
        return _ascending(numeric(x))[1], count
    is_nan = op.IsNaN(x)
    order = _ascending(op.Where(is_nan, math.inf, x))[1]
    nans_last = _ascending(op.GatherElements(cast(is_nan, INT32), order, axis=-1))[1]
    return op.GatherElements(order, nans_last, axis=-1), op.ReduceSum(cast(~is_nan, INT64), [-1])


def _one_of_each_row(
    choose: Callable[[Value, Value, Value], Value], input: Value, dim: int, keepdim: bool
) -> Found:
    """``choose`` is given the rows and what ``_sorted_rows`` finds, and picks a rank in each."""

    def along(x: Value, axis: int) -> Found:
        guards.no_less(x.shape[axis], 1, "the size of the axis")
        rows = move_axis(x, axis, -1)
        order, count = _sorted_rows(rows)
        index = op.GatherElements(order, choose(rows, order, count), axis=-1)
        found = op.GatherElements(rows, index, axis=-1), index
        return Found(*(move_axis(y, -1, axis) if keepdim else op.Squeeze(y, [-1]) for y in found))

    return on_axis(along, input, dim)


@reduction
def nanmedian(input: Value, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle numbers, or NaN if there is none."""
    if dim is not None:
        return _one_of_each_row(lambda _, __, count: (count - 1) / 2, input, dim, keepdim)
    items = flat(input)
    if is_float(input.dtype):
        items = op.Pad(items, [0, 1], input.dtype.type(math.nan))
    return _one_of_each_row(lambda _, __, count: (count - 1) / 2, items, 0, False).values


@reduction
def mode(input: Value, dim: int = -1, keepdim: bool = False) -> Found:
    """The least of the most frequent items, and the last place that holds it."""

    def end_of_longest_run(rows: Value, order: Value, _: Value) -> Value:
        items = op.GatherElements(numeric(rows), order, axis=-1)
        return op.ArgMax(counting(rows.shape[-1]) - op.SearchSorted(items, items), axis=-1)

    return _one_of_each_row(end_of_longest_run, input, dim, keepdim)


def _quantile(
    input: Value, q: Any, dim: int | None, keepdim: bool, interpolation: str, skips_nans: bool
) -> Value:
    roundings = {"lower": op.Floor, "higher": op.Ceil, "nearest": op.Round}
    choice(interpolation, ("linear", "midpoint", *roundings), "interpolation")
    if isinstance(q, int | float) and not 0 <= q <= 1:
        raise TorchError(f"a quantile must lie between 0 and 1, not {q}")
    q = scalar(q, require_float(input, "a quantile").dtype)
    guards.no_less(1, q.rank, "the rank that the quantiles may have")
    if q.known is None or not ((q.known >= 0) & (q.known <= 1)).all():
        outside = count_true(~((q >= 0) & (q <= 1)))
        op.Check(op.Equal(outside, 0), message="a quantile must lie between 0 and 1")
    axes = list(range(input.rank)) if dim is None or not input.rank else [one_axis(dim, input.rank)]
    rows = move_axis(input, axes[0], -1) if len(axes) == 1 else flat(input)
    size = guards.no_less(rows.shape[-1], 1, "the size of the axis")
    order, count = _sorted_rows(rows)
    ranks = flat(q) * cast(op.Max(count - 1, 0), q.dtype)
    if not skips_nans:
        ranks = op.Where(count < size, scalar(size - 1, q.dtype), ranks)

    def ranked(rounding: Callable[[Value], Value]) -> Value:
        places = op.GatherElements(order, cast(rounding(ranks), INT64), axis=-1)
        return op.GatherElements(rows, places, axis=-1)

    y = ranked(roundings.get(interpolation, op.Floor))
    if interpolation not in roundings:
        above = ranked(op.Ceil)
        share = ranks - op.Floor(ranks) if interpolation == "linear" else scalar(0.5, q.dtype)
        y = op.Where(share < 0.5, y + share * (above - y), above - (above - y) * (1 - share))
    sizes = [1 if i in axes else n for i, n in enumerate(input.shape) if keepdim or i not in axes]
    return op.Reshape(move_axis(y, -1, 0), [*q.shape, *sizes])


@reduction
def quantile(
    input: Value, q: Any, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Value:
    return _quantile(input, q, dim, keepdim, interpolation, skips_nans=False)


@reduction
def nanquantile(
    input: Value, q: Any, dim: Any = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Value:
    return _quantile(input, q, dim, keepdim, interpolation, skips_nans=True)


@reduction
def unique_consecutive(
    input: Value, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    is_flat = dim is None or not input.rank
    x, axis = (flat(input), 0) if is_flat else (input, one_axis(dim, input.rank))
    width = dims.product(with_size(x.shape, axis))
    starts, inverse, counts = runs(
        op.Reshape(move_axis(numeric(x), axis, 0), [x.shape[axis], width])
    )
    if is_flat:
        inverse = op.Reshape(inverse, list(input.shape))
    values = op.Gather(x, starts, axis=axis)
    extras = [inverse] * return_inverse + [counts] * return_counts
    return (values, *extras) if extras else values
