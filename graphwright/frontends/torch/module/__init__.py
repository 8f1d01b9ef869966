"""PyTorch modules as sources: one in memory, or ``net.py:Name``, which the user's code builds."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source, Tracing
from graphwright.frontends.common.weights import read_weights
from graphwright.frontends.torch import script
from graphwright.frontends.torch.examples import (
    Input,
    arguments,
    describe_inputs,
    trace_narrowed,
    without_own_state,
)
from graphwright.frontends.torch.forwarding import fixable, fixed_arguments
from graphwright.frontends.torch.hooks import (
    in_own_framework,
    mark_own,
    run_module_part,
    trace_marked,
)
from graphwright.frontends.torch.limits import FixedSizeError, limits_of
from graphwright.frontends.torch.module.building import build, explained, load_weights
from graphwright.frontends.torch.module.seeding import without_seeded_tables
from graphwright.frontends.torch.snapshot import preserved
from graphwright.frontends.torch.stateful import Carrier, Example, trace_stateful
from graphwright.frontends.torch.stateless import device_of, is_real, run_own
from graphwright.ir import Graph
from graphwright.ir.ports import note_fixed_sizes
from graphwright.runtime.extras import UnavailableError, is_installed, require
from graphwright.runtime.frameworks.torch import TorchRunner, to_numpy, to_torch
from graphwright.runtime.importing import imported
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions
from graphwright.runtime.sampling import draw_sizes

_OWN = "graphwright's own tracer"
_MOST_LIMITS = 3


class _IsScript(BaseException):
    """What the user's code has built is TorchScript, which has a reader of its own."""


class TracedSource(Source):
    """A module of real torch or of our runtime. Nothing that is done with it changes it."""

    _model: Any
    _options: ReadOptions
    _fixed: Mapping[str, Any]
    _carrier: Carrier | None
    _tracer = _OWN

    def _trace(self) -> None:
        model, options = self._model, self._options
        given = {*options.example, *options.shapes}
        self._fixed = fixable(model, {k: x for k, x in options.fix.items() if k not in given})
        self.dropped = list(self._fixed)
        tracer = self._trace_real if is_real(model) else self._trace_own

        def trace(state: Mapping[str, Example]) -> Graph:
            more = {k: Input(x.axes, x.array.dtype, x.array, x.sizes) for k, x in state.items()}
            return tracer(inputs | more)

        with preserved(model), fixed_arguments(model, self._fixed):
            inputs = describe_inputs(model, without_own_state(model, options))
            examples = [Example(x.example(), x.named_axes) for x in inputs.values()]
            call = partial(_call, model, list(inputs))
            model.eval()
            graph, self._carrier = trace_stateful(model, trace, call, examples)
        self.graph = note_fixed_sizes(graph)
        self.tracing = Tracing(self._tracer if is_real(model) else _OWN, limits_of(self.graph))
        self.notes = self.tracing.limits[:_MOST_LIMITS]

    def _trace_real(self, inputs: Mapping[str, Input]) -> Graph:
        from graphwright.frontends.torch.export import marking, trace

        model = self._model
        examples = {name: to_torch(x.example(), device_of(model)) for name, x in inputs.items()}
        dynamic = {name: x.named_axes for name, x in inputs.items() if x.named_axes}
        args, kwargs = arguments(model, examples)
        report = partial(setattr, self, "_tracer")
        tracing = partial(
            trace, model, args, kwargs, dynamic, gaps=self._options.cuts, report=report
        )
        return trace_marked(model, tracing, marking.mark, self._options, marking.unwinding)

    def _trace_own(self, inputs: Mapping[str, Input]) -> Graph:
        from graphwright.frontends.torch.tracer import trace_module

        tracing = partial(trace_module, self._model, {name: x.type for name, x in inputs.items()})
        return trace_marked(self._model, tracing, mark_own, self._options)

    def runner(self, options: RunOptions) -> Runner:
        return TorchRunner(self._first_call(self._in_torch()), self.ports, options)

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        if self._carrier is None:
            return None
        model, ports = self._in_torch(), self.ports.without_state()
        options = RunOptions(device=device_of(model))
        runner = TorchRunner(partial(_call, model, ports.input_names), ports, options)
        with preserved(model, whole=True), fixed_arguments(model, self._fixed):
            model.eval()
            return [runner.run(inputs) for inputs in calls]

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        model = self._in_torch()
        return run_module_part(model, self.ports, fed, wanted, self._first_call(model))

    def _in_torch(self) -> Any:
        """The module that was traced, or its twin in real torch."""
        if not is_real(self._model):
            raise UnavailableError("the module is built on graphwright's runtime, not on PyTorch")
        return self._model

    def _first_call(self, model: Any) -> Callable[..., Any]:
        """A function that runs the module in eval mode where it lies, and leaves it as it was."""

        def call(*tensors: Any) -> Any:
            if is_real(model):
                tensors = tuple(x.to(device_of(model)) for x in tensors)
            names = self.ports.without_state().input_names
            run = partial(_call, model, names, *tensors[: len(names)])
            with preserved(model), fixed_arguments(model, self._fixed):
                model.eval()
                if self._carrier is None:
                    return run()
                return self._carrier.call_faithfully(model, run, tensors[len(names) :])

        return call


