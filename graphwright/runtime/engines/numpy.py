"""The engine that needs no compiler: each node runs on its NumPy kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.ir import Graph
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.passes.fix_noise import with_fixed_noise
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.passes.simplify import simplify
from graphwright.runtime.runner import Runner, RunOptions


def start(graph: Graph, options: RunOptions) -> Runner:
    engine = NumpyEngine(with_fixed_noise(graph) if options.fixed_noise else graph)
    engine.fixes_noise = options.fixed_noise
    return engine


class NumpyEngine(Runner):
    """Runs a graph on validated inputs. It keeps no state between runs."""

    ours = True

    def __init__(self, graph: Graph) -> None:
        graph = graph.copy()
        # A composite that is left needs to see its operands: it is decomposed when it runs.
        decompose_unsupported(graph, lambda node: node.op.kernel is not None)
        simplify(graph, weights=True)
        for value in graph.constants:
            # Weights mapped from a file may be unaligned, and NumPy would copy them on every use.
            value.data = np.require(value.data, requirements="A")
        self._interpreter = Interpreter(graph)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return [_owned(result) for result in self._interpreter.run(inputs)]


def _owned(result: Any) -> Any:
    """A copy for the caller, since a kernel may return a view of a weight or an input."""
    if isinstance(result, list):
        return [_owned(item) for item in result]
    return None if result is None else np.array(result, order="C")
