"""Running a prepared graph on NumPy, in float or with the rounding of chosen tensors and weights.

Nothing is compiled, so each variant costs one run, and nodes inside subgraphs are seen too.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph, Node, Value
from graphwright.ir.evaluate import Interpreter, run_kernel
from graphwright.ir.infer import trace_decomposition
from graphwright.ir.passes.fix_noise import NORMAL, UNIFORM
from graphwright.ir.registry import Op
from graphwright.ir.types import FLOAT32, Array, TensorType
from graphwright.quantization.static.layers import weight_slot
from graphwright.quantization.static.placement import Plan, activations
from graphwright.quantization.static.ranges import Quantizer
from graphwright.quantization.static.weights import Weight

Watcher = Callable[[Node, list[Any], list[Any]], None]
"""Gets a node, its operands and its results, which it may replace."""


def run_node(node: Node, operands: Sequence[Any], attrs: dict[str, Any]) -> list[Any]:
    """As ``run_kernel``, but random draws are the same in every run."""
    op = node.op
    if not op.random:
        given = [x for x in operands if x is not None]
        if not _can_reuse_trace(node, given):
            return run_kernel(node, operands, attrs)
        shapes = tuple(None if x is None else x.shape for x in operands)
        return _traced(op, shapes, tuple(attrs.items())).run(given)
    if node.kind == "RandomUniform":
        table = attrs["low"] + (attrs["high"] - attrs["low"]) * UNIFORM
    elif node.kind == "RandomNormal":
        table = attrs["mean"] + attrs["scale"] * NORMAL
    else:
        parts = trace_decomposition(node.op, node.inputs, attrs)
        return Interpreter(parts, run_node).run([x for x in operands if x is not None])
    return [np.resize(table, operands[0].tolist()).astype(node.output.dtype)]


def _can_reuse_trace(node: Node, operands: list[Any]) -> bool:
    """Whether the node is a composite whose parts depend only on shapes and plain attributes."""
    op = node.op
    if op.kernel is not None or not (op.elementwise or op.weights or len(node.inputs) == 1):
        return False
    if node.subgraphs or not all(isinstance(x, Hashable) for x in node.attrs.values()):
        return False
    return all(isinstance(x, np.ndarray) and x.dtype == FLOAT32 for x in operands)


@lru_cache(maxsize=1024)
def _traced(op: Op, shapes: tuple[Any, ...], attrs: tuple[Any, ...]) -> Interpreter:
    """``run_kernel`` traces anew each time, and its traces hold the operands until a collection."""
    inputs = [None if shape is None else Value(TensorType(FLOAT32, shape)) for shape in shapes]
    return Interpreter(trace_decomposition(op, inputs, dict(attrs)))


@dataclass
class Simulation:
    """A kernel for ``Interpreter``. Only the tensors and weights that it is given are rounded."""

    plan: Plan = field(default_factory=lambda: Plan({}, []))
    quantizers: Mapping[Value, Quantizer] = field(default_factory=dict)
    weights: Mapping[Node, Weight] = field(default_factory=dict)
    watch: Watcher | None = None

    def __call__(self, node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
        is_integer = node in self.plan.nodes
        if is_integer:
            for index, x in enumerate(activations(node)):
                if x.producer not in self.plan.nodes:
                    operands[index] = self._rounded(x, operands[index])
        if (weight := self.weights.get(node)) is not None:
            operands[weight_slot(node)] = weight.dequantized()
        results = run_node(node, operands, attrs)
        if self.watch is not None:
            self.watch(node, operands, results)
        return list(map(self._rounded, node.outputs, results)) if is_integer else results

    def run(self, nodes: list[Node], known: dict[Value, Any], wanted: list[Value]) -> list[Any]:
        """Run a stretch of a graph's nodes, given the values that come from before it."""
        stretch = Graph()
        stretch.nodes, stretch.outputs = nodes, wanted
        return Interpreter(stretch, self).run([], outer=known)

    def attempt(
        self, nodes: list[Node], known: dict[Value, Any], wanted: list[Value]
    ) -> list[Any] | None:
        """As ``run``, or None if rounding led to an index or a size that a node refuses."""
        try:
            return self.run(nodes, known, wanted)
        except InputError:
            return None

    def _rounded(self, value: Value, x: Array) -> Array:
        quantizer = self.quantizers.get(value)
        with np.errstate(over="ignore"):
            return x if quantizer is None else quantizer.rounded(x)


def watch_all(graph: Graph, batches: Iterable[list[Any]], watch: Watcher) -> None:
    """Show ``watch`` every node of the float graph, on every batch."""
    interpreter = Interpreter(graph, Simulation(watch=watch))
    for inputs in batches:
        interpreter.run(inputs)
