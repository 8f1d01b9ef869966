"""Casts and quantisers."""

from __future__ import annotations

from graphwright.emitters.onnx.calls import Call, Rebuild, adapter, require
from graphwright.emitters.onnx.quantized_weights import packed
from graphwright.ir import Node, constant, op
from graphwright.ir.ops.narrow import is_e8m0, is_float8, is_narrow, within_range
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.types import INT32, is_float, is_integer


@adapter("Cast")
def cast(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, to = node.operands[0], node.output.dtype
    if is_float8(to):
        call.attrs["saturate"] = 0
    if is_e8m0(to):
        call.attrs["round_mode"] = "nearest"
    if is_narrow(to) and is_integer(to) and is_float(x.dtype):
        # ONNX Runtime would round here, where every other cast to an integer truncates.
        return lambda: op.Cast(op.Cast(within_range(x, to), to=INT32), to=to)
    return None


@adapter("QuantizeLinear", "DequantizeLinear")
def quantizer(node: Node, call: Call, opset: int) -> None:
    require(opset >= 13 or is_single(node.operands[1]), "a scale along an axis needs opset 13")


@adapter("BlockLinear")
def block_linear(node: Node, call: Call, opset: int) -> None:
    x, codes, scales, zero_points, bias = node.inputs
    (outputs, depth), size = codes.shape, node.attrs["block_size"]
    blocks = constant(packed(codes.data, size).reshape(outputs, -1, size // 2), name=codes.name)
    zeros = constant(packed(zero_points.data, 2), name=zero_points.name)
    call.kind, call.domain = "MatMulNBits", "com.microsoft"
    call.inputs = [x, blocks, scales, zeros, *([None, bias] if bias else [])]
    call.attrs = {"K": depth, "N": outputs, "bits": 4, "block_size": size}
