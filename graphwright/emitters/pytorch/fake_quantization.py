"""Turning a QDQ graph into float layers with fake quantisation, through which gradients pass.

``ir/passes/quantizers.py`` reads the emitted helpers back.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node, Role, Value, constant, op
from graphwright.ir.builder import bind
from graphwright.ir.ops.quantization import is_single, rounded
from graphwright.ir.ops.rules import cast
from graphwright.ir.passes.quantized_weights import fold_quantized_weights, stored_codes
from graphwright.ir.registry import composite
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, INT32, DType, Ints

_CODES = tuple(map(np.dtype, ("int8", "uint8", "int16")))


@composite("Quantize")
def quantize(x: Value, scale: Value, zero_point: Value, *, codes: DType) -> Value:
    """QuantizeLinear, with a scale and a float zero point that broadcast."""
    return rounded(x / scale, zero_point, codes)


@composite("FakeQuantize")
def fake_quantize(x: Value, scale: Value, zero_point: Value, *, codes: DType) -> Value:
    return (cast(op.Quantize(x, scale, zero_point, codes=codes), x.dtype) - zero_point) * scale


def _rounded(
    weight: Value, bias: Value | None, scale: Value, zero: Value, step: Value | None, codes: DType
) -> list[Value | None]:
    if step is not None:
        bias = op.FakeQuantize(bias, step, 0.0, codes=INT32)
    return [op.FakeQuantize(weight, scale, zero, codes=codes), bias]


@composite("QuantLinear")
def quant_linear(
    x: Value,
    weight: Value,
    scale: Value,
    zero_point: Value,
    bias: Value | None = None,
    bias_scale: Value | None = None,
    *,
    codes: DType,
) -> Value:
    return op.Linear(x, *_rounded(weight, bias, scale, zero_point, bias_scale, codes))


@composite("QuantConv")
def quant_conv(
    x: Value,
    weight: Value,
    scale: Value,
    zero_point: Value,
    bias: Value | None = None,
    bias_scale: Value | None = None,
    *,
    codes: DType,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    group: int,
    auto_pad: str,
) -> Value:
    return op.Conv(
        x,
        *_rounded(weight, bias, scale, zero_point, bias_scale, codes),
        strides=strides,
        dilations=dilations,
        pads=pads,
        group=group,
        auto_pad=auto_pad,
    )


@composite("QuantConvTranspose")
def quant_conv_transpose(
    x: Value,
    weight: Value,
    scale: Value,
    zero_point: Value,
    bias: Value | None = None,
    bias_scale: Value | None = None,
    *,
    codes: DType,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    output_padding: Ints,
) -> Value:
    return op.ConvTranspose(
        x,
        *_rounded(weight, bias, scale, zero_point, bias_scale, codes),
        strides=strides,
        dilations=dilations,
        pads=pads,
        output_padding=output_padding,
    )


def raise_fake_quantization(graph: Graph) -> None:
    """Quantised constants become float parameters, and pairs of quantisers FakeQuantize."""
    if not any(node.kind in ("QuantizeLinear", "DequantizeLinear") for node in graph.walk()):
        return
    rewrite(graph, _as_linear)
    fold_quantized_weights(graph)
    rewrite(graph, _dequantize_early)
    rewrite(graph, _as_fake)


def raise_quantized_weights(graph: Graph) -> None:
    """In a graph that torch can say, let layers round their own weights."""
    rewrite(graph, _as_layer)


def _as_linear(node: Node) -> Value | None:
    """Raising leaves alone a product whose weight is computed, as a dequantised one is."""
    if node.kind not in ("MatMul", "Gemm"):
        return None
    x, matrix, *bias = node.operands
    attrs = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | node.attrs
    if stored_codes(matrix) is None or matrix.rank != 2 or not x.rank:
        return None
    if attrs["transA"] or not attrs["alpha"] == attrs["beta"] == 1:
        return None
    if bias and bias[0].shape != node.output.shape[-1:]:
        return None
    return op.Linear(x, matrix if attrs["transB"] else op.Transpose(matrix, perm=[1, 0]), *bias)


def _parameters(node: Node) -> list[Value] | None:
    """A quantiser's scale and zero point as floats that broadcast, if the helpers can take them."""
    x, scale, zero_point = node.inputs
    floats = x if node.kind == "QuantizeLinear" else node.output
    if node.attrs["block_size"] or node.attrs.get("precision") not in (None, FLOAT32):
        return None
    if floats.dtype != FLOAT32 or any(value.data is None for value in node.operands[1:]):
        return None
    steps = scale.data.astype(FLOAT32)
    zeros = np.zeros((), FLOAT32) if zero_point is None else zero_point.data.astype(FLOAT32)
    if not (np.isfinite(steps) & (steps > 0)).all():
        return None
    shape = () if is_single(scale) else (-1, *[1] * (x.rank - 1 - node.attrs["axis"] % x.rank))
    if zeros.size and (zeros == zeros.flat[0]).all():
        zeros = np.asarray(zeros.flat[0])
    stem = _stem(x.name) if x.data is not None else ""
    return [
        constant(array.reshape(shape), Role.BUFFER, stem and f"{stem}_{word}")
        if array.size > 1
        else constant(array.reshape(()))
        for array, word in ((steps, "scale"), (zeros, "zero_point"))
    ]


