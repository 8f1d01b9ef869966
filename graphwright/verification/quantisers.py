"""Runs on our runtime that show what a quantiser's close calls do to a model's results.

Two correct frameworks differ in the last bits of a float. Next to a tie that decides which way a
quantiser rounds, and a whole step then moves everything that follows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.types import Array, Ints
from graphwright.runtime.runner import FunctionRunner, Inputs
from graphwright.verification.sides import Side

_CLOSE_CALL = 1e-5
"""How far rounding error may move what is rounded, as a share of its largest value."""
_LOOK_AHEAD = 8


def quantises(graph: Graph) -> bool:
    """Whether ``graph`` has a quantiser, or an op that ends in one."""
    return any(node.op.quantises for node in graph.walk())


def rounds(graph: Graph) -> bool:
    """Whether ``graph`` rounds to whole steps, as a quantiser that is spelled out does too."""
    return quantises(graph) or any(node.kind == "Round" for node in graph.walk())


def tipped_runs(side: Side, inputs: Inputs) -> list[list[Any]]:
    """The outputs as they are, then with every close call rounded up, then down."""

    def tipped(share: float) -> list[Any]:
        return _run(side, inputs, lambda x: (x + share * _largest(x)).astype(x.dtype))

    return [tipped(0), tipped(_CLOSE_CALL), tipped(-_CLOSE_CALL)]


def runs_in_step(reference: Side, candidate: Side, inputs: Inputs) -> tuple[list[Any], list[Any]]:
    """The outputs of both, with the candidate's close calls decided as the reference's were."""
    seen: dict[Ints, list[Array]] = defaultdict(list)

    def keep(x: Array) -> Array:
        seen[x.shape].append(x)
        return x

    def follow(x: Array) -> Array:
        waiting = seen[x.shape]
        for index, known in enumerate(waiting[:_LOOK_AHEAD]):
            if known.dtype == x.dtype and _largest(x - known) <= _CLOSE_CALL * _largest(known):
                return waiting.pop(index)
        return x

    return _run(reference, inputs, keep), _run(candidate, inputs, follow)


def _largest(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def _run(side: Side, inputs: Inputs, adjust: Callable[[Array], Array]) -> list[Any]:
    """Run a side's graph, with ``adjust`` applied to everything that is about to be rounded."""
    assert side.graph is not None
    graph = side.graph.copy()
    decompose_unsupported(graph, lambda node: node.op.kernel is not None)
    rounded = {node.inputs[0] for node in graph.walk() if node.kind == "Round"}

    def observe(node: Node, results: list[Any]) -> None:
        results[:] = [
            np.asarray(adjust(x)) if value in rounded else x
            for value, x in zip(node.outputs, results)
        ]

    interpreter = Interpreter(graph)
    return side.run(FunctionRunner(lambda fed: interpreter.run(fed, observe)), inputs)
