"""The rarer ops on images, which are decomposed where ONNX Runtime lacks their form."""

from __future__ import annotations

from graphwright.emitters.onnx.calls import NO_KERNEL, Call, adapter, require
from graphwright.ir import Node


@adapter("LRN")
def local_response_norm(node: Node, call: Call, opset: int) -> None:
    attrs = node.attrs
    is_usual = attrs["size"] % 2 == 1 and min(attrs["alpha"], attrs["beta"]) > 0
    require(is_usual and node.inputs[0].rank == 4, NO_KERNEL)


@adapter("DeformConv")
def deform_conv(node: Node, call: Call, opset: int) -> None:
    require(node.inputs[1].rank == 4, NO_KERNEL)


@adapter("RoiAlign")
def roi_align(node: Node, call: Call, opset: int) -> None:
    if opset < 16:
        mode = call.attrs.pop("coordinate_transformation_mode")
        require(mode == "output_half_pixel", "half_pixel needs opset 16")
