"""Sorting items into bins, and counting them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphwright.ir import Value, dims, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.binning import bin_totals, data_range
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, FLOAT64, INT32, INT64
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import flat, lowered, promote
from graphwright.runtime.tensors.core.numbers import integers, maximum, number
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.pointwise.support import numeric, require_float

__all__ = ["bincount", "bucketize", "histc", "histogram", "histogramdd", "searchsorted"]


class Histogram(NamedTuple):
    hist: Any
    bin_edges: Any


@lowered
def searchsorted(
    sorted_sequence: Value,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    if side not in (None, "left", "right") or (side == "left" and right):
        raise TorchError(f"searchsorted cannot take side={side!r} with right={right}")
    bounds, x = map(numeric, promote(sorted_sequence, input))
    if sorter is not None:
        bounds = op.GatherElements(bounds, sorter, axis=-1)
    places = op.SearchSorted(bounds, x, right=bool(right) or side == "right")
    return cast(places, INT32 if out_int32 else INT64)


def bucketize(input: Any, boundaries: Tensor, **keywords: Any) -> Any:
    if boundaries.ndim != 1:
        raise TorchError(f"the boundaries must be a vector, but have {boundaries.ndim} axes")
    return searchsorted(boundaries, input, **keywords)


@method()
@lowered
def bincount(input: Value, weights: Value | None = None, minlength: Any = 0) -> Value:
    if input.dtype.kind not in "iu" or (isinstance(minlength, int) and minlength < 0):
        raise TorchError("bincount needs integers, and a minlength that is not negative")
    if weights is not None and weights.dtype != FLOAT32:
        weights = cast(weights, FLOAT64)
    if isinstance(minlength, int):
        return op.BinCount(input, weights, minlength=minlength)
    counts = op.BinCount(input, weights)
    lacking = maximum(number(minlength) - number(counts.shape[0]), 0)
    return op.Pad(counts, integers([0, lacking]))


def _fixed_range(low: Any, high: Any) -> tuple[float, float]:
    if not all(isinstance(bound, int | float) for bound in (low, high)):
        raise unsupported("the range of a histogram must be known while tracing")
    if not -math.inf < low <= high < math.inf:
        raise TorchError(f"a histogram cannot have the range [{low}, {high}]")
    return float(low), float(high)


def _fixed_count(bins: Any) -> int:
    if not isinstance(bins, int):
        raise unsupported("the number of bins must be known while tracing")
    if bins < 1:
        raise TorchError(f"a histogram needs at least one bin, not {bins}")
    return bins


@method()
@lowered
def histc(input: Value, bins: int = 100, min: float = 0, max: float = 0) -> Value:
    low, high = _fixed_range(min, max)
    return op.Histogram(require_float(input, "histc"), bins=_fixed_count(bins), low=low, high=high)


def _even_edges(items: Value, bins: int, bounds: Sequence[Any] | None) -> Value:
    """As ``linspace`` does, this counts the second half of the steps from the end."""
    if bounds is None:
        low, high = data_range(items, 0.5)
        if not dims.at_least(items.shape[0], 1):
            shift = cast(op.Equal(items.shape[0], 0), items.dtype) * 0.5
            low, high = low + shift, high + shift
    else:
        first, last = _fixed_range(*bounds)
        margin = 0.5 * (first == last)
        low, high = as_value(first - margin, items.dtype), as_value(last + margin, items.dtype)
    # In float64, each edge is rounded once, as by torch's fused multiply-add.
    step, steps = cast((high - low) / _fixed_count(bins), FLOAT64), np.arange(bins + 1.0)
    ahead, back = cast(low, FLOAT64) + step * steps, cast(high, FLOAT64) - step * steps[::-1].copy()
    return cast(op.Where(steps < (bins + 1) // 2, ahead, back), items.dtype)


def _histogram(
    columns: Sequence[Value], bins: Sequence[Any], bounds: Any, weight: Value | None, density: bool
) -> Histogram:
    """Each of ``columns`` holds one coordinate of all the points."""
    dtype = require_float(columns[0], "a histogram").dtype
    if len(bins) != len(columns) or (bounds is not None and len(bounds) != 2 * len(columns)):
        raise TorchError(f"a histogram of {len(columns)} coordinates needs bins for each of them")
    places, inside, volumes, all_edges = as_value(0), as_value(True), as_value(1, dtype), []
    for index, (items, edges) in enumerate(zip(columns, bins)):
        if not isinstance(edges, Value):
            edges = _even_edges(items, edges, bounds and bounds[2 * index : 2 * index + 2])
        count = guards.no_less(edges.shape[0] - 1, 1, "the number of bins")
        found = op.SearchSorted(edges, items, right=True)
        inside = inside & (found > 0) & (items <= op.Gather(edges, -1))
        places = places * count + op.Min(op.Max(found - 1, 0), count - 1)
        widths = op.Gather(edges, counting(count) + 1) - op.Gather(edges, counting(count))
        volumes = op.Unsqueeze(volumes, [-1]) * widths
        all_edges.append(edges)
    amounts = cast(inside, dtype) if weight is None else op.Where(inside, flat(weight), 0)
    totals = bin_totals(places, amounts, dims.product(volumes.shape))
    totals = op.Reshape(totals, list(volumes.shape))
    return Histogram(totals / op.ReduceSum(totals) / volumes if density else totals, all_edges)


@method()
@lowered
def histogram(
    input: Value,
    bins: Any = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Value | None = None,
    density: bool = False,
) -> Histogram:
    totals, [edges] = _histogram([flat(input)], [bins], range, weight, density)
    return Histogram(totals, edges)


@lowered
def histogramdd(
    input: Value,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Value | None = None,
    density: bool = False,
) -> Histogram:
    guards.no_less(input.rank, 2, "the rank of the input")
    if not isinstance(count := input.shape[-1], int):
        raise unsupported("the number of coordinates must be known while tracing")
    columns = [flat(op.Gather(input, int(index), axis=-1)) for index in np.arange(count)]
    each = bins if isinstance(bins, list | tuple) else [bins] * count
    totals, edges = _histogram(columns, each, range, weight, density)
    return Histogram(totals, tuple(edges))
