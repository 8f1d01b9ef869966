"""Optionals."""

from __future__ import annotations

from graphwright.emitters.onnx import signature
from graphwright.emitters.onnx.calls import Call, adapter
from graphwright.ir import Node


@adapter("Optional")
def optional(node: Node, call: Call, opset: int) -> None:
    if (type_ := call.attrs["type"]) is not None:
        call.attrs["type"] = signature.declare("", type_, signature.fixed_sizes(type_)).type
