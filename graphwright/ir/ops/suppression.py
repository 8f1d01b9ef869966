"""Choosing among overlapping boxes, in a loop, since each choice depends on those before it."""

from __future__ import annotations

from typing import Any, NamedTuple

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import (
    as_scalar,
    counting,
    sorting_order,
    true_positions,
    zeros,
)
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Shape


class _Boxes(NamedTuple):
    """The least and the greatest corner of each box, and its area."""

    low: Value
    high: Value
    area: Value

    def take(self, indices: Value) -> _Boxes:
        return _Boxes(*(op.Gather(part, indices) for part in self))


def _boxes(coordinates: Value, is_centred: bool) -> _Boxes:
    first, second = op.Split(coordinates, [2, 2], axis=2)
    if is_centred:
        low, high = first - second / 2, first + second / 2
    else:
        low, high = op.Min(first, second), op.Max(first, second)
    return _Boxes(low, high, op.ReduceProd(high - low, [2], keepdims=False))


def _suppress(boxes: _Boxes, ranked: Value, most: Value, threshold: Any) -> Value:
    """The indices in ``ranked``, best first, whose boxes overlap no chosen box too much."""

    def choose(_: Value, __: Value, left: Value) -> list[Any]:
        chosen, rest = op.Gather(left, 0), op.Slice(left, [1], [left.shape[0]])
        best, others = boxes.take(chosen), boxes.take(rest)
        sides = op.Max(op.Min(best.high, others.high) - op.Max(best.low, others.low), 0)
        shared = op.ReduceProd(sides, [1], keepdims=False)
        overlaps = shared / (best.area + others.area - shared) > threshold
        rest = op.Gather(rest, true_positions(~overlaps))
        return [op.Greater(rest.shape[0], 0), rest, chosen]

    return loop(most, op.Greater(ranked.shape[0], 0), [ranked], choose)[1]


def _selection_shape(boxes: Value, scores: Value, *_: Any, **__: Any) -> Shape:
    if boxes.has_rank and scores.has_rank:
        guards.same(scores.rank, 3, "the rank of the scores")
        guards.same_sizes(boxes.shape, (scores.shape[0], scores.shape[2], 4), "the boxes")
    return (dims.fresh(), 3)


@composite("NonMaxSuppression", shape=_selection_shape, dtype=INT64)
def non_max_suppression(
    boxes: Value,
    scores: Value,
    max_output_boxes_per_class: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: bool = False,
) -> Value:
    """Rows of (image, class, box), by image, then class, then falling score."""
    nothing = zeros([0, 3], counting(0))
    if max_output_boxes_per_class is None:
        return nothing
    batch, classes, count = scores.shape
    most = as_scalar(max_output_boxes_per_class)
    threshold = 0 if iou_threshold is None else as_scalar(iou_threshold)
    every = _boxes(boxes, center_point_box)
    lists = op.Reshape(scores, [batch * classes, count])

    def select(turn: Value, going: Value, found: Value) -> list[Value]:
        own, image = op.Gather(lists, turn), turn / classes
        if score_threshold is None:
            ranked = sorting_order(own, descending=True)
        else:
            passed = true_positions(own > as_scalar(score_threshold))
            ranked = op.Gather(passed, sorting_order(op.Gather(own, passed), descending=True))
        chosen = op.Unsqueeze(_suppress(every.take(image), ranked, most, threshold), [1])
        labels = (op.Expand(label, list(chosen.shape)) for label in (image, turn % classes))
        return [going, op.Concat(found, op.Concat(*labels, chosen, axis=1), axis=0)]

    return loop(batch * classes, None, [nothing], select)[0]
