"""How much memory a batch needs, beyond the model's own, and how many rows fit in a budget."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np

from graphwright.emitters.c import spells
from graphwright.errors import InputError
from graphwright.ir import Dim, Graph, Node, Value, dims
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.types import HALVES, STRING
from graphwright.runtime.batching.mixing import ROWS, is_settled
from graphwright.runtime.batching.rows import SplitInputs
from graphwright.runtime.batching.splitting import HOW_TO_NAME
from graphwright.runtime.inputs import Signature
from graphwright.runtime.sizes import Sizes

_HEADROOM = 1.3
"""Allocators leave gaps between blocks, and files are read through a few mapped pages."""

_STRING_BYTES = 128
_ROW_NUMBERS = 32
"""The bytes that it takes to keep track of a row."""

_PADDING = ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool")
_TEMPORARIES = {"Erf": 12, "DFT": 8, "TopK": 6, "Unique": 8, "ScatterElements": 8, "Pow": 4}
"""How many times its largest tensor a NumPy kernel holds meanwhile, where that is above 2."""


def parse_size(size: float | str) -> int:
    """A number of bytes, or a text such as "2GB", "1.5 g" or "512MiB"."""
    if isinstance(size, Real) and not isinstance(size, bool):
        count = float(size)
    elif found := re.fullmatch(r"(\d+\.?\d*(?:e\d\d?)?|\.\d+) *(?:([kmgt])(i?))?b?", _text(size)):
        power = " kmgt".index(found[2] or " ")
        count = float(found[1]) * (1024 if found[3] else 1000) ** power
    else:
        count = 0
    if not 1 <= count < math.inf:
        raise InputError(f"{size!r} is not an amount of memory, such as 2GB or 512MiB")
    return round(count)


def _text(size: object) -> str:
    return str(size).strip().lower()


def format_size(count: int) -> str:
    """``count`` bytes as ``parse_size`` reads them, rounded up to three digits."""
    grain = 10 ** max(len(str(count)) - 3, 0)
    count += -count % grain
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:g}{('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def _is_view(node: Node) -> bool:
    return node.op.reshapes or node.kind in ("Shape", "Dims")


class MemoryPlan:
    """The bytes that are alive at each node, as functions of the number of rows.

    A size that depends on the data is found by running the first row on NumPy. It is then taken to
    grow with the rows, and to be up to twice that of the first.
    """

    def __init__(self, inputs: SplitInputs, engine: str) -> None:
        self._split = split = inputs.split
        self._is_native = engine == "native"
        self._seen: dict[Value, int] = defaultdict(int)
        self._rows: Dim = split.step or dims.symbol(ROWS)
        graph = split.graph.copy()
        if self._is_native:
            raise_layers(graph)
        decompose_unsupported(graph, self._runs_whole)
        if not all(is_settled(value) for node in graph.walk() for value in node.outputs):
            Interpreter(graph).run(Signature(graph).by_name(inputs.first()), self._observe)
        self._varying = set(graph.inputs)
        self._scratch: set[Dim] = {0}
        self._peaks = set(self._moments(graph))

        # A batch is copied from its file and then cast, which is checked item by item.
        self._copies: Dim = _ROW_NUMBERS * self._rows
        for value in graph.inputs:
            given = inputs.arrays.get(value.name)
            if value.has_rank and given is not None:
                width = given.itemsize + 1 if given.dtype != value.dtype else 0
                self._copies += self._bytes(value) + dims.product(value.shape) * width
        # The engine's results are copied for the caller.
        self._copies += sum(map(self._bytes, graph.outputs))

    def need(self, rows: int) -> int:
        """The most bytes that a batch of ``rows`` rows holds."""
        sizes = Sizes({ROWS: rows})
        working = max(map(sizes.of, self._peaks)) + max(map(sizes.of, self._scratch))
        copies = sizes.of(self._copies)
        if (step := self._split.step) and rows > step:
            copies *= 1 + rows // step
        return math.ceil((working + copies) * _HEADROOM)

    def most_rows(self, budget: int, limit: int) -> int:
        """The largest number of rows, up to ``limit``, that ``budget`` bytes hold."""
        step = self._split.step or 1
        rows = step * bisect_right(range(step, max(limit, step) + 1, step), budget, key=self.need)
        if not rows:
            need = format_size(self.need(step))
            why = f"{'one row' if step == 1 else 'one batch'} needs {need}"
            if not self._split.axes:
                why = f"the inputs have no batch axis, and need {need}. {HOW_TO_NAME}"
            raise InputError(f"{format_size(budget)} of memory is too little: {why}")
        return rows

    def _runs_whole(self, node: Node) -> bool:
        return node.op.kernel is not None or (self._is_native and spells(node.kind))

    def _observe(self, node: Node, results: list[Any]) -> None:
        for value, result in zip(node.outputs, results):
            items = result if isinstance(result, list) else [result]
            size = sum(x.nbytes for x in items if isinstance(x, np.ndarray))
            self._seen[value] = max(self._seen[value], size)

    def _bytes(self, value: Value) -> Dim:
        if not is_settled(value):
            return 2 * self._seen[value] * (self._rows if not isinstance(self._rows, int) else 1)
        width = _STRING_BYTES if value.dtype == STRING else value.dtype.itemsize
        # Halves are widened for the arithmetic.
        return dims.product(value.shape) * (4 if value.dtype in HALVES else width)

    def _moments(self, graph: Graph) -> list[Dim]:
        """What is alive while each node runs. Values that weights alone give are the model's."""
        last_use = {value: node for node in graph.nodes for value in node.reads + node.outputs}
        kept = set(graph.outputs)
        alive: dict[Value, Dim] = {}
        total: Dim = 0
        moments = [total]
        for node in graph.nodes:
            for inner in node.subgraphs:
                self._varying.update(inner.inputs)
            if not (node.op.random or node.subgraphs or self._varying.intersection(node.reads)):
                continue
            self._varying.update(node.outputs)
            expired = [x for x in dict.fromkeys(node.reads) if last_use[x] is node and x in alive]
            if _is_view(node) and self._is_native:
                total -= sum(alive.pop(x) for x in expired if x not in kept)
            for value in node.outputs:
                alive[value] = self._bytes(value)
                total += alive[value]
            moments += [total + extra for extra in self._meanwhile(node)]
            done = [x for x in expired + node.outputs if last_use[x] is node and x not in kept]
            total -= sum(alive.pop(x, 0) for x in done)
        return moments

    def _meanwhile(self, node: Node) -> list[Dim]:
        """What ``node`` may hold beside its operands and results."""
        tensors = [self._bytes(x) for x in node.operands + node.outputs if x in self._varying]
        if node.subgraphs:
            # A loop holds what it carries, and each stacked result twice as that grows.
            results = 2 * sum(map(self._bytes, node.outputs)) if node.kind == "Loop" else 0
            return [results + held for inner in node.subgraphs for held in self._moments(inner)]
        if _is_view(node) or not tensors:
            return [0]
        if not self._is_native:
            factor = _TEMPORARIES.get(node.kind, 1 if node.kind == "MatMul" else 2)
            return [factor * size + self._columns(node) for size in tensors]
        if node.kind in _PADDING:
            self._scratch.add(tensors[0] * 5 // 4)  # A padded copy, which the engine keeps.
        # A kernel may need an operand or a result in another layout.
        return [0] if node.op.elementwise else tensors

    def _columns(self, node: Node) -> Dim:
        """NumPy's convolution unfolds one image at a time, while the last is still held."""
        if node.kind != "Conv" or not all(map(is_settled, [*node.inputs[:2], node.output])):
            return 0
        x, weight = node.inputs[:2]
        taps = dims.product([*weight.shape[2:], *node.output.shape[2:]])
        return 2 * x.shape[1] * taps * max(x.dtype.itemsize, 4)
