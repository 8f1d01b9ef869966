"""Read each size from one place, so that a target which spells out the reads has one of each."""

from __future__ import annotations

from graphwright.ir.dims import Dim
from graphwright.ir.graph import Graph, Value
from graphwright.ir.rewrite import remove_dead_code


def share_sizes(graph: Graph) -> bool:
    """That place is an input that has the size, or else where the size was first read.

    The Dims nodes change in place, and every value stays as it is.
    """
    places: dict[tuple[Graph, Dim], tuple[Value, int]] = {}
    for value in graph.inputs:
        for axis, size in enumerate(value.shape if value.has_rank else ()):
            places.setdefault((graph, size), (value, axis))

    def place(home: Graph, value: Value, axis: int) -> tuple[Value, int]:
        size = value.shape[axis]
        scope: Graph | None = home
        while scope is not None:
            if (scope, size) in places:
                return places[scope, size]
            scope = scope.parent
        return places.setdefault((home, size), (value, axis))

    changed = False
    for node in graph.walk():
        if node.kind != "Dims" or not all(value.has_rank for value in node.inputs):
            continue
        reads = list(zip(node.inputs, node.attrs["axes"]))
        shared = [place(node.graph, *read) for read in reads]
        if shared != reads:
            node.detach()
            node.inputs = [value for value, _ in shared]
            node.attrs = node.attrs | {"axes": tuple(axis for _, axis in shared)}
            for value in node.inputs:
                value.uses[node] = None
            changed = True
    if changed:
        remove_dead_code(graph)
    return changed
