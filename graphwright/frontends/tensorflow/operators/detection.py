"""Non-maximum suppression in its several forms."""

from __future__ import annotations

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import images
from graphwright.frontends.common.tf_ops.operands import fixed_int, int64
from graphwright.frontends.tensorflow.registry import converter, register
from graphwright.ir import Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import as_dim, counting
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT32, INT64

register({"NonMaxSuppressionV2 NonMaxSuppressionV3": images.non_max_suppression})


@converter("NonMaxSuppression")
def suppress(boxes: Value, scores: Value, most: Value, *, iou_threshold: float = 0.5) -> Value:
    return images.non_max_suppression(boxes, scores, most, as_value(iou_threshold))


def _padded(x: Value, most: Value) -> Value:
    length = as_dim(int64(most))
    return op.Reshape(op.Pad(x, [0, length - x.shape[0]]), [length])


@converter("NonMaxSuppressionV4")
def suppress_and_count(
    boxes: Value, scores: Value, most: Value, *limits: Value, pad_to_max_output_size: bool = False
) -> list[Value]:
    chosen = images.non_max_suppression(boxes, scores, most, *limits)
    count = cast(op.Size(chosen), INT32)
    return [_padded(chosen, most) if pad_to_max_output_size else chosen, count]


@converter("NonMaxSuppressionV5")
def suppress_with_scores(
    boxes: Value, scores: Value, most: Value, *limits: Value, pad_to_max_output_size: bool = False
) -> list[Value]:
    if limits[2].scalar != 0:
        raise UnsupportedError("soft suppression, with a sigma other than 0, is not supported")
    chosen, count = suppress_and_count(boxes, scores, most, *limits[:2])
    results = [chosen, op.Gather(scores, chosen)]
    return [*(_padded(x, most) if pad_to_max_output_size else x for x in results), count]


@converter("CombinedNonMaxSuppression")
def suppress_by_class(
    boxes: Value,
    scores: Value,
    per_class: Value,
    total: Value,
    iou_threshold: Value,
    score_threshold: Value,
    *,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Value]:
    """Each class of each image is suppressed alone, and then an image's best boxes are kept."""
    batch, count, classes = scores.shape
    kinds, each = boxes.shape[2], fixed_int(per_class, "the number of boxes for each class")
    most: dims.Dim = fixed_int(total, "the number of boxes")
    most = dims.minimum(most, each * classes) if pad_per_class else most
    by_class = op.Transpose(scores, perm=[0, 2, 1])
    corners = op.Transpose(boxes, perm=[0, 2, 1, 3])
    if kinds != 1:
        corners = op.Reshape(corners, [batch * classes, count, 4])
        by_class = op.Reshape(by_class, [batch * classes, 1, count])
    rows = op.NonMaxSuppression(
        corners if kinds != 1 else op.Squeeze(corners, [1]),
        by_class,
        each,
        iou_threshold,
        score_threshold,
    )
    group, label, box = (op.Gather(rows, i, axis=1) for i in range(3))
    found = op.GatherND(by_class, rows)
    image, label = (group, label) if kinds == 1 else (group / classes, group % classes)
    places = op.Gather(op.Reshape(corners, [-1, 4]), group * count + box)
    places = op.Clip(places, 0, 1) if clip_boxes else places
    facts = (op.Unsqueeze(cast(x, scores.dtype), [1]) for x in (found, label))
    table = op.Pad(op.Concat(places, *facts, axis=1), [0, 0, most, 0])

    def best(index: Value, going: Value) -> list[Value]:
        is_own = op.Equal(image, index)
        ranked = op.Pad(op.Where(is_own, found, -np.inf), [0, most], np.float32(-np.inf))
        valid = op.Min(op.ReduceSum(cast(is_own, INT64), [0], keepdims=False), most)
        chosen = op.Gather(table, op.TopK(ranked, [most])[1])
        chosen = op.Where(op.Unsqueeze(counting(most) < valid, [1]), chosen, 0)
        return [going, chosen, cast(valid, INT32)]

    chosen, valid = loop(batch, None, [], best)
    chosen = op.Reshape(chosen, [batch, most, 6])
    return [op.Slice(chosen, [0], [4], [2]), *(op.Gather(chosen, i, axis=2) for i in (4, 5)), valid]
