"""SSD's prior boxes, and its decoding and choice of detections."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.caffe.layers.linear import flattened_from
from graphwright.frontends.caffe.prototxt import Message, get
from graphwright.frontends.caffe.registry import (
    Call,
    Floats,
    converter,
    image_shape,
    positive,
    refuse_unknown,
)
from graphwright.ir import Dim, Value, dims, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.positions import counting, true_positions, zeros
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32

MAX_PRIOR_SETTINGS = 256
"""The most sizes, and the most aspect ratios, of a PriorBox."""
MAX_CLASSES = 1 << 16

_SAME_RATIO = 1e-6


def _box_sizes(least: Floats, most: Floats, aspects: Floats, flip: bool) -> list[Floats]:
    """The width and height of each box of a cell. Caffe truncates the sizes to integers."""
    if max(len(least), len(aspects)) > MAX_PRIOR_SETTINGS:
        raise ModelError(f"it has more than {MAX_PRIOR_SETTINGS} sizes or aspect ratios")
    if not all(0 < number < math.inf for number in least + most + aspects):
        raise ModelError("its sizes and aspect ratios must be positive")
    if most and len(most) != len(least):
        raise ModelError("it needs a max_size for each min_size, or none")
    ratios = [1.0]
    for ratio in aspects:
        if all(abs(ratio - other) >= _SAME_RATIO for other in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    boxes: list[Floats] = []
    for index, size in enumerate(map(int, least)):
        boxes.append((size, size))
        if most:
            boxes.append((math.sqrt(size * int(most[index])),) * 2)
        boxes += [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios[1:]]
    return boxes


@converter("PriorBox", "prior_box_param")
def prior_box(
    call: Call,
    features: Value,
    image: Value,
    *,
    min_size: Floats,
    max_size: Floats = (),
    aspect_ratio: Floats = (),
    flip: bool = True,
    clip: bool = False,
    variance: Floats = (0.1,),
    img_size: int = 0,
    img_h: int = 0,
    img_w: int = 0,
    step: float = 0.0,
    step_h: float = 0.0,
    step_w: float = 0.0,
    offset: float = 0.5,
) -> Value:
    """The corners of every box, and then their variances. With fixed sizes it is a constant."""
    if len(variance) not in (1, 4):
        raise ModelError(f"it needs one variance or four, not {len(variance)}")
    if bool(img_h) != bool(img_w) or bool(step_h) != bool(step_w):
        raise ModelError("img_h and step_h each need their counterpart for the width")
    halves = np.array(_box_sizes(min_size, max_size, aspect_ratio, flip), np.float32) / 2
    if img_size or img_h or any(size % 1 for size in min_size + max_size):
        call.opencv_differs = "a given image size, or sizes that are not whole numbers"
    rows, columns = image_shape(features)[2:]
    height = img_h or img_size or image_shape(image)[2]
    width = img_w or img_size or image_shape(image)[3]

    def centres(count: Dim, extent: Dim, stride: float) -> Value:
        spacing = stride or as_value(extent, FLOAT32) / as_value(count, FLOAT32)
        return (cast(counting(count), FLOAT32) + offset) * spacing

    across = op.Reshape(centres(columns, width, step_w or step), [1, columns, 1, 1])
    down = op.Reshape(centres(rows, height, step_h or step), [rows, 1, 1, 1])
    is_x = np.array([True, False, True, False])
    corners = op.Where(is_x, across, down) + np.concatenate([-halves, halves], axis=1)
    corners = corners / as_value([width, height] * 2, FLOAT32)
    if clip:
        corners = op.Clip(corners, 0.0, 1.0)
    variances = op.Expand(np.array(variance, np.float32), list(corners.shape))
    shape = [1, 1, dims.product(corners.shape)]
    return op.Concat(op.Reshape(corners, shape), op.Reshape(variances, shape), axis=1)


def _decoded(offsets: Value, priors: Value, code_type: str) -> Value:
    """Corners, from offsets that have been multiplied by their variances."""
    if code_type == "CORNER":
        return priors + offsets
    low, high = op.Split(priors, [2, 2], axis=-1)
    size = high - low
    if code_type == "CORNER_SIZE":
        return priors + offsets * op.Concat(size, size, axis=-1)
    shift, growth = op.Split(offsets, [2, 2], axis=-1)
    centre, half = shift * size + (low + high) / 2.0, op.Exp(growth) * size / 2.0
    return op.Concat(centre - half, centre + half, axis=-1)


def _survivors(boxes: Value, scores: Value, overlap: float, least: float | None) -> Value:
    """Which of the (image, class, candidate) scores outlast suppression within their class."""
    batch, classes, count = scores.shape
    low, high = op.Split(op.Reshape(boxes, [batch * classes, count, 4]), [2, 2], axis=2)
    # To Caffe a box whose corners are swapped is empty, where the op would swap them back.
    corners = op.Concat(low, op.Max(low, high), axis=2)
    lists = op.Reshape(scores, [batch * classes, 1, count])
    chosen = op.NonMaxSuppression(
        corners, lists, [count], [overlap], None if least is None else [least]
    )
    marks = op.ScatterND(zeros(lists.shape, scores), chosen, zeros(chosen.shape[:1], scores) + 1.0)
    return op.Reshape(marks, list(scores.shape)) > 0.0


def _best(kept: Value, scores: Value, count: int) -> Value:
    """``kept``, with no more than the ``count`` highest scores left for each image."""
    ranked = op.Flatten(op.Where(kept, scores, -math.inf), axis=1)
    places = op.TopK(ranked, [dims.minimum(count, ranked.shape[1])], axis=1)[1]
    ones = zeros(places.shape, scores) + 1.0
    marks = op.ScatterElements(zeros(ranked.shape, scores), places, ones, axis=1)
    return kept & (op.Reshape(marks, list(scores.shape)) > 0.0)


def _table(kept: Value, labels: list[int], scores: Value, boxes: Value) -> Value:
    """The rows that are ``kept``, or if there are none, a row of -1 for each image."""
    batch, shape = scores.shape[0], [*scores.shape, 1]
    images = op.Unsqueeze(cast(counting(batch), FLOAT32), [1])
    rows = op.Concat(
        op.Expand(op.Unsqueeze(images, [2, 3]), shape),
        op.Expand(np.array(labels, np.float32).reshape(-1, 1, 1), shape),
        op.Unsqueeze(scores, [3]),
        boxes,
        axis=3,
    )
    total = dims.product(scores.shape)
    # Gathered apart from the blanks, no rows are an empty tensor. Verification sees from that
    # that the weights before it had no effect.
    found = op.Gather(op.Reshape(rows, [total, 7]), true_positions(op.Reshape(kept, [total])))
    blanks = op.Concat(images, zeros([batch, 6], scores) - 1.0, axis=1)
    shown = true_positions(op.Expand(op.Equal(found.shape[0], 0), [batch]))
    return op.Unsqueeze(op.Concat(found, op.Gather(blanks, shown), axis=0), [0, 1])


@converter("DetectionOutput", "detection_output_param")
def detection_output(
    call: Call,
    locations: Value,
    confidences: Value,
    priors: Value,
    *,
    num_classes: int,
    nms_param: Message | None = None,
    share_location: bool = True,
    background_label_id: int = 0,
    code_type: Literal["", "CORNER", "CENTER_SIZE", "CORNER_SIZE"] = "CORNER",
    variance_encoded_in_target: bool = False,
    keep_top_k: int = -1,
    confidence_threshold: float | None = None,
    clip: bool = False,
) -> Value:
    """Rows of (image, label, score, left, top, right, bottom), by image, label and rank."""
    nms = nms_param or {}
    refuse_unknown(nms, ["nms_threshold", "top_k", "eta"], "nms_param.")
    overlap, top_k = get(nms, "nms_threshold", float, 0.3), get(nms, "top_k", int, -1)
    if get(nms, "eta", float, 1.0) != 1 and overlap > 0.5:
        raise UnsupportedError("nms_param.eta, the adaptive threshold, is not supported")
    if not 0 <= overlap <= 1 or num_classes > MAX_CLASSES:
        raise ModelError(
            f"nms_threshold must be from 0 to 1, and num_classes {MAX_CLASSES} or less"
        )
    labels = [label for label in range(num_classes) if label != background_label_id]
    positive(classes=len(labels), top_k=abs(top_k), keep_top_k=abs(keep_top_k))
    if keep_top_k < 0 or confidence_threshold is None or "nms_threshold" not in nms:
        call.opencv_differs = "detections with no keep_top_k, or without both thresholds"
    if variance_encoded_in_target or code_type == "CORNER_SIZE":
        call.opencv_differs = "this coding of boxes"
    guards.same(priors.rank, 3, "the rank of the priors")
    locations = flattened_from(locations, 1)
    batch, count = locations.shape[0], priors.shape[2] // 4
    anchors, variances = (
        op.Reshape(op.Gather(op.Gather(priors, 0), i), [count, 1, 4]) for i in (0, 1)
    )
    offsets = op.Reshape(locations, [batch, count, 1 if share_location else num_classes, 4])
    scaled = offsets if variance_encoded_in_target else offsets * variances
    boxes = op.Transpose(_decoded(scaled, anchors, code_type), perm=(0, 2, 1, 3))
    scores = op.Transpose(op.Reshape(confidences, [batch, count, num_classes]), perm=(0, 2, 1))
    candidates = count if top_k < 0 else dims.minimum(top_k, count)
    scores, order = op.TopK(op.Gather(scores, labels, axis=1), [candidates], axis=2)
    if share_location:
        boxes = op.Expand(boxes, [batch, len(labels), count, 4])
    else:
        boxes = op.Gather(boxes, labels, axis=1)
    boxes = op.GatherElements(boxes, op.Expand(op.Unsqueeze(order, [3]), [*order.shape, 4]), axis=2)
    if clip:  # OpenCV's addition, which its face detector uses.
        boxes = op.Clip(boxes, 0.0, 1.0)
    kept = _survivors(boxes, scores, overlap, confidence_threshold)
    return _table(
        kept if keep_top_k < 0 else _best(kept, scores, keep_top_k), labels, scores, boxes
    )
