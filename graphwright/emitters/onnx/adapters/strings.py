"""ONNX Runtime's tokeniser, for which the standard has no operator."""

from __future__ import annotations

from graphwright.emitters.onnx.calls import Call, adapter
from graphwright.ir import Node


@adapter("com.microsoft::Tokenizer")
def tokenizer(node: Node, call: Call, opset: int) -> None:
    call.domain, call.kind = node.kind.split("::")
    call.attrs["mark"] = int(node.attrs["mark"])
    del call.attrs["tokenexp" if node.attrs["separators"] else "separators"]
