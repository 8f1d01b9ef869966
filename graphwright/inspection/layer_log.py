"""``run --trace``: a line for each result of each layer, as soon as it is computed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node, Role, Value
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.names import value_names
from graphwright.ir.types import is_float
from graphwright.runtime.data import flatten
from graphwright.runtime.data.summary import Summary
from graphwright.runtime.inputs import Signature
from graphwright.text import one_line

_FAULTS: dict[str, Callable[[Any], Any]] = {"NaN": np.isnan, "infinity": np.isinf}
_WIDEST_NAME = 72


def log_layers(graph: Graph, inputs: Mapping[str, Any], write: Callable[[str], None]) -> None:
    """Run ``graph`` node by node on the NumPy kernels, with nothing fused, and describe each."""
    arrays = Signature(graph).by_name(inputs)
    log = _Log(graph, write)
    for value, array in zip(graph.inputs, arrays):
        log.add_input(value, array)
    Interpreter(graph).run(arrays, log.add_node)
    log.close()


class _Log:
    """A node in a loop gets a line in its first round, and later only for a first fault."""

    def __init__(self, graph: Graph, write: Callable[[str], None]) -> None:
        self._write, self._names = write, value_names(graph)
        self._name_width = min(_WIDEST_NAME, max(map(len, self._names.values()), default=0))
        self._kind_width = max([len("input"), *(len(node.kind) for node in graph.walk())])
        self._runs: Counter[Node] = Counter()
        self._inputs: dict[Value, Any] = {}
        self._firsts: dict[str, str] = {}

    def add_input(self, value: Value, array: Any) -> None:
        self._inputs[value] = array
        marks = [f"holds {fault}" for fault in _FAULTS if _holds(array, fault)]
        self._add(value, "input", array, marks)

    def add_node(self, node: Node, results: list[Any]) -> None:
        self._runs[node] += 1
        for value, result in zip(node.outputs, results):
            marks = []
            for fault in _FAULTS:
                if fault not in self._firsts and _holds(result, fault):
                    remark = self._remark(node, fault)
                    self._firsts[fault] = f"{node.kind} {self._names[value]!r}{remark}"
                    marks.append(f"first {fault}{remark}")
            if marks or self._runs[node] == 1:
                self._add(value, node.kind, result, marks, _depth(node))

    def close(self) -> None:
        """Repeat the marks, which may have scrolled away."""
        for fault, place in self._firsts.items():
            self._write(one_line(f"the first {fault} is in {place}"))

    def _remark(self, node: Node, fault: str) -> str:
        """When the fault came, and from where if ``node`` did not make it."""
        remark = f", on its run {self._runs[node]}" if self._runs[node] > 1 else ""
        values, owner = node.reads, node.graph.owner
        if owner is not None and not set(node.graph.inputs).isdisjoint(values):
            values += owner.operands
        for value in values:
            if _holds(self._inputs.get(value, value.data), fault):
                is_weight = value.role != Role.LITERAL
                kind = "input" if value.data is None else "weight" if is_weight else "constant"
                source = f"the {kind} {value.name!r}" if value.name else f"a {kind}"
                return f"{remark}, already in {source}"
        return remark

    def _add(self, value: Value, kind: str, result: Any, marks: list[str], depth: int = 0) -> None:
        if isinstance(result, np.ndarray):
            text = str(Summary(result.dtype, result.shape).add(result))
        else:
            text = "none" if result is None else f"a sequence of {len(result)}"
        name = "  " * depth + self._names[value]
        line = f"{name:{self._name_width}}  {kind:{self._kind_width}}  {text}"
        self._write(one_line(line + "".join(f"  <- {mark}" for mark in marks)))


def _holds(result: Any, fault: str) -> bool:
    arrays = (x for _, x in flatten("", result) if is_float(x.dtype) or x.dtype.kind == "c")
    return any(_FAULTS[fault](array).any() for array in arrays)


def _depth(node: Node) -> int:
    owner = node.graph.owner
    return 0 if owner is None else 1 + _depth(owner)
