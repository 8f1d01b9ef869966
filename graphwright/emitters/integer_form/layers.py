"""Convolutions and dense layers whose input and weight are both 8-bit codes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphwright.emitters.integer_form.operands import (
    BYTES,
    Quantiser,
    codes_of,
    private_producer,
    quantiser_of,
    stored,
)
from graphwright.ir import dims
from graphwright.ir.builder import credited_to, op
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.graph import Node, Role, Value, constant
from graphwright.ir.ops.rules import cast, per_channel
from graphwright.ir.passes.quantized_weights import stored_codes
from graphwright.ir.types import FLOAT32, FLOAT64, INT32, INT64, Array

_BIAS_ERROR = 1e-6
"""The share of a bias that float32 scales leave open, and of a step of the result."""
_LARGEST_SUM = 2**31 - 1


class _Layer(NamedTuple):
    """``weight`` has a row for each channel. ``scale`` and ``zero_point`` have one, or no axis."""

    node: Node
    x: Value
    source: Quantiser
    weight: Array
    scale: Array
    zero_point: Array
    name: str
    bias: Value | None

    @property
    def is_conv(self) -> bool:
        return self.node.kind == "Conv"

    @property
    def sum_scale(self) -> Array:
        """What one unit of each channel's integer sum stands for."""
        return np.broadcast_to(self.scale.astype(FLOAT64) * self.source.scale, len(self.weight))

    def constant(self, data: Array, suffix: str = "") -> Value:
        return constant(data, Role.BUFFER, self.name + suffix)

    def factors(self, weight: Array) -> list[Any]:
        """The operands of a QLinear op between its input and its result's scale."""
        parameters = self.constant(self.scale, "_scale"), self.constant(self.zero_point, "_zero")
        return [*self.source.operands, self.constant(weight), *parameters]


def fold_codes(node: Node) -> Value | None:
    """The codes of a stored weight, which some files quantise or rearrange as they run."""
    if node.kind != "QuantizeLinear" and not node.op.rearranges:
        return None
    if any(x.data is None for x in node.operands) or node.outputs[0].dtype not in BYTES:
        return None
    if len(node.outputs) != 1 or not all(isinstance(size, int) for size in node.output.shape):
        return None
    (codes,) = run_kernel(node, [x and x.data for x in node.inputs])
    return constant(codes, Role.BUFFER, node.inputs[0].name)


def requantised_layer(node: Node) -> Value | None:
    """A quantiser and the layer before it as one QLinear op."""
    target = quantiser_of(node)
    inner = target and private_producer(node.inputs[0], node)
    if target is None or inner is None:
        return None
    layer = _layer(inner) or _layer_with_bias(inner) or _integer_product(inner)
    if layer is None or (bias := _bias_codes(layer, target)) is None:
        return None
    if not _sums_fit(layer, bias) or not _has_float32_ratio(layer, target):
        return None
    x, weight, offsets = layer.x, layer.weight, layer.constant(bias.astype(INT32), "_bias")
    with credited_to(layer.node.origin):
        if layer.is_conv:
            operands = *layer.factors(weight), *target.operands, offsets if bias.any() else None
            return op.QLinearConv(x, *operands, **layer.node.attrs)
        if not bias.any() and x.rank > 1:
            return op.QLinearMatMul(x, *layer.factors(weight.T), *target.operands)
        pixels = op.Reshape(x, [dims.product(x.shape[:-1]), x.shape[-1], 1, 1])
        filters = layer.factors(weight[:, :, None, None])
        y = op.QLinearConv(pixels, *filters, *target.operands, offsets)
        return op.Reshape(y, list(node.output.shape))


def scaled_layer(node: Node) -> Value | None:
    """A layer with a float result, as exact sums of codes that are then scaled."""
    layer = _layer(node)
    if layer is None or not _sums_fit(layer, np.zeros(1)):
        return None
    zero_points = layer.source.operands[1], layer.constant(layer.zero_point, "_zero")
    scale, bias = layer.constant(layer.sum_scale.astype(FLOAT32), "_scale"), layer.bias
    if layer.is_conv:
        sums = op.ConvInteger(layer.x, layer.constant(layer.weight), *zero_points, **node.attrs)
        scale, bias = per_channel(scale, sums.rank), bias and per_channel(bias, sums.rank)
    else:
        sums = op.MatMulInteger(layer.x, layer.constant(layer.weight.T), *zero_points)
    y = cast(sums, FLOAT32) * scale
    return y if bias is None else y + bias


