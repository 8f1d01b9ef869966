"""From the nodes that PyTorch source is written for back to those of the model as it was read."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from graphwright.emitters.pytorch.lowering import prepare
from graphwright.emitters.structure.mining import Modules
from graphwright.emitters.structure.paths import find_modules
from graphwright.errors import GraphwrightError
from graphwright.ir import Graph, Node


class Origins:
    """``copy`` is to be lowered in the place of ``graph``.

    Passes hand a node's origin on to what replaces it, so a fresh one identifies each node.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph, self.copy = graph, graph.copy()
        for node in self.copy.walk():
            node.origin = replace(node.origin)
        self._nodes = {id(twin.origin): node for twin, node in zip(self.copy.walk(), graph.walk())}

    def heirs(self, lowered: Graph) -> dict[Node, list[Node]]:
        """For each node of the graph, in order, the nodes of ``lowered`` that do its work."""
        found: dict[Node, list[Node]] = defaultdict(list)
        for node in lowered.walk():
            if id(node.origin) in self._nodes:
                found[self._nodes[id(node.origin)]].append(node)
        nodes = list(self._graph.walk())
        for node in reversed(nodes):
            # A node that became part of a layer, such as the mean in a norm, goes with its user.
            if node not in found:
                users = (user for value in node.outputs for user in value.consumers)
                found[node] = next((found[user] for user in users if found.get(user)), [])
        return {node: found[node] for node in nodes}


def as_emitted(graph: Graph, modules: Modules) -> Modules:
    """The ``modules`` of ``graph``, or if any were mined, those that PyTorch source has.

    Mining finds other blocks once layers are raised, and gives the same names to them.
    """
    if not modules.mined:
        return modules
    origins = Origins(graph)
    try:
        lowered = prepare(origins.copy)
    except GraphwrightError:
        return modules
    found, heirs = find_modules(lowered), origins.heirs(lowered)
    places = {x: [found.paths[y] for y in heirs[x] if y.graph is lowered] for x in graph.nodes}
    return Modules(
        {node: own[-1] if own else () for node, own in places.items()}, found.class_names
    )
