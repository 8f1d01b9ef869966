"""Regions of interest."""

from __future__ import annotations

from typing import Any

from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.graph import Value


@converter("RoiAlign")
def roi_align(call: Call, x: Value, rois: Value, indices: Value, **attrs: Any) -> list[Value]:
    """Before opset 16 a region's corners are not shifted by half a pixel."""
    if call.opset < 16:
        attrs["coordinate_transformation_mode"] = "output_half_pixel"
    return call.forward(x, rois, indices, **attrs)
