"""Compute the tensors that a graph makes from its weights alone, where the file stays as small."""

from __future__ import annotations

import math
from collections.abc import Iterable

from graphwright.ir.graph import Graph, Node, Role, Value
from graphwright.ir.passes.fold_constants import MAX_GROWTH, fold_constants

_SPARE_BYTES = 1 << 12
_SPARE_SHARE = 0.01
"""The constants may grow by those bytes and this share of their size, in all."""


def fold_weights(graph: Graph) -> bool:
    """A tied weight stays one tensor, and one that is quantised or narrow stays so."""
    room = _SPARE_BYTES + _SPARE_SHARE * _bytes(graph.constants)
    chosen: set[Node] = set()
    for nodes in _constant_parts(graph):
        read = {x for node in nodes for x in node.operands if x.data is not None}
        freed = {x for x in read if nodes.issuperset(x.uses)}
        kept = (y for node in nodes for y in node.outputs if not nodes.issuperset(y.uses))
        growth = _bytes(kept) - _bytes(freed)
        if growth <= room and all(x.role is not Role.PARAMETER for x in read - freed):
            room -= max(growth, 0)
            chosen |= nodes
    return bool(chosen) and fold_constants(graph, weights=True, only=chosen)


def _constant_parts(graph: Graph) -> list[set[Node]]:
    """The nodes that depend on no input, in groups that share weights or results."""
    left: dict[Node, None] = {}
    for node in graph.walk():
        is_constant = all(x.data is not None or x.producer in left for x in node.operands)
        if is_constant and _is_foldable(node):
            left[node] = None
    parts: list[set[Node]] = []
    seen: set[Value] = set()
    for first in list(left):
        part, pending = set(), [first]
        while pending:
            if (node := pending.pop()) not in left:
                continue
            del left[node]
            part.add(node)
            for value in node.operands + node.outputs:
                if value.role is not Role.LITERAL and value not in seen:
                    seen.add(value)
                    pending += value.consumers + ([value.producer] if value.producer else [])
        if part:
            parts.append(part)
    return parts


def _is_foldable(node: Node) -> bool:
    kind = node.op
    if node.subgraphs or kind.random or kind.effect or kind.unfolded:
        return False
    if kind.quantised or kind.quantises:
        return False
    if not all(y.has_rank and all(isinstance(n, int) for n in y.shape) for y in node.outputs):
        return False
    if node.kind == "Cast" and node.inputs[0].role is not Role.LITERAL:
        return node.output.dtype.itemsize <= node.inputs[0].dtype.itemsize
    return _bytes(node.outputs) <= _bytes(node.operands) + MAX_GROWTH


def _bytes(values: Iterable[Value]) -> int:
    return sum(
        math.prod(n for n in value.shape if isinstance(n, int)) * value.dtype.itemsize
        for value in values
    )
