"""From a graph to all that its ``model.py`` is printed from."""

from __future__ import annotations

from typing import NamedTuple

from graphwright.emitters.program.classes import build_classes, tied_keys
from graphwright.emitters.program.tree import Class, Code, Store
from graphwright.emitters.pytorch.lowering import prepare
from graphwright.emitters.structure import recover
from graphwright.emitters.weights import DTYPE_CODES
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Value


class Program(NamedTuple):
    """The lowered graph, its classes, its weights by key, and the key that each tied one shares."""

    graph: Graph
    classes: list[Class]
    weights: dict[str, Value]
    ties: dict[str, str]


def build_program(graph: Graph, *, flat: bool = False) -> Program:
    """Lower a copy of ``graph``. Raises ``UnsupportedError`` if torch cannot say it."""
    graph = prepare(graph)
    for value in graph.inputs + graph.outputs:
        if value.dtype.name not in DTYPE_CODES:
            raise UnsupportedError(f"PyTorch source cannot hold {value.name!r}, a {value.type}")
    root = recover(graph, flat=flat)
    classes, weights = build_classes(root)
    ties = tied_keys(root, weights)
    for twin, table in ties.items():
        classes[-1].setup.append(Store(Code(f"self.{table}"), place=f"self.{twin}"))
    return Program(graph, classes, weights, ties)
