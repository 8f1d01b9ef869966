"""Measuring what a way of rounding does to the outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node, Value
from graphwright.ir.types import TensorType, is_float
from graphwright.quantization.static.data import Data
from graphwright.quantization.static.simulation import Simulation

_SQUASHES = ("Softmax", "LogSoftmax", "Sigmoid")
_MOST_ERROR = 100.0


def output_errors(
    graph: Graph, variants: Sequence[Simulation], data: Data, stage: str, budget: float
) -> list[float]:
    """For each variant, the squared error of the outputs over their power, averaged over outputs.

    A variant is run only from the first node that it changes. The variants share ``budget``, which
    counts multiply-adds as if each ran the whole graph.
    """
    if not variants:
        return []
    budget /= len(variants)
    steps, total = count(1), len(variants) * data.sample_size(budget)
    judged = _judged(graph)
    starts: dict[int, list[int]] = defaultdict(list)
    for index, variant in enumerate(variants):
        starts[_first_change(graph, variant)].append(index)
    last_use = {x: place for place, node in enumerate(graph.nodes) for x in node.reads}
    last_use |= dict.fromkeys(judged, len(graph.nodes))
    errors, powers = np.zeros((len(variants), len(judged))), np.zeros(len(judged))
    exact = Simulation()
    for inputs in data.sample(budget):
        known, done = dict(zip(graph.inputs, inputs)), 0
        expected = exact.run(graph.nodes, known, judged)
        powers += [_power(y) for y in expected]
        for start in sorted(starts):
            made = (y for node in graph.nodes[done:start] for y in node.outputs)
            live = [x for x in (*known, *made) if last_use.get(x, -1) >= start]
            known, done = dict(zip(live, exact.run(graph.nodes[done:start], known, live))), start
            for index in starts[start]:
                found = variants[index].attempt(graph.nodes[start:], known, judged)
                errors[index] += list(map(_error, found or [None] * len(judged), expected))
                data.progress(stage, next(steps), total)
    shares = np.minimum(errors[:, powers > 0] / powers[powers > 0], _MOST_ERROR)
    return [float(row.sum() / max(len(row), 1)) for row in shares]


def _judged(graph: Graph) -> list[Value]:
    """The outputs, but logits for probabilities and scores for labels: those change smoothly."""
    found, pending, seen = [], list(graph.outputs), set()
    while pending:
        if (y := pending.pop()) in seen or (node := y.producer) is None:
            continue
        seen.add(y)
        is_real = isinstance(y.type, TensorType) and is_float(y.dtype)
        if node.kind in _SQUASHES or node.op.rearranges:
            pending.append(node.inputs[0])
        elif is_real:
            found.append(y)
        elif node.kind != "Dims":
            pending += node.reads
    return found


def _first_change(graph: Graph, variant: Simulation) -> int:
    def changes(node: Node) -> bool:
        if node in variant.weights or any(changes(n) for sub in node.subgraphs for n in sub.nodes):
            return True
        tensors = node.operands + node.outputs
        return node in variant.plan.nodes and any(x in variant.quantizers for x in tensors)

    places = (place for place, node in enumerate(graph.nodes) if changes(node))
    return next(places, len(graph.nodes))


def _power(y: Any) -> float:
    return float(np.square(y[np.isfinite(y)], dtype=np.float64).sum())


def _error(found: Any, expected: Any) -> float:
    """A result that has another shape, or has lost its finite items, counts as wholly wrong."""
    finite = np.isfinite(expected)
    if found is None or found.shape != expected.shape or not np.isfinite(found[finite]).all():
        return _power(expected)
    return _power(found[finite].astype(np.float64) - expected[finite])
