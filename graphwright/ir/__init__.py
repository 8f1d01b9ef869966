"""The graph IR. The ops are defined when the first of them is looked up."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphwright.ir.check import check
from graphwright.ir.dims import Dim, Sym
from graphwright.ir.graph import Graph, Node, Origin, Role, Scope, UnknownRank, Value, constant
from graphwright.ir.types import OptionalType, SequenceType, TensorType, Type

if TYPE_CHECKING:
    from graphwright.ir.builder import bind, building, op
else:

    def __getattr__(name: str) -> Any:
        """The builder is imported on first use, since a model from the cache needs none."""
        if name not in ("bind", "building", "op"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.builder"), name)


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
