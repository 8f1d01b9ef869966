"""Replace chains of shape arithmetic by what they are known to give."""

from __future__ import annotations

from graphwright.ir.builder import sizes
from graphwright.ir.graph import Graph, Node, Value, constant
from graphwright.ir.rewrite import rewrite


def fold_shapes(graph: Graph) -> bool:
    """Turn each small known value into a literal, and each symbolic one into a single Dims."""
    return rewrite(graph, _fold)


def _fold(node: Node) -> list[Value] | None:
    if not node.outputs or any(value.contents is None for value in node.outputs):
        return None
    if any(
        value.is_symbolic and (node.kind == "Dims" or value.dims is None) for value in node.outputs
    ):
        return None
    # Read each size where the model read it, which keeps the read inside the same module.
    sources = [source for value in node.operands for source in _sources(value)]
    return [
        sizes(value.contents, value.dtype, sources)
        if value.is_symbolic
        else constant(value.contents)
        for value in node.outputs
        if value.contents is not None
    ]


def _sources(value: Value) -> list[Value]:
    return reader.operands if (reader := value.made_by("Dims")) else [value]
