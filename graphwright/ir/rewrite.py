"""The one loop that every rewriting pass shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.errors import ShapeError
from graphwright.ir.builder import building, results_of
from graphwright.ir.graph import Graph, Node, UnknownRank, Value
from graphwright.ir.infer import infer_node

Rewrite = Callable[[Node], Any]
"""Given a node, builds and returns what replaces its outputs, or returns None to keep it."""


def rewrite(graph: Graph, rule: Rewrite, *, revisit: bool = True) -> bool:
    """Offer each node to ``rule`` in order, subgraphs too, and say whether any was replaced.

    Types are up to date whenever the rule sees a node, and at the end; dead nodes are removed.
    With ``revisit``, the nodes that the rule builds are offered to it too. A rule that needs a
    rank which is unknown just leaves its node alone.
    """
    changed = _rewrite(graph, rule, revisit)
    if changed:
        remove_dead_code(graph)
    return changed


def _rewrite(graph: Graph, rule: Rewrite, revisit: bool) -> bool:
    changed = False
    pending, graph.nodes = graph.nodes[::-1], []
    while pending:
        node = pending.pop()
        try:
            if node.stale:
                infer_node(node)
            for subgraph in node.subgraphs:
                if subgraph.failure is None:
                    changed |= _rewrite_inner(node, subgraph, rule, revisit)
            if node.stale:
                infer_node(node)
            kept = len(graph.nodes)
            results = _apply(rule, node)
        except ShapeError:
            graph.nodes += [node, *reversed(pending)]
            raise
        built = graph.nodes[kept:]
        if results is None or revisit:
            del graph.nodes[kept:]
        if results is None:
            for unused in built:
                unused.detach()
            graph.nodes.append(node)
            continue
        changed = True
        node.detach()
        for old, new in zip(node.outputs, results, strict=True):
            if not new.name or new.producer in built:
                new.name = old.name or new.name
            old.replace_with(new)
        if revisit:
            pending.extend(reversed(built))
    return changed


def _rewrite_inner(node: Node, subgraph: Graph, rule: Rewrite, revisit: bool) -> bool:
    """A rewrite may show that a branch's shapes cannot fit, which only makes taking it an error."""
    try:
        return _rewrite(subgraph, rule, revisit)
    except ShapeError:
        if node.kind == "If":
            infer_node(node)
        if subgraph.failure is None:
            raise
        return True


def _apply(rule: Rewrite, node: Node) -> list[Value] | None:
    with building(node.graph, node.origin, node.operands):
        try:
            returned = rule(node)
        except UnknownRank:
            return None
        return None if returned is None else results_of(returned)


def remove_dead_code(graph: Graph) -> bool:
    """Remove the nodes whose results nothing needs, and say whether there were any."""
    changed = False
    live = []
    for node in reversed(graph.nodes):
        if any(value.uses for value in node.outputs) or _has_effect(node):
            live.append(node)
            for subgraph in node.subgraphs:
                changed |= remove_dead_code(subgraph)
        else:
            node.detach()
            changed = True
    graph.nodes = live[::-1]
    return changed


def _has_effect(node: Node) -> bool:
    return node.op.effect or any(n.op.effect for graph in node.subgraphs for n in graph.walk())
