"""Passes over the calibration data: all of it, or a sample whose cost is bounded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph, Node, Sym, Value
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.types import Array
from graphwright.quantization.static.simulation import Simulation

Batches = Callable[[], Iterator[dict[str, Array]]]
"""Starts a pass over the data. Each batch has every input of the graph, in its dtype."""
Progress = Callable[[str, int, int], object]
"""Gets the name of a stage, the steps that are done, and the steps that it has."""

_WORK_PER_ITEM, _WORK_PER_NODE = 100, 2_000_000
"""What NumPy takes to make an item and to run a node, in the time of a multiply-add."""
_GROUPED_SLOWDOWN = 30


class Data:
    """Gives batches as the graph's inputs in order, and holds none of them.

    Cost is counted in multiply-adds and not in seconds, so the result is the same on any machine.
    """

    def __init__(self, graph: Graph, batches: Batches, progress: Progress | None) -> None:
        self._graph, self._batches = graph, batches
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self.count = sum(1 for _ in batches())
        if not self.count:
            raise InputError("there is no data to calibrate on")
        self.products: Counter[Node] = Counter()
        """The multiply-adds of each node, on the first batch."""
        self._work = 1
        Interpreter(graph, Simulation(watch=self._count_work)).run(next(self._inputs()))

    def all(self, stage: str) -> Iterator[list[Any]]:
        for done, inputs in enumerate(self._inputs(), 1):
            yield inputs
            self.progress(stage, done, self.count)

    def sample_size(self, budget: float) -> int:
        return int(np.clip(budget // self._work, 1, self.count))

    def sample(self, budget: float) -> Iterator[list[Any]]:
        """Evenly spread batches, as many as the float graph runs for ``budget`` multiply-adds."""
        size = self.sample_size(budget)
        picked = {(2 * index + 1) * self.count // (2 * size) for index in range(size)}
        for index, inputs in enumerate(self._inputs()):
            if index in picked:
                yield self._first_rows(inputs, budget / self._work)

    def _inputs(self) -> Iterator[list[Any]]:
        return ([batch[x.name] for x in self._graph.inputs] for batch in self._batches())

    def _first_rows(self, inputs: list[Any], share: float) -> list[Any]:
        """A share of one batch, if the inputs plainly have a batch axis."""
        declared = self._graph.inputs
        leading = {x.shape[0] if x.has_rank and x.rank > 1 else None for x in declared}
        if share >= 1 or len(leading) != 1 or not isinstance(leading.pop(), Sym):
            return inputs
        fewer = [x[: max(1, int(len(x) * share))] for x in inputs]
        try:
            Interpreter(self._graph, Simulation()).run(fewer)
        except InputError:
            return inputs
        return fewer

    def _count_work(self, node: Node, operands: list[Any], results: list[Any]) -> None:
        arrays = dict(zip([*node.inputs, *node.outputs], [*operands, *results]))

        def shape(value: Value) -> Any:
            return arrays[value].shape

        products = int(node.op.cost(node, shape)) if node.op.cost else 0
        items = sum(y.size for y in results if isinstance(y, np.ndarray))
        self.products[node] += products
        if node.attrs.get("group", 1) > 1:
            products *= _GROUPED_SLOWDOWN
        self._work += products + items * _WORK_PER_ITEM + _WORK_PER_NODE
