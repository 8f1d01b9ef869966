"""One of the two models in a comparison."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import Source
from graphwright.ir import Graph
from graphwright.ir.mapped import drop_pages, is_large
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks import Inputs, Runner, on_own_runtime
from graphwright.runtime.inputs import Signature
from graphwright.text import one_line
from graphwright.verification.folders import OpaqueSource
from graphwright.verification.verdict import Settled, Status


class Side:
    """A model that is loaded only while it runs, so that two large ones never share the memory.

    It takes inputs and gives outputs as the reference of the comparison does: ``input_names``
    has the reference's name for each of its inputs, and ``order`` the place of each of the
    reference's outputs among its own.
    """

    def __init__(self, source: Source, label: str) -> None:
        self.source, self.label = source, one_line(label)
        self.input_names = [value.name for value in source.graph.inputs]
        self.order: Sequence[int] = range(len(source.graph.outputs))
        self.framework = ""
        self.is_stand_in = False
        """It ran on our runtime, for want of its own framework."""
        self.note = ""

    def read(self) -> Source | None:
        """The model with all its nodes, if graphwright can read it."""
        return None if isinstance(self.source, OpaqueSource) else self.source

    @property
    def graph(self) -> Graph | None:
        source = self.read()
        return None if source is None else source.graph

    @property
    def may_be_random(self) -> bool:
        graph = self.graph
        return graph is None or any(node.op.random for node in graph.walk())

    def feed(self, inputs: Inputs) -> dict[str, Any]:
        """The reference's inputs under this side's names, and in its dtypes."""
        pairs = zip(self.source.graph.inputs, self.input_names)
        return self.checked({value.name: inputs[name] for value, name in pairs})

    def checked(self, inputs: Inputs) -> dict[str, Any]:
        """Inputs by this side's names, held to what it declares. The rest shows when it runs."""
        ports = Graph()
        ports.inputs = self.source.graph.inputs
        return dict(zip((value.name for value in ports.inputs), Signature(ports).by_name(inputs)))

    def adapted(self, runner: Runner) -> Runner:
        """``runner``, which runs this model, as the reference would be called."""

        def run(inputs: Inputs) -> list[Any]:
            outputs = runner.run(self.feed(inputs))
            is_whole = len(outputs) == len(self.order)
            return [outputs[index] for index in self.order] if is_whole else outputs

        return Runner(runner.name, run, runner.ours)

    @contextmanager
    def running(self) -> Iterator[Runner]:
        """The model in its own framework, or else on our runtime. It is freed afterwards."""
        self._drop_pages()
        held = [self.adapted(self.start())]
        self.framework, self.is_stand_in = held[0].name, held[0].ours
        try:
            yield Runner(self.framework, lambda inputs: held[0].run(inputs), self.is_stand_in)
        finally:
            held.clear()
            if is_large(value.data for value in self.source.graph.constants):
                gc.collect()
            self._drop_pages()

    def run_precisely(self, inputs: Inputs) -> list[Any] | None:
        """The outputs without its framework's approximations, if it has any that can be avoided."""
        source = self.read() if self.framework.startswith("ONNX Runtime") else None
        with suppress(GraphwrightError):
            if source is not None and (runner := source.precise_runner()):
                return self.adapted(runner).run(inputs)
        return None

    def _drop_pages(self) -> None:
        """Take the weights that we have read out of memory, to make room for a framework's own."""
        for value in self.source.graph.constants:
            assert value.data is not None
            drop_pages(value.data)

    def start(self) -> Runner:
        try:
            return self.source.runner()
        except UnavailableError as error:
            return self.stand_in(error)

    def stand_in(self, error: UnavailableError) -> Runner:
        graph = self.graph
        if graph is None:
            raise Settled(Status.NOT_VERIFIED, f"{self.label} was not run: {error}")
        self.note = f"{self.label} did not run in its own framework: {error}"
        return on_own_runtime(graph)
