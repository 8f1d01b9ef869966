"""Casts and quantisers."""

from __future__ import annotations

from graphwright.emitters.onnx.calls import Call, Rebuild, adapter, require
from graphwright.ir import Node, op
from graphwright.ir.ops.narrow import E8M0, is_float8, is_narrow, within_range
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.types import INT32, is_float, is_integer


@adapter("Cast")
def cast(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, to = node.operands[0], node.output.dtype
    if is_float8(to):
        call.attrs["saturate"] = 0
    if to == E8M0:
        call.attrs["round_mode"] = "nearest"
    if is_narrow(to) and is_integer(to) and is_float(x.dtype):
        # ONNX Runtime would round here, where every other cast to an integer truncates.
        return lambda: op.Cast(op.Cast(within_range(x, to), to=INT32), to=to)
    return None


@adapter("QuantizeLinear", "DequantizeLinear")
def quantizer(node: Node, call: Call, opset: int) -> None:
    require(opset >= 13 or is_single(node.operands[1]), "a scale along an axis needs opset 13")
