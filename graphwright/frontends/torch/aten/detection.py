"""Stand-ins for torchvision's functions that branch or loop in Python on the number of boxes."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from graphwright.frontends.torch.aten.registry import around_export, lowers, redirected
from graphwright.frontends.torch.aten.vision import suppress
from graphwright.ir import Value, op
from graphwright.ir.ops.control import branch, loop
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast
from graphwright.runtime.tensors.core.numbers import number
from graphwright.runtime.torch import Tensor
from graphwright.runtime.torch.nn import functional

_MOST_SHIFTED = 1000
"""Up to this many boxes, torchvision shifts the classes apart and suppresses them all at once."""

_LIBRARY = torch.library.Library("graphwright", "FRAGMENT")
_LIBRARY.define("nms(Tensor boxes, Tensor scores, float limit) -> Tensor")
_LIBRARY.define("batched_nms(Tensor boxes, Tensor scores, Tensor classes, float limit) -> Tensor")
_LIBRARY.define("heatmap_peaks(Tensor maps, Tensor sizes) -> (Tensor, Tensor)")


@torch.library.register_fake("graphwright::nms")
@torch.library.register_fake("graphwright::batched_nms")
def _kept(boxes: Any, *_: Any) -> Any:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@lowers("graphwright::batched_nms")
def _lower_batched_nms(boxes: Tensor, scores: Tensor, classes: Tensor, limit: float) -> Tensor:
    """Both of torchvision's ways, which differ in rounding and for negative coordinates."""
    corners, weights, labels = boxes.value, scores.value, classes.value

    def by_class() -> list[Value]:
        members = op.Equal(op.Unsqueeze(op.Unique(labels)[0], [1]), labels)
        return [suppress(corners, weights, limit, members)]

    def shifted() -> list[Value]:
        never_empty = op.Pad(corners, [1, 0, 0, 0], -math.inf)
        shifts = cast(labels, corners.dtype) * (op.ReduceMax(never_empty, keepdims=False) + 1)
        return [suppress(corners + op.Unsqueeze(shifts, [1]), weights, limit)]

    return Tensor.from_value(
        *branch(op.Greater(corners.shape[0], _MOST_SHIFTED), by_class, shifted)
    )


def _nms(boxes: Any, scores: Any, iou_threshold: float) -> Any:
    """torchvision's own operator tells export that at least two boxes are kept."""
    return torch.ops.graphwright.nms(boxes, scores, iou_threshold)


def _batched_nms(boxes: Any, scores: Any, idxs: Any, iou_threshold: float) -> Any:
    return torch.ops.graphwright.batched_nms(boxes, scores, idxs, iou_threshold)


def _topk_min(input: Any, orig_kval: int, axis: int) -> Any:
    return torch.sym_min(orig_kval, input.size(axis))


def _decode(coder: Any, rel_codes: Any, boxes: Sequence[Any]) -> Any:
    anchors = torch.cat(list(boxes))
    if not isinstance(anchors.shape[0], torch.SymInt) or rel_codes.ndim != 2:
        rel_codes = rel_codes.reshape(anchors.shape[0], -1)
    return coder.decode_single(rel_codes, anchors).unflatten(1, (rel_codes.shape[1] // 4, 4))


def _paste_masks(masks: Any, boxes: Any, img_shape: Sequence[int], padding: int = 1) -> Any:
    """Each mask resized to its box, as a product with a matrix on each side."""
    heads = sys.modules["torchvision.models.detection.roi_heads"]
    masks, scale = heads.expand_masks(masks, padding)
    corners, side = heads.expand_boxes(boxes, scale).long(), masks.shape[-1]

    def shares(first: Any, last: Any, size: int) -> Any:
        pixels = torch.arange(size, device=masks.device)
        step = side / (last - first + 1).clamp(min=1).to(masks.dtype)
        source = (step * (pixels - first + 0.5) - 0.5).clamp(0, side - 1)
        distance = (source[..., None] - torch.arange(side, device=masks.device)).abs()
        return (1 - distance).relu() * ((pixels >= first) & (pixels <= last))[..., None]

    left, top, right, bottom = corners.split(1, dim=1)
    rows, columns = shares(top, bottom, img_shape[0]), shares(left, right, img_shape[1])
    return (rows @ masks[:, 0] @ columns.mT)[:, None]


@torch.library.register_fake("graphwright::heatmap_peaks")
def _peaks(maps: Any, _: Any) -> Any:
    return maps.new_empty(maps.shape[:2]), maps.new_empty(maps.shape[:2], dtype=torch.int64)


@lowers("graphwright::heatmap_peaks")
def _lower_heatmap_peaks(maps: Tensor, sizes: Tensor) -> list[Tensor]:
    """The largest item of each map and its place, once resized to its box's width and height."""
    every, wanted = maps.value, sizes.value

    def peaks(box: Value, going: Value) -> list[Value]:
        own = Tensor.from_value(op.Unsqueeze(op.Gather(every, box), [0]))
        width, height = (counting(op.Gather(op.Gather(wanted, box), i)).shape[0] for i in range(2))
        resized = functional.interpolate(own, (number(height), number(width)), mode="bicubic")
        return [going, *(x.value for x in resized[0].flatten(1).max(1))]

    found = loop(every.shape[0], None, [], peaks)
    return [Tensor.from_value(op.Reshape(x, list(every.shape[:2]))) for x in found]


def _heatmaps_to_keypoints(maps: Any, rois: Any) -> Any:
    extents = (rois[:, 2:] - rois[:, :2]).clamp(min=1)
    sizes = extents.ceil().long()
    scores, places = torch.ops.graphwright.heatmap_peaks(maps, sizes)
    pixels = torch.stack([places % sizes[:, :1], places // sizes[:, :1]], dim=2).float()
    points = (pixels + 0.5) * (extents / sizes)[:, None] + rois[:, None, :2]
    return torch.nn.functional.pad(points.float(), (0, 1), value=1.0), scores.float()


_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    ("ops.boxes", "nms"): _nms,
    ("ops.boxes", "batched_nms"): _batched_nms,
    ("models.detection._utils", "_topk_min"): _topk_min,
    ("models.detection._utils", "BoxCoder.decode"): _decode,
    ("models.detection.roi_heads", "paste_masks_in_image"): _paste_masks,
    ("models.detection.roi_heads", "heatmaps_to_keypoints"): _heatmaps_to_keypoints,
}


def _length(x: Any) -> Any:
    return x.shape[0] if isinstance(x, torch.Tensor) else len(x)


@around_export
@contextmanager
def _standing_in(_: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for (module, path), stand_in in _STAND_INS.items():
            function: Any = sys.modules.get(f"torchvision.{module}")
            for name in path.split("."):
                function = getattr(function, name, None)
            if function is not None:
                stack.enter_context(redirected(function, stand_in))
        if poolers := sys.modules.get("torchvision.ops.poolers"):
            stack.enter_context(mock.patch.object(poolers, "len", _length, create=True))
        yield
