"""An embedding table that is also an output layer's weight, kept in both modules."""

from __future__ import annotations

from graphwright.emitters.structure.paths import Paths
from graphwright.ir import Graph, Node, Role, Value, constant

Tie = tuple[Value, Value]
"""A layer's weight, and the table whose Parameter it is."""

_LONGEST_KEYS = 64
"""Both keys have to fit on the line that ties them."""


def split_ties(graph: Graph, paths: Paths) -> list[Tie]:
    """Give the two layers a weight each, named after their modules, and return the pairs."""
    ties = []
    for table in graph.constants:
        users = {node.kind: node for node in table.consumers if _is_layer(node, table, paths)}
        if table.role is not Role.PARAMETER or len(table.uses) != 2 or len(users) != 2:
            continue
        lookup, head = users["Gather"], users["Linear"]
        keys = [".".join([*paths[node], "weight"]) for node in (lookup, head)]
        if table.name in keys and keys[0] != keys[1] and len("".join(keys)) <= _LONGEST_KEYS:
            table.name, twin = keys[0], constant(table.data, Role.PARAMETER, keys[1])
            head.set_input(1, twin)
            ties.append((twin, table))
    return ties


def _is_layer(node: Node, weight: Value, paths: Paths) -> bool:
    """Whether ``node`` is a layer with this weight, which plain attributes lead to."""
    if not paths.get(node) or not all(name.isidentifier() for name in paths[node]):
        return False
    if node.kind == "Gather":
        return node.attrs["axis"] == 0 and node.inputs[1].data is None
    return node.kind == "Linear" and node.inputs[1] is weight and node.inputs[0] is not weight
