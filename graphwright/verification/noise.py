"""Measuring rounding noise: running a graph again with the operands of each step perturbed.

This is Monte Carlo arithmetic. An item that rounding can move, moves between such runs, and by
about as much; one that it cannot, stays. Each dtype gets its own amplitude, so a value in half
precision affects only what is computed from it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from graphwright.emitters.half import stored
from graphwright.ir import Graph, Node, Value
from graphwright.ir.evaluate import Interpreter, run_kernel
from graphwright.ir.mapped import drop_pages
from graphwright.ir.ops.trees import tree_features
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.types import FLOAT16, HALVES, Array, is_float
from graphwright.verification.items import step_of

_WIDE_STEPS = 32
"""The amplitude for float32, in rounding steps. It allows for long sums in another order."""
_LARGEST_PERTURBED = 1 << 26
"""For a weight with more items, perturbing what it is multiplied with has to do."""
_TABLE = 1 << 16
_ROUNDED_ALIKE = {"Add", "Sub", "Mul", "Div", "Neg", "Abs", "Min", "Max", "Clip", "Cast", "Where"}
_UNDERFLOWING = {"Exp", "Sigmoid", "Softmax", "Softplus"}


class NoisyRuns:
    """Runs of one graph on our runtime. With ``half``, its weights are stored as float16."""

    def __init__(self, graph: Graph, *, half: bool = False) -> None:
        self._graph = graph = graph.copy()
        self._halved = {
            value for value in graph.constants if stored(value, half).dtype != value.dtype
        }
        own = set(graph.walk())
        decompose_unsupported(graph, lambda node: node.op.kernel is not None)
        # The gates inside a framework's layer, such as an LSTM, are accurate only next to 1.
        self._gates = {node for node in graph.walk() if node.kind == "Sigmoid"} - own
        self._exact = exact_values(graph)
        self._features = tree_features(graph)
        self._constants = _moved(graph, graph.constants)
        self.is_continuous = not any(node.op.quantises for node in own) and not any(
            _decides(node)
            and any(
                is_float(x.dtype) and x not in self._exact for x in node.operands if x.data is None
            )
            for node in own
        )
        """No close call can change a result by a jump, which only some noisy runs would show."""
        self._random = np.random.default_rng(0)
        self._rounded: dict[Node, list[list[Any]]] = {}
        dtypes = {value.dtype for node in graph.walk() for value in node.outputs}
        dtypes |= {FLOAT16} if half else set()
        self.coarsest_step = max(map(step_of, dtypes & set(HALVES)), default=0.0)

    def plain(self, inputs: Sequence[Any]) -> list[Any]:
        """The run that the noisy ones are compared with."""
        self._rounded = defaultdict(list)

        def observe(node: Node, results: list[Any]) -> None:
            if node.kind == "Round":
                self._rounded[node].append(results)

        return self._finish(Interpreter(self._graph, run_kernel).run(inputs, observe))

    def noisy(self, inputs: Sequence[Any], *, may_tip: bool, nan_is_noise: bool) -> list[Any]:
        """One perturbed run. Unless it ``may_tip``, quantisers round as they did in ``plain``.

        Frameworks differ in what they make of a NaN, so with ``nan_is_noise`` each is a number.
        """
        rounded = {node: iter(results) for node, results in self._rounded.items()}

        def kernel(node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
            if any(x in self._features and x in self._exact for x in node.outputs):
                return run_kernel(node, operands, attrs)
            if node.kind == "Round" and not may_tip:
                held = next(rounded.get(node, iter(())), None)
                if held is not None and held[0].shape == operands[0].shape:
                    return held
            results = run_kernel(node, self._perturbed_operands(node, operands), attrs)
            if node.kind in _UNDERFLOWING:
                results = [_other_underflow(results[0])]
            if node in self._gates:
                gate = results[0]
                error = self._random.uniform(-2, 2, gate.shape) * step_of(gate.dtype)
                results = [np.asarray(gate + error).astype(gate.dtype)]
            return [self._numbered(x) for x in results] if nan_is_noise else results

        return self._finish(Interpreter(self._graph, kernel).run(inputs))

    def _finish(self, outputs: list[Any]) -> list[Any]:
        for value in self._graph.constants:
            assert value.data is not None
            drop_pages(value.data)
        return outputs

    def _perturbed_operands(self, node: Node, operands: list[Any]) -> list[Any]:
        floats = [x for x in operands if isinstance(x, np.ndarray) and is_float(x.dtype)]
        is_halved = not self._halved.isdisjoint(node.operands)
        if not is_halved and (node.op.moves_items or node.subgraphs or all(map(_is_whole, floats))):
            return operands
        # A decision on an input as it was given is the same in every framework.
        decides = _decides(node)

        def perturbed(value: Value | None, x: Any) -> Any:
            if value is None or not any(x is y for y in floats) or x.size > _LARGEST_PERTURBED:
                return x
            if value in self._halved or (is_halved and node.op.cost):
                return perturb(x, self._random, step_of(FLOAT16))
            if value in self._constants or value.contents is not None:
                return x
            return x if decides and value in self._exact else perturb(x, self._random)

        return list(map(perturbed, node.inputs, operands))

    def _numbered(self, x: Any) -> Any:
        if isinstance(x, np.ndarray) and is_float(x.dtype) and (blank := np.isnan(x)).any():
            return np.where(blank, self._random.standard_normal(x.shape), x).astype(x.dtype)
        return x


def perturb(x: Array, random: np.random.Generator, amplitude: float | None = None) -> Array:
    """``x`` with each item moved by up to ``amplitude`` of itself, by default that of its dtype."""
    if amplitude is None:
        amplitude = step_of(x.dtype) * (_WIDE_STEPS if x.dtype.itemsize >= 4 else 1)
    start = int(random.integers(_TABLE // 2))
    shares = np.resize(_table()[start : start + min(x.size, _TABLE // 2 - 1)], x.shape)
    wide = x.astype(np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else np.float32)
    with np.errstate(all="ignore"):
        moved = (wide + wide * (shares * amplitude)).astype(x.dtype)
        return np.where(np.isfinite(moved), moved, x)


def _other_underflow(x: Array) -> Array:
    """Frameworks differ in where an exponential reaches zero: swap zeros and subnormal numbers."""
    if x.dtype.itemsize < 4:
        return x
    least = np.finfo(x.dtype).smallest_normal
    return np.where(x < least, least * (x == 0), x).astype(x.dtype)


@cache
def _table() -> Array:
    return np.random.default_rng(0).uniform(-1, 1, _TABLE).astype(np.float32)


def _decides(node: Node) -> bool:
    if node.kind in ("Shape", "Dims", "IsNaN"):
        return False
    jumps = "Floor", "Ceil", "Round", "Sign", "Cast", "Mod", "ThresholdedRelu", "Shrink", "Hardmax"
    return node.kind in (*jumps, "Forest") or not all(
        is_float(value.dtype) for value in node.outputs
    )


def _is_whole(x: Array) -> bool:
    """Whether these are counts, indices or codes, on which arithmetic is exact."""
    head = x.reshape(-1)[:64] if x.flags.c_contiguous else x.flat[:64]
    return x.dtype.itemsize >= 4 and all(
        np.array_equal(part, np.round(part)) and np.abs(part).max(initial=0) < 2**24
        for part in (head, x)
    )


def exact_values(graph: Graph) -> set[Value]:
    """Those that every framework must have to the last bit: the inputs, and the features that trees
    get from them by single operations of IEEE arithmetic.
    """
    exact, features = _moved(graph, graph.inputs), tree_features(graph)
    for node in graph.walk() if features else ():
        is_alike = node.op.moves_items or node.kind in _ROUNDED_ALIKE
        floats = (x for x in node.operands if is_float(x.dtype) and x.data is None)
        if is_alike and exact.issuperset(floats):
            exact.update(features.intersection(node.outputs))
    return exact


def _moved(graph: Graph, values: Sequence[Value]) -> set[Value]:
    """These values, and all that only moves their items or those of constants."""
    exact = set(values)
    for node in graph.walk():
        if node.op.moves_items and all(
            x in exact or not is_float(x.dtype) or x.data is not None for x in node.operands
        ):
            exact.update(node.outputs)
    return exact
