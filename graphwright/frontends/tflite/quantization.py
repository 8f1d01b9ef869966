"""Quantised operators as float ones, between dequantised operands and quantised results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tflite import quantized_lstm, quantized_resize
from graphwright.frontends.tflite.codes import bias_of, dequantize, is_quantized, quantize
from graphwright.frontends.tflite.model import Operator, Quantization, Tensor
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.frontends.tflite.variables import is_recurrent
from graphwright.ir import Value, op
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.rules import cast
from graphwright.ir.passes.raising.detours import is_space_to_batch
from graphwright.ir.types import FLOAT32, INT32, INT64, is_float

Convert = Callable[[Operator, Sequence[Value | None]], list[Value]]

_LAYERS = {
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"], (0, 1, 2)),
    "TRANSPOSE_CONV": (2, 1, 3),
    "BATCH_MATMUL": (0, 1, 2),
}
"""The places of a layer's input, weight and bias."""
_ON_CODES = {"CAST", "BITCAST", "SHAPE", "RANK", "ZEROS_LIKE", "FILL", "NEG"}
"""LiteRT's kernels for these ignore quantisation."""
_COPYING = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "SPLIT"),
    *("SPLIT_V", "PACK", "UNPACK", "CONCATENATION", "GATHER", "GATHER_ND", "TILE", "BROADCAST_TO"),
    *("REVERSE_V2", "PAD", "PADV2", "MIRROR_PAD", "SELECT", "SELECT_V2", "MAXIMUM", "MINIMUM"),
    *("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
    *("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR", "MAX_POOL_2D", "AVERAGE_POOL_2D"),
}
"""These never rescale: their operands' codes count as the result's, whatever the file says."""


def around(operator: Operator, operands: Sequence[Value | None], convert: Convert) -> list[Value]:
    """The results of ``operator``. Both they and ``operands`` have the dtypes of the file."""
    if operator.kind in _COPYING:
        operator = _on_one_scale(operator)
    tensors = [*operator.inputs, *operator.outputs]
    if operator.kind in _ON_CODES or not any(map(is_quantized, tensors)):
        return convert(operator, operands)
    if operator.kind in quantized_lstm.KINDS:
        return quantized_lstm.convert(operator, operands)
    if is_recurrent(operator):
        raise UnsupportedError("it is supported only with float weights")
    floats = [dequantize(x, t) if x and t else None for x, t in zip(operands, operator.inputs)]
    if floats and (unrounded := _inside_dilation(operator, operands[0])):
        floats[0] = unrounded
    if operator.kind in _LAYERS:
        _prepare_layer(operator, operands, floats)
    results = _resized(operator, floats) or convert(operator, floats)
    return [_result(y, tensor) for y, tensor in zip(results, operator.outputs)]


def _on_one_scale(operator: Operator) -> Operator:
    """``operator``, with the quantisation of its first result for all tensors of that dtype."""
    first = operator.outputs[0]
    if operator.kind == "CONCATENATION" and first.dtype == np.uint8:  # This alone does rescale.
        return operator
    steps = first.quantization
    if steps and (steps.scale.size > 1 or first.dtype in (INT32, INT64)):
        steps = None

    def alike(tensor: Tensor) -> Tensor:
        return replace(tensor, quantization=steps) if tensor.dtype == first.dtype else tensor

    inputs = [tensor and alike(tensor) for tensor in operator.inputs]
    return replace(operator, inputs=inputs, outputs=list(map(alike, operator.outputs)))


def _resized(operator: Operator, floats: Sequence[Any]) -> list[Value]:
    is_signed = operator.kind == "RESIZE_BILINEAR" and operator.outputs[0].dtype != np.uint8
    y = quantized_resize.resize(operator, *floats) if is_signed else None
    return [y] if y else []


