"""The custom operator that ends SSD models: it decodes boxes, and suppresses those that overlap."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.positions import zeros
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, Array
from graphwright.runtime.extras import require

DETECTION = "TFLite_Detection_PostProcess"

_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": False}
_COUNTS = ("max_detections", "max_classes_per_detection", "detections_per_class", "num_classes")
_REALS = ("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale")
_MOST_ROWS = 1 << 20


def _settings(content: bytes) -> dict[str, Any]:
    """The options are a FlexBuffer map, in which a missing number reads as 0."""
    flexbuffers = require("flatbuffers.flexbuffers", "tflite")

    def number(key: str) -> Any:
        try:
            item = table[key]
        except KeyError:
            return _DEFAULTS.get(key, 0)
        return item.AsFloat if key in _REALS else item.AsInt

    try:
        table = flexbuffers.GetRoot(content).AsMap
        settings = {key: number(key) for key in (*_COUNTS, *_REALS, "use_regular_nms")}
    except Exception as error:  # The library's checks raise errors of many classes.
        raise ModelError(f"its options are damaged ({error})") from None
    counts = [settings[key] for key in _COUNTS]
    if min(counts) < 1 or counts[0] * counts[1] > _MOST_ROWS:
        raise ModelError(f"its options are out of range: {dict(zip(_COUNTS, counts))}")
    return settings


def used_rows(operator: Operator, count: int) -> Array:
    """Which rows of the results hold one of ``count`` detections. The others are zeros."""
    settings = _settings(operator.options["custom_options"])
    each = settings["max_classes_per_detection"]
    rows = np.arange(settings["max_detections"] * each)
    if settings["use_regular_nms"]:
        return rows < count
    return (rows // each < count) & (rows % each < settings["num_classes"])


@converter(DETECTION)
def detection_postprocess(
    encodings: Value, scores: Value, anchors: Value, *, custom_options: bytes
) -> list[Value]:
    """Boxes, classes and scores, best first and padded to a fixed number; and their count."""
    settings = _settings(custom_options)
    count, classes = encodings.shape[1], settings["num_classes"]
    guards.same(encodings.rank, 3, "the rank of the boxes")
    if scores.shape[2] not in (classes, classes + 1):
        raise ModelError(f"it has {classes} classes, but {scores.shape[2]} scores for each box")
    encodings = op.Reshape(op.Slice(encodings, [0], [4], [2]), [count, 4])
    scores = op.Reshape(op.Slice(scores, [-classes], [classes + 1], [2]), [count, classes])
    boxes = _decoded(encodings, op.Reshape(anchors, [count, 4]), settings)
    choose = _by_class if settings["use_regular_nms"] else _by_best_score
    *columns, found = choose(boxes, scores, settings)
    rows = settings["max_detections"] * settings["max_classes_per_detection"]
    return [*(_filled(cast(x, FLOAT32), rows) for x in columns), cast(found, FLOAT32)]


def _decoded(encodings: Value, anchors: Value, settings: dict[str, Any]) -> Value:
    """Corners as (top, left, bottom, right), from centres and sizes relative to the anchors'."""
    scales = np.array([settings[f"{key}_scale"] for key in "yxhw"], FLOAT32)
    shift, growth = op.Split(encodings / scales, [2, 2], axis=1)
    centre, size = op.Split(anchors, [2, 2], axis=1)
    centre, half = shift * size + centre, op.Exp(growth) * size / 2
    return op.Concat(centre - half, centre + half, axis=1)


def _suppressed(boxes: Value, scores: Value, most: int, settings: dict[str, Any]) -> list[Value]:
    """The class and the box of each survivor, for scores of the shape (classes, boxes)."""
    # A score at the threshold passes here, but not in NonMaxSuppression.
    least = np.nextafter(np.float32(settings["nms_score_threshold"]), np.float32(-np.inf))
    rows = op.NonMaxSuppression(
        *(op.Unsqueeze(x, [0]) for x in (boxes, scores)),
        [most],
        np.array([settings["nms_iou_threshold"]], FLOAT32),
        np.array([least]),
    )
    return [op.Gather(rows, column, axis=1) for column in (1, 2)]


def _by_best_score(boxes: Value, scores: Value, settings: dict[str, Any]) -> list[Value]:
    """One suppression for all classes. Each survivor gets a row for each of its best classes."""
    each = settings["max_classes_per_detection"]
    kept = min(each, settings["num_classes"])
    best = op.Unsqueeze(op.ReduceMax(scores, [1], keepdims=False), [0])
    _, chosen = _suppressed(boxes, best, settings["max_detections"], settings)
    found = chosen.shape[0]
    top, classes = op.TopK(op.Gather(scores, chosen), [kept], axis=1)
    corners = op.Expand(op.Unsqueeze(op.Gather(boxes, chosen), [1]), [found, kept, 4])
    columns = [corners, classes, top]
    if kept < each:
        columns = [op.Pad(x, [0, each - kept], None, [1]) for x in columns]
    return [*(op.Reshape(x, [found * each, *x.shape[2:]]) for x in columns), as_value([found])]


def _by_class(boxes: Value, scores: Value, settings: dict[str, Any]) -> list[Value]:
    """A suppression for each class, and then the best of all survivors."""
    most = settings["max_detections"]
    each = min(settings["detections_per_class"], most)
    classes, chosen = _suppressed(boxes, op.Transpose(scores, perm=(1, 0)), each, settings)
    own = op.Gather(op.Reshape(scores, [-1]), chosen * scores.shape[1] + classes)
    # Survivors may be too few, so the rest are taken from rows of zeros that rank last.
    _, order = op.TopK(op.Concat(own, np.full(most, -np.inf, FLOAT32), axis=0), [most])
    columns = (_extended(x, most) for x in (op.Gather(boxes, chosen), classes, own))
    return [*(op.Gather(x, order) for x in columns), op.Min(as_value([chosen.shape[0]]), most)]


def _extended(x: Value, rows: int) -> Value:
    return op.Concat(x, zeros([rows, *x.shape[1:]], x), axis=0)


def _filled(x: Value, rows: int) -> Value:
    """A batch of one, with zeros after the rows of ``x``."""
    return op.Reshape(op.Slice(_extended(x, rows), [0], [rows]), [1, rows, *x.shape[1:]])