def _stem(name: str) -> str:
    return re.sub(r"_quantized$", "", name)


def _only_moves(node: Node) -> bool:
    return (node.op.selects or node.kind == "MaxPool") and node.inputs[0].data is None


def _dequantize_early(node: Node) -> Value | None:
    """Codes that are only moved about are moved as floats, since integers stop a gradient."""
    if node.kind != "DequantizeLinear" or not is_single(node.inputs[1]) or not _parameters(node):
        return None
    codes, moves = node.inputs[0], []
    while (maker := codes.producer) and _only_moves(maker) and codes is maker.output:
        codes = maker.inputs[0]
        moves.append(maker)
    if not moves or not codes.made_by("QuantizeLinear") or codes.dtype not in _CODES:
        return None
    y = op.DequantizeLinear(codes, *node.inputs[1:])
    for move in reversed(moves):
        moved = bind(move.kind, y, *move.inputs[1:], **move.attrs)
        y = moved if isinstance(moved, Value) else moved[0]
    return op.FakeQuantize(y, *_parameters(node) or (), codes=codes.dtype)


def _as_fake(node: Node) -> Value | None:
    if node.kind == "QuantizeLinear" and node.output.dtype in _CODES and _parameters(node):
        return op.Quantize(node.inputs[0], *_parameters(node) or (), codes=node.output.dtype)
    if node.kind != "DequantizeLinear" or not (parameters := _parameters(node)):
        return None
    codes = node.inputs[0]
    if codes.data is not None:
        return _trainable(codes, *parameters)
    quantizer = codes.made_by("Quantize")
    if quantizer is not None and all(map(_same, quantizer.inputs[1:], parameters)):
        return op.FakeQuantize(*quantizer.inputs, codes=codes.dtype)
    scale, zero_point = parameters
    if codes.dtype in _CODES and (zero_point.scalar or 0) < 0:
        return (cast(codes, FLOAT32) + -zero_point.scalar) * scale
    return None


def _same(a: Any, b: Any) -> bool:
    return np.array_equal(a.data, b.data)


def _trainable(codes: Any, scale: Any, zero_point: Any) -> Value | None:
    """The floats that the codes stand for, if rounding them again changes none."""
    is_bias = codes.dtype == INT32 and not zero_point.data.any()
    is_weight = any(
        value.made_by("DequantizeLinear") and index in user.op.weights
        for node in codes.consumers
        for user in node.output.consumers
        for index, value in enumerate(user.inputs)
        if value is node.output
    )
    if not (codes.dtype in _CODES or is_bias) or not (codes.data.size > 1 or is_weight):
        return None
    with np.errstate(all="ignore"):
        steps = codes.data.astype(FLOAT32) - zero_point.data
        floats = np.asarray(steps * scale.data)
        if not np.allclose(np.round(floats / scale.data), steps, rtol=2**-22, atol=0):
            return None
    weight = constant(floats, Role.PARAMETER, _stem(codes.name))
    return op.FakeQuantize(weight, scale, zero_point, codes=codes.dtype)


def _own_quantizer(value: Value, axis: int = 0) -> Node | None:
    """The quantiser of a parameter that has one use, and a scale for all or for each channel."""
    node = value.made_by("FakeQuantize")
    if node is None or not value.only_consumer:
        return None
    weight, *parameters = node.inputs
    is_own = weight.role is Role.PARAMETER and weight.only_consumer
    return node if is_own and all(x.rank in (0, weight.rank - axis) for x in parameters) else None


def _as_layer(node: Node) -> Value | None:
    if node.kind not in ("Conv", "ConvTranspose", "Linear"):
        return None
    (x, weight, bias), attrs, axis = node.inputs, node.attrs, int(node.kind == "ConvTranspose")
    quantizer = _own_quantizer(weight, axis)
    if quantizer is None or weight.rank < 2 or quantizer.attrs["codes"] == INT32:
        return None
    if axis:
        if weight.rank != 4 or attrs["group"] != 1:
            return None
        attrs = {key: attrs[key] for key in ("strides", "dilations", "pads", "output_padding")}
    channels: Any = (weight.shape[axis], *[1] * (weight.rank - 1 - axis))
    scale, zero_point = (_buffer(value, channels) for value in quantizer.inputs[1:])
    bias_scale = None
    if bias is not None:
        if (rounding := _own_quantizer(bias)) and rounding.attrs["codes"] == INT32:
            bias, bias_scale = rounding.inputs[0], _buffer(rounding.inputs[1], channels[:1])
        elif bias.data is not None and bias.only_consumer:
            bias = constant(bias.data, Role.PARAMETER, bias.name)
        else:
            return None
        if bias.shape != channels[:1]:
            return None
    operands = x, quantizer.inputs[0], scale, zero_point, bias, bias_scale
    layer: Value = bind(f"Quant{node.kind}", *operands, **quantizer.attrs, **attrs)
    return layer


def _buffer(value: Any, shape: Ints) -> Value:
    return constant(np.broadcast_to(value.data, shape).copy(), Role.BUFFER)
