"""Restore the ranks that an If loses when its branches give results of different rank.

Exporters write such an If for "squeeze this axis if its size is 1". The nodes that use its results
are traced again inside each branch, where ranks are known. Often they fit only one of the two, and
the If then gives way to a Check.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence
from functools import partial

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir.builder import add_node, building, current, subgraph
from graphwright.ir.graph import Graph, Node, UnknownRank, Value
from graphwright.ir.ops.control import branch, loop
from graphwright.ir.passes.fold_branches import splice
from graphwright.ir.rewrite import remove_dead_code
from graphwright.ir.types import TensorType

_MAX_DEPTH = 5
"""Each level of nesting may double the nodes, so deeper Ifs stay as they are."""

Twins = ChainMap[Value, Value]


def sink_into_branches(graph: Graph) -> bool:
    """Move the users of each If that loses a rank into its branches; say whether any moved."""
    changed = _visit(graph, 0)
    if changed:
        remove_dead_code(graph)
    return changed


def _visit(graph: Graph, depth: int) -> bool:
    changed, position = False, 0
    while position < len(graph.nodes):
        node = graph.nodes[position]
        if depth < _MAX_DEPTH and _loses_rank(node) and _sink(graph, position):
            changed = True
            continue
        for inner in node.subgraphs:
            changed |= inner.failure is None and _visit(inner, depth + 1)
        position += 1
    return changed


def lacks_rank(value: Value) -> bool:
    return isinstance(value.type, TensorType) and not value.has_rank


def _loses_rank(node: Node) -> bool:
    if node.kind != "If" or any(graph.failure is not None for graph in node.subgraphs):
        return False
    results = zip(node.outputs, *(graph.outputs for graph in node.subgraphs))
    return any(not y.has_rank and y.consumers and a.has_rank and b.has_rank for y, a, b in results)


def _region(first: Node, later: Sequence[Node]) -> list[Node]:
    """The nodes that depend on ``first``, up to the last that reads a value without a rank."""
    derived, users, needed = set(first.outputs), [], 0
    for node in later:
        if read := derived.intersection(node.reads):
            derived.update(node.outputs)
            users.append(node)
            needed = len(users) if any(map(lacks_rank, read)) else needed
    return users[:needed]


def _sink(graph: Graph, position: int) -> bool:
    nodes = graph.nodes
    first, later = nodes[position], nodes[position + 1 :]
    users = _region(first, later)
    if not users:
        return False
    moved, end = {first, *users}, nodes.index(users[-1]) + 1
    wanted = {value for node in nodes[end:] for value in node.reads}.union(graph.outputs)
    results = [value for node in (first, *users) for value in node.outputs if value in wanted]

    def side(taken: Graph) -> list[Value]:
        twins = ChainMap(dict(zip(first.outputs, _replay_graph(taken, ChainMap()))))
        _replay(users, twins)
        return [twins[value] for value in results]

    sides = [partial(side, first.attrs[name]) for name in ("then_branch", "else_branch")]
    graph.nodes = [node for node in nodes[:end] if node not in moved]
    with building(graph, first.origin):
        try:
            traced = subgraph([], lambda: branch(first.inputs[0], *sides))
        except (ShapeError, UnsupportedError, UnknownRank):
            graph.nodes = nodes
            return False
        replacements = splice(traced)
        traced.detach()
    graph.nodes += nodes[end:]
    for node in moved:
        node.detach()
    for old, new in zip(results, replacements, strict=True):
        new.name = new.name or old.name
        old.replace_with(new)
    graph.mark_stale()
    return True


def _replay_graph(graph: Graph, outer: Twins, *inputs: Value) -> list[Value]:
    if graph.failure is not None:
        raise ShapeError(graph.failure)
    twins = outer.new_child(dict(zip(graph.inputs, inputs, strict=True)))
    _replay(graph.nodes, twins)
    return [twins.get(value, value) for value in graph.outputs]


def _replay(nodes: Iterable[Node], twins: Twins) -> None:
    """Append ``nodes`` to the current graph again, reading and defining ``twins``."""
    for node in nodes:
        current().origin = node.origin
        inputs = [twins.get(value, value) for value in node.inputs]
        bodies = {
            key: partial(_replay_graph, attr, twins)
            for key, attr in node.attrs.items()
            if isinstance(attr, Graph)
        }
        if node.kind == "If":
            outputs = branch(inputs[0], bodies["then_branch"], bodies["else_branch"])
        elif node.kind == "Loop":
            outputs = loop(inputs[0], inputs[1], inputs[2:], bodies["body"])
        elif bodies:
            raise UnsupportedError(f"the body of {node.label} cannot be traced again")
        else:
            outputs = add_node(node.kind, inputs, node.attrs).outputs
        for old, new in zip(node.outputs, outputs, strict=True):
            new.name = new.name or old.name
            twins[old] = new
