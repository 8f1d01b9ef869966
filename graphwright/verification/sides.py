"""One of the two models in a comparison."""

from __future__ import annotations

import copy
import gc
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

from graphwright.errors import GraphwrightError, describe
from graphwright.frontends.common.source import Source
from graphwright.ir import Graph
from graphwright.ir.mapped import drop_pages, is_large
from graphwright.ir.passes.fix_noise import is_random, with_fixed_noise
from graphwright.runtime.engines import numpy as numpy_engine
from graphwright.runtime.extras import CrashError, NoKernelError, RejectedError, UnavailableError
from graphwright.runtime.inputs import Signature
from graphwright.runtime.runner import Inputs, Runner, RunOptions
from graphwright.text import one_line
from graphwright.verification.integer_layers import LayeredRunner
from graphwright.verification.verdict import Settled, Status


class Side:
    """A model, and how to run it.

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
        self.options = RunOptions()
        self.by_layers = True
        """If its framework has integer kernels, its graph runs and is held to those."""
        self.layered: LayeredRunner | None = None
        self._runner: Runner | None = None
        self._is_precise = False

    @property
    def graph(self) -> Graph | None:
        """The model with all its nodes, if graphwright can read it."""
        return None if self.source.unreadable else self.source.graph

    @property
    def outline(self) -> Graph:
        """As much of the graph as is known without reading a conversion back."""
        return self.origin.outline if self.origin else self.graph or self.ports.as_graph()

    @cached_property
    def steady(self) -> Graph | None:
        """``graph``, with fixed numbers for its random draws."""
        graph = self.graph
        return with_fixed_noise(graph) if graph is not None and is_random(graph) else graph

    @cached_property
    def is_large(self) -> bool:
        return is_large(value.data for value in self.outline.constants)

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

    def __call__(self, inputs: Inputs) -> list[Any]:
        """Run it in its own framework, or else on our runtime."""
        try:
            return self.run(self.started(), inputs)
        except CrashError:
            self._runner = None
            raise

    def started(self) -> Runner:
        if self._runner is None:
            self._drop_pages()
            self._runner = (self._is_precise and self._precise_runner()) or self.start()
            self.framework = self._runner.name
        return self._runner

    def make_room(self) -> None:
        """Unload a large model, so that two of them never share the memory."""
        if self.is_large:
            self._runner = None
            gc.collect()
            self._drop_pages()

    def become_precise(self) -> bool:
        """From now on, avoid its framework's approximations. False if that changes nothing."""
        if self._is_precise or self.is_stand_in:
            return False
        self.make_room()
        runner, self._is_precise = self._precise_runner(), True
        self._runner = runner or self._runner
        return runner is not None

    def _precise_runner(self) -> Runner | None:
        with suppress(GraphwrightError):
            return self.source.precise_runner(self.options)
        return None

    def _drop_pages(self) -> None:
        """Take the weights that we have read out of memory, to make room for a framework's own."""
        for value in self.outline.constants:
            assert value.data is not None
            drop_pages(value.data)

    def start(self) -> Runner:
        try:
            runner = self._layered_runner() or self.source.runner(self.options)
            if (
                self.options.fixed_noise
                and not runner.fixes_noise
                and not self.origin
                and self.graph
                and is_random(self.graph)
            ):
                raise UnavailableError(f"{runner.name} cannot be given fixed noise")
        except UnavailableError as error:
            is_fault = isinstance(error, RejectedError) and not isinstance(error, NoKernelError)
            if is_fault and self.origin and not self.origin.is_stand_in:
                raise failed_to_load(self.label, error) from None
            return self._stand_in(error)
        except GraphwrightError as error:
            raise error if self.origin is None else failed_to_load(self.label, error) from None
        # Our runtime is the own framework of a graph that was just saved, and no stand-in.
        self.is_stand_in = runner.ours and self.origin is None
        return runner

    def _layered_runner(self) -> Runner | None:
        found = self.source.layer_runner(self.options) if self.by_layers else None
        if found is None or self.steady is None:
            return None
        self.layered = LayeredRunner(self.label, self.steady, *found)
        return self.layered

    def as_it_runs(self) -> Side:
        """This side, but giving its framework's own outputs even if that has integer kernels."""
        self.started()
        if self.layered is None:
            return self
        side = copy.copy(self)
        side.by_layers, side.layered, side._runner = False, None, None
        return side

    @property
    def notes(self) -> list[str]:
        return [note for note in (self.note, self.layered and self.layered.note) if note]

    def _stand_in(self, error: UnavailableError) -> Runner:
        if self.graph is None:
            reasons = [f"nor could it be read back: {self.source.unreadable}"] * bool(self.origin)
            raise Settled(Status.NOT_VERIFIED, f"{self.label} was not run: {error}", *reasons)
        self.note = f"{self.label} did not run in its own framework: {error}"
        self.is_stand_in = True
        return numpy_engine.start(self.graph, self.options)


def start_together(reference: Side, candidate: Side) -> None:
    """Load both at once, if the reference loads in another process and both fit in memory."""
    if reference.source.loads_in_worker and not reference.is_large:
        # A side that fails here is started again for its first run, which reports that.
        with ThreadPoolExecutor(1) as pool, suppress(GraphwrightError, Settled):
            pool.submit(reference.started)
            candidate.started()


def on_own_runtime(graph: Graph) -> Runner:
    """``graph`` on the numpy engine, which shares no code with the emitters."""
    return numpy_engine.start(graph, RunOptions(fixed_noise=is_random(graph)))


def failed_to_load(label: str, error: BaseException) -> Settled:
    """A conversion that does not load is wrong."""
    return Settled(Status.MISMATCH, f"{label} does not load", describe(error))
