"""Resizing, cropping and rearranging images."""

from __future__ import annotations

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import convolution, images
from graphwright.frontends.common.tf_ops.operands import fixed_ints, int64
from graphwright.frontends.tensorflow.operators.layers import channel_axis
from graphwright.frontends.tensorflow.registry import converter, register
from graphwright.ir import Value, constant, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.positions import as_dims, counting
from graphwright.ir.ops.rules import cast, check_choice
from graphwright.ir.types import FLOAT32, INT64, Ints

register({"SpaceToBatchND": images.space_to_batch, "BatchToSpaceND": images.batch_to_space})

_CUBIC_STEPS = 1024
"""TensorFlow looks the cubic weights up in a table of this many fractions."""
_MAX_PATCH = 1 << 12


@converter("ResizeBilinear")
def resize_bilinear(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    flags = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    return images.resize_bilinear(cast(x, FLOAT32), size, **flags)


@converter("ResizeNearestNeighbor")
def resize_nearest(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    flags = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    return images.resize_nearest(x, size, **flags)


@converter("ResizeBicubic")
def resize_bicubic(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    """With half-pixel centres the kernel is Keys's, and taps outside the image are dropped."""
    y, a = cast(x, FLOAT32), -0.5 if half_pixel_centers else -0.75
    for axis, new in enumerate(as_dims(int64(size)), 1):
        old, inset = x.shape[axis], dims.minimum(new - 1, 1) if align_corners else 0
        ratio = as_value(old - inset, FLOAT32) / as_value(new - inset, FLOAT32)
        places = cast(op.Unsqueeze(counting(new), [1]), FLOAT32)
        places = (places + 0.5) * ratio - 0.5 if half_pixel_centers else places * ratio
        whole, offsets = op.Floor(places), np.arange(-1, 3)
        fraction = op.Round((places - whole) * _CUBIC_STEPS) / _CUBIC_STEPS
        d, taps = op.Abs(fraction - offsets.astype(FLOAT32)), cast(whole, INT64) + offsets
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
        weights, inside = op.Where(d <= 1, near, far), op.Max(op.Min(taps, old - 1), 0)
        if half_pixel_centers:
            weights = op.Where(op.Equal(taps, inside), weights, 0)
            weights = weights / op.ReduceSum(weights, [1])
        weights = op.Unsqueeze(weights, list(range(2, 5 - axis)))
        y = op.ReduceSum(op.Gather(y, inside, axis=axis) * weights, [axis + 1], keepdims=False)
    return y


@converter("DepthToSpace")
def depth_to_space(x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    return images.depth_to_space(x, block_size, channel_axis(data_format))


@converter("SpaceToDepth")
def space_to_depth(x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    return images.space_to_depth(x, block_size, channel_axis(data_format))


@converter("SpaceToBatch")
def space_to_batch(x: Value, paddings: Value, *, block_size: int) -> Value:
    return images.space_to_batch(x, as_value([block_size] * 2), paddings)


@converter("BatchToSpace")
def batch_to_space(x: Value, crops: Value, *, block_size: int) -> Value:
    return images.batch_to_space(x, as_value([block_size] * 2), crops)


@converter("ExtractImagePatches")
def extract_patches(x: Value, *, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Value:
    """A patch holds its pixels row by row, each with all its channels."""
    convolution.padding_attrs(padding)
    if not 0 < ksizes[1] * ksizes[2] <= _MAX_PATCH:
        raise UnsupportedError(f"a patch must have from 1 to {_MAX_PATCH:,} pixels")
    batch, channels, counts = x.shape[0], x.shape[3], list[dims.Dim]()
    for axis in (2, 1):
        size, step, span = x.shape[axis], strides[axis], (ksizes[axis] - 1) * rates[axis] + 1
        count = dims.ceildiv(size if padding == "SAME" else size - span + 1, step)
        extra = dims.maximum((count - 1) * step + span - size, 0) if padding == "SAME" else 0
        x = op.Pad(x, [extra // 2, extra - extra // 2], None, [axis])
        taps = op.Unsqueeze(counting(count) * step, [1]) + np.arange(ksizes[axis]) * rates[axis]
        x, counts = op.Gather(x, taps, axis=axis), [count, *counts]
    y = op.Transpose(x, perm=[0, 1, 3, 2, 4, 5])
    return op.Reshape(y, [batch, *counts, ksizes[1] * ksizes[2] * channels])


@converter("CropAndResize")
def crop_and_resize(
    x: Value,
    boxes: Value,
    owners: Value,
    size: Value,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    """A box's corners are fractions of the distance from the first pixel to the last."""
    check_choice("the method", method, ("bilinear", "nearest"))
    batch, height, width, channels = x.shape
    pixels = op.Reshape(cast(x, FLOAT32), [batch * height * width, channels])
    taps, inside = [], []
    for axis, count in enumerate(fixed_ints(size, "the size of the crops")):
        start, end = (op.Gather(boxes, [i], axis=1) for i in (axis, axis + 2))
        last = as_value(x.shape[1 + axis] - 1, FLOAT32)
        places = 0.5 * (start + end) * last
        if count > 1:
            steps = cast(counting(count), FLOAT32)
            places = start * last + steps * ((end - start) * last / (count - 1))
        places = op.Unsqueeze(places, [2 - axis])
        inside.append((places >= 0) & (places <= last))
        places = op.Where(inside[-1], places, 0)
        low = op.Floor(places)
        if method == "nearest":
            taps.append([(low + cast(places - low >= 0.5, FLOAT32), constant(np.float32(1)))])
        else:
            taps.append([(low, 1 - (places - low)), (op.Ceil(places), places - low)])
    first = op.Unsqueeze(int64(owners), [1, 2]) * height
    terms = [
        op.Gather(pixels, (first + cast(row, INT64)) * width + cast(column, INT64))
        * op.Unsqueeze(down * across, [-1])
        for row, down in taps[0]
        for column, across in taps[1]
    ]
    is_inside = op.Unsqueeze(inside[0] & inside[1], [-1])
    return op.Where(is_inside, sum(terms[1:], terms[0]), extrapolation_value)
