"""Operators that make, reshape, cut, pad, join or resize tensors."""

from __future__ import annotations

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.common.tf_ops import images, shaping, slicing
from graphwright.frontends.common.tf_ops.operands import fixed_ints
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.elementwise import declared_dtype
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, constant, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.rules import item_count
from graphwright.ir.types import INT32, DType, Ints

converter("BATCH_TO_SPACE_ND")(images.batch_to_space)
converter("BROADCAST_ARGS")(shaping.broadcast_args)
converter("BROADCAST_TO")(shaping.broadcast_to)
converter("DEPTH_TO_SPACE")(images.depth_to_space)
converter("DYNAMIC_UPDATE_SLICE")(slicing.dynamic_update_slice)
converter("EXPAND_DIMS")(shaping.expand_dims)
converter("FILL")(shaping.fill)
converter("MIRROR_PAD")(slicing.mirror_pad)
converter("PAD", "PADV2")(slicing.pad)
converter("RANGE")(shaping.arange)
converter("RESIZE_BILINEAR")(images.resize_bilinear)
converter("RESIZE_NEAREST_NEIGHBOR")(images.resize_nearest)
converter("REVERSE_V2")(slicing.reverse)
converter("SLICE")(slicing.slice_by_size)
converter("SPACE_TO_BATCH_ND")(images.space_to_batch)
converter("SPACE_TO_DEPTH")(images.space_to_depth)
converter("TILE")(shaping.tile)
converter("TRANSPOSE")(shaping.transpose)


@converter("SHAPE")
def shape(x: Value, *, operator: Operator, out_type: DType = INT32) -> Value:
    return shaping.shape(x, declared_dtype(operator))


@converter("RANK")
def rank(x: Value) -> Value:
    return constant(np.int32(x.rank))


@converter("ZEROS_LIKE")
def zeros_like(x: Value) -> Value:
    return op.ConstantOfShape(op.Shape(x), value=x.dtype.type(0))


@converter("RESHAPE")
def reshape(x: Value, sizes: Value | None = None, *, new_shape: Ints | None = None) -> Value:
    """The option counts only if there is no vector among the operands. There, [0] is a scalar."""
    if sizes is not None and sizes.rank == 1:
        return shaping.reshape(x, sizes)
    return op.Reshape(x, [] if new_shape in (None, (0,)) else list(new_shape))


@converter("SQUEEZE")
def squeeze(x: Value, *, squeeze_dims: Ints | None = None) -> Value:
    return shaping.squeeze(x, squeeze_dims or ())


@converter("CONCATENATION")
def concatenation(first: Value, *others: Value, axis: int = 0) -> Value:
    """Scalars are joined into a vector."""
    join = shaping.pack if first.has_rank and first.rank == 0 else shaping.concat
    return join([first, *others], axis)


@converter("PACK")
def pack(*parts: Value, values_count: int, axis: int) -> Value:
    guards.same(len(parts), values_count, "the number of operands")
    return shaping.pack(parts, axis)


def _check_parts(operator: Operator, count: int) -> None:
    if count != len(operator.outputs):
        raise ModelError(f"it makes {count} parts, but has {len(operator.outputs)} results")


@converter("UNPACK")
def unpack(x: Value, *, operator: Operator, num: int, axis: int) -> list[Value]:
    _check_parts(operator, num)
    return shaping.unpack(x, num, axis)


@converter("SPLIT")
def split(axis: Value, x: Value, *, operator: Operator, num_splits: int) -> list[Value]:
    _check_parts(operator, num_splits)
    return shaping.split(x, num_splits, axis)


@converter("SPLIT_V")
def split_v(x: Value, sizes: Value, axis: Value, *, num_splits: int) -> list[Value]:
    guards.same_sizes(sizes.shape, [num_splits], "the sizes of the parts")
    return shaping.split_by_sizes(x, sizes, axis)


@converter("STRIDED_SLICE")
def strided_slice(
    x: Value, begin: Value, end: Value, strides: Value, *, offset: bool = False, **masks: int
) -> Value:
    """With ``offset``, each end counts from its start."""
    count, ellipsis = item_count(begin), masks.get("ellipsis_mask", 0)
    named = count - (ellipsis | masks.get("new_axis_mask", 0)).bit_count()
    if 0 < ellipsis < 1 << max(count - 1, 0) and named == x.rank:
        raise UnsupportedError("LiteRT and TensorFlow disagree on an ellipsis that covers no axis")
    if offset:
        if any(mask for name, mask in masks.items() if name != "shrink_axis_mask"):
            raise UnsupportedError("offset is not supported together with masks")
        sizes = as_value(list(x.shape[:count]), begin.dtype)
        begin = op.Where(begin < 0, op.Max(begin + sizes, 0), begin)
        end = begin + end
    return slicing.strided_slice(x, begin, end, strides, **masks)


def _spread(x: Value, steps: list[int], filler: Value) -> Value:
    """``x`` with its items that far apart along each axis, and ``filler`` between them."""
    guards.same(len(steps), x.rank, "the number of dilations")
    for axis, step in enumerate(steps):
        if guards.no_less(step, 1, "a dilation") != 1:
            sizes = list(x.shape)
            sizes[axis] *= step
            apart = op.Pad(op.Unsqueeze(x, [axis + 1]), [0, step - 1], filler, [axis + 1])
            x = op.Slice(op.Reshape(apart, sizes), [0], [1 - step], [axis])
    return x


@converter("DILATE")
def dilate(x: Value, dilations: Value, filler: Value) -> Value:
    return _spread(x, fixed_ints(dilations, "the dilations"), op.Reshape(filler, []))


@converter("STABLEHLO_PAD")
def stablehlo_pad(
    x: Value,
    filler: Value,
    *,
    edge_padding_low: Ints,
    edge_padding_high: Ints,
    interior_padding: Ints,
) -> Value:
    """A negative amount crops."""
    filler = op.Reshape(filler, [])
    x = _spread(x, [amount + 1 for amount in interior_padding], filler)
    return op.Pad(x, [*edge_padding_low, *edge_padding_high], filler)
