"""Refusing a graph that a few bytes can describe, but that no machine could run.

These checks read only types, so they take no longer for absurd sizes than for small ones.
"""

from __future__ import annotations

import math

from graphwright.errors import ModelError
from graphwright.ir import dims
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.control import is_counted
from graphwright.ir.ops.rules import MAX_RANK
from graphwright.ir.types import tensor_of

MAX_TENSOR_ITEMS = 1 << 33
"""The most items in an input or a result, with symbolic sizes at their least."""
MAX_MADE_ITEMS = 1 << 29
"""The most items in all the constants that a graph makes from much smaller ones."""
MAX_TRIPS = 1 << 24
"""The most turns of a loop that only a fixed count ends, times those of the loops around it."""

_UNPACKING = 16
"""Quantised weights grow at most this many times when they are unpacked."""


def check_limits(graph: Graph) -> None:
    """Refuse absurd tensors, constants that are too large to fold, and endless loops."""
    for value in graph.inputs:
        _check_size(value, f"the input {value.name!r} is declared as")
    _check_made_constants(graph)
    _check_nodes(graph, 1)


def _items(value: Value) -> int:
    """An empty axis counts as 1, since NumPy refuses an absurd shape even if it has no items."""
    shape = tensor_of(value.type).shape or ()
    least = (size if isinstance(size, int) else dims.bounds(size)[0] for size in shape)
    return math.prod(int(max(size, 1)) for size in least)


def _check_size(value: Value, subject: str) -> None:
    if (rank := len(tensor_of(value.type).shape or ())) > MAX_RANK:
        raise ModelError(f"{subject} a tensor of {rank} axes, and the limit is {MAX_RANK}")
    if _items(value) > MAX_TENSOR_ITEMS:
        raise ModelError(
            f"{subject} {value.type}, which is too large: the limit is {MAX_TENSOR_ITEMS:,} items"
        )


def _check_nodes(graph: Graph, turns: int) -> None:
    for node in graph.nodes:
        for value in node.outputs:
            _check_size(value, f"{node.label} would make")
        for subgraph in node.subgraphs:
            if subgraph.failure is None:
                _check_nodes(subgraph, _turns(node, turns))


def _turns(node: Node, outer: int) -> int:
    if node.kind != "Loop" or not is_counted(node.inputs[1], node.attrs["body"]):
        return outer
    if node.inputs[0] is None:
        raise ModelError(f"{node.label} never ends: it has no count, and its condition stays true")
    turns = outer * max(int(node.inputs[0].scalar or 1), 1)
    if turns > MAX_TRIPS:
        raise ModelError(f"{node.label} would take {turns:,} turns, and the limit is {MAX_TRIPS:,}")
    return turns


def _check_made_constants(graph: Graph) -> None:
    # For each value that depends on no input, the items of the largest constant behind it.
    stored = {value: _items(value) for value in graph.constants}
    made: dict[Node, int] = {}
    for node in graph.walk():
        if node.outputs and not node.subgraphs and all(x in stored for x in node.operands):
            source = max((stored[x] for x in node.operands), default=0)
            stored.update(dict.fromkeys(node.outputs, source))
            items = sum(map(_items, node.outputs))
            if items > max([_UNPACKING * source, *map(_items, node.operands)]):
                made[node] = items
    if (total := sum(made.values())) > MAX_MADE_ITEMS:
        node = max(made, key=made.__getitem__)
        others = f", and with {len(made) - 1} others {total:,} items" if len(made) > 1 else ""
        raise ModelError(
            f"a constant is too large to fold: {node.label} would make {node.output.type}{others}. "
            f"The limit is {MAX_MADE_ITEMS:,} items in all"
        )
