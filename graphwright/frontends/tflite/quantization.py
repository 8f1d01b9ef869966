"""Quantised operators as float ones, between dequantised operands and quantised results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.frontends.tflite.model import Operator, Tensor
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, op
from graphwright.ir.types import FLOAT32, is_float

Convert = Callable[[Operator, Sequence[Value | None]], list[Value]]


def around(operator: Operator, operands: Sequence[Value | None], convert: Convert) -> list[Value]:
    """The results of ``operator``. Both they and ``operands`` have the dtypes of the file."""
    floats = [
        x and tensor and dequantize(x, tensor) for x, tensor in zip(operands, operator.inputs)
    ]
    return [quantize(y, tensor) for y, tensor in zip(convert(operator, floats), operator.outputs)]


def dequantize(x: Value, tensor: Tensor) -> Value:
    if tensor.quantization is None:
        return x
    return op.DequantizeLinear(x, *_parameters(tensor), axis=tensor.quantization.axis)


def quantize(x: Value, tensor: Tensor) -> Value:
    if tensor.quantization is None or not is_float(x.dtype):
        return x
    return op.QuantizeLinear(x, *_parameters(tensor), axis=tensor.quantization.axis)


def _parameters(tensor: Tensor) -> list[Any]:
    assert tensor.quantization is not None
    scale, zero_point = tensor.quantization.scale, tensor.quantization.zero_point
    return [x.squeeze() for x in (scale, zero_point.astype(tensor.dtype))]


@converter("QUANTIZE", "DEQUANTIZE")
def requantize(x: Value) -> Value:
    return x if x.dtype == FLOAT32 else op.Cast(x, to=FLOAT32)
