"""Turning inputs of a graph into constants."""

from __future__ import annotations

from collections.abc import Mapping

from graphwright.ir import Graph, OptionalType, Role, building, constant, op
from graphwright.ir.infer import infer
from graphwright.ir.types import Array, tensor_of

_MOST_LITERAL_ITEMS = 8


def fix_inputs(graph: Graph, arrays: Mapping[str, Array]) -> None:
    """Each array has its input's shape, or is one number that fills it.

    A free size that is filled must be one that a remaining input has too. ``simplify`` then folds
    what follows from the constants.
    """
    fixed = [value for value in graph.inputs if value.name in arrays]
    graph.inputs = [value for value in graph.inputs if value.name not in arrays]
    rest, graph.nodes = graph.nodes, []
    with building(graph, near=graph.inputs):
        for value in fixed:
            array, shape = arrays[value.name], tensor_of(value.type).shape
            new = constant(array)
            if array.size > _MOST_LITERAL_ITEMS:
                new.name, new.role = value.name, Role.BUFFER
            if shape and not array.ndim:
                new = op.Expand(new, list(shape))
            value.replace_with(op.Optional(new) if isinstance(value.type, OptionalType) else new)
    graph.nodes += rest
    infer(graph)
