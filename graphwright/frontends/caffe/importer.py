"""Building the graph of a part of a network."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from graphwright.errors import UnsupportedError
from graphwright.frontends.caffe.cutting import Part
from graphwright.frontends.caffe.layers import CONVERTERS
from graphwright.frontends.caffe.network import Layer
from graphwright.frontends.caffe.registry import Call
from graphwright.frontends.caffe.weights import Weights
from graphwright.frontends.common.refusals import blaming, list_missing
from graphwright.ir import (
    Graph,
    Node,
    Origin,
    Role,
    Scope,
    TensorType,
    Value,
    building,
    constant,
    dims,
)
from graphwright.ir.builder import credited_to
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.limits import check_limits
from graphwright.ir.ops.rules import cast
from graphwright.ir.passes.fold_constants import MAX_TOTAL_GROWTH
from graphwright.ir.types import FLOAT32, Array
from graphwright.text import one_line


def build(
    name: str, part: Part, types: Mapping[str, TensorType], weights: Weights
) -> tuple[Graph, list[Call]]:
    """The graph for inputs of these types, and the record of each layer's conversion."""
    graph, calls, room = Graph(name), [], MAX_TOTAL_GROWTH
    graph.is_layer_list = True
    readers = Counter([*(top for x in part.layers for top in x.bottoms), *part.outputs.values()])
    repeats: Counter[str] = Counter()
    inputs = {top: graph.add_input(label, types[label]) for label, top in part.inputs.items()}
    check_limits(graph)
    with building(graph, near=graph.inputs):
        values = {top: cast(value, FLOAT32) for top, value in inputs.items()}
        for layer in part.layers:
            path = stem = re.sub(r"\W", "_", layer.name) or layer.kind.lower()
            while repeats[path]:
                path = f"{stem}_{repeats[stem]}"
                repeats[stem] += 1
            repeats[path] += 1
            call = Call(layer, path, weights, all(readers[top] == 1 for top in layer.bottoms[:1]))
            origin = Origin(layer.name, (Scope(path, layer.kind),))
            start = len(graph.nodes)
            with blaming(f"{layer.kind} {layer.name!r}"), credited_to(origin):
                if layer.fault:
                    raise UnsupportedError(layer.fault)
                results = CONVERTERS[layer.kind](call, [values[top] for top in layer.bottoms])
            if layer.kind == "PriorBox" and not any(map(dims.symbols, results[0].shape)):
                room -= math.prod(size for size in results[0].shape if isinstance(size, int))
                if room >= 0:
                    results = [_folded(graph.nodes[start:], results[0], f"{path}.priors")]
            for top, value in zip(layer.results, results):
                values.setdefault(top, value)
            calls.append(call)
    graph.set_outputs([values[top] for top in part.outputs.values()], list(part.outputs))
    check_limits(graph)
    return graph, calls


def _folded(nodes: Sequence[Node], result: Value, name: str) -> Value:
    """``result`` as a buffer, unless its nodes read a tensor. One table reads better than they."""
    arrays: dict[Value, Array] = {}
    for node in nodes:
        if any(x.data is None and x not in arrays for x in node.operands):
            return result
        operands = [None if x is None else arrays.get(x, x.data) for x in node.inputs]
        arrays |= zip(node.outputs, run_kernel(node, operands))
    return constant(arrays[result], Role.BUFFER, name)


def refusal(part: Part, title: str) -> UnsupportedError | None:
    """The error that lists every type of layer which has no converter, if there is one."""
    missing: dict[str, list[Layer]] = {}
    for layer in part.layers:
        if layer.kind not in CONVERTERS:
            missing.setdefault(layer.kind, []).append(layer)
    if not missing:
        return None
    names = {kind: [layer.name for layer in layers] for kind, layers in missing.items()}
    scorers = (x for kind in missing if kind.endswith(("Loss", "Accuracy")) for x in missing[kind])
    if scored := [layer.bottoms[0].name for layer in scorers if layer.bottoms]:
        advice = (
            "It is a network for training. Give its deploy prototxt, or cut it before the loss "
            f"with --output {one_line(scored[-1])}"
        )
    else:
        advice = "Cut the network before that with --output, or after it with --input."
    return UnsupportedError(f"{list_missing(title, names, 'layer type', 'layer')}\n{advice}")
