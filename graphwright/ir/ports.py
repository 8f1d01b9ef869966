"""A model's inputs and outputs, and the plain form in which emitted folders record them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphwright.ir import dims
from graphwright.ir.graph import Graph, Value
from graphwright.ir.state import State, fault
from graphwright.ir.types import (
    DType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    dtype_named,
    tensor_of,
)

Labels = Sequence[int | str | None] | None
"""A number, a name or None for each axis; or None for an unknown number of axes."""
PortRecord = tuple[str, str, Labels]
"""A name, a dtype such as ``float32`` or ``sequence<int64>``, and sizes."""

SIZES_KEY = "graphwright.sizes"
"""Where a format whose free sizes have no names, as TFLite, keeps the labels of its inputs."""

_CONTAINERS = {"sequence": SequenceType, "optional": OptionalType}


class Port(NamedTuple):
    """One input or output."""

    name: str
    type: Type

    @property
    def dtype(self) -> DType:
        return tensor_of(self.type).dtype

    def record(self, declared: Labels = None) -> PortRecord:
        """The plain form, with the ``declared`` sizes if there are any."""
        shape = tensor_of(self.type).shape
        if declared is None and shape is not None:
            declared = [dims.label(size) for size in shape]
        return self.name, _kind(self.type), None if declared is None else list(declared)


@dataclass(frozen=True)
class Ports:
    """What a model takes and gives, in order."""

    inputs: Sequence[Port]
    outputs: Sequence[Port]
    state: Sequence[State] = ()

    @classmethod
    def of(cls, graph: Graph) -> Ports:
        outputs = [Port(name, y.type) for name, y in zip(graph.output_names, graph.outputs)]
        return cls([Port(x.name, x.type) for x in graph.inputs], outputs, tuple(graph.state))

    @classmethod
    def parse(cls, inputs: Sequence[PortRecord], outputs: Sequence[PortRecord]) -> Ports:
        """The sizes of outputs are left out, since their records are only labels."""
        return cls(
            [Port(name, parse_type(kind, sizes, name)) for name, kind, sizes in inputs],
            [Port(name, parse_type(kind, None, name)) for name, kind, _ in outputs],
        )

    @property
    def input_names(self) -> list[str]:
        return [port.name for port in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [port.name for port in self.outputs]

    @property
    def has_state_last(self) -> bool:
        """Whether the ports that are state come after the others, in the order of their pairs."""
        pairs = zip(reversed(self.output_names), reversed(self.input_names))
        return all(pair[:2] == names for pair, names in zip(reversed(self.state), pairs))

    def without_state(self) -> Ports:
        """The ports of a stream."""
        inputs, outputs = {x.input for x in self.state}, {x.output for x in self.state}
        return Ports(
            [port for port in self.inputs if port.name not in inputs],
            [port for port in self.outputs if port.name not in outputs],
        )

    def state_fault(self) -> str | None:
        """Why the state does not fit the ports, if it does not."""
        return fault(self.state, dict(self.inputs), dict(self.outputs))

    def as_graph(self) -> Graph:
        """A graph with these ports and no nodes."""
        graph = Graph()
        graph.inputs = [Value(port.type, port.name) for port in self.inputs]
        graph.set_outputs([Value(port.type) for port in self.outputs], self.output_names)
        graph.state = list(self.state)
        return graph


class RepeatedSize(NamedTuple):
    """An axis of an input that must be as long as an earlier one, since they share a symbol."""

    value: Value
    axis: int
    first: Value
    first_axis: int

    @property
    def message(self) -> str:
        return (
            f"axis {self.axis} of {self.value.name} must be as long as "
            f"axis {self.first_axis} of {self.first.name}"
        )


def repeated_sizes(graph: Graph) -> list[RepeatedSize]:
    """The equalities that the graph's nodes take for granted, and that a target has to check."""
    firsts: dict[dims.Dim, tuple[Value, int]] = {}
    repeats = []
    for value in graph.inputs:
        for axis, size in enumerate(value.shape if value.has_rank else ()):
            if size in firsts:
                repeats.append(RepeatedSize(value, axis, *firsts[size]))
            elif not isinstance(size, int):
                firsts[size] = value, axis
    return repeats


def parse_type(kind: str, sizes: Labels, name: str) -> Type:
    """The type in a record. A size with no name is named after the port and the axis."""
    container, _, inner = kind.partition("<")
    if inner:
        return _CONTAINERS[container](parse_type(inner.removesuffix(">"), sizes, name))
    if sizes is None:
        return TensorType(dtype_named(kind), None)
    labels = (f"{name}_{axis}" if size is None else size for axis, size in enumerate(sizes))
    shape = tuple(size if isinstance(size, int) else dims.symbol(size) for size in labels)
    return TensorType(dtype_named(kind), shape)


def _kind(type_: Type) -> str:
    if isinstance(type_, TensorType):
        return type_.dtype.name
    container = "sequence" if isinstance(type_, SequenceType) else "optional"
    return f"{container}<{_kind(type_.element)}>"


def pair_names(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The place among ``names`` of each of ``wanted``: by name, and the rest in their order."""
    rest = (index for index, name in enumerate(names) if name not in wanted)
    return [names.index(name) if name in names else next(rest) for name in wanted]


_FIXED_SIZES = "graphwright.fixed_sizes"


def note_fixed_sizes(graph: Graph) -> Graph:
    """Record that the graph was traced from code, which may do something else at other sizes."""
    graph.metadata[_FIXED_SIZES] = "checked"
    return graph


def needs_fixed_sizes(graph: Graph) -> bool:
    """Whether emitted source must check the fixed sizes of its inputs, as an engine does."""
    return _FIXED_SIZES in graph.metadata
