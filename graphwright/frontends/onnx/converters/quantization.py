"""The quantised ops of the default domain."""

from __future__ import annotations

from typing import Any

from graphwright.frontends.onnx.converters.convolution import check_kernel
from graphwright.frontends.onnx.converters.support import contrib
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.frontends.onnx.tensors import element_type
from graphwright.ir.builder import bind
from graphwright.ir.graph import Value
from graphwright.ir.types import Ints


@contrib("QuantizeLinear", "DequantizeLinear")
@converter("QuantizeLinear", "DequantizeLinear")
def quantizer(
    call: Call, x: Value, scale: Value, zero_point: Value | None = None, **attrs: Any
) -> Value:
    for name in attrs.keys() & {"output_dtype", "precision"}:
        attrs[name] = element_type(attrs[name]) if attrs[name] else None
    return bind(call.op_type, x, scale, zero_point, **attrs)


@converter("ConvInteger", "QLinearConv")
def integer_conv(
    call: Call, *operands: Any, kernel_shape: Ints = (), auto_pad: str = "", **window: Any
) -> Value:
    y = bind(call.op_type, *operands, auto_pad=auto_pad or "NOTSET", **window)
    check_kernel(operands[1 if call.op_type == "ConvInteger" else 3], kernel_shape)
    return y
