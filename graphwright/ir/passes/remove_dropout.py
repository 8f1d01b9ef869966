"""Dropout is kept for source that can be trained. Elsewhere it would only block fusions."""

from __future__ import annotations

from graphwright.ir.graph import Graph
from graphwright.ir.rewrite import rewrite


def remove_dropout(graph: Graph) -> bool:
    """Remove it, also from attention and recurrent layers, and say whether any node went."""
    nodes = list(graph.walk())
    for node in nodes:
        if node.attrs.get("dropout"):
            node.attrs = node.attrs | {"dropout": 0.0}
    if not any(node.op.idle for node in nodes):
        return False
    return rewrite(graph, lambda node: node.inputs[0] if node.op.idle else None)
