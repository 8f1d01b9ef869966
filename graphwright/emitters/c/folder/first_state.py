"""The first state of a handle, as a table for C. ``ir.state.State`` has the rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from graphwright.emitters.c.interface import Program, keeps_state
from graphwright.ir.types import Array


class Size(NamedTuple):
    """``stored`` is the first value's size. An ``input`` other than -1 decides the ``size``."""

    size: int
    stored: int
    input: int = -1
    axis: int = -1


@dataclass(frozen=True)
class First:
    """One tensor of the state. ``weight`` numbers its value, and is -1 for zeros."""

    weight: int
    sizes: list[Size]

    @property
    def initializer(self) -> str:
        sizes = self.sizes or [Size(0, 0)]  # C has no empty braces.
        return ", ".join("{" + ", ".join(map(str, size)) + "}" for size in sizes)


def first_state(program: Program) -> tuple[list[First], list[Array]]:
    """The table, and the values that are stored after the program's weights."""
    graph = program.graph
    if not keeps_state(graph):
        return [], []
    count = len(graph.state)
    given: dict[str, tuple[int, int]] = {}
    for index, value in enumerate(graph.inputs[:-count]):
        for axis, size in enumerate(value.shape):
            if not isinstance(size, int):
                given.setdefault(str(size), (index, axis))
    table: list[First] = []
    values: list[Array] = []
    for pair, value in zip(graph.state, graph.inputs[-count:]):
        stored = (0,) * value.rank if pair.first is None else pair.first.shape
        sizes = [
            Size(size, own) if isinstance(size, int) else Size(own, own, *given.get(str(size), ()))
            for size, own in zip(value.shape, stored)
        ]
        table.append(First(-1 if pair.first is None else len(program.weights) + len(values), sizes))
        values += [] if pair.first is None else [pair.first]
    return table, values
