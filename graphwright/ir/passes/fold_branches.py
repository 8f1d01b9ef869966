"""Replace an If by one of its branches when only that one can run."""

from __future__ import annotations

from graphwright.ir.builder import current, op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.control import failure_cause
from graphwright.ir.rewrite import rewrite


def fold_branches(graph: Graph) -> bool:
    """Inline the branch that a known condition takes, or the only one whose shapes fit."""
    return rewrite(graph, _fold)


def _fold(node: Node) -> list[Value] | None:
    if node.kind != "If":
        return None
    condition, then, otherwise = (
        node.inputs[0],
        node.attrs["then_branch"],
        node.attrs["else_branch"],
    )
    if then.failure is not None or otherwise.failure is not None:
        taken = then if then.failure is None else otherwise
        if condition.scalar is None or bool(condition.scalar) != (taken is then):
            message = failure_cause(then.failure or otherwise.failure)
            op.Check(condition if taken is then else ~condition, message=message)
    elif condition.scalar is not None:
        taken = then if condition.scalar else otherwise
    else:
        return None
    return splice(taken)


def splice(subgraph: Graph) -> list[Value]:
    """Move the nodes of ``subgraph`` to the end of the current graph, and return its outputs."""
    graph = current().graph
    for node in subgraph.nodes:
        node.graph = graph
        for inner in node.subgraphs:
            inner.parent = graph
    graph.nodes += subgraph.nodes
    subgraph.nodes = []
    return list(subgraph.outputs)
