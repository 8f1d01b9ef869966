"""Making one result of what two paths through a call return, assign and write."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.numbers import require
from graphwright.frontends.torch.dispatch import joining
from graphwright.frontends.torch.dispatch.explorer import (
    Path,
    Refusal,
)
from graphwright.frontends.torch.dispatch.formulas import Formula, apply, size_at
from graphwright.frontends.torch.dispatch.results import Item, Part, Unjoinable
from graphwright.frontends.torch.dispatch.solving import Example, proved, solve
from graphwright.ir import Dim, Graph, Value, building, dims
from graphwright.ir.builder import current
from graphwright.ir.types import BOOL, FLOAT64, INT64
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.tracing import TracedStorage

RESULT = "result"


class Failure(NamedTuple):
    """Why a path cannot be traced. It ``is_models`` if torch fails there too."""

    error: Exception
    is_models: bool = False
    is_raised: bool = False
    """The error itself came out of the function, and not a ``Refusal``."""


@dataclass
class Side:
    """One or more paths through a call: their graph and all that they leave, or why they fail."""

    graph: Graph
    path: Path
    sizes: Example
    failure: Failure | None = None
    parts: dict[Hashable, Part] = field(default_factory=dict)
    """The result, and the attributes and items that were assigned."""
    writes: dict[TracedStorage, Value] = field(default_factory=dict)
    """What in-place ops have left in tensors that are older than the call."""
    calls: Counter[int] = field(default_factory=Counter)


def condition(truth: Formula, near: Sequence[Value]) -> Value:
    """A condition in the current graph, from the tensors that the model read it from."""
    builder = current()
    graphs = [builder.graph]
    while graphs[-1].parent is not None:
        graphs.append(graphs[-1].parent)

    def in_reach(value: Value) -> bool:
        return value.producer is None or value.producer.graph in graphs

    if not all(in_reach(x.leaf) for x in truth.parts() if isinstance(x.leaf, Value)):
        raise Refusal(UnsupportedError("a test of the data is made inside another branch"))
    sources = (x.source for x in truth.parts() if x.source is not None and in_reach(x.source))
    made = (value for node in builder.graph.nodes for value in node.outputs)
    with building(builder.graph, builder.origin, chain(sources, near, made)):
        return scalar(truth.traced(), BOOL)


class Merger:
    """Makes the first side's items stand for both sides, in the current graph.

    ``facts`` hold before the branch, sizes are read from ``near``, and the call began at the
    watermark ``since``.
    """

    def __init__(
        self,
        first: Side,
        second: Side,
        depth: int,
        facts: list[Formula],
        near: Sequence[Value],
        since: int,
    ) -> None:
        self._first, self._second, self._depth = first, second, depth
        self._facts, self._near, self._since = facts, near, since
        self._truth = first.path.decisions[depth].truth
        self._twins = joining.take_common(first.graph, second.graph)
        self._symbols = joining.twin_sizes(self._twins)
        self._shared: set[TracedStorage] = set()
        """The storages that hold several tensors, which on the other side are apart."""
        self._pairs: dict[joining.Pair, list[Item]] = {}

    def merge(self) -> None:
        first, second = self._first, self._second
        decision = first.path.decisions[self._depth]
        items = [
            (key, a, b)
            for key, part in first.parts.items()
            for a, b in zip(part.items, second.parts[key].items)
        ]
        tensors = [(a, b) for _, a, b in items if a.value is not None]
        held = {(a.storages, b.storages) for a, b in tensors}
        for side in (0, 1):
            counts = Counter(pair[side] for pair in held)
            self._shared.update(*(storages for storages, count in counts.items() if count > 1))
        for a, b in tensors:
            self._meet_tensors(a, b)
        written = {
            storage: [
                Item(value=side.writes.get(storage, storage.value)) for side in (first, second)
            ]
            for storage in first.writes | second.writes
        }
        for a, b in written.values():
            self._meet_tensors(a, b)
        axes = {
            (self._renamed(m), self._renamed(n)): (a, b, axis)
            for a, b in self._pairs
            if a.has_rank and b.has_rank and a.rank == b.rank
            for axis, (m, n) in enumerate(zip(a.shape, b.shape))
        }
        read: list[tuple[Item, Any]] = []
        for key, a, b in items:
            if a.formula is not None and b.formula is not None:
                m, n = (x.renamed(self._symbols, self._twins) for x in (a.formula, b.formula))
                if m != n and (axis := axes.get((m.dim, n.dim))):
                    read.append((a, axis))
                elif m != n:
                    self._meet_numbers(a, m, n, is_state=key != RESULT)
        values, origins = joining.join(
            lambda: condition(decision.test, self._near),
            decision.outcome,
            first.graph,
            second.graph,
            list(self._pairs),
        )
        first.sizes.update({name: size_at(was, first.sizes) for name, was in origins.items()})
        joined = dict(zip(self._pairs, values))
        for pair, waiting in self._pairs.items():
            for item in waiting:
                item.become(joined[pair])
        for item, (a, b, axis) in read:
            item.formula = Formula.of(joined[a, b].shape[axis], joined[a, b])
        first.writes = {storage: a.value for storage, (a, _) in written.items()}

    def _renamed(self, size: Dim) -> Dim | None:
        return dims.substitute(size, self._symbols)

    def _meet_tensors(self, a: Item, b: Item) -> None:
        assert a.value is not None and b.value is not None
        pair = a.value, self._twins.get(b.value, b.value)
        if not joining.are_same(self._twins.get(a.value, a.value), pair[1]):
            is_root = self._first.path.code is None
            if pair[0].dtype != pair[1].dtype or not (is_root or pair[0].rank == pair[1].rank):
                raise Unjoinable(f"one side gives {pair[0].type}, the other {pair[1].type}")
            self._pairs.setdefault(pair, []).append(a)
        elif a.storages == b.storages or all(map(self._is_private, a.storages | b.storages)):
            return
        a.tensor, a.storages = None, a.storages | b.storages

    def _is_private(self, storage: TracedStorage) -> bool:
        is_shared = storage.stored or storage.entangled or storage in self._shared
        return storage.born > self._since and not is_shared

    def _meet_numbers(self, item: Item, a: Formula, b: Formula, is_state: bool) -> None:
        """Use one formula if it serves on both sides. An attribute of a module may be either."""
        if a.kind is b.kind is int and not (a.reads_data or b.reads_data or self._truth.reads_data):
            equal = apply(operator.eq, a, b)
            for kept, truth in ((a, self._truth), (b, self._truth.negated())):
                others = [*self._facts, truth.negated()]
                differs = apply(operator.and_, truth.negated(), equal.negated())
                if equal.is_constant or solve(differs, others, self._first.sizes, equal.symbols):
                    continue
                condition(equal, self._near)  # It raises if a size is found on one side only.
                if not proved(equal, others):
                    place = self._first.path.decisions[self._depth].place
                    either = apply(operator.or_, truth, equal)
                    require(condition(either, self._near), f"{place} needs {either}")
                item.formula = kept
                return
        code = self._first.path.code
        if not (is_state and a.kind is b.kind is not bool and code and code.co_name == "forward"):
            raise Unjoinable("the two sides of the branch give different numbers")
        values = []
        for side, formula in ((self._first, item.formula), (self._second, b)):
            assert formula is not None
            with building(side.graph, current().origin):
                values.append(scalar(formula.traced(), INT64 if a.kind is int else FLOAT64))
        self._pairs.setdefault((values[0], values[1]), []).append(item)
