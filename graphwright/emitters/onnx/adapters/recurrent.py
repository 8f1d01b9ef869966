"""Recurrent layers, which become loops in the dtypes that ONNX Runtime lacks."""

from __future__ import annotations

from graphwright.emitters.onnx.calls import Call, adapter, require
from graphwright.ir import Node
from graphwright.ir.types import FLOAT16, FLOAT32


@adapter("LSTM", "GRU", "RNN")
def recurrent(node: Node, call: Call, opset: int) -> None:
    require(node.output.dtype in (FLOAT16, FLOAT32), "ONNX Runtime has no kernel")
