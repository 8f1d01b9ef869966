"""Symmetric int8 weights with a scale for each output channel, and int32 biases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from graphwright.ir import Node, Value
from graphwright.ir.types import FLOAT32, INT32, Array
from graphwright.quantization.static.layers import (
    along,
    bias_of,
    other_axes,
    weight_axis,
    weight_slot,
)
from graphwright.quantization.static.ranges import Quantizer

_BIAS_STEPS = 1 << 29
"""The most steps that a bias takes, which leaves an int32 sum room for the products."""
_SMALLEST_SHARE = 2.0**-16
"""No channel's scale is less than this share of the largest."""


class Weight(NamedTuple):
    codes: Array
    scales: Array
    axis: int

    def dequantized(self) -> Array:
        return self.codes * along(self.scales, self.axis, self.codes.ndim)


def quantize_weights(
    layers: Iterable[Node], quantizers: Mapping[Value, Quantizer]
) -> dict[Node, Weight]:
    """The weight of each layer or lookup. Those that share a weight share its codes."""
    sharing: dict[tuple[Value, int], list[Node]] = defaultdict(list)
    for layer in layers:
        sharing[layer.inputs[weight_slot(layer)], weight_axis(layer)].append(layer)
    weights: dict[Node, Weight] = {}
    for (_, axis), users in sharing.items():
        data = users[0].inputs[weight_slot(users[0])].data
        scales = np.abs(data).max(other_axes(axis, data.ndim)) / np.float32(127)
        scales = np.maximum(scales, max(scales.max() * _SMALLEST_SHARE, 1e-12))
        for layer in users:
            if (quantizer := quantizers.get(layer.inputs[0])) is not None:
                largest = np.abs(bias_of(layer)).reshape(-1, len(scales)).max(0)
                scales = np.maximum(scales, largest / (quantizer.scale * _BIAS_STEPS))
        scales = scales.astype(FLOAT32)
        codes = np.rint(data / along(scales, axis, data.ndim)).astype(np.int8)
        weights |= dict.fromkeys(users, Weight(codes, scales, axis))
    return weights


def quantize_bias(bias: Array, weight: Weight, x: Quantizer) -> Weight:
    """The bias in steps of the layer's sum."""
    scales = np.tile(weight.scales, len(bias) // len(weight.scales)) * x.scale
    steps = np.clip(np.rint(bias.astype(np.float64) / scales), -2 * _BIAS_STEPS, 2 * _BIAS_STEPS)
    return Weight(steps.astype(INT32), scales, 0)
