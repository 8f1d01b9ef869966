"""Time by node, from a second build of the model that has timers in it."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.emitters.c import generate
from graphwright.ir import Graph
from graphwright.runtime.engines.native.engine import NativeEngine
from graphwright.runtime.engines.native.programs import Prepared
from graphwright.runtime.store.libraries import build_library

_SECONDS = 0.5


@dataclass(frozen=True)
class NodeTime:
    """A node's mean time in one run, with whatever was fused into it."""

    op: str
    label: str
    seconds: float


class _TimedEngine(NativeEngine):
    """Adds each node's time to ``totals``. It serves only the thread that made it."""

    def __init__(self, graph: Graph, threads: int) -> None:
        program = generate(graph, timed=True)
        super().__init__(Prepared(program, build_library(program.source)), threads)
        self.nodes, self.totals = program.timed, np.zeros(len(program.timed))
        self._library.gw_timers_attach(ctypes.c_void_p(self.totals.ctypes.data))


def profile_nodes(graph: Graph, inputs: Sequence[Any], threads: int) -> list[NodeTime]:
    """The nodes that ran on these validated inputs, in the order of the generated code."""
    engine = _TimedEngine(graph, threads)
    engine.run(inputs)
    engine.totals[:] = 0
    runs, end = 0, time.perf_counter() + _SECONDS
    while not runs or time.perf_counter() < end:
        engine.run(inputs)
        runs += 1
    pairs = zip(engine.nodes, engine.totals.tolist())
    return [NodeTime(node.kind, node.label, total / runs) for node, total in pairs if total]
