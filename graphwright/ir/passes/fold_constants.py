"""Compute at conversion time the nodes whose operands are all constants."""

from __future__ import annotations

import math
from collections.abc import Container

from graphwright.errors import InputError, ShapeError
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.infer import SMALL
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import tensor_of

MAX_GROWTH = 1 << 20
"""The most items by which folding may make a graph's constants grow, for each node."""

MAX_TOTAL_GROWTH = 1 << 24
"""The same for a whole pass, besides one copy of the constants that it starts with."""

_DECOMPRESSORS = ("DequantizeLinear", "DequantizePacked")
"""Left in source and in files, so that quantised weights stay small."""


def fold_constants(
    graph: Graph, *, weights: bool = False, only: Container[Node] | None = None
) -> bool:
    """Fold literals and buffers. Parameters stay trainable unless ``weights`` folds them too.

    Without ``weights`` the graph may be bound for source, where a large constant made from small
    ones reads better as the call that makes it. With ``only``, all other nodes stay.
    """
    growth = MAX_GROWTH if weights else SMALL
    room = MAX_TOTAL_GROWTH + sum(_items(x) for x in graph.constants if x.role is not Role.LITERAL)

    def fold(node: Node) -> list[Value] | None:
        nonlocal room
        if only is not None and node not in only:
            return None
        freed = {value for value in node.operands if value.only_consumer is node}
        cost = sum(map(_items, node.outputs)) - sum(map(_items, freed))
        if cost > max(room, SMALL) or (results := _fold(node, weights, growth)) is None:
            return None
        room -= cost
        return results

    return rewrite(graph, fold)


def _fold(node: Node, weights: bool, growth: int) -> list[Value] | None:
    operands = node.operands
    if node.op.random or node.op.effect or any(value.data is None for value in operands):
        return None
    if node.subgraphs or (not weights and any(value.role is Role.PARAMETER for value in operands)):
        return None
    if node.op.unfolded or (node.kind in _DECOMPRESSORS and not weights):
        return None
    if not all(v.has_rank and all(isinstance(n, int) for n in v.shape) for v in node.outputs):
        return None
    if sum(map(_items, node.outputs)) > sum(map(_items, set(operands))) + growth:
        return None
    try:
        results = run_kernel(node, [None if value is None else value.data for value in node.inputs])
    except (IndexError, ValueError, ZeroDivisionError, InputError, ShapeError):
        return None  # The node may stand in a branch that never runs; if it runs, it fails then.
    stored = next((value for value in operands if value.role is not Role.LITERAL), None)
    if stored is None:
        return [constant(result) for result in results]
    return [constant(result, Role.BUFFER, stored.name) for result in results]


def _items(value: Value) -> int:
    return math.prod(size for size in tensor_of(value.type).shape or () if isinstance(size, int))
