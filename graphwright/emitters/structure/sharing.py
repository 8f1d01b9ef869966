"""Moving what several modules share, so that equal modules come out equal.

Exporters leave work that all layers need inside the first, and a tied weight has several owners.
"""

from __future__ import annotations

from collections import defaultdict

from graphwright.emitters.structure.paths import Paths
from graphwright.emitters.structure.weights import (
    Path,
    common,
    is_learned,
    learned_values,
    stored_by,
)
from graphwright.ir import Dim, Graph, Node, Role, Value, building
from graphwright.ir.builder import Anchor, sizes
from graphwright.ir.rewrite import remove_dead_code

_LARGEST_COPIED_BUFFER = 4096
"""Modules that share a buffer of at most this many items each get their own."""


def _readers(graph: Graph) -> dict[Value, list[Node]]:
    readers: dict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.reads:
            readers[value].append(node)
    return readers


def hoist_shared_work(graph: Graph, homes: Paths) -> None:
    """Move masks and tables that a module makes for its siblings too up to their parent."""
    readers, learned = _readers(graph), learned_values(graph)
    moved: set[Node] = set()
    for node in reversed(graph.nodes):
        if node.kind == "Dims" or not learned.isdisjoint(node.outputs) or is_learned(node):
            continue
        users = [user for value in node.outputs for user in readers[value]]
        own, parent = homes[node], common([homes[node], *(homes[user] for user in users)])
        child = own[: len(parent) + 1]
        if any(user in moved or homes[user][: len(child)] == child for user in users):
            if parent != own:
                moved.add(node)
            homes[node] = parent


def hoist_tied_weights(graph: Graph, homes: Paths) -> None:
    """Move all the users of one weight into the same module."""
    users: dict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for value in stored_by(node):
            assert value.data is not None
            if value.role is Role.PARAMETER or value.data.size > _LARGEST_COPIED_BUFFER:
                users[value].append(node)
    shared = [nodes for nodes in users.values() if len(nodes) > 1]
    while apart := [nodes for nodes in shared if len({homes[node] for node in nodes}) > 1]:
        for nodes in apart:
            homes.update(dict.fromkeys(nodes, common(homes[node] for node in nodes)))


def localize_sizes(graph: Graph, homes: Paths) -> None:
    """Compute each list of sizes in the module that uses it, from that module's own tensors."""
    made: dict[tuple[Path, str], Value] = {}
    anchors: dict[Path, dict[Dim, Anchor]] = defaultdict(dict)
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        home = homes[node]
        if node.kind != "Dims":
            with building(graph, node.origin) as builder:
                builder.anchors.update(anchors[home])
                builder.notice(value for value in node.operands if not _is_sizes(value))
                for index, value in enumerate(node.inputs):
                    if value is None or not _is_sizes(value) or value.contents is None:
                        continue
                    key = home, f"{value.type} {[(type(x), x) for x in value.contents.flat]}"
                    if key not in made:
                        made[key] = sizes(value.contents, value.dtype)
                        homes[graph.nodes[-1]] = home
                    node.set_input(index, made[key])
                builder.notice(node.outputs)
                anchors[home] = builder.anchors
        graph.nodes.append(node)
    remove_dead_code(graph)


def _is_sizes(value: Value) -> bool:
    return value.made_by("Dims") is not None and value.dims is not None
