"""Testing given sizes of a graph's symbols against what its nodes demand."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from graphwright.ir import Dim, Graph, Node, TensorType, Type, dims
from graphwright.ir.guards import Guard
from graphwright.ir.types import tensor_of

_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
}


class Sizes:
    """Computes dims from the sizes of symbols, in plain integers and each atom only once."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._atoms: dict[str, int] = {}

    def of(self, dim: Dim) -> int:
        if isinstance(dim, int):
            return dim
        return sum(factor * math.prod(map(self._atom, atoms)) for atoms, factor in dim.terms)

    def _atom(self, atom: dims.Atom) -> int:
        if atom.kind == "symbol":
            return self._sizes[atom.name]
        if atom.key not in self._atoms:
            self._atoms[atom.key] = _FUNCTIONS[atom.kind](*map(self.of, atom.args))
        return self._atoms[atom.key]

    def complaint(self, guard: Guard) -> str | None:
        """What is wrong, if these sizes break ``guard``."""
        try:
            left, right = self.of(guard.left), self.of(guard.right)
        except ZeroDivisionError:
            return f"{guard.subject} needs a division by a size that is zero"
        if guard.relation == ">=":
            holds = left >= right
        else:
            holds = left == right or (guard.relation == "fits" and left == 1)
        return None if holds else str(Guard(guard.relation, left, right, guard.subject))


def all_hold(guards: Iterable[Guard], sizes: Mapping[str, int]) -> bool:
    return not any(map(Sizes(sizes).complaint, guards))


def guard_symbols(guard: Guard) -> frozenset[str]:
    """The symbols that ``guard`` depends on."""
    return dims.symbols(guard.left) | dims.symbols(guard.right)


def decidable_guards(nodes: Iterable[Node], symbols: Iterable[str]) -> dict[Guard, Node]:
    """The guards that depend on ``symbols`` alone, in order, each with its first node."""
    known = frozenset(symbols)
    found: dict[Guard, Node] = {}
    for node in nodes:
        for guard in node.guards:
            if guard_symbols(guard) <= known:
                found.setdefault(guard, node)
    return found


def sizes_given(types: Mapping[str, Type], inputs: Mapping[str, Any]) -> dict[str, int]:
    """The sizes of symbols, as the tensors among ``inputs`` have them. Nothing is checked."""
    sizes: dict[str, int] = {}
    for name, type_ in types.items():
        if isinstance(type_, TensorType) and name in inputs:
            with suppress(ValueError, TypeError, RuntimeError):  # It is no array.
                for dim, size in zip(type_.shape or (), np.shape(inputs[name])):
                    if not isinstance(dim, int):
                        sizes.setdefault(str(dim), size)
    return sizes


def input_symbols(graph: Graph) -> Iterator[str]:
    """The symbol of each symbolic axis of the inputs, in order and with repeats."""
    for value in graph.inputs:
        for dim in tensor_of(value.type).shape or ():
            yield from dims.symbols(dim)
