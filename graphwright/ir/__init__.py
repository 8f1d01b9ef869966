"""The graph IR. The ops are defined when the first of them is looked up."""

from graphwright.ir.builder import bind, building, op
from graphwright.ir.check import check
from graphwright.ir.dims import Dim, Sym
from graphwright.ir.graph import Graph, Node, Origin, Role, Scope, UnknownRank, Value, constant
from graphwright.ir.types import OptionalType, SequenceType, TensorType, Type

__all__ = [
    "Dim",
    "Graph",
    "Node",
    "OptionalType",
    "Origin",
    "Role",
    "Scope",
    "SequenceType",
    "Sym",
    "TensorType",
    "Type",
    "UnknownRank",
    "Value",
    "bind",
    "building",
    "check",
    "constant",
    "op",
]
