"""Resizing, trading an image's height and width for depth or batch, and choosing among boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.frontends.common.tf_ops import slicing
from graphwright.frontends.common.tf_ops.operands import fixed_ints, int64
from graphwright.ir import Dim, Value, dims, guards, op
from graphwright.ir.ops.axes import move_axis, transposed
from graphwright.ir.ops.positions import as_dims, as_scalar
from graphwright.ir.ops.resampling import Axis, compute, converted, whole_numbers
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT32, INT64, is_float

_NEAREST_MODES = (
    ("asymmetric", "floor"),
    ("half_pixel", "round_prefer_ceil"),
    ("align_corners", "round_prefer_ceil"),
)
_LONGEST_TABLE = 1 << 16


def _new_size(x: Value, size: Value) -> list[Dim]:
    guards.same(x.rank, 4, "the rank of the images")
    wanted = as_dims(int64(size))
    guards.same(len(wanted), 2, "the length of the new size")
    return [guards.no_less(count, 1, "a new size") for count in wanted]


def _resized(x: Value, wanted: Sequence[Dim], **attrs: Any) -> Value:
    x = move_axis(x, -1, 1)
    factors = [dims.exact_quotient(new, old) for new, old in zip(wanted, x.shape[2:]) if old != 0]
    if len(factors) == 2 and all(isinstance(factor, int) for factor in factors):
        y = op.Resize(x, None, np.array([1, 1, *factors], FLOAT32), **attrs)
    else:
        y = op.Resize(x, None, None, [*x.shape[:2], *wanted], **attrs)
    return move_axis(y, 1, -1)


def resize_bilinear(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    """Integers give float32."""
    if align_corners and half_pixel_centers:
        raise ShapeError("align_corners and half_pixel_centers exclude each other")
    plain = "half_pixel" if half_pixel_centers else "asymmetric"
    return _resized(
        x if is_float(x.dtype) else cast(x, FLOAT32),
        _new_size(x, size),
        mode="linear",
        coordinate_transformation_mode="align_corners" if align_corners else plain,
    )


def resize_nearest(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    """TensorFlow multiplies by a ratio where Resize divides by its inverse, and they round apart.

    This is a Resize wherever one takes the same items, and otherwise a Gather along each axis.
    """
    wanted, flags = _new_size(x, size), (align_corners, half_pixel_centers)
    pairs = list(zip(x.shape[1:3], wanted))
    for transform, rounding in _NEAREST_MODES:
        if all(_rounds_alike(old, new, transform, rounding, *flags) for old, new in pairs):
            mode = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
            return _resized(x, wanted, **mode)
    for axis, (old, new) in enumerate(pairs, 1):
        x = op.Gather(x, _nearest_items(old, new, *flags), axis=axis)
    return x


def _nearest_items(old: Dim, new: Dim, align_corners: bool, half_pixel_centers: bool) -> Any:
    # A single new item has the ratio of the whole sizes, even between aligned corners.
    inset = dims.minimum(new - 1, 1) if align_corners else 0
    ratio = converted(old - inset, FLOAT32) / converted(new - inset, FLOAT32)
    is_long = isinstance(new, int) and new > _LONGEST_TABLE
    places = converted(op.Range(0, new, 1), FLOAT32) if is_long else whole_numbers(0, new)
    places = (places + 0.5 if half_pixel_centers else places) * ratio
    nearest = compute("Floor", places)
    if align_corners:
        nearest = nearest + converted(places - nearest >= 0.5, FLOAT32)
    return compute("Min", converted(nearest, INT64), converted(old - 1, INT64))


def _rounds_alike(
    old: Dim, new: Dim, transform: str, rounding: str, align_corners: bool, half_pixel_centers: bool
) -> bool:
    if isinstance(old, int) and isinstance(new, int) and old > 0 and new <= _LONGEST_TABLE:
        axis = Axis(0, np.float32(old), new, np.float32(new) / np.float32(old))
        taken = axis.nearest(axis.coordinates(transform), rounding)
        return np.array_equal(taken, _nearest_items(old, new, align_corners, half_pixel_centers))
    factor = None if old == 0 else dims.exact_quotient(new, old)
    if not isinstance(factor, int) or align_corners or transform != "asymmetric":
        return False
    # A ratio that was rounded down would put the first copy of an item just before that item.
    return half_pixel_centers or float(np.float32(1 / factor)) * factor >= 1


def depth_to_space(x: Value, block_size: int, channel_axis: int = -1) -> Value:
    y = op.DepthToSpace(move_axis(x, channel_axis, 1), blocksize=block_size)
    return move_axis(y, 1, channel_axis)


def space_to_depth(x: Value, block_size: int, channel_axis: int = -1) -> Value:
    y = op.SpaceToDepth(move_axis(x, channel_axis, 1), blocksize=block_size)
    return move_axis(y, 1, channel_axis)


def _blocks(x: Value, block_shape: Value, margins: Value) -> tuple[list[int], list[Dim]]:
    """The block's sizes, and the amounts before and after each of its axes in turn."""
    block = fixed_ints(block_shape, "the block's shape")
    amounts = as_dims(int64(op.Reshape(margins, [-1])))
    guards.no_less(x.rank, len(block) + 1, "the rank of the input")
    guards.no_less(min(block, default=0), 1, "the block's size")
    guards.same(len(amounts), 2 * len(block), "the number of margins")
    return block, amounts


