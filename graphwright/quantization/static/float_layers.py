"""Choosing the few layers that stay in float, because rounding there does most of the harm."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from graphwright.ir import Graph, Node, Value
from graphwright.quantization.static.data import Data
from graphwright.quantization.static.layers import LAYERS, channel_count
from graphwright.quantization.static.placement import Plan, is_fused, place
from graphwright.quantization.static.sensitivity import output_errors
from graphwright.quantization.static.simulation import Simulation

Harms = Mapping[Node | Value, float]
"""Squared relative errors of the outputs, which roughly add up. The key is the layer whose weight
and result were rounded, or the first tensor of a group that no layer makes."""

NOTABLE_HARM = 0.02**2
"""A layer that does less is not worth further trials."""

_BUDGET = 6e11
"""The multiply-adds to spend on measuring harm."""

_ALLOWANCES = ((0.25, 0.5), (0.03, 0.125))
"""While the error is above the first number, the second is the share of layers, and of their
multiply-adds, that may stay in float."""
_LEAST_SHARE = 0.05
"""A layer must cause this share of the squared error that is left, to stay in float."""
_SIZE_GOAL = 0.35
"""Weights stay in float32 only while the file stays under this share of its size."""
_BYTES_PER_CHANNEL, _BYTES_PER_LAYER = 13, 900
"""What scales and biases, and the nodes around a layer, add to an ONNX file."""
_FEW_WEIGHTS = 1024
"""There is always room for so many."""


def measure_harms(graph: Graph, whole: Simulation, data: Data) -> Harms:
    """Round each layer alone, and each other group of tensors alone."""
    plan = whole.plan
    group_of = {x: group for group in plan.groups for x in group}
    parts: dict[Node | Value, list[Value]] = {}
    for layer in plan.layers:
        group = group_of.get(result_of(layer, plan), [])
        parts[layer] = [] if any(group is other for other in parts.values()) else group
    taken = {x for group in parts.values() for x in group}
    parts |= {group[0]: group for group in plan.groups if group[0] not in taken}
    variants = [
        replace(
            whole,
            quantizers={x: whole.quantizers[x] for x in group},
            weights={key: whole.weights[key]} if isinstance(key, Node) else {},
        )
        for key, group in parts.items()
    ]
    return dict(zip(parts, output_errors(graph, variants, data, "ranking layers", _BUDGET)))


def choose_float_results(
    graph: Graph, whole: Simulation, harms: Harms, data: Data
) -> dict[Node, float]:
    """The dense layers that multiply codes but give floats, each with the harm that is left.

    Only float nodes read their results, so this costs no time. A transformer's largest
    activations are made by such layers.
    """
    plan = whole.plan
    dense = [x for x in plan.layers if x.kind == "Linear" and not plan.readers(x.output)]
    tried = [layer for layer in dense if harms[layer] >= NOTABLE_HARM]
    variants = [replace(whole, quantizers={}, weights={x: whole.weights[x]}) for x in tried]
    errors = output_errors(graph, variants, data, "trying float results", _BUDGET / 4)
    return {layer: error for layer, error in zip(tried, errors) if error < harms[layer] / 2}


def choose_float_nodes(
    graph: Graph, plan: Plan, excluded: set[Node], harms: Harms, products: Mapping[Node, int]
) -> dict[Node, float]:
    """The nodes to leave out besides ``excluded``, each with the squared error that this avoids.

    A tensor is rounded as long as any node makes or reads it in integers, so they all go together.
    """
    layers, all_products = plan.layers, sum(products[layer] for layer in plan.layers)
    chosen: dict[Node, float] = {}
    left = harm_in(plan, harms)
    for key in sorted(harms, key=harms.__getitem__, reverse=True):
        allowance = max((share for error, share in _ALLOWANCES if left > error**2), default=0)
        if not allowance or harms[key] < _LEAST_SHARE * left:
            break
        tensor = result_of(key, plan) if isinstance(key, Node) else key
        nodes = plan.touching(next((group for group in plan.groups if tensor in group), []))
        if isinstance(key, Node) and key in plan.nodes:
            nodes.append(key)
        smaller = place(graph, {*excluded, *chosen, *nodes})
        lost = [layer for layer in layers if layer not in smaller.nodes]
        is_few = len(lost) <= max(allowance * len(layers), 1) and len(lost) < len(layers)
        if is_few and sum(products[layer] for layer in lost) <= allowance * all_products:
            chosen |= dict.fromkeys(nodes, harms[key])
            plan, left = smaller, harm_in(smaller, harms)
    return chosen


def exact_weights(layers: list[Node], chosen: Mapping[Node, float]) -> set[Node]:
    """The ``chosen`` layers whose weights there is room to keep in float32, the worst first."""
    items = sum(layer.inputs[1].data.size for layer in layers)
    extra = sum(_BYTES_PER_LAYER + _BYTES_PER_CHANNEL * channel_count(layer) for layer in layers)
    room = max((_SIZE_GOAL * 4 * items - items - extra) / 3, _FEW_WEIGHTS)
    kept = set()
    for node in sorted(chosen, key=chosen.__getitem__, reverse=True):
        if node.kind in LAYERS and (size := node.inputs[1].data.size) <= room:
            room -= size
            kept.add(node)
    return kept


def result_of(layer: Node, plan: Plan) -> Value:
    """The layer's result, after any activation that is fused into it."""
    y = layer.output
    return y.consumers[0].output if is_fused(y) and y.only_consumer in plan.nodes else y


def harm_in(plan: Plan, harms: Harms) -> float:
    present: set[Node | Value] = {*plan.nodes, *(x for group in plan.groups for x in group)}
    return sum(harm for key, harm in harms.items() if key in present)
