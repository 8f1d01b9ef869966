"""One of the two models in a comparison."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from graphwright.errors import GraphwrightError, describe
from graphwright.frontends.common.source import Source
from graphwright.ir import Graph
from graphwright.ir.mapped import drop_pages, is_large
from graphwright.runtime.engines import numpy as numpy_engine
from graphwright.runtime.extras import RejectedError, UnavailableError
from graphwright.runtime.inputs import Signature
from graphwright.runtime.runner import Inputs, Runner, RunOptions
from graphwright.text import one_line
from graphwright.verification.verdict import Settled, Status

Call = Callable[[Inputs], list[Any]]
"""Runs a side on the reference's inputs, and gives its outputs in the reference's order."""


class Side:
    """A model that is loaded only while it runs, so that two large ones never share the memory.

    It takes inputs and gives outputs as the reference of the comparison does: ``input_names``
    has the reference's name for each of its inputs, and ``order`` the place of each of the
    reference's outputs among its own. ``origin`` is the side that it was just converted from.
    """

    def __init__(self, source: Source, label: str, origin: Side | None = None) -> None:
        self.source, self.label, self.origin = source, one_line(label), origin
        self.ports = source.ports
        self.input_names = self.ports.input_names
        self.order: Sequence[int] = range(len(self.ports.outputs))
        self.framework = ""
        self.is_stand_in = False
        """It ran on our runtime, for want of its own framework."""
        self.note = ""

    @property
    def graph(self) -> Graph | None:
        """The model with all its nodes, if graphwright can read it."""
        return None if self.source.unreadable else self.source.graph

    @property
    def outline(self) -> Graph:
        """As much of the graph as is known without reading a conversion back."""
        return self.origin.outline if self.origin else self.graph or self.ports.as_graph()

    @property
    def may_be_random(self) -> bool:
        graph = self.graph
        return graph is None or any(node.op.random for node in graph.walk())

    def feed(self, inputs: Inputs) -> list[Any]:
        """The reference's inputs in this side's order, and in its dtypes."""
        given = dict(zip(self.ports.input_names, (inputs[name] for name in self.input_names)))
        return list(self.checked(given).values())

    def checked(self, inputs: Inputs) -> dict[str, Any]:
        """Inputs by this side's names, held to what it declares. The rest shows when it runs."""
        return dict(zip(self.ports.input_names, Signature(self.ports.as_graph()).by_name(inputs)))

    def run(self, runner: Runner, inputs: Inputs) -> list[Any]:
        """Call ``runner``, which runs this model, as the reference would be called."""
        outputs = runner.run(self.feed(inputs))
        is_whole = len(outputs) == len(self.order)
        return [outputs[index] for index in self.order] if is_whole else outputs

    @contextmanager
    def running(self) -> Iterator[Call]:
        """The model in its own framework, or else on our runtime. It is freed afterwards."""
        self._drop_pages()
        held = [self.start()]
        self.framework = held[0].name
        try:
            yield lambda inputs: self.run(held[0], inputs)
        finally:
            held.clear()
            if is_large(value.data for value in self.outline.constants):
                gc.collect()
            self._drop_pages()

    def run_precisely(self, inputs: Inputs) -> list[Any] | None:
        """The outputs without its framework's approximations, if it has any that can be avoided."""
        with suppress(GraphwrightError):
            if not self.is_stand_in and (runner := self.source.precise_runner()):
                return self.run(runner, inputs)
        return None

    def _drop_pages(self) -> None:
        """Take the weights that we have read out of memory, to make room for a framework's own."""
        for value in self.outline.constants:
            assert value.data is not None
            drop_pages(value.data)

    def start(self) -> Runner:
        try:
            runner = self.source.runner(RunOptions())
        except UnavailableError as error:
            if isinstance(error, RejectedError) and self.origin and not self.origin.is_stand_in:
                raise failed_to_load(self.label, error) from None
            return self._stand_in(error)
        except GraphwrightError as error:
            raise error if self.origin is None else failed_to_load(self.label, error) from None
        # Our runtime is the own framework of a graph that was just saved, and no stand-in.
        self.is_stand_in = runner.ours and self.origin is None
        return runner

    def _stand_in(self, error: UnavailableError) -> Runner:
        if self.graph is None:
            reasons = [f"nor could it be read back: {self.source.unreadable}"] * bool(self.origin)
            raise Settled(Status.NOT_VERIFIED, f"{self.label} was not run: {error}", *reasons)
        self.note = f"{self.label} did not run in its own framework: {error}"
        self.is_stand_in = True
        return on_own_runtime(self.graph)


def on_own_runtime(graph: Graph) -> Runner:
    """``graph`` on the numpy engine, which shares no code with the emitters."""
    return numpy_engine.start(graph, RunOptions())


def failed_to_load(label: str, error: BaseException) -> Settled:
    """A conversion that does not load is wrong."""
    return Settled(Status.MISMATCH, f"{label} does not load", describe(error))
