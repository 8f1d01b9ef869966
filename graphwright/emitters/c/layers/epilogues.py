"""Fold what follows a product or a convolution into its weights and its epilogue.

A kernel computes ``activation(product + bias + residual) * scale + shift``, so a layer takes its
followers only in that order. Batch normalisation has by now become a per-channel Sub, Mul and Add.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.emitters.c.layers.compression import rescaled
from graphwright.emitters.c.layers.ops import WITH_EPILOGUE, Activation
from graphwright.ir.builder import bind
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, Array

_PLAIN = {
    "Relu": "GW_RELU",
    "Sigmoid": "GW_SIGMOID",
    "Tanh": "GW_TANH",
    "HardSwish": "GW_HARD_SWISH",
}


def fuse_epilogues(graph: Graph) -> bool:
    """Merge each elementwise node into the layer before it, where only it reads that layer."""
    return rewrite(graph, _fuse, revisit=False)


def _fuse(node: Node) -> Value | None:
    if not node.op.elementwise or node.output.dtype != FLOAT32:
        return None
    for index in (0, 1) if node.kind in ("Add", "Mul") else (0,):
        y, layer = node.inputs[index], node.inputs[index].made_by(*WITH_EPILOGUE)
        if layer is None or layer.graph is not node.graph:
            continue
        if y.only_consumer is not node or node.inputs.count(y) > 1 or y.type != node.output.type:
            continue
        absorb = _absorb if layer.attrs["activation"] is None else _absorb_affine
        if fused := absorb(layer, node, index):
            return fused
    return None


def _absorb_affine(layer: Node, node: Node, index: int) -> Value | None:
    """One factor and then one offset, each the same for all channels."""
    activation = layer.attrs["activation"]
    if node.kind not in ("Add", "Mul") or not (number := node.inputs[1 - index].scalar):
        return None
    if node.kind == "Mul" and not activation.is_affine:
        return _changed(layer, activation=activation._replace(scale=number))
    if node.kind == "Add" and not activation.shift:
        return _changed(layer, activation=activation._replace(shift=number))
    return None


def _absorb(layer: Node, node: Node, index: int) -> Value | None:
    if (activation := _activation(node)) is not None:
        return _changed(layer, activation=activation)
    if node.kind not in ("Add", "Sub", "Mul", "Div"):
        return None
    _, _, bias, residual = layer.inputs[:4]
    other = node.inputs[1 - index]
    vector = _per_channel(other, layer.output)
    if vector is not None and (bias is None or bias.data is not None):
        if node.kind in ("Mul", "Div"):
            with np.errstate(all="ignore"):
                return _scaled(layer, vector if node.kind == "Mul" else 1 / vector)
        offset = vector if node.kind == "Add" else -vector
        return _changed(
            layer, bias=_stored(offset + (0 if bias is None else bias.data), bias or other)
        )
    if node.kind == "Add" and residual is None and other.type == layer.output.type:
        return _changed(layer, residual=other)
    return None


def _activation(node: Node) -> Activation | None:
    kind, attrs = node.kind, node.attrs
    if kind in _PLAIN:
        return Activation(_PLAIN[kind])
    if kind == "Gelu":
        return Activation("GW_GELU_TANH" if attrs["approximate"] == "tanh" else "GW_GELU")
    if kind == "Swish" and attrs["alpha"] == 1:
        return Activation("GW_SILU")
    if kind == "HardSigmoid":
        return Activation("GW_HARD_SIGMOID", attrs["alpha"], attrs["beta"])
    if kind == "LeakyRelu":
        return Activation("GW_LEAKY_RELU", attrs["alpha"])
    if kind == "PRelu" and (slope := node.inputs[1].scalar) is not None:
        return Activation("GW_LEAKY_RELU", slope)
    if kind == "Clip":
        ends = zip(node.inputs[1:], (-math.inf, math.inf))
        low, high = (default if bound is None else bound.scalar for bound, default in ends)
        if low is not None and high is not None and low <= high:
            return Activation("GW_CLIP", low, high)
    return None


def _per_channel(value: Value, y: Value) -> Array | None:
    """A constant as one number for each channel of ``y``, if it varies along no other axis."""
    channels = y.shape[-1]
    if value.data is None or not isinstance(channels, int):
        return None
    if any(size != 1 for size in value.shape[:-1]):
        return None
    return np.broadcast_to(value.data.ravel(), (channels,))


def _scaled(layer: Node, factors: Array) -> Value | None:
    """Matrices are left alone: they are large, and a scaled copy would double their memory."""
    _, weight, bias, residual = layer.inputs[:4]
    if layer.kind not in ("c.Conv", "c.ConvTranspose") or residual is not None:
        return None
    scaled_bias = None if bias is None else _stored(bias.data * factors, bias)
    if weight.data is None:
        axis = int(layer.kind == "c.ConvTranspose")
        if weight.shape[axis] != len(factors):
            return None
        codes = rescaled(
            weight, factors.reshape([1] * axis + [-1] + [1] * (weight.rank - axis - 1))
        )
        return codes and _changed(layer, weight=codes, bias=scaled_bias)
    if not weight.data.size:
        return None
    if layer.kind == "c.Conv":
        scaled = weight.data.reshape(len(factors), -1) * factors[:, None]
    else:
        groups = layer.attrs["window"]["group"]
        grouped = weight.data.reshape(groups, len(weight.data) // groups, weight.shape[1], -1)
        scaled = grouped * factors.reshape(groups, 1, -1, 1)
    if not np.isfinite(scaled).all():
        return None
    return _changed(
        layer, weight=_stored(scaled.reshape(weight.data.shape), weight), bias=scaled_bias
    )


def _stored(data: Array, like: Value) -> Value:
    return constant(np.ascontiguousarray(data, FLOAT32), Role.BUFFER, like.name)


def _changed(layer: Node, **changes: Any) -> Value:
    """The layer once more, with other operands or another activation."""
    slots = zip(("input", "weight", "bias", "residual"), layer.inputs)
    operands = [changes.pop(name, value) for name, value in slots]
    y = bind(layer.kind, *operands, *layer.inputs[4:], **layer.attrs | changes)
    y.producer.origin = layer.origin
    return y
