"""The SSA graph: values, nodes and graphs.

Nodes stand in an order in which they can run. A subgraph reads outer values directly, and
``Node.reads`` has them. Constants are values with ``data`` and no producer; they belong to no
graph, and a tied weight is simply one value with several uses.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir.dims import Dim
from graphwright.ir.guards import Guard
from graphwright.ir.operators import Operators
from graphwright.ir.state import State
from graphwright.ir.types import Array, DType, Shape, TensorType, Type, tensor_of

if TYPE_CHECKING:
    from graphwright.ir.registry import Op


class UnknownRank(Exception):
    """Raised on asking for the shape of a value whose rank is known only at run time."""


class Role(enum.Enum):
    """What a constant is to the model's owner."""

    PARAMETER = "parameter"
    BUFFER = "buffer"
    LITERAL = "literal"


@dataclass(frozen=True)
class Scope:
    """One level of the module hierarchy: attribute name, class name, and which call it is."""

    name: str
    class_name: str = ""
    call: int = 0


@dataclass(frozen=True)
class Origin:
    """Where a node came from: its name in the source, and its modules from the outermost in."""

    name: str = ""
    scope: tuple[Scope, ...] = ()


class Value(Operators):
    """The result of a node, an input of a graph, or a constant.

    ``name`` is a hint that need not be unique. ``contents`` is what inference knows of a small
    computed value: an ordinary array, or an object array of dims with None for unknown items.
    """

    __slots__ = ("contents", "data", "name", "producer", "role", "type", "uses")

    def __init__(self, type_: Type, name: str = "", producer: Node | None = None) -> None:
        self.type = type_
        self.name = name
        self.producer = producer
        self.uses: dict[Node | Graph, None] = {}
        self.data: Array | None = None
        self.role: Role | None = None
        self.contents: Array | None = None

    @property
    def dtype(self) -> DType:
        """The element type, also of a sequence or an optional."""
        return tensor_of(self.type).dtype

    @property
    def has_rank(self) -> bool:
        return isinstance(self.type, TensorType) and self.type.shape is not None

    @property
    def shape(self) -> Shape:
        if not isinstance(self.type, TensorType):
            raise ShapeError(f"a tensor is needed, not a {self.type}")
        if self.type.shape is None:
            raise UnknownRank(self.name)
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_symbolic(self) -> bool:
        """Whether ``contents`` is an array of dims."""
        return self.contents is not None and self.contents.dtype != self.dtype

    @property
    def known(self) -> Array | None:
        """The whole array, if it is known before the graph runs."""
        if self.data is not None:
            return self.data
        return None if self.is_symbolic else self.contents

    @property
    def ints(self) -> list[int] | None:
        """The items as a flat list of integers, if all are known."""
        known = self.known
        return None if known is None else [int(item) for item in known.flat]

    @property
    def dims(self) -> list[Dim] | None:
        """The items as a flat list of dims, if all are known at least symbolically."""
        if self.contents is None or not self.is_symbolic:
            return None if (ints := self.ints) is None else list(ints)
        items = list(self.contents.flat)
        return None if any(item is None for item in items) else items

    @property
    def scalar(self) -> Any:
        """The Python number that a known one-item value holds, else None."""
        known = self.known
        return known.item() if known is not None and known.size == 1 else None

    @property
    def consumers(self) -> list[Node]:
        return [user for user in self.uses if isinstance(user, Node)]

    @property
    def only_consumer(self) -> Node | None:
        """The node that uses this value, if nothing else does and no graph returns it."""
        user = next(iter(self.uses)) if len(self.uses) == 1 else None
        return user if isinstance(user, Node) else None

    def made_by(self, *kinds: str) -> Node | None:
        """The node that makes this value, if it is of one of these kinds."""
        return self.producer if self.producer is not None and self.producer.kind in kinds else None

    def twin(self, producer: Node | None = None) -> Value:
        """An equal value that nothing uses yet. Its arrays are shared."""
        twin = Value(self.type, self.name, producer)
        twin.data, twin.role, twin.contents = self.data, self.role, self.contents
        return twin

    def replace_with(self, other: Value) -> None:
        """Make every user of this value use ``other``."""
        if other is self:
            return
        differs = self.type != other.type or any(
            value.data is not None or value.contents is not None for value in (self, other)
        )
        for user in self.uses:
            slots: list[Any] = user.inputs if isinstance(user, Node) else user.outputs
            slots[:] = [other if value is self else value for value in slots]
            other.uses[user] = None
            if differs:
                user.mark_stale()
        self.uses = {}

    def __repr__(self) -> str:
        return f"<Value {self.name or '%'}: {self.type}>"