def _layer(node: Node) -> _Layer | None:
    if node.kind not in ("Conv", "Linear", "MatMul", "Gemm"):
        return None
    attrs, (x, weight, *rest) = node.attrs, node.inputs
    bias = rest[0] if rest else None
    if node.kind == "Gemm" and (attrs["alpha"] != 1 or attrs["beta"] != 1 or attrs["transA"]):
        return None
    source, dequantiser = codes_of(x), stored_codes(weight)
    if source is None or dequantiser is None or (node.kind != "Conv" and weight.rank != 2):
        return None
    codes, scale, zero_point = dequantiser.inputs
    if codes.dtype not in BYTES or not codes.data.size or not np.isfinite(scale.data).all():
        return None
    axis = int(node.kind in ("MatMul", "Gemm") and not attrs.get("transB"))
    zeros = np.zeros(scale.shape, codes.dtype) if zero_point is None else zero_point.data
    if zeros.dtype != codes.dtype or zeros.size != scale.data.size or scale.rank > 1:
        return None
    if zeros.size > 1 and dequantiser.attrs["axis"] % codes.rank != axis:
        return None
    shape = (-1,) if zeros.size > 1 else ()
    parameters = scale.data.astype(FLOAT32).reshape(shape), zeros.reshape(shape)
    return _Layer(
        node, *source, codes.data.T if axis else codes.data, *parameters, codes.name, bias
    )


def _layer_with_bias(node: Node) -> _Layer | None:
    """A dense layer whose bias is added by a node of its own."""
    for y, bias in (node.inputs, node.inputs[::-1]) if node.kind == "Add" else ():
        inner = private_producer(y, node)
        layer = inner and _layer(inner)
        if layer and not layer.is_conv and layer.bias is None and y.shape == node.output.shape:
            return layer._replace(bias=bias)
    return None


def _integer_product(node: Node) -> _Layer | None:
    """Scaled sums of codes and a bias, which is what ONNX Runtime's QGemm reads as."""
    widening = private_producer(node.inputs[0], node) if node.kind == "Mul" else None
    if widening is None or widening.kind != "Cast" or (scale := node.inputs[1].known) is None:
        return None
    product, bias = private_producer(widening.inputs[0], widening), None
    if product is not None and product.kind == "Add":
        bias = product.inputs[1]
        product = private_producer(product.inputs[0], product)
    if product is None or product.kind != "MatMulInteger":
        return None
    x, weight, x_zero, weight_zero = product.inputs
    if not (x_zero and weight_zero) or x_zero.scalar is None or weight_zero.known is None:
        return None
    if weight.data is None or weight.rank != 2 or not {x.dtype, weight.dtype} <= {*BYTES}:
        return None
    if {scale.shape, weight_zero.shape} - {(), (1,), weight.shape[1:]} or not weight.data.size:
        return None
    if product.output.shape != node.output.shape or (bias and bias.known is None):
        return None
    scales, zeros = (np.broadcast_to(x, weight.data.shape[1]) for x in (scale, weight_zero.known))
    real = bias and constant(bias.known * scales.astype(FLOAT64))
    source = Quantiser(1.0, x_zero.scalar, x.dtype)
    return _Layer(product, x, source, weight.data.T, scales.copy(), zeros.copy(), weight.name, real)


def _bias_codes(layer: _Layer, target: Quantiser) -> Array | None:
    """The bias in units of the integer sums, if it is a whole number of them."""
    if layer.bias is None:
        return np.zeros(len(layer.weight))
    if (bias := stored(layer.bias)) is None or any(size != 1 for size in bias.shape[:-1]):
        return None
    real, unit = bias.ravel().astype(FLOAT64), layer.sum_scale
    with np.errstate(all="ignore"):
        codes = np.where(unit == 0, 0, np.rint(real / unit))
        is_whole = np.abs(codes * unit - real) <= _BIAS_ERROR * (np.abs(real) + target.scale)
    return codes if is_whole.all() else None


def _sums_fit(layer: _Layer, bias: Array) -> bool:
    """Whether no input can take a sum past the range of int32."""
    rows = layer.weight.reshape(len(layer.weight), -1)
    if rows.shape[1] * 255 * 255 + np.abs(bias).max() <= _LARGEST_SUM:
        return True
    centred = rows.astype(np.int16) - layer.zero_point.reshape(-1, 1)
    ups, downs = (np.maximum(x, 0).sum(axis=1, dtype=INT64) for x in (centred, -centred))
    low, high = (code - layer.source.zero_point for code in layer.source.limits)
    ends = bias + ups * high - downs * low, bias + ups * low - downs * high
    return bool(np.abs(ends).max() <= _LARGEST_SUM)


def _has_float32_ratio(layer: _Layer, target: Quantiser) -> bool:
    """QLinear ops scale their sums by one float32, which extreme scales would take out of range."""
    with np.errstate(all="ignore"):
        ratio = np.float32(layer.source.scale) * layer.scale / np.float32(target.scale)
    return np.allclose(ratio, layer.sum_scale / target.scale, rtol=1e-6, atol=2.0**-60)
