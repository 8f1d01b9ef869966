"""What reading a table at counted positions demands of sizes.

A decoder reads its mask at ``arange(past + length)``, and no shape says that the mask is so long.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set

from graphwright.ir import Dim, Graph, Node, Value, dims
from graphwright.ir.guards import Guard
from graphwright.runtime.sizes import guard_symbols


def position_guards(graph: Graph, symbols: Set[str]) -> list[Guard]:
    """Guards on ``symbols`` that keep counted positions inside the axes that they index.

    They may ask for more than the model does, so they serve only to choose sizes.
    """
    largest: dict[Value, Dim] = {}
    gaps: list[Dim] = []
    for node in graph.nodes:
        gaps += [size - largest[x] for size, x in _lookups(node) if x in largest]
        if (top := _largest(node, largest)) is not None and not dims.is_unwieldy(top):
            largest[node.output] = top
    guards = (Guard(">=", gap, 1, "the room for a position") for gap in dict.fromkeys(gaps))
    return [g for g in guards if guard_symbols(g) <= symbols and not dims.at_least(g.left, 1)]


def _lookups(node: Node) -> Iterator[tuple[Dim, Value]]:
    """The size of each axis that ``node`` indexes, with the indices."""
    if node.kind not in ("Gather", "GatherElements", "GatherND") or not node.inputs[0].has_rank:
        return
    table, indices = node.inputs
    if node.kind != "GatherND":
        yield table.shape[node.attrs["axis"]], indices
    elif (stack := indices.made_by("Concat")) and indices.has_rank:
        column = (*indices.shape[:-1], 1)
        if all(x.has_rank and x.shape == column for x in stack.operands):
            yield from zip(table.shape[node.attrs["batch_dims"] :], stack.operands)


def _largest(node: Node, largest: Mapping[Value, Dim]) -> Dim | None:
    """A bound on the result, if that is made from counts and sizes, none of them negative."""
    if node.op.rearranges or node.kind == "Expand":
        return largest.get(node.inputs[0])
    if node.kind == "Range":
        start, limit, step = map(_size, node.inputs)
        return None if start is None or limit is None or step != 1 else limit - 1
    if node.kind in ("Add", "Mul") and not largest.keys().isdisjoint(node.inputs):
        a, b = (largest.get(x, _size(x)) for x in node.inputs)
        if a is not None and b is not None:
            return a + b if node.kind == "Add" else a * b
    return None


def _size(value: Value) -> Dim | None:
    """The only item of ``value``, if that is a size."""
    items = value.dims or ()
    return items[0] if len(items) == 1 and dims.at_least(items[0], 0) else None