def constant(data: Any, role: Role = Role.LITERAL, name: str = "") -> Value:
    """A constant that holds ``data`` without copying it."""
    array = np.asarray(data)
    value = Value(TensorType(array.dtype, array.shape), name)
    value.data, value.role = array, role
    return value


class Node:
    """One use of an op.

    ``inputs`` has a slot for each operand of the op, None where an optional one is absent, and
    ``attrs`` holds every attribute, defaults included. ``stale`` says that the types of the outputs
    have to be inferred again.
    """

    __slots__ = ("attrs", "graph", "guards", "inputs", "op", "origin", "outputs", "stale")

    def __init__(
        self,
        graph: Graph,
        op: Op,
        inputs: Sequence[Value | None],
        attrs: dict[str, Any],
        origin: Origin,
    ) -> None:
        self.graph = graph
        self.op = op
        self.inputs: list[Any] = list(inputs)
        self.attrs = attrs
        self.origin = origin
        self.outputs: list[Value] = []
        self.guards: tuple[Guard, ...] = ()
        self.stale = True
        for value in self.operands:
            value.uses[self] = None
        for subgraph in self.subgraphs:
            subgraph.parent, subgraph.owner = graph, self

    @property
    def kind(self) -> str:
        """The op's name."""
        return self.op.name

    @property
    def operands(self) -> list[Value]:
        """The inputs that are present."""
        return [value for value in self.inputs if value is not None]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def subgraphs(self) -> list[Graph]:
        return [attr for attr in self.attrs.values() if isinstance(attr, Graph)]

    @property
    def reads(self) -> list[Value]:
        """The operands, and the outer values that subgraphs capture."""
        outer = (value for graph in self.subgraphs for value in graph._free_values())
        return self.operands + [value for value in outer if value.data is None]

    @property
    def label(self) -> str:
        """How messages refer to this node."""
        name = self.origin.name or (self.outputs[0].name if self.outputs else "")
        return f"{self.kind} node {name!r}" if name else f"{self.kind} node"

    def set_input(self, index: int, value: Value | None) -> None:
        old, self.inputs[index] = self.inputs[index], value
        if old is not None and not any(other is old for other in self.inputs):
            del old.uses[self]
        if value is not None:
            value.uses[self] = None
        self.mark_stale()

    def mark_stale(self) -> None:
        self.stale = True
        self.graph.mark_stale()

    def detach(self) -> None:
        """Stop using any value, as a node must once it has left its graph."""
        for value in self.operands:
            value.uses.pop(self, None)
        for subgraph in self.subgraphs:
            if subgraph.owner is self:
                subgraph.detach()

    def __repr__(self) -> str:
        return f"<{self.label}>"


