"""Bring quantised layers into the forms that the integer kernels take."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.c.layers.integers import are_bytes, has_stored_matrix
from graphwright.emitters.c.layers.ops import channels_first, channels_last
from graphwright.emitters.c.layers.select import fits_window
from graphwright.ir.builder import bind, canonical_attrs, op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.positions import as_scalar
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.types import FLOAT32, INT32


def select_integer_kernel(node: Node) -> Value | None:
    """The lowering of a quantised layer, if a kernel takes it."""
    if node.kind == "ConvInteger":
        x, weight, x_zero, weight_zero = node.inputs
        return _convolution(node, x, weight, None, None, x_zero, weight_zero, None)
    if node.kind in ("QLinearConv", "QLinearMatMul"):
        return _requantized(node, *node.inputs)
    return None


def _is_per_channel(factor: Value | None, channels: Dim) -> bool:
    return factor is None or is_single(factor) or factor.shape == (channels,)


def _requantized(
    node: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
) -> Value | None:
    is_product = node.kind == "QLinearMatMul"
    channels = weight.shape[-1 if is_product else 0]
    if is_product and not has_stored_matrix(x, weight, x_zero, weight_zero):
        return None
    if not are_bytes(y_zero, None) or not all(map(is_single, (x_scale, y_scale, y_zero))):
        return None
    if any(scale.dtype != FLOAT32 for scale in (x_scale, weight_scale, y_scale)):
        return None
    if not _is_per_channel(weight_scale, channels) or not _is_per_channel(weight_zero, channels):
        return None
    if bias is not None and (bias.dtype != INT32 or bias.shape != (channels,)):
        return None
    scale = as_scalar(x_scale) * weight_scale / as_scalar(y_scale)
    limits = np.iinfo(y_zero.dtype)
    operands = x, weight, bias, as_scalar(y_zero), x_zero, weight_zero, scale
    if is_product:
        return bind("c.QLinearMatMul", *operands, low=limits.min, high=limits.max)
    return _convolution(node, *operands, low=limits.min, high=limits.max)


def _convolution(
    node: Node,
    x: Value,
    weight: Value,
    bias: Value | None,
    y_zero: Value | None,
    x_zero: Value | None,
    weight_zero: Value | None,
    scale: Value | None,
    **ends: Any,
) -> Value | None:
    window = canonical_attrs(node.op, node.inputs, node.attrs)
    if not (are_bytes(x, x_zero) and are_bytes(weight, weight_zero)):
        return None
    if not _is_per_channel(x_zero, 1) or not _is_per_channel(weight_zero, weight.shape[0]):
        return None
    if not fits_window(weight.shape[2:], window):
        return None
    image, groups, filters = channels_last(x), window["group"], weight.shape[0]
    if weight.shape[1] == 1 and isinstance(filters, int) and 1 < groups < filters < 8 * groups:
        # A few filters for each channel would leave most lanes of a product idle.
        image = op.Gather(image, np.arange(filters) // (filters // groups), axis=x.rank - 1)
        window = window | {"group": filters}
    operands = image, weight, bias, y_zero, x_zero, weight_zero, scale
    return channels_first(bind(f"c.{node.kind}", *operands, window=window, **ends))


def select_scaled_product(node: Node) -> Value | None:
    """Integer sums that only get cast and scaled, as one layer that can take an epilogue."""
    if node.kind != "Mul" or node.output.dtype != FLOAT32:
        return None
    for floats, scale in (node.inputs, node.inputs[::-1]):
        widening = floats.made_by("Cast")
        if widening is None or floats.only_consumer is not node or floats.type != node.output.type:
            continue
        layer = widening.inputs[0].made_by("MatMulInteger", "c.ConvInteger")
        if layer is None or layer.graph is not node.graph or layer.output.dtype != INT32:
            continue
        if layer.output.only_consumer is not widening:
            continue
        if layer.kind == "MatMulInteger" and not has_stored_matrix(*layer.inputs):
            continue
        if any(size != 1 for size in scale.shape[:-1]):
            continue
        scales = op.Reshape(scale, [scale.shape[-1]]) if scale.rank > 1 else scale
        if layer.kind == "c.ConvInteger":
            return bind(layer.kind, *layer.inputs[:-1], scales, **layer.attrs)
        a, b, a_zero, b_zero = layer.inputs
        return bind("c.MatMulInteger", a, b, None, None, a_zero, b_zero, scales)
    return None


def fuse_clip(node: Node) -> Value | None:
    """A Clip of bytes narrows the range that the layer before it saturates to."""
    if node.kind != "Clip":
        return None
    x, *bounds = node.inputs
    layer = x.made_by("c.QLinearConv", "c.QLinearMatMul")
    if layer is None or layer.graph is not node.graph or x.only_consumer is not node:
        return None
    ends = layer.attrs["low"], layer.attrs["high"]
    low, high = (end if bound is None else bound.scalar for bound, end in zip(bounds, ends))
    if low is None or high is None:
        return None
    low, high = (int(min(max(end, low), high)) for end in ends)
    y = bind(layer.kind, *layer.inputs, **layer.attrs | {"low": low, "high": high})
    y.producer.origin = layer.origin
    return y
