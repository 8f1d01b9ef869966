"""The 8-bit ops that ONNX Runtime's quantiser writes, from ordinary ops between quantisers."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.converters.quantization import integer_conv
from graphwright.frontends.onnx.converters.support import contrib, plus
from graphwright.frontends.onnx.registry import Call
from graphwright.ir import dims, guards
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.quantization import by_column, by_row
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import FLOAT32, DType


def _quantized(y: Value, scale: Value | None, zero_point: Value | None, dtype: DType) -> Value:
    """An absent zero point is a zero of ``dtype``."""
    return op.QuantizeLinear(y, scale, zero_point or np.zeros((), dtype))


@contrib("QLinearAdd", "QLinearMul")
def arithmetic(
    call: Call,
    a: Value,
    a_scale: Value,
    a_zero: Value | None = None,
    b: Value | None = None,
    b_scale: Value | None = None,
    b_zero: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
) -> Value:
    operands = op.DequantizeLinear(a, a_scale, a_zero), op.DequantizeLinear(b, b_scale, b_zero)
    y = bind(call.op_type.removeprefix("QLinear"), *operands)
    return _quantized(y, y_scale, y_zero, a.dtype)


@contrib("QLinearSigmoid", "QLinearLeakyRelu", "QLinearAveragePool", "QLinearGlobalAveragePool")
def unary(
    call: Call,
    x: Value,
    x_scale: Value,
    x_zero: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    channels_last: bool = False,
    **attrs: Any,
) -> Value:
    kind, real = call.op_type.removeprefix("QLinear"), op.DequantizeLinear(x, x_scale, x_zero)
    y = bind(kind, move_axis(real, -1, 1) if channels_last else real, **attrs)
    return _quantized(move_axis(y, 1, -1) if channels_last else y, y_scale, y_zero, x.dtype)


@contrib("QLinearSoftmax")
def softmax(
    _: Call,
    x: Value,
    x_scale: Value,
    x_zero: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    opset: int,
    axis: int = -1,
) -> Value:
    """``opset`` is that of the original Softmax, which before 13 took in all the later axes."""
    real, axis = op.DequantizeLinear(x, x_scale, x_zero), guards.axis_index(axis, x.rank)
    if opset < 13:
        real = op.Reshape(real, [*x.shape[:axis], dims.product(x.shape[axis:])])
    y = op.Reshape(op.Softmax(real, axis=axis), list(x.shape))
    return _quantized(y, y_scale, y_zero, x.dtype)


@contrib("QLinearConcat")
def concat(_: Call, y_scale: Value, y_zero: Value, *triples: Value, axis: int) -> Value:
    if not triples or len(triples) % 3:
        raise ModelError("each tensor needs a scale and a zero point")
    parts = [op.DequantizeLinear(*triples[at : at + 3]) for at in range(0, len(triples), 3)]
    return op.QuantizeLinear(op.Concat(*parts, axis=axis), y_scale, y_zero)


@contrib("QLinearWhere")
def where(
    _: Call,
    condition: Value,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    choices = op.DequantizeLinear(a, a_scale, a_zero), op.DequantizeLinear(b, b_scale, b_zero)
    return op.QuantizeLinear(op.Where(condition, *choices), y_scale, y_zero)


@contrib("QLinearConv")
def conv(call: Call, x: Value, *others: Any, channels_last: bool = False, **window: Any) -> Value:
    y = integer_conv(call, move_axis(x, -1, 1) if channels_last else x, *others, **window)
    return move_axis(y, 1, -1) if channels_last else y


@contrib("QGemm")
def gemm(
    _: Call,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Value:
    """The bias is in the units of the integer product. Without ``y_scale`` the result is float."""
    left = op.Transpose(a, perm=(1, 0)) if transA else a
    sums = op.MatMulInteger(left, op.Transpose(b, perm=(1, 0)) if transB else b, a_zero, b_zero)
    y = cast(plus(sums, bias), FLOAT32) * (a_scale * alpha * b_scale)
    return y if y_scale is None else _quantized(y, y_scale, y_zero, a.dtype)


def scaled_product(
    a: Value, b: Value, a_scale: Value, b_scale: Value, a_zero: Value | None, b_zero: Value | None
) -> Value:
    """The float32 product of two quantised factors."""
    sums = cast(op.MatMulInteger(a, b, a_zero, b_zero), FLOAT32)
    return sums * (by_row(widened(a_scale)) * by_column(widened(b_scale)))


@contrib("MatMulIntegerToFloat")
def integer_matmul(
    _: Call,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    y = cast(scaled_product(a, b, a_scale, b_scale, a_zero, b_zero), a_scale.dtype)
    return plus(y, bias)


@contrib("DynamicQuantizeMatMul")
def dynamic_matmul(
    call: Call,
    a: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    codes, a_scale, a_zero = op.DynamicQuantizeLinear(a)
    return integer_matmul(call, codes, b, a_scale, b_scale, a_zero, b_zero, bias)