class ModuleSource(TracedSource):
    """A module that a file builds, with the weights that it was traced with."""

    def __init__(self, file: Path, name: str, options: ReadOptions) -> None:
        self._file, self._name, self._options = file, name, options
        self.label = f"{file.name}:{name}"
        self.files = [file] if options.weights is None else [file, options.weights]
        weights = None if options.weights is None else partial(read_weights, options.weights)
        tracer = options.tracer or ("torch" if is_installed("torch") else "own")
        building = self._real_model if tracer == "torch" else self._own_model
        failure = None
        with explained(file), building(weights) as self._model:
            try:
                self._trace()
            except UnsupportedError as error:
                failure = error
        is_short = failure is not None or (self.tracing is not None and self.tracing.limits)
        may_retry = is_short and options.tracer is None and tracer == "torch"
        if not (may_retry and self._traced_own(isinstance(failure, FixedSizeError))) and failure:
            raise failure
        if weights is None and self._model.state_dict():
            note = f"no --weights were given: they are fresh, unless {name} loads its own"
            self.notes = [note, *self.notes]

    def _traced_own(self, was_fixed: bool) -> bool:
        """Whether our own tracer can read the module, with the weights that it has in torch."""
        other, tensors = copy.copy(self), self._model.state_dict()
        try:
            with self._own_model(lambda _: {k: to_numpy(x) for k, x in tensors.items()}) as model:
                other._model = model
                other._trace()
            drawn = draw_sizes(other.graph, 2) if was_fixed else [{}]
        except Exception:  # It is only a second try, at code that was written for torch.
            return False
        if any(drawn[0][name] == drawn[-1][name] for name in drawn[0]):
            return False
        vars(self).update(vars(other))
        return True

    @contextmanager
    def _real_model(self, weights: Any) -> Iterator[Any]:
        """Build the module in real torch. Fresh weights are the same on every run."""
        torch = require("torch")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            with imported(self._file) as source:
                model = build(source, self._name, torch.nn.Module).cpu()
                if weights is not None:
                    load_weights(model, weights, to_torch)
                if script.is_live(model):
                    raise _IsScript(model)
                yield model

    @contextmanager
    def _own_model(self, weights: Any) -> Iterator[Any]:
        from graphwright.frontends.torch.tracer import load_module
        from graphwright.runtime import torch

        model = without_seeded_tables(
            lambda: build(load_module(self._file), self._name, torch.nn.Module)
        )
        if weights is not None:
            load_weights(model, weights, torch.Tensor.from_array)
        yield model

    def _in_torch(self) -> Any:
        if is_real(self._model):
            return self._model
        require("torch")
        weights = {key: x.numpy() for key, x in self._model.state_dict().items()}
        with in_own_framework(), self._real_model(lambda names: weights) as twin:
            return twin


class LiveSource(TracedSource):
    """A module in memory."""

    def __init__(self, model: Any, options: ReadOptions) -> None:
        self._model, self._options, self.label = model, options, type(model).__name__
        self._trace()

    def runner(self, options: RunOptions) -> Runner:
        if is_real(self._model):
            return super().runner(options)
        return FunctionRunner(partial(run_own, self._first_call(self._model)), Runner.name, True)


def _call(model: Any, names: Sequence[str], *tensors: Any) -> Any:
    args, kwargs = arguments(model, dict(zip(names, tensors)))
    return model(*args, **kwargs)


def open(spec: Any, options: ReadOptions) -> Source:
    make: Callable[[ReadOptions], Source] = partial(LiveSource, spec)
    if isinstance(spec, str):
        stem, _, name = spec.partition(".py:")
        path = f"{stem}.py"
        if not Path(path).is_file():
            raise ModelError(f"there is no file {path}")
        make = partial(ModuleSource, Path(path), name)
    try:
        return trace_narrowed(make, options)
    except _IsScript as built:
        from graphwright.frontends.torch.script import source

        opened = source.open(built.args[0], options)
        opened.files = [Path(path), *filter(None, [options.weights])]
        return opened
