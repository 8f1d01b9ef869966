"""Layers that only move items."""

from __future__ import annotations

from itertools import pairwise

from graphwright.errors import ModelError
from graphwright.frontends.caffe.layers.linear import flattened_from
from graphwright.frontends.caffe.prototxt import Message, get
from graphwright.frontends.caffe.registry import (
    Call,
    converter,
    image_shape,
    positive,
    refuse_unknown,
)
from graphwright.ir import Dim, Value, dims, guards, op
from graphwright.ir.guards import axis_index
from graphwright.ir.ops.axes import transposed
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64, Ints


def _axis(x: Value, axis: int | None, old: int | None) -> int:
    """The axis of a Concat or a Slice, which has an older name too."""
    if axis is not None and old is not None:
        raise ModelError("its axis is given under both its names")
    return axis_index(next((n for n in (axis, old) if n is not None), 1), x.rank)


def _sizes(shape: Message) -> Ints:
    refuse_unknown(shape, ["dim"], "shape.")
    return get(shape, "dim", Ints)


@converter("Split")
def split(call: Call, x: Value) -> list[Value]:
    return [x] * len(call.layer.tops)


@converter("Concat", "concat_param")
def concat(
    call: Call, x: Value, *others: Value, axis: int | None = None, concat_dim: int | None = None
) -> Value:
    if concat_dim not in (None, 1):
        call.opencv_differs = "concat_dim"
    return op.Concat(x, *others, axis=_axis(x, axis, concat_dim))


@converter("Slice", "slice_param")
def slices(
    call: Call,
    x: Value,
    *,
    axis: int | None = None,
    slice_dim: int | None = None,
    slice_point: Ints = (),
) -> list[Value]:
    along, count = _axis(x, axis, slice_dim), len(call.layer.tops)
    if slice_dim not in (None, 1):
        call.opencv_differs = "slice_dim"
    if not slice_point:
        return op.Split(x, [x.shape[along] // count] * count, axis=along)
    if len(slice_point) != count - 1 or any(a >= b for a, b in pairwise([0, *slice_point])):
        raise ModelError("it needs one slice_point fewer than tops, in rising order")
    ends: list[Dim] = [0, *slice_point, x.shape[along]]
    return op.Split(x, [end - start for start, end in pairwise(ends)], axis=along)


@converter("Crop", "crop_param")
def crop(call: Call, x: Value, like: Value, *, axis: int = 2, offset: Ints = ()) -> Value:
    first = axis_index(axis, x.rank)
    guards.same(like.rank, x.rank, "the rank of its second bottom")
    axes, sizes = list(range(first, x.rank)), like.shape[first:]
    if len(offset) not in (0, 1, len(axes)) or min(offset, default=0) < 0:
        raise ModelError(f"it needs one offset or {len(axes)}, and none below 0")
    starts = list(offset) if len(offset) > 1 else list(offset or [0]) * len(axes)
    ends = [start + size for start, size in zip(starts, sizes)]
    for index, end in zip(axes, ends):
        guards.no_less(x.shape[index], end, f"axis {index} of its first bottom")
    y, shape = op.Slice(x, starts, ends, axes), (*x.shape[:first], *sizes)
    # A slice past the end would be short. With free sizes, the Reshape refuses that.
    return y if y.shape == shape else op.Reshape(y, list(shape))


@converter("Flatten", "flatten_param")
def flatten(call: Call, x: Value, *, axis: int = 1, end_axis: int = -1) -> Value:
    start, end = axis_index(axis, x.rank), axis_index(end_axis, x.rank) + 1
    if start >= end:
        raise ModelError("its end_axis is before its axis")
    if end == x.rank:
        return flattened_from(x, start)
    return op.Reshape(x, [*x.shape[:start], dims.product(x.shape[start:end]), *x.shape[end:]])


@converter("Reshape", "reshape_param")
def reshape(call: Call, x: Value, *, shape: Message, axis: int = 0, num_axes: int = -1) -> Value:
    """A size of 0 is copied from the bottom, and one of -1 takes what is left."""
    start = axis if axis >= 0 else x.rank + axis + 1
    end = x.rank if num_axes == -1 else start + num_axes
    if not 0 <= start <= end <= x.rank:
        raise ModelError(f"axis and num_axes do not fit a bottom with {x.rank} axes")
    if axis < 0:
        call.opencv_differs = "a negative axis"
    sizes = [n or x.shape[axis_index(i, x.rank)] for i, n in enumerate(_sizes(shape), start)]
    return op.Reshape(x, [*x.shape[:start], *sizes, *x.shape[end:]])


@converter("Permute", "permute_param")
def permute(call: Call, x: Value, *, order: Ints = ()) -> Value:
    if len(set(order)) != len(order) or not set(order) <= set(range(x.rank)):
        raise ModelError(f"{list(order)} is no order of {x.rank} axes")
    if len(order) < x.rank:
        call.opencv_differs = "an order that leaves out axes"
    return transposed(x, [*order, *(axis for axis in range(x.rank) if axis not in order)])


@converter("Tile", "tile_param")
def tile(call: Call, x: Value, *, tiles: int, axis: int = 1) -> Value:
    positive(tiles=tiles)
    along = axis_index(axis, x.rank)
    return op.Tile(x, [tiles if index == along else 1 for index in range(x.rank)])


@converter("ShuffleChannel", "shuffle_channel_param")
def shuffle_channel(call: Call, x: Value, *, group: int = 1) -> Value:
    positive(group=group)
    batch, channels, height, width = image_shape(x)
    groups = op.Reshape(x, [batch, group, channels // group, height, width])
    return op.Reshape(transposed(groups, [0, 2, 1, 3, 4]), list(x.shape))


@converter("BatchReindex")
def batch_reindex(call: Call, x: Value, indices: Value) -> Value:
    guards.same(indices.rank, 1, "the rank of its second bottom")
    return op.Gather(x, cast(indices, INT64))


@converter("Parameter", "parameter_param")
def parameter(call: Call, *, shape: Message) -> Value:
    return call.weight("weight", _sizes(shape))
