"""Bring quantised layers into the forms that the integer kernel takes."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.c.layers.integers import has_stored_matrix
from graphwright.emitters.c.layers.ops import channels_first, channels_last
from graphwright.ir import dims
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.quantization import centred_factors, is_single, summing_dtype
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT32

_MOST_TAPS = 128
"""A convolution with more is not unrolled into slices."""


def select_scaled_product(node: Node) -> Value | None:
    """Integer sums that only get cast and scaled, as one layer that can take an epilogue."""
    if node.kind != "Mul" or node.output.dtype != FLOAT32:
        return None
    for floats, scale in (node.inputs, node.inputs[::-1]):
        widening = floats.made_by("Cast")
        if widening is None or floats.only_consumer is not node:
            continue
        product = widening.inputs[0].made_by("MatMulInteger")
        if product is None or product.graph is not node.graph:
            continue
        if product.output.only_consumer is not widening or not has_stored_matrix(product):
            continue
        if is_single(scale) or scale.shape == floats.shape[-1:]:
            a, b, a_zero, b_zero = product.inputs
            return bind("c.MatMulInteger", a, b, None, None, a_zero, b_zero, scale)
    return None


def select_integer_convolution(node: Node) -> Value | None:
    """An ungrouped ConvInteger as a product of patches, and a depthwise one in float32."""
    if node.kind != "ConvInteger":
        return None
    x, weight, x_zero, weight_zero = node.inputs
    taps = dims.product(weight.shape[2:])
    if node.attrs["group"] > 1:
        if weight.shape[1] != 1 or summing_dtype(taps) != FLOAT32:
            return None
        factors = centred_factors(x, weight, x_zero, weight_zero, FLOAT32)
        return cast(op.Conv(*factors, **node.attrs), INT32)
    if node.attrs["auto_pad"] != "NOTSET" or not isinstance(taps, int) or taps > _MOST_TAPS:
        return None
    if x_zero is not None and not is_single(x_zero):
        return None
    matrix = op.Reshape(channels_last(weight), [weight.shape[0], taps * weight.shape[1]])
    patches = _patches(node, channels_last(x), x_zero)
    sums = op.MatMulInteger(patches, op.Transpose(matrix, perm=(1, 0)), x_zero, weight_zero)
    return channels_first(sums)


def _patches(node: Node, image: Value, zero_point: Value | None) -> Value:
    """All that the window sees at each place, along the last axis."""
    pads, strides, dilations = (node.attrs[key] for key in ("pads", "strides", "dilations"))
    count = len(strides)
    if any(pads):
        fill = zero_point and op.Reshape(zero_point, [])
        image = op.Pad(image, [0, *pads[:count], 0, 0, *pads[count:], 0], fill)
    parts = []
    for tap in np.ndindex(node.inputs[1].shape[2:]):
        starts = [index * dilation for index, dilation in zip(tap, dilations)]
        ends = [s + (n - 1) * by + 1 for s, n, by in zip(starts, node.output.shape[2:], strides)]
        parts.append(op.Slice(image, starts, ends, list(range(1, count + 1)), list(strides)))
    shape = [image.shape[0], *node.output.shape[2:], len(parts) * image.shape[-1]]
    return op.Reshape(op.Concat(*parts, axis=-1), shape)
