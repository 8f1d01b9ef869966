"""From a quantised tensor's codes to the floats that they stand for, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tflite.model import Quantization, Tensor
from graphwright.ir import Role, Value, constant, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT32, INT64, DType, iinfo

_INT8 = np.dtype(np.int8)


def is_quantized(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.quantization is not None


def dequantize(x: Value, tensor: Tensor) -> Value:
    """``x`` itself, if ``tensor`` is not quantised."""
    return x if tensor.quantization is None else dequantized(x, tensor.quantization)


def dequantized(x: Value, steps: Quantization) -> Value:
    """ONNX has no codes of 64 bits, so those become 32 if they fit. Short ones become bytes."""
    if iinfo(x.dtype).bits < 8:
        x = _stored_as(x, _INT8)
    if x.dtype == INT64:
        if x.data is None or steps.zero_point.any():
            raise UnsupportedError("only a constant bias can have codes of 64 bits")
        if not np.array_equal(x.data, x.data.astype(INT32)):
            floats = x.data * steps.scale.astype(np.float64).squeeze()
            return constant(floats.astype(FLOAT32), x.role or Role.BUFFER, x.name)
        x = _stored_as(x, INT32)
    return op.DequantizeLinear(x, *_parameters(steps, x.dtype, x.name), axis=steps.axis)


def quantize(x: Value, tensor: Tensor) -> Value:
    steps, dtype = tensor.quantization, tensor.dtype
    assert steps is not None and dtype is not None
    if not (steps.scale > 0).all():
        raise ModelError(f"the scale of {tensor.name!r} is not positive")
    if dtype.itemsize > 2:
        raise UnsupportedError(f"quantised results of {dtype} are not supported")
    return op.QuantizeLinear(x, *_parameters(steps, dtype, tensor.name), axis=steps.axis)


def bias_of(codes: Value, own: Tensor | None, source: Any, weight: Any) -> Value:
    """A bias is added to integer sums, so it has their scale, whatever the file says."""
    scale = source.quantization.scale * weight.quantization.scale
    stated = own and own.quantization
    if stated and stated.scale.shape == scale.shape and np.allclose(stated.scale, scale, 1e-6, 0):
        scale = stated.scale
    return dequantized(codes, Quantization(scale, np.zeros(scale.shape, INT32)))


def _stored_as(x: Value, dtype: DType) -> Value:
    if x.data is None:
        return cast(x, dtype)
    return constant(x.data.astype(dtype), x.role or Role.BUFFER, x.name)


def _parameters(steps: Quantization, dtype: DType, name: str) -> list[Value]:
    scale, zero_point = steps.scale.astype(FLOAT32), steps.zero_point.astype(dtype)
    if not np.array_equal(zero_point.astype(INT64), steps.zero_point):
        raise ModelError(f"the zero point of {name!r} does not fit {dtype}")
    if scale.size == 1:
        return [constant(scale[0]), constant(zero_point[0])]
    return [
        constant(scale, Role.BUFFER, f"{name}_scale"),
        constant(zero_point, Role.BUFFER, f"{name}_zero_point"),
    ]
