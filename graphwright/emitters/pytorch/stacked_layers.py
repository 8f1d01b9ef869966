"""Joining the nodes that an exporter makes of one LSTM, GRU or RNN with ``num_layers``."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Graph, Node, Value, op
from graphwright.ir.ops.cells import equal_parts
from graphwright.ir.ops.slicing import Span, slice_spans
from graphwright.ir.passes.anchors import anchor_sizes_early
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.rewrite import rewrite


def join_stacked_layers(graph: Graph) -> bool:
    """Make one node of each chain that stood in one module, so that its keys are the original's."""
    scopes = [x.origin.scope for x in graph.walk() if x.kind == "TorchRecurrent" and x.origin.scope]
    if len(set(scopes)) == len(scopes):
        return False
    # The reshapes between two layers cancel once no size is read from them.
    anchor_sizes_early(graph)
    simplify(graph)
    places = {node: index for index, node in enumerate(graph.walk())}
    stacks: dict[Node, list[Node]] = {}
    for node in places:
        if node.kind == "TorchRecurrent" and node.attrs["num_layers"] == 1:
            below = node.inputs[0].made_by("TorchRecurrent")
            is_next = below in stacks and _continues(stacks[below], node, places)
            stacks[node] = [*(stacks.pop(below) if below and is_next else []), node]
    stacks = {top: layers for top, layers in stacks.items() if len(layers) > 1}
    if not stacks:
        return False
    rewrite(graph, lambda node: _joined(stacks[node]) if node in stacks else None)
    rewrite(graph, _rejoined)
    return True


def _continues(layers: list[Node], node: Node, places: dict[Node, int]) -> bool:
    below = layers[-1]
    states = [state for layer in layers for state in layer.outputs[1:]]
    weights = [weight for layer in [*layers, node] for weight in layer.inputs[4:]]
    return (
        bool(node.origin.scope)
        and (node.origin.scope, node.graph, node.attrs)
        == (below.origin.scope, below.graph, below.attrs)
        and [x is None for x in node.inputs] == [x is None for x in below.inputs]
        and node.inputs[0] is below.outputs[0]
        and below.outputs[0].only_consumer is node
        and node.inputs[1] is below.inputs[1]
        and all(weight.data is not None for weight in weights)
        and len(set(weights)) == len(weights)
        and all(places[user] > places[node] for state in states for user in state.consumers)
    )


def _joined(layers: list[Node]) -> list[Value]:
    first, count = layers[0], len(layers)
    starts = [
        first.inputs[slot] and op.Concat(*(layer.inputs[slot] for layer in layers), axis=0)
        for slot in (2, 3)
    ]
    weights = [weight for layer in layers for weight in layer.inputs[4:]]
    attrs = first.attrs | {"num_layers": count}
    y, *states = op.TorchRecurrent(*first.inputs[:2], *starts, *weights, **attrs)
    parts = [equal_parts(state, count, axis=0) for state in states]
    for layer, own in zip(layers[:-1], zip(*parts)):
        for old, new in zip(layer.outputs[1:], own):
            old.replace_with(new)
    return [y, *(each[-1] for each in parts)]


def _rejoined(node: Node) -> Value | None:
    """The state whose layers a Concat puts together again."""
    maker = node.inputs[0].producer if node.kind == "Concat" else None
    if maker is None or node.attrs["axis"] != 0 or maker.kind not in ("Slice", "Split"):
        return None
    whole = maker.inputs[0]
    if whole.shape != node.output.shape:
        return None
    if maker.kind == "Split":
        return whole if list(maker.outputs) == list(node.inputs) else None
    start: Any = 0
    for part in node.inputs:
        cut = part.made_by("Slice")
        if cut is None or cut.inputs[0] is not whole:
            return None
        if slice_spans(*cut.inputs) != {0: Span(start, 1, part.shape[0])}:
            return None
        start += part.shape[0]
    return whole
