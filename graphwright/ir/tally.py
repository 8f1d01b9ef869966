"""What one run of a graph costs, node by node: from the inputs' sizes, or by watching it run."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.graph import Graph, Node, UnknownRank, Value
from graphwright.ir.ops.control import is_counted
from graphwright.ir.types import Shape, TensorType, Type, map_dims, tensor_of


class Tally:
    """The counts of one run. A node in a loop counts once for each trip.

    ``unknown`` has the nodes whose multiply-adds are left out, since a size depends on data.
    ``guessed`` has each If whose branch, and each Loop whose number of trips, was assumed.
    """

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes: dict[str, Dim] = dict(sizes)
        self.multiply_adds: Counter[Node] = Counter()
        self.runs: Counter[Node] = Counter()
        self.unknown: set[Node] = set()
        self.guessed: set[Node] = set()
        self._seen: dict[Value, Shape] = {}
        self._substituted: dict[Dim, Dim] = {}

    def size(self, dim: Dim) -> Dim:
        if dim not in self._substituted:
            try:
                self._substituted[dim] = dims.substitute(dim, self.sizes)
            except ShapeError:  # A division by zero, in a branch that these sizes cannot take.
                self._substituted[dim] = dim
        return self._substituted[dim]

    def type_of(self, value: Value) -> Type:
        """The type that ``value`` has in this run; in a loop, on the last trip."""
        if value in self._seen:
            return TensorType(value.dtype, self._seen[value])
        return map_dims(value.type, self.size)

    def bytes_of(self, value: Value) -> int | None:
        """The memory that a tensor takes, if its shape is known."""
        type_ = self.type_of(value)
        if not isinstance(type_, TensorType) or type_.shape is None:
            return None
        known = [max(size, 0) for size in type_.shape if isinstance(size, int)]
        return math.prod(known) * type_.dtype.itemsize if len(known) == len(type_.shape) else None

    def _shape_of(self, value: Value) -> Shape:
        type_ = self.type_of(value)
        if not isinstance(type_, TensorType) or type_.shape is None:
            raise UnknownRank(value.name)
        return type_.shape

    def _bind(self, values: Sequence[Value], shapes: Sequence[Shape | None]) -> None:
        sizes = _bound_sizes(values, shapes)
        if not sizes.items() <= self.sizes.items():
            self.sizes.update(sizes)
            self._substituted.clear()

    def _cost(self, node: Node) -> Dim | None:
        """The multiply-adds of one run of a node, less its subgraphs; None for an unknown rank."""
        try:
            return node.op.cost(node, self._shape_of) if node.op.cost else 0
        except UnknownRank:
            return None

    def _count(self, node: Node, times: int) -> None:
        self.runs[node] += times
        count = self._cost(node)
        if isinstance(count, int):
            self.multiply_adds[node] += max(count, 0) * times
        elif times:
            self.unknown.add(node)


class Estimate(Tally):
    """Runs nothing. An If takes its costlier branch, and a Loop that data ends makes one trip."""

    def __init__(self, graph: Graph, sizes: Mapping[str, int]) -> None:
        super().__init__(sizes)
        self._weights: dict[Graph, int] = {}
        for node, times in self._schedule(graph, 1):
            self._count(node, times)
            if node.kind == "Loop" and self._trips(node) is None:
                self.guessed.add(node)
            if node.kind == "If" and len(_viable(node)) > 1:
                self.guessed.add(node)

    def _schedule(self, graph: Graph, times: int) -> Iterator[tuple[Node, int]]:
        """Each node that runs, and how often."""
        for node in graph.nodes if times else ():
            yield node, times
            if node.kind == "If":
                branch = max(_viable(node), key=self._weight)
                yield from self._schedule(branch, times)
                shapes = [tensor_of(self.type_of(value)).shape for value in branch.outputs]
                self._bind(node.outputs, shapes)
            elif node.kind == "Loop":
                trips = self._trips(node)
                yield from self._schedule(
                    node.attrs["body"], times * (1 if trips is None else trips)
                )

    def _weight(self, branch: Graph) -> int:
        if branch not in self._weights:
            counts = ((self._cost(node), times) for node, times in self._schedule(branch, 1))
            self._weights[branch] = sum(n * times for n, times in counts if isinstance(n, int))
        return self._weights[branch]

    def _trips(self, loop: Node) -> int | None:
        limit, going = loop.inputs[:2]
        if limit is None or not limit.dims or not is_counted(going, loop.attrs["body"]):
            return None
        trips = self.size(limit.dims[0])
        return max(trips, 0) if isinstance(trips, int) else None


def _viable(node: Node) -> list[Graph]:
    return [branch for branch in node.subgraphs if branch.failure is None]


class Observation(Tally):
    """Runs the graph on its NumPy kernels."""

    def __init__(self, graph: Graph, inputs: Sequence[Any]) -> None:
        super().__init__({})
        self._note(graph.inputs, inputs)
        Interpreter(graph).run(inputs, self._observe)

    def _observe(self, node: Node, results: list[Any]) -> None:
        self._note(node.outputs, results)
        self._count(node, 1)

    def _note(self, values: Sequence[Value], items: Sequence[Any]) -> None:
        """Keep the shapes. Their symbols also give those of a loop body's inputs, never seen."""
        shapes = _shapes(items)
        self._seen.update((v, shape) for v, shape in zip(values, shapes) if shape is not None)
        self._bind(values, shapes)


def _shapes(items: Sequence[Any]) -> list[Shape | None]:
    return [x.shape if isinstance(x, np.ndarray) else None for x in items]


def _bound_sizes(values: Sequence[Value], shapes: Sequence[Shape | None]) -> dict[str, int]:
    """The size of each symbol that is by itself an axis of ``values``, which have ``shapes``."""
    return {
        dim.name: size
        for value, shape in zip(values, shapes, strict=True)
        if value.has_rank
        for dim, size in zip(value.shape, shape or ())
        if not isinstance(dim, int) and dim.name is not None and isinstance(size, int)
    }


def tally_on(graph: Graph, inputs: Sequence[Any]) -> Tally:
    """The counts for these inputs. The graph is run only if their shapes leave something open."""
    estimate = Estimate(graph, _bound_sizes(graph.inputs, _shapes(inputs)))
    tensors = (v for node in estimate.runs for v in node.outputs if isinstance(v.type, TensorType))
    is_open = estimate.unknown or estimate.guessed or None in map(estimate.bytes_of, tensors)
    return Observation(graph, inputs) if is_open else estimate
