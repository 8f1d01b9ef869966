"""Fold batch norms, and constant scales and shifts, into the weights of the layer before them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphwright.ir.builder import bind, credited_to, op
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, FLOAT64, Array

_CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization")
_PRODUCTS = ("Gemm", "MatMul", "Linear")

_MOST_CANCELLED = 1024
"""Shifts that cancel by more than this factor round the result, as adding and taking 2**23 does."""


@dataclass(frozen=True)
class _Layer:
    """A node with stored weights. The bias of a MatMul is that of the Add after it."""

    node: Node
    bias: Value | None

    @property
    def weight(self) -> Value:
        weight: Value = self.node.inputs[1]
        return weight

    @property
    def axis(self) -> int:
        """That of the channels in the result."""
        return 1 if self.node.kind in _CHANNELS_FIRST else self.node.output.rank - 1

    def by_channel(self, weight: Array) -> Array:
        """``weight`` with the axes group, before, channel and after. The channels are outputs."""
        if self.node.kind == "ConvTranspose":
            groups = self.node.attrs["group"]
            return weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        if self.node.kind in ("MatMul", "Gemm") and not self.node.attrs.get("transB"):
            return weight[None, :, :, None]
        return weight.reshape(1, 1, len(weight), -1)


def fold_scales(graph: Graph) -> bool:
    """Weights that are shared, quantised or narrower than float32 are never scaled."""
    return rewrite(graph, _folded)


def _folded(node: Node) -> Value | None:
    if node.kind not in ("BatchNormalization", "Add", "Sub", "Mul", "Div"):
        return None
    if (x := _only_computed(node)) is None or (layer := _layer_of(x)) is None:
        return None
    with np.errstate(all="ignore"):
        if (affine := channel_affine(node, x, layer.axis)) is None:
            return None
        gain, offset = affine
        weight = _scaled(layer, gain, may_vanish=node.kind == "BatchNormalization")
        if weight is None or (shift := _shifted(layer, weight, gain, offset)) is None:
            return None
    bias = None
    if layer.bias or shift.any():
        named = layer.bias or node.inputs[2 if len(node.inputs) > 2 else int(node.inputs[0] is x)]
        bias = constant(shift, Role.PARAMETER, named.name)
    if layer.node.kind == "MatMul" and x.rank != 2 and bias and not layer.bias:
        return None  # ONNX has no product of this rank with a bias, so no node would be saved.
    with credited_to(layer.node.origin):
        y = _rebuilt(layer.node, weight, bias)
    layer.node.detach()  # The next fold must find the weight with one user.
    return y


def _only_computed(node: Node) -> Value | None:
    """The one operand that is no constant, if it serves this node alone and keeps its shape."""
    computed = [x for x in node.operands if x.data is None]
    if len(computed) != 1 or (x := computed[0]).only_consumer is not node:
        return None
    is_near = x.producer is not None and x.producer.graph is node.graph
    return x if is_near and x.dtype in (FLOAT32, FLOAT64) and x.type == node.output.type else None


def _layer_of(x: Value) -> _Layer | None:
    if (add := x.made_by("Add")) and (y := _only_computed(add)) and (node := y.made_by("MatMul")):
        bias = add.inputs[add.inputs[0] is y]
        if bias.shape != y.shape[-1:]:
            return None
    elif node := x.made_by(*_CHANNELS_FIRST, *_PRODUCTS):
        bias = None if node.kind == "MatMul" else node.inputs[2]
    else:
        return None
    stored = node.operands[1:]
    if not all(v.data is not None and v.data.size and v.dtype == x.dtype for v in stored):
        return None
    is_usual = node.inputs[1] is not None and (node.kind != "MatMul" or node.inputs[1].rank == 2)
    layer = _Layer(node, bias)
    return layer if is_usual and 0 <= layer.axis < x.rank else None


def channel_affine(node: Node, x: Value, axis: int) -> tuple[Array, Array] | None:
    """The gain and the offset that ``node`` gives each channel of ``x``, if that is all it does."""
    count, is_first = x.shape[axis], node.inputs[0] is x
    if not isinstance(count, int):
        return None
    if node.kind == "BatchNormalization":
        if axis != 1 or not is_first or any(v is None for v in node.inputs):
            return None
        scale, bias, mean, variance = (v.data.astype(FLOAT64) for v in node.inputs[1:])
        gain = scale / np.sqrt(variance + node.attrs["epsilon"])
        return gain, bias - mean * gain
    data = node.inputs[is_first].data
    shape = (1,) * (x.rank - data.ndim) + data.shape
    if data.size != shape[axis] or (node.kind == "Div" and not is_first):
        return None
    vector = np.broadcast_to(data.reshape(-1).astype(FLOAT64), count)
    ones, zeros = np.ones(count), np.zeros(count)
    if node.kind == "Sub":
        return (ones, -vector) if is_first else (-ones, vector)
    if node.kind == "Add":
        return ones, vector
    return (vector if node.kind == "Mul" else 1 / vector), zeros


def _scaled(layer: _Layer, gain: Array, *, may_vanish: bool) -> Value | None:
    """The weight that gives each channel its gain. Only a batch norm's dead channel may vanish."""
    weight, data = layer.weight, layer.weight.data
    assert data is not None
    if (gain == 1).all():
        return weight
    if weight.only_consumer is not layer.node or layer.node.inputs.count(weight) > 1:
        return None
    grouped = layer.by_channel(data)
    scaled = np.empty(grouped.shape, data.dtype)
    np.multiply(grouped, gain.reshape(len(grouped), 1, -1, 1), out=scaled)
    largest = _largest(scaled)
    is_lost = (largest < np.finfo(data.dtype).tiny) & (_largest(grouped) * gain != 0)
    if not np.isfinite(largest).all() or (is_lost.any() and not may_vanish):
        return None
    return constant(scaled.reshape(data.shape), weight.role or Role.PARAMETER, weight.name)


def _largest(grouped: Array) -> Array:
    """The largest magnitude in each channel."""
    return np.asarray(np.maximum(grouped.max(axis=(1, 3)), -grouped.min(axis=(1, 3)))).ravel()


def _shifted(layer: _Layer, weight: Value, gain: Array, offset: Array) -> Array | None:
    """The bias that goes with the scaled ``weight``."""
    assert weight.data is not None
    old = np.asarray(0.0 if layer.bias is None else layer.bias.data)
    own = gain * layer.node.attrs.get("beta", 1) * old
    if own.size > max(gain.size, old.size):
        return None
    shift = (own + offset).astype(weight.dtype)
    excess = np.minimum(np.abs(own), np.abs(offset)) / _MOST_CANCELLED - np.abs(shift)
    if (excess > 0).any() and (excess > _largest(layer.by_channel(weight.data))).any():
        return None
    return shift if np.isfinite(shift).all() else None


def _rebuilt(layer: Node, weight: Value, bias: Value | None) -> Value:
    x = layer.inputs[0]
    if layer.kind != "MatMul":
        attrs = layer.attrs | ({"beta": 1.0} if layer.kind == "Gemm" else {})
        y: Value = bind(layer.kind, x, weight, bias, *layer.inputs[3:], **attrs)
        return y
    if bias is None:
        return x @ weight
    return op.Gemm(x, weight, bias) if x.rank == 2 else x @ weight + bias
