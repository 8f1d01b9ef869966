"""The module that each node belongs to: by scopes, else by weights' names, else by repeats."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict

from graphwright.emitters.structure.mining import Modules, mine
from graphwright.emitters.structure.repeats import SUMMARIES, paths_from_repeats
from graphwright.emitters.structure.sections import MOST_MEMBERS
from graphwright.emitters.structure.weights import (
    Path,
    common,
    learned_values,
    stored_by,
    weight_path,
)
from graphwright.ir import Graph, Node, Value

Paths = dict[Node, Path]

_DEEPEST = 24
"""Deeper levels are ignored."""
_FEWEST_LAYERS = 4
_LONG_LAYER = 8

_QUANTISERS = ("QuantizeLinear", "DequantizeLinear", "Quantize", "FakeQuantize")
"""Tools add these to a model after its export, so they have no scopes of their own."""


def find_modules(graph: Graph) -> Modules:
    """Each node's path, and the class name of each module that has one."""
    named = {node: path[:_DEEPEST] for node in graph.nodes if (path := _named_module(node))}
    scoped = {node: path for node in graph.nodes if (path := _scope_path(node))}
    added = {node for node in graph.nodes if node.kind in _QUANTISERS and node not in scoped}
    named_layers = {node: path for node, path in named.items() if node not in added}
    weighted = [node for node in graph.nodes if stored_by(node)]
    agreeing = sum(
        scoped.get(node, ())[: len(path) - 1] == path[:-1] for node, path in named_layers.items()
    )
    if 2 * len(scoped) > len(graph.nodes) - len(added) and 2 * agreeing >= len(named_layers):
        modules = Modules(_fill_between(graph, scoped), _class_names(graph))
        return _with_layers_grouped(graph, modules) if graph.is_layer_list else modules
    if 2 * sum(len(path) > 1 for path in named.values()) > len(weighted):
        return Modules(_fill_after(graph, named))
    return mine(graph, _with_named_modules(graph, paths_from_repeats(graph), named))


def _with_layers_grouped(graph: Graph, modules: Modules) -> Modules:
    """Mine a list of layers that is too long for one class. Layers of many steps stay whole."""
    layers: dict[Path, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.kind != "Dims" and modules.paths[node]:
            layers[modules.paths[node][:1]].append(node)
    has_members = (any(stored_by(x) or x.kind == "Dropout" for x in own) for own in layers.values())
    if sum(has_members) <= MOST_MEMBERS:
        return modules
    whole = [nodes for nodes in layers.values() if len(nodes) >= _LONG_LAYER]
    mined = mine(graph, {node: modules.paths[node] for nodes in whole for node in nodes})
    for node in itertools.chain(*whole):
        old, new = modules.paths[node], mined.paths[node]
        for depth in range(1, len(old) + 1):
            place = new[: len(new) - len(old) + depth]
            mined.class_names[place] = modules.class_names.get(old[:depth], "")
    return mined


def _with_named_modules(graph: Graph, paths: Paths, named: Paths) -> Paths:
    """Where most layers stand side by side, keep the few modules that no repeat cuts into."""
    sizes = Counter(path[0] for path in named.values() if len(path) > 1)
    whole = {name for name, size in sizes.items() if size >= _FEWEST_LAYERS}
    whole -= {path[0] for node, path in named.items() if paths[node]}
    for node, path in _fill_after(graph, named).items() if whole else ():
        if path and path[0] in whole and not paths[node]:
            paths[node] = path
    return paths


def _scope_path(node: Node) -> Path:
    names = tuple(level.name for level in node.origin.scope[:_DEEPEST])
    return () if any(re.match("_empty_nn_module", name) for name in names) else names


def _named_module(node: Node) -> Path:
    return next((path[:-1] for value in stored_by(node) if (path := weight_path(value))), ())


def _class_names(graph: Graph) -> dict[Path, str]:
    return {
        _scope_path(node)[: depth + 1]: level.class_name
        for node in graph.nodes
        for depth, level in enumerate(node.origin.scope)
        if level.class_name
    }


def _fill_between(graph: Graph, known: Paths) -> Paths:
    """Put each node without a scope in the module that holds its neighbours on both sides.

    A run of such nodes between two items of a list stands outside the list.
    """
    paths, ahead = dict(known), dict(known)
    for node in reversed(graph.nodes):
        if node not in known:
            users = [ahead.get(user, ()) for value in node.outputs for user in value.consumers]
            ahead[node] = common(users) if users else ()
    for node in graph.nodes:
        if node not in known:
            makers = [paths.get(value.producer, ()) for value in node.operands if value.producer]
            users = [ahead.get(user, ()) for value in node.outputs for user in value.consumers]
            is_weight = node.kind in _QUANTISERS and node.inputs[0].data is not None
            path = common(makers + users) if users and (makers or is_weight) else ()
            is_list = any("".join(own[len(path) :][:1]).isdecimal() for own in makers)
            is_run = any(user not in known for value in node.outputs for user in value.consumers)
            paths[node] = path[:-1] if is_list and is_run else path
    return paths


def _fill_after(graph: Graph, known: Paths) -> Paths:
    """Put each other node where its latest operand was made, as far out as the rest demand."""
    learned = learned_values(graph)
    order = {node: index for index, node in enumerate(graph.nodes)}
    paths: Paths = {}
    seen_in: dict[Value, list[Path]] = {}
    for node in graph.nodes:
        operands = [value for value in node.reads if value in learned and value.producer]
        if node in known or not operands:
            paths[node] = known.get(node, ())
        else:
            latest = max((v.producer for v in operands if v.producer), key=order.__getitem__)
            path = paths[latest][:-1] if latest in known and stored_by(latest) else paths[latest]
            for value in operands:
                path = max((common([path, other]) for other in seen_in[value]), key=len)
            if SUMMARIES.search(node.kind):
                users = (user for value in node.outputs for user in value.consumers)
                path = common([path, *(known.get(user, ()) for user in users)])
            paths[node] = path
        for value in node.reads + node.outputs:
            seen_in[value] = [*seen_in.get(value, [])[-8:], paths[node]]
    return paths
