"""What each layer computed in one run, in a few kilobytes however large its result."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, ModelError
from graphwright.ir import Graph, Node, Value
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.names import module_path, value_names
from graphwright.ir.types import Array, is_float, is_integer

_BUCKETS = 1021
"""A prime, so that no axis of a tensor lines up with the buckets."""
_GLANCE = 16
_BLOCK_ROWS = 1024
_SIZE_KINDS = ("Dims", "Shape", "Size")
_LARGE = 1e9


@dataclass(eq=False)
class Record:
    """One result of one layer. ``sketch`` is None if the layer failed."""

    name: str
    kind: str
    module: str = ""
    shape: tuple[int, ...] = ()
    sketch: Array | None = None
    operands: list[Record] = field(default_factory=list)
    value: Value | None = None

    @classmethod
    def of(cls, name: str, kind: str, module: str, array: Any) -> Record:
        return cls(name, kind, module, np.shape(array), _sketch(np.asarray(array)))

    @property
    def node(self) -> Node | None:
        return None if self.value is None else self.value.producer

    def distance(self, other: Record) -> float:
        """Roughly their difference, as a share of the largest value."""
        if self.sketch is None or other.sketch is None or self.shape != other.shape:
            return np.inf
        gap = np.abs(self.sketch - other.sketch).max(initial=0)
        return float(gap and gap / max(np.abs(self.sketch).max(), np.abs(other.sketch).max()))


def _sketch(array: Array) -> Array:
    """Sums of the items with fixed random signs. Unlike a sample, they miss no changed item."""
    flat = array.reshape(-1)
    if flat.dtype.kind == "c":
        flat = flat.real + 2 * flat.imag
    elif not (is_float(flat.dtype) or is_integer(flat.dtype) or flat.dtype.kind == "b"):
        flat = np.array([hash(item) % _BUCKETS for item in flat])
    sums = np.zeros(min(flat.size, _BUCKETS))
    for start in range(0, flat.size, _BUCKETS * _BLOCK_ROWS):
        block = flat[start : start + _BUCKETS * _BLOCK_ROWS].astype(np.float64)
        # Masks and NaN must not drown the other items, so they become small marks.
        block = np.nan_to_num(np.where(block < -_LARGE, -np.e, block), nan=np.pi, posinf=np.e)
        block = np.pad(block, (0, -block.size % sums.size)).reshape(-1, sums.size)
        sums += _signs()[: len(block)] @ block
    return sums


@cache
def _signs() -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], _BLOCK_ROWS)


class Index:
    """Finds whether any of some records agrees with a given one."""

    def __init__(self, records: Iterable[Record], threshold: float) -> None:
        self._threshold = threshold
        self._groups: dict[tuple[int, ...], list[Record]] = defaultdict(list)
        for record in records:
            if record.sketch is not None:
                self._groups[record.shape].append(record)
        self._glances: dict[tuple[int, ...], Array] = {}
        self._found: dict[Record, list[Record]] = {}

    def matches(self, record: Record) -> list[Record]:
        group = self._groups.get(record.shape)
        if record.sketch is None or not group:
            return []
        if record not in self._found:
            if record.shape not in self._glances:
                self._glances[record.shape] = np.stack(
                    [r.sketch[:_GLANCE] for r in group if r.sketch is not None]
                )
            gaps = np.abs(self._glances[record.shape] - record.sketch[:_GLANCE]).max(
                axis=1, initial=0
            )
            near = np.flatnonzero(
                gaps <= 2 * self._threshold * np.abs(record.sketch).max(initial=0)
            )
            self._found[record] = [
                group[i] for i in near if record.distance(group[i]) <= self._threshold
            ]
        return self._found[record]


class Recording:
    """A run of a graph on our runtime, with a record of each result that depends on the inputs.

    A node in a loop is recorded in its first round. If a node fails, its record is the last.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Any]) -> None:
        self.graph, self._inputs = graph, inputs
        self._names = value_names(graph)
        self._made: dict[Value, Record | None] = {}
        """None for a size: it makes its users worth a record, but is no operand of theirs."""
        self._done: Counter[Graph] = Counter()
        self.records: list[Record] = []
        self.outputs: list[Any] = []
        self.error = ""
        for value, array in zip(graph.inputs, inputs):
            self._add(value, "input", array, [])
        try:
            self.outputs = Interpreter(graph).run(inputs, self._observe)
        except GraphwrightError as error:
            self.error = str(error)
            self._add_failure()

    @property
    def ends(self) -> list[Record | None]:
        """The record of each output, or only that of the node which failed."""
        return [self.records[-1]] if self.error else list(map(self._made.get, self.graph.outputs))

    def array(self, record: Record) -> Any:
        """The whole result that ``record`` stands for, from another run."""
        found = [x for value, x in zip(self.graph.inputs, self._inputs) if value is record.value]

        def observe(node: Node, results: list[Any]) -> None:
            if node is record.node:
                found.extend(x for value, x in zip(node.outputs, results) if value is record.value)
                raise _Found

        if not found:
            with suppress(_Found):
                Interpreter(self.graph).run(self._inputs, observe)
        return found[0]

    def _observe(self, node: Node, results: list[Any]) -> None:
        self._done[node.graph] += 1
        if not node.outputs or node.output in self._made:
            return
        if node.kind in _SIZE_KINDS:
            self._made[node.output] = None
        elif (operands := self._operands(node)) is not None:
            for value, result in zip(node.outputs, results):
                self._add(value, node.kind, result, operands)

    def _operands(self, node: Node) -> list[Record] | None:
        """The records that ``node`` reads, or None if it computes on constants alone."""
        values = node.reads + [result for inner in node.subgraphs for result in inner.outputs]
        owner = node.graph.owner
        is_carried = not set(node.graph.inputs).isdisjoint(values)
        if owner is not None and is_carried:
            values += owner.operands
        known = [self._made[value] for value in values if value in self._made]
        if not (known or is_carried):
            return None
        return [record for record in dict.fromkeys(known) if record is not None]

    def _add(self, value: Value, kind: str, result: Any, operands: list[Record]) -> None:
        if not isinstance(result, np.ndarray):  # A sequence or an empty optional.
            result = np.concatenate([np.zeros(0), *(_sketch(np.asarray(x)) for x in result or ())])
        module = "" if value.producer is None else module_path(value.producer.origin.scope)
        record = Record.of(self._names[value], kind, module, result)
        record.operands, record.value = operands, value
        self._made[value] = record
        self.records.append(record)

    def _add_failure(self) -> None:
        if not self.graph.nodes:
            raise ModelError(self.error)
        node = self.graph.nodes[min(self._done[self.graph], len(self.graph.nodes) - 1)]
        value = next(iter(node.outputs), None)
        name = node.origin.name if value is None else self._names[value]
        record = Record(name, node.kind, module_path(node.origin.scope))
        record.operands, record.value = self._operands(node) or [], value
        self.records.append(record)


class _Found(Exception):
    """Ends a run once the result that was wanted is there."""
