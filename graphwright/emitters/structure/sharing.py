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
    shared_weights,
)
from graphwright.ir import Dim, Graph, Node, Value, building, op
from graphwright.ir.builder import Anchor, sizes
from graphwright.ir.rewrite import remove_dead_code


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


def pass_shared_weights(graph: Graph, homes: Paths, mined: set[Path]) -> None:
    """Make a weight that several mined blocks read an argument of theirs, held by their parent."""
    ahead: list[Node] = []
    for weight, nodes in shared_weights(graph).items():
        places = [innermost(homes[node], mined) for node in nodes]
        if len(set(places)) > 1 and not any(node.subgraphs for node in nodes):
            with building(graph, nodes[0].origin):
                argument = op.Identity(weight)
            ahead.append(graph.nodes.pop())
            homes[ahead[-1]] = common(places)
            for node in nodes:
                for index, value in enumerate(node.inputs):
                    if value is weight:
                        node.set_input(index, argument)
                node.stale = False
    graph.nodes[:0] = ahead


def hoist_tied_weights(graph: Graph, homes: Paths) -> None:
    """Move all the users of one weight into the same module."""
    shared = shared_weights(graph).values()
    while apart := [nodes for nodes in shared if len({homes[node] for node in nodes}) > 1]:
        for nodes in apart:
            homes.update(dict.fromkeys(nodes, common(homes[node] for node in nodes)))


def innermost(path: Path, modules: set[Path]) -> Path:
    """The deepest of ``modules`` that ``path`` leads through, or else the model."""
    return next((path[:n] for n in range(len(path), 0, -1) if path[:n] in modules), ())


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