def space_to_batch(x: Value, block_shape: Value, paddings: Value) -> Value:
    block, amounts = _blocks(x, block_shape, paddings)
    count, rest = len(block), list(x.shape[1 + len(block) :])
    x = slicing.padded(x, [0, 0, *amounts, *[0, 0] * len(rest)])
    counts = [size // step for size, step in zip(x.shape[1:], block)]
    split = [size for pair in zip(counts, block) for size in pair]
    y = op.Reshape(x, [x.shape[0], *split, *rest])
    inner, outer = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    y = transposed(y, [*inner, 0, *outer, *range(2 * count + 1, y.rank)])
    return op.Reshape(y, [x.shape[0] * dims.product(block), *counts, *rest])


def batch_to_space(x: Value, block_shape: Value, crops: Value) -> Value:
    block, amounts = _blocks(x, block_shape, crops)
    count, batch = len(block), x.shape[0] // dims.product(block)
    y = op.Reshape(x, [*block, batch, *x.shape[1:]])
    woven = [axis for index in range(count) for axis in (count + 1 + index, index)]
    y = transposed(y, [count, *woven, *range(2 * count + 1, y.rank)])
    sizes = [size * step for size, step in zip(x.shape[1:], block)]
    y = op.Reshape(y, [batch, *sizes, *x.shape[1 + count :]])
    bounds = zip(sizes, amounts[::2], amounts[1::2])
    kept = [slice(None) if a == b == 0 else slice(a, size - b) for size, a, b in bounds]
    return slicing.index(y, [slice(None), *kept])


def local_response_norm(x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    """``alpha`` scales the window's sum, where the IR's scales its mean."""
    size = 2 * radius + 1
    y = op.LRN(move_axis(x, -1, 1), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return move_axis(y, 1, -1)


def non_max_suppression(
    boxes: Value,
    scores: Value,
    max_output_size: Value,
    iou_threshold: Value,
    score_threshold: Value | None = None,
) -> Value:
    """The int32 indices of the chosen boxes, best first. A box at the IoU threshold stays."""
    limits = (int64(max_output_size), iou_threshold, score_threshold)
    rows = op.NonMaxSuppression(
        op.Unsqueeze(boxes, [0]),
        op.Unsqueeze(scores, [0, 1]),
        *(limit and as_scalar(limit) for limit in limits),
    )
    return cast(op.Gather(rows, 2, axis=1), INT32)
