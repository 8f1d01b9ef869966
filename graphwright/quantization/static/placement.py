"""Which nodes compute in integers, and which tensors share a scale and a zero point.

Layers do, and so do the simple ops on the way from one layer to the next. Any other tensor stays
in float, which keeps quantisers off masks, sizes, attention scores and the inside of a norm.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from graphwright.ir import Graph, Node, Value
from graphwright.quantization.static.layers import LAYERS, is_float32, is_layer

ACTIVATIONS = (
    *("Relu", "Clip", "LeakyRelu", "Elu", "Sigmoid", "Tanh"),
    *("HardSigmoid", "HardSwish", "Swish", "Gelu", "Mish"),
)
MAXIMA = ("MaxPool", "GlobalMaxPool", "ReduceMax")
_BINARY = ("Add", "Sub", "Mul", "MatMul", "PRelu")
_MEANS = ("GlobalAveragePool", "ReduceMean")
_BLENDS = ("AveragePool", "Resize")
"""They compute new items, but TFLite wants the same scale on both sides."""

_LARGEST_CONSTANT = 1e3
"""A constant operand with larger items may be a mask."""


@dataclass(frozen=True)
class Plan:
    """The integer ``nodes`` in order, and their 8-bit tensors in ``groups`` that share a scale."""

    nodes: dict[Node, None]
    groups: list[list[Value]]

    @property
    def layers(self) -> list[Node]:
        return [node for node in self.nodes if node.kind in LAYERS]

    def readers(self, value: Value) -> list[Node]:
        return [node for node in value.consumers if node in self.nodes]

    def touching(self, group: list[Value]) -> list[Node]:
        """The integer nodes that make or read any of these tensors."""
        found = [node for value in group for node in self.readers(value)]
        for value in group:
            if value.producer is not None and value.producer in self.nodes:
                found.append(value.producer)
                if is_fused(source := value.producer.inputs[0]) and source.producer in self.nodes:
                    found.append(source.producer)
        return list(dict.fromkeys(found))


def place(graph: Graph, in_float: Collection[Node] = ()) -> Plan:
    """The plan for a prepared graph, with the nodes ``in_float`` left out."""
    order = [node for node in graph.walk() if node not in in_float]
    layers = {node for node in order if is_layer(node) and all(map(is_finite, node.operands[1:]))}
    chosen = layers | {node for node in order if _can_follow(node)}
    read_by_layers = {(layer.graph, layer.inputs[0]) for layer in layers}

    def has_codes(node: Node, x: Value) -> bool:
        is_made = x.producer in chosen and x.producer.graph is node.graph
        return is_made or x.data is not None or (node.graph, x) in read_by_layers

    def leads_on(node: Node) -> bool:
        """Whether an integer node needs the result, or the node is part of the one before it."""
        x = node.inputs[0]
        if is_fused(x) and x.producer in layers:
            return True
        return any(user in chosen for y in node.outputs for user in y.consumers)

    count = 0
    while count != len(chosen):
        count = len(chosen)
        followers = [node for node in order if node in chosen and node not in layers]
        for node in followers:
            if not all(has_codes(node, x) for x in activations(node)):
                chosen.remove(node)
        for node in reversed(followers):
            if not leads_on(node):
                chosen.discard(node)
    nodes = dict.fromkeys(node for node in order if node in chosen)
    return Plan(nodes, _groups(nodes))


def activations(node: Node) -> list[Value]:
    """The operands that an integer node takes as 8-bit tensors, which a layer's weight is not."""
    return node.operands if node.kind in (*_BINARY, "Concat") else node.inputs[:1]


def moves_codes(node: Node) -> bool:
    """Whether each item of the result is an item of an operand, or zero."""
    return node.op.selects or node.kind in (*MAXIMA, "Concat", "Pad", "DepthToSpace")


def is_fused(value: Value) -> bool:
    """Whether only a ReLU or a clip reads it, which the saturation of a quantiser can stand for."""
    maker, user = value.producer, value.only_consumer
    if maker is None or user is None or user.graph is not maker.graph:
        return False
    if maker.kind not in (*LAYERS, "Add", "Sub", "Mul") or user.kind not in ("Relu", "Clip"):
        return False
    bounds = clip_bounds(user)
    return bounds is not None and bounds[0] <= 0 <= bounds[1]


def clip_bounds(node: Node) -> tuple[float, float] | None:
    """The bounds of a Relu or a Clip, if they are known."""
    if node.kind == "Relu":
        return 0.0, np.inf
    limits = zip(node.inputs[1:], (-np.inf, np.inf))
    low, high = (default if bound is None else bound.scalar for bound, default in limits)
    return None if low is None or high is None else (low, high)


def is_finite(weight: Value) -> bool:
    return weight.data is not None and bool(
        np.isfinite([weight.data.min(), weight.data.max()]).all()
    )


def _can_follow(node: Node) -> bool:
    """Whether the node has an integer form."""
    if not moves_codes(node) and node.kind not in (*ACTIVATIONS, *_BINARY, *_MEANS, *_BLENDS):
        return False
    operands = activations(node)
    used = [y for y in node.outputs if y.uses]
    if not all(map(is_float32, operands + used)) or all(x.data is not None for x in operands):
        return False
    stored = (x.data for x in operands if x.data is not None)
    if not all(np.abs(data).max(initial=0) < _LARGEST_CONSTANT for data in stored):
        return False
    if node.kind == "Pad":
        return node.inputs[2] is None or node.inputs[2].scalar == 0
    if node.kind == "Resize":
        is_crop = node.attrs["coordinate_transformation_mode"] == "tf_crop_and_resize"
        return node.attrs["mode"] != "cubic" and not is_crop
    return node.kind != "Clip" or clip_bounds(node) is not None


def _groups(nodes: dict[Node, None]) -> list[list[Value]]:
    group_of: dict[Value, list[Value]] = {}
    for node in nodes:
        tensors = [
            value
            for value in dict.fromkeys(activations(node) + node.outputs)
            if value.uses and is_float32(value)
            if not (is_fused(value) and value.producer in nodes and value.only_consumer in nodes)
        ]
        for value in tensors:
            group_of.setdefault(value, [value])
        if moves_codes(node) or node.kind in _BLENDS:
            joined = group_of[tensors[0]]
            for value in tensors:
                if (other := group_of[value]) is not joined:
                    joined += other
                    group_of.update(dict.fromkeys(other, joined))
    return list({id(group): group for group in group_of.values()}.values())
