"""Recurrent layers, which become loops where ONNX Runtime would not run them as they are meant."""

from __future__ import annotations

from graphwright.emitters.onnx.calls import Call, adapter, require
from graphwright.ir import Node
from graphwright.ir.types import FLOAT16, FLOAT32


@adapter("LSTM", "GRU", "RNN")
def recurrent(node: Node, call: Call, opset: int) -> None:
    require(node.output.dtype in (FLOAT16, FLOAT32), "ONNX Runtime has no kernel")
    if node.kind == "RNN":
        # ONNX Runtime finds an RNN's settings by direction, and the standard by need.
        counts = {len(call.attrs[key]) for key in ("activation_alpha", "activation_beta")}
        is_clear = counts <= {0, len(call.attrs["activations"])}
        require(is_clear, "only one direction's activation has settings")
