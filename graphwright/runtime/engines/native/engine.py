"""The native engine: a graph's C, compiled and called through ctypes."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.emitters.c.interface import keeps_state
from graphwright.errors import GraphwrightError, InputError
from graphwright.ir.graph import Graph
from graphwright.runtime.engines.native.binding import bind
from graphwright.runtime.engines.native.context import Context
from graphwright.runtime.engines.native.host import Crossing, Fallback, Host
from graphwright.runtime.engines.native.programs import Prepared, prepare
from graphwright.runtime.engines.native.state import Buffers, NativeState
from graphwright.runtime.engines.native.weights import load_weights
from graphwright.runtime.runner import Runner
from graphwright.runtime.toolchain import usable_cores


class NativeEngine(Runner):
    """Runs one graph in C. Calls from several threads run side by side, each in its own context.

    No call holds a lock, so a fork may fall at any time: the child just lacks the busy contexts.
    """

    ours = True

    def __init__(self, graph: Graph | Prepared, threads: int) -> None:
        program, path, self.key, labels = prepare(graph) if isinstance(graph, Graph) else graph
        self._labels = [(place, np.array(x, object)) for place, x in (labels or {}).items()]
        self.fallbacks = [node.label for node in program.hosted]
        self.keeps_state = keeps_state(program.graph)
        self._library = library = bind(path)
        self._model = library.gw_model_new(threads)
        if not self._model:
            raise GraphwrightError("there is not enough memory for the model")
        # At exit, another thread may still be in a run.
        weakref.finalize(self, library.gw_model_free, self._model).atexit = False
        self._weights = load_weights(library, self._model, program)

        self._hosted = list(map(Fallback.of, program.hosted))
        self._inputs = list(map(Crossing.of, program.graph.inputs))
        self._outputs = list(map(Crossing.of, program.graph.outputs))
        # A context keeps the memory of its largest run, so no more stay than could run at once.
        self._idle: deque[Context] = deque(maxlen=usable_cores())

    def new_context(self) -> Context:
        """A context that is the caller's alone. It must not run once the engine is gone."""
        return Context(self._library, self._model, self._inputs, self._outputs, Host(self._hosted))

    def keep(self, state: Sequence[Any]) -> NativeState:
        return NativeState(Buffers(self._library, self.run, state))

    def run(self, inputs: Sequence[Any], state: tuple[int, ...] = ()) -> list[Any]:
        """The outputs for inputs of the right dtypes, in the graph's order."""
        try:
            context = self._idle.pop()
        except IndexError:
            context = self.new_context()
        try:
            outputs = context.run(inputs, state)
        finally:
            self._idle.append(context)
        for place, strings in self._labels:
            try:
                outputs[place] = strings[outputs[place]]
            except IndexError as error:
                raise InputError(f"the model cannot take these inputs: {error}") from None
        return outputs
