"""Pooling over regions of interest, in a loop, since the work for one depends on its corners."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops import windows
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import (
    clamped,
    counting,
)
from graphwright.ir.ops.rules import cast, check_choice, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Ints, Shape


def _regions_shape(x: Value, rois: Value, columns: int, bins: Ints) -> Shape:
    guards.same(rois.rank, 2, "the rank of the regions")
    guards.same(rois.shape[1], columns, "the size of a region")
    guards.same(len(bins), 2, "the number of pooled axes")
    guards.no_less(min(bins), 1, "a pooled size")
    return (rois.shape[0], windows.input_shape(x, 2)[1], *bins)


def _aligned_shape(x: Value, rois: Value, batch_indices: Value, **attrs: Any) -> Shape:
    transform = attrs["coordinate_transformation_mode"]
    check_choice("mode", attrs["mode"], ("avg", "max"))
    check_choice("coordinate_transformation_mode", transform, ("half_pixel", "output_half_pixel"))
    shape = _regions_shape(x, rois, 4, (attrs["output_height"], attrs["output_width"]))
    guards.same(dims.product(batch_indices.shape), shape[0], "the number of batch indices")
    return shape


def _samples(
    start: Value, extent: Value, bins: int, ratio: int, size: Dim
) -> list[tuple[Value, Value]]:
    """The indices and weights, as (bin, sample), on each side of a region's samples on one axis."""
    step = extent / bins
    count: Any = ratio if ratio > 0 else op.Max(op.Ceil(step), 1)
    within = cast(counting(ratio if ratio > 0 else cast(count, INT64)), step.dtype)
    edges = start + cast(counting(bins), step.dtype) * step
    position = op.Unsqueeze(edges, [1]) + (within + 0.5) * step / count
    counts = (position >= -1) & (position <= size)
    if ratio <= 0:
        counts = counts & (step > 0)
    position = op.Where(counts, clamped(position, 0, size - 1), 0)
    below = op.Floor(position)
    index, share = cast(below, INT64), position - below
    return [(index, op.Where(counts, 1 - share, 0)), (op.Min(index + 1, size - 1), share)]


@composite("RoiAlign", shape=_aligned_shape, alike=(0, 1), untrained=(1, 2))
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    mode: str = "avg",
    coordinate_transformation_mode: str = "half_pixel",
) -> Value:
    """As in ONNX Runtime, "max" takes the largest weighted neighbour, not interpolated sample."""
    batch, channels, height, width = x.shape
    pixels = op.Transpose(widened(x), perm=(0, 2, 3, 1))
    pixels = op.Reshape(pixels, [batch * height * width, channels])
    is_centred = coordinate_transformation_mode == "half_pixel"
    corners = widened(rois) * spatial_scale
    starts, ends = op.Split(corners - 0.5 if is_centred else corners, [2, 2], axis=1)
    extents = ends - starts if is_centred else op.Max(ends - starts, 1)
    first_rows = cast(batch_indices, INT64) * height
    combine, reduce = (op.Add, op.ReduceMean) if mode == "avg" else (op.Max, op.ReduceMax)

    def pool(region: Value, going: Value) -> list[Value]:
        start, extent = op.Gather(starts, region), op.Gather(extents, region)
        across, down = (
            _samples(op.Gather(start, axis), op.Gather(extent, axis), bins, sampling_ratio, size)
            for axis, (bins, size) in enumerate([(output_width, width), (output_height, height)])
        )
        first_row, terms = op.Gather(first_rows, region), []
        for (row, row_share), (column, column_share) in itertools.product(down, across):
            places = op.Unsqueeze((first_row + row) * width, [2, 3]) + column
            share = op.Unsqueeze(row_share, [2, 3]) * column_share
            terms.append(op.Gather(pixels, places) * op.Unsqueeze(share, [4]))
        return [going, reduce(functools.reduce(combine, terms), [1, 3], keepdims=False)]

    (y,) = loop(rois.shape[0], None, [], pool)
    y = op.Reshape(y, [rois.shape[0], output_height, output_width, channels])
    return cast(op.Transpose(y, perm=(0, 3, 1, 2)), x.dtype)


def _bin_maxima(x: Value, first: Value, last: Value, bins: int, axis: int) -> tuple[Value, Value]:
    """The maxima of bins that cover ``first`` to ``last`` on an axis, and which bins hold items."""
    size = x.shape[axis]
    edges = cast(counting(bins + 1), first.dtype) * (op.Max(last - first + 1, 1) / bins)
    bounds = op.Floor(op.Slice(edges, [0], [bins])), op.Ceil(op.Slice(edges, [1], [bins + 1]))
    start, end = (cast(clamped(bound + first, 0, size), INT64) for bound in bounds)
    longest = op.Max(op.ReduceMax(end - start, keepdims=False), 1)
    taps = op.Min(op.Unsqueeze(start, [1]) + counting(longest), op.Unsqueeze(end - 1, [1]))
    items = op.Gather(x, op.Max(taps, 0), axis=axis)
    return op.ReduceMax(items, [axis + 1], keepdims=False), end > start


@composite(
    "MaxRoiPool",
    shape=lambda x, rois, pooled_shape, **_: _regions_shape(x, rois, 5, pooled_shape),
    alike=(0, 1),
    untrained=(1,),
)
def max_roi_pool(x: Value, rois: Value, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Value:
    """Corners are rounded to pixels, halves away from zero. An empty bin gives 0."""
    images, corners = op.Split(widened(rois), [1, 4], axis=1)
    images, corners = cast(op.Squeeze(images, [1]), INT64), corners * spatial_scale
    corners = op.Sign(corners) * op.Floor(op.Abs(corners) + 0.5)

    def pool(region: Value, going: Value) -> list[Value]:
        box = op.Gather(corners, region)
        left, top, right, bottom = (op.Gather(box, index) for index in range(4))
        y = op.Gather(x, op.Gather(images, region))
        y, has_rows = _bin_maxima(y, top, bottom, pooled_shape[0], 1)
        y, has_columns = _bin_maxima(y, left, right, pooled_shape[1], 2)
        return [going, op.Where(op.Unsqueeze(has_rows, [1]) & has_columns, y, 0)]

    (y,) = loop(rois.shape[0], None, [], pool)
    return op.Reshape(y, [rois.shape[0], x.shape[1], *pooled_shape])