class Graph:
    """A model, or a branch or body inside one.

    A model's inputs have unique names and bare symbols or integers as sizes. ``output_names`` runs
    parallel to ``outputs``; ``output_dims`` keeps the sizes that the source declared for an output,
    which are labels and may be stale. ``failure`` is set on a branch whose shapes cannot fit, so
    that taking it is an error. ``files`` are those that it was read from, which no output replaces.
    ``state`` pairs the last outputs with the last inputs, in their order. ``ir.metadata`` describes
    what a model says about itself. ``opset`` is that of the ONNX model it was read from, or 0.
    """

    def __init__(self, name: str = "", parent: Graph | None = None) -> None:
        self.name = name
        self.parent = parent
        self.owner: Node | None = None
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self.outputs: list[Value] = []
        self.output_names: list[str] = []
        self.output_dims: dict[str, tuple[int | str | None, ...]] = {}
        self.state: list[State] = []
        self.doc, self.graph_doc, self.domain, self.version = "", "", "", 0
        self.opset = 0
        self.metadata: dict[str, str] = {}
        self.failure: str | None = None
        self.files: Sequence[Path] = ()
        self.is_layer_list = False
        """Its scopes are the layers of a list, as in Caffe, and no keys of a ``state_dict``."""

    def add_input(self, name: str, type_: Type) -> Value:
        self.inputs.append(Value(type_, name))
        return self.inputs[-1]

    def set_outputs(self, values: Iterable[Value], names: Iterable[str] | None = None) -> None:
        new = list(values)
        for value in self.outputs:
            value.uses.pop(self, None)
        self.outputs = new
        for value in new:
            value.uses[self] = None
        if names is None:
            names = (f"output_{index}" if len(new) > 1 else "output" for index in range(len(new)))
        self.output_names = list(names)

    def walk(self) -> Iterator[Node]:
        """Every node, each before those of its subgraphs."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.walk()

    def _free_values(self) -> list[Value]:
        """The values that are read here or below but defined elsewhere, in order of first use."""
        read: dict[Value, None] = {}
        defined = set(self.inputs)
        for node in self.nodes:
            read.update(dict.fromkeys(node.operands))
            for subgraph in node.subgraphs:
                read.update(dict.fromkeys(subgraph._free_values()))
            defined.update(node.outputs)
        read.update(dict.fromkeys(self.outputs))
        return [value for value in read if value not in defined]

    @property
    def constants(self) -> list[Value]:
        """The constants that this graph and its subgraphs read."""
        return [value for value in self._free_values() if value.data is not None]

    def mark_stale(self) -> None:
        if self.owner is not None:
            self.owner.mark_stale()

    def detach(self) -> None:
        """Stop using any value, as a discarded subgraph must."""
        for node in self.nodes:
            node.detach()
        for value in self.outputs:
            value.uses.pop(self, None)

    def copy(self) -> Graph:
        """A graph that passes can change freely. The arrays of constants are shared."""
        return self._copy({value: value.twin() for value in self.constants}, None)

    def _copy(self, twins: dict[Value, Value], parent: Graph | None) -> Graph:
        graph = Graph(self.name, parent)
        graph.doc, graph.failure, graph.files = self.doc, self.failure, self.files
        graph.graph_doc, graph.domain, graph.version = self.graph_doc, self.domain, self.version
        graph.metadata, graph.output_dims = dict(self.metadata), dict(self.output_dims)
        graph.state, graph.opset = list(self.state), self.opset
        graph.is_layer_list = self.is_layer_list
        graph.inputs = [value.twin() for value in self.inputs]
        twins.update(zip(self.inputs, graph.inputs))
        for node in self.nodes:
            attrs = {
                key: attr._copy(twins, graph) if isinstance(attr, Graph) else attr
                for key, attr in node.attrs.items()
            }
            twin = Node(graph, node.op, [twins.get(v, v) for v in node.inputs], attrs, node.origin)
            twin.outputs = [value.twin(twin) for value in node.outputs]
            twin.guards, twin.stale = node.guards, node.stale
            twins.update(zip(node.outputs, twin.outputs))
            graph.nodes.append(twin)
        graph.set_outputs([twins.get(value, value) for value in self.outputs], self.output_names)
        return graph

    def __reduce__(self) -> tuple[Any, ...]:
        from graphwright.ir.flat import flatten, unflatten

        return unflatten, flatten(self), {"files": self.files}

    def __str__(self) -> str:
        from graphwright.ir.text import dump

        return dump(self)
