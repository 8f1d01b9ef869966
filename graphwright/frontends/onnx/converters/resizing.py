"""Ops that resize, sample and crop images."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.converters.support import contrib
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64, Ints


def _unless_empty(value: Value | None) -> Value | None:
    return None if value is None or (value.has_rank and 0 in value.shape) else value


def _early_resize(x: Value, scales: Any, mode: str, rounding: str) -> Value:
    """Before opset 11, coordinates are always asymmetric."""
    mode = "linear" if mode == "bilinear" else mode
    rounded = {"nearest_mode": rounding} if mode == "nearest" else {}
    return op.Resize(
        x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", **rounded
    )


@converter("Upsample")
def upsample(
    _: Call,
    x: Value,
    given: Value | None = None,
    *,
    mode: str = "nearest",
    scales: tuple[float, ...] = (),
) -> Value:
    return _early_resize(x, given or np.array(scales, np.float32), mode, "floor")


@converter("Resize")
def resize(
    call: Call,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    **attrs: Any,
) -> Any:
    if call.opset < 11:
        scales = roi
        grows = scales is not None and scales.known is not None and (scales.known >= 1).all()
        rounding = "floor" if grows else "ceil_if_shrinking"
        return _early_resize(x, scales, attrs.get("mode", "nearest"), rounding)
    roi, scales, sizes = map(_unless_empty, (roi, scales, sizes))
    if scales is not None and sizes is not None:
        # One of them has to be empty when the model runs, so it is the one whose length is open.
        if not (scales.has_rank and isinstance(scales.shape[0], int)):
            scales = None
        elif not (sizes.has_rank and isinstance(sizes.shape[0], int)):
            sizes = None
    if attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        roi = None
    return call.forward(x, roi, scales, sizes, **attrs)


@contrib("GridSample")
@converter("GridSample")
def grid_sample(
    _: Call,
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Value:
    """Opset 16 says "bilinear" and "bicubic"."""
    mode = mode.removeprefix("bi")
    return op.GridSample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


@converter("CenterCropPad")
def center_crop_pad(_: Call, x: Value, shape: Value, *, axes: Ints = ()) -> Value:
    """A pad by amounts that may be negative. An odd item is added or cut at the end."""
    named = list(axes or range(x.rank))
    if shape.has_rank and isinstance(shape.shape[0], int) and shape.shape[0] != len(named):
        raise ModelError(f"it has {shape.shape[0]} sizes for {len(named)} axes")
    growth = op.Reshape(cast(shape, INT64), [len(named)]) - op.Gather(op.Shape(x), named)
    before = op.Max(growth, 0) / 2 - op.Max(-growth, 0) / 2
    return op.Pad(x, op.Concat(before, growth - before, axis=0), None, named)
