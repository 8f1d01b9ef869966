"""torchvision's operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import lowers
from graphwright.ir import Value, op
from graphwright.ir.ops.positions import counting, sorting_order
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT64
from graphwright.runtime.torch import Tensor


def suppress(boxes: Value, scores: Value, threshold: float, members: Value | None = None) -> Value:
    """The indices of the boxes that NMS keeps, best first. Of equal scores the first is better.

    ``members`` has a row for each class, which says what boxes belong to it.
    """
    if boxes.dtype != FLOAT32 or not 0 <= threshold <= 1:
        raise UnsupportedError("NMS needs float32 boxes, and a threshold from 0 to 1")
    # To torchvision a box whose corners are swapped is empty. ONNX would swap them back.
    low, high = op.Split(boxes, [2, 2], axis=1)
    order, count = sorting_order(scores, descending=True), scores.shape[0]
    ranked = op.Gather(op.Concat(low, op.Max(low, high), axis=1), order)
    # Ranks stand in for the scores, since runtimes break ties in different ways.
    ranks = op.Unsqueeze(cast(count - counting(count), FLOAT32), [0])
    if members is not None:
        ranks = op.Where(op.Gather(members, order, axis=1), ranks, 0)
    # torchvision compares a float32 overlap with a float64 threshold.
    limit = np.float32(threshold)
    limit = np.nextafter(limit, np.float32(0)) if float(limit) > threshold else limit
    found = op.NonMaxSuppression(
        op.Unsqueeze(ranked, [0]), op.Unsqueeze(ranks, [0]), [count], [limit], [np.float32(0)]
    )
    places = op.Gather(found, 2, axis=1)
    return op.Gather(order, places if members is None else op.Gather(places, sorting_order(places)))


@lowers("torchvision::nms", "graphwright::nms")
def _nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    return Tensor.from_value(suppress(boxes.value, scores.value, threshold))


@lowers("torchvision::roi_align")
def _roi_align(
    x: Tensor, rois: Any, scale: float, height: int, width: int, ratio: int, aligned: bool
) -> Tensor:
    pooled = op.RoiAlign(
        x.value,
        rois[:, 1:].value,
        cast(rois[:, 0].value, INT64),
        output_height=height,
        output_width=width,
        sampling_ratio=max(ratio, 0),
        spatial_scale=float(scale),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
    return Tensor.from_value(pooled)


@lowers("torchvision::roi_pool")
def _roi_pool(x: Tensor, rois: Tensor, scale: float, height: int, width: int) -> Any:
    """The second result, the places of the maxima, serves training."""
    y = op.MaxRoiPool(x.value, rois.value, pooled_shape=(height, width), spatial_scale=float(scale))
    return Tensor.from_value(y), None


@lowers("torchvision::deform_conv2d")
def _deform_conv2d(
    x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *options: Any
) -> Tensor:
    group, offset_group, has_mask = options[6:]
    y = op.DeformConv(
        x.value,
        weight.value,
        offset.value,
        bias.value,
        mask.value if has_mask else None,
        strides=options[0:2],
        pads=options[2:4] * 2,
        dilations=options[4:6],
        group=group,
        offset_group=offset_group,
    )
    return Tensor.from_value(y)
