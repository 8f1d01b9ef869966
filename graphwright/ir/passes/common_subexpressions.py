"""Merge nodes that compute the same thing."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from graphwright.ir.dims import Sym
from graphwright.ir.graph import Graph, Node, Role, Value
from graphwright.ir.infer import SMALL
from graphwright.ir.rewrite import rewrite


def merge_common_subexpressions(graph: Graph) -> bool:
    """Keep the first of equal nodes in each graph. Two Dropouts differ once they are trained."""
    seen: dict[Hashable, Node] = {}

    def merge(node: Node) -> list[Value] | None:
        if node.op.random or node.op.idle or node.attrs.get("dropout") or node.subgraphs:
            return None
        attrs = tuple(_attr_key(attr) for attr in node.attrs.values())
        first = seen.setdefault((node.graph, node.kind, *map(_value_key, node.inputs), attrs), node)
        return None if first is node else first.outputs

    return rewrite(graph, merge)


def _value_key(value: Value | None) -> Hashable:
    if value is None or value.data is None or value.role is not Role.LITERAL:
        return value
    return _attr_key(value.data) if value.data.size <= SMALL else value


def _attr_key(attr: object) -> Hashable:
    if isinstance(attr, np.ndarray | np.generic):
        return attr.dtype, attr.shape, attr.tobytes()
    if isinstance(attr, tuple):
        return tuple(map(_attr_key, attr))
    # The symbols of a Dims node are named by digits, and so print like numbers.
    return attr if isinstance(attr, Sym) else repr(attr)