def _inside_dilation(operator: Operator, codes: Value | None) -> Value | None:
    """The floats that the operand was rounded from, where that is done before or after as well.

    With no quantisers between them, a convolution and the two rearrangements round it become one
    dilated convolution.
    """
    quantizer = codes and codes.made_by("QuantizeLinear")
    steps = operator.inputs[0] and operator.inputs[0].quantization
    if not quantizer or not steps or steps.scale.size > 1:
        return None
    if [x.scalar for x in quantizer.inputs[1:]] != [steps.scale.item(), steps.zero_point.item()]:
        return None
    x: Value = quantizer.inputs[0]
    if operator.kind == "BATCH_TO_SPACE_ND":
        return x
    return x if _is_batched_space(x) and operator.kind.endswith("CONV_2D") else None


def _is_batched_space(x: Value) -> bool:
    reshape = x.made_by("Reshape")
    turn = reshape and reshape.inputs[0].producer
    return bool(turn and is_space_to_batch(turn))


def _result(y: Value, tensor: Tensor) -> Value:
    if not is_float(y.dtype) or tensor.dtype is None or is_float(tensor.dtype):
        return y
    if not is_quantized(tensor):
        raise ModelError(f"its result {tensor.name!r} has no scale")
    return quantize(y, tensor)


def _prepare_layer(
    operator: Operator, operands: Sequence[Value | None], floats: list[Value | None]
) -> None:
    """Give ``floats`` the bias or the input that LiteRT's kernel computes with."""
    at_x, at_weight, at_bias = _LAYERS[operator.kind]
    source, weight, x = operator.inputs[at_x], operator.inputs[at_weight], floats[at_x]
    if source is None or x is None or weight is None or weight.quantization is None:
        return
    if source.quantization is None:
        if not is_float(x.dtype):
            raise ModelError(f"its input {source.name!r} has no scale")
        floats[at_x] = _rounded_input(operator, x, weight, weight.quantization)
    elif len(operands) > at_bias and (bias := operands[at_bias]) and not is_float(bias.dtype):
        floats[at_bias] = bias_of(bias, operator.inputs[at_bias], source, weight)


def _rounded_input(operator: Operator, x: Value, weight: Tensor, steps: Quantization) -> Value:
    """A dynamic-range kernel quantises each image or row of its float input by its own range."""
    if operator.kind.endswith(("CONV", "CONV_2D")):
        is_plain = operator.kind == "CONV_2D" and x.shape[-1] == weight.shape[-1]
        symmetric = is_plain and bool((steps.scale == steps.scale[0]).all())
        return op.DynamicFakeQuantize(x, axis=1, symmetric=symmetric)
    symmetric = not operator.options.get("asymmetric_quantize_inputs")
    if operator.options.get("adj_x"):
        return swap_last_axes(op.DynamicFakeQuantize(swap_last_axes(x), symmetric=symmetric))
    if operator.kind == "FULLY_CONNECTED" and not operator.options.get("keep_num_dims"):
        x = x if x.shape[-1] == weight.shape[-1] else op.Reshape(x, [-1, weight.shape[-1]])
    return op.DynamicFakeQuantize(x, symmetric=symmetric)


@converter("QUANTIZE", "DEQUANTIZE")
def requantize(x: Value) -> Value:
    if not is_float(x.dtype):
        raise ModelError("its operand has no scale")
    return cast(x, FLOAT32)


@converter("FAKE_QUANT")
def fake_quant(
    x: Value,
    *,
    min: float = 0.0,
    max: float = 0.0,
    num_bits: int = 0,
    narrow_range: bool = False,
) -> Value:
    """The range is shifted so that zero is one of its values."""
    if not (2 <= num_bits <= 16 and -np.inf < min < max < np.inf):
        raise ModelError(f"it cannot spread {num_bits} bits from {min} to {max}")
    count = 2**num_bits - 1 - narrow_range
    scale = (np.float32(max) - np.float32(min)) / np.float32(count)
    below = int(np.clip(np.floor(-np.float32(min) / scale + 0.5), 0, count))
    dtype = np.dtype(np.int8 if num_bits <= 8 else np.int16)
    if count < 2 ** (8 * dtype.itemsize) - 1:
        x = op.Clip(x, float(-below * scale), float((count - below) * scale))
    zero_point = np.array([narrow_range + below - 256**dtype.itemsize // 2])
    tensor = Tensor(0, "", dtype, (), (), Quantization(np.array([scale]), zero_point))
    return dequantize(quantize(x, tensor), tensor)
