"""``net.py:Name`` as a source: a module that the user's own code builds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.common.cutting import is_new_input, narrowed, split_shapes
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source
from graphwright.frontends.common.weights import read_weights
from graphwright.frontends.torch.hooks import (
    in_own_framework,
    mark_own,
    run_module_part,
    trace_marked,
)
from graphwright.frontends.torch.module.building import build, explained, load_weights
from graphwright.frontends.torch.module.examples import arguments, describe_inputs, implied_shapes
from graphwright.ir import Graph
from graphwright.runtime.extras import is_installed, require
from graphwright.runtime.frameworks.torch import TorchRunner, to_torch
from graphwright.runtime.importing import imported
from graphwright.runtime.runner import Runner, RunOptions


class ModuleSource(Source):
    """A module, with the weights that it was traced with."""

    def __init__(self, file: Path, name: str, options: ReadOptions) -> None:
        self._file, self._name, self._options = file, name, options
        self.label = f"{file.name}:{name}"
        self.files = [file] if options.weights is None else [file, options.weights]
        weights = None if options.weights is None else read_weights(options.weights)
        tracer = options.tracer or ("torch" if is_installed("torch") else "own")
        self._is_real = tracer == "torch"
        with explained(file):
            self.graph = self._trace_real(weights) if self._is_real else self._trace_own(weights)
        if weights is None and self._model.state_dict():
            self.notes = [f"no --weights were given: they are fresh, unless {name} loads its own"]
        if self._is_real:
            from graphwright.frontends.torch.export.conditions import frozen_branches

            for limit in frozen_branches(self.graph)[:1]:
                self.notes = [*self.notes, f"{limit}. --tracer own keeps both sides of a branch"]

    @contextmanager
    def _real_model(self, weights: Any) -> Iterator[Any]:
        """Build the module in real torch. Fresh weights are the same on every run."""
        torch = require("torch")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            with imported(self._file) as source:
                model = build(source, self._name, torch.nn.Module).cpu()
                if weights is not None:
                    load_weights(model, {key: to_torch(x) for key, x in weights.items()})
                yield model

    def _trace_real(self, weights: Any) -> Graph:
        with self._real_model(weights) as self._model:
            from graphwright.frontends.torch.export import marking, trace

            inputs = describe_inputs(self._model, self._options)
            examples = {name: to_torch(x.example()) for name, x in inputs.items()}
            dynamic = {name: x.named_axes for name, x in inputs.items() if x.named_axes}
            args, kwargs = arguments(self._model, examples)
            tracing = partial(trace, self._model, args, kwargs, dynamic, gaps=self._options.cuts)
            return trace_marked(
                self._model, tracing, marking.mark, self._options, marking.unwinding
            )

    def _trace_own(self, weights: Any) -> Graph:
        from graphwright.frontends.torch.tracer import load_module, trace_module
        from graphwright.runtime import torch

        self._model = build(load_module(self._file), self._name, torch.nn.Module)
        if weights is not None:
            load_weights(self._model, {k: torch.Tensor.from_array(x) for k, x in weights.items()})
        inputs = describe_inputs(self._model, self._options)
        tracing = partial(trace_module, self._model, {name: x.type for name, x in inputs.items()})
        return trace_marked(self._model, tracing, mark_own, self._options)

    def runner(self, options: RunOptions) -> Runner:
        return TorchRunner(partial(self._call, self._in_torch()), self.ports, options)

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        model = self._in_torch()
        return run_module_part(model, self.ports, fed, wanted, partial(self._call, model))

    def _in_torch(self) -> Any:
        """The module that was traced, or its twin in real torch."""
        if self._is_real:
            return self._model
        require("torch")
        weights = {key: x.numpy() for key, x in self._model.state_dict().items()}
        with in_own_framework(), self._real_model(weights) as twin:
            return twin

    def _call(self, model: Any, *tensors: Any) -> Any:
        args, kwargs = arguments(model, dict(zip(self.ports.input_names, tensors)))
        return model(*args, **kwargs)


def open(spec: str, options: ReadOptions) -> Source:
    path, _, name = spec.rpartition(":")
    if not Path(path).is_file():
        raise ModelError(f"there is no file {path}")
    options = replace(options, shapes=implied_shapes(options))
    own_shapes, new_shapes = split_shapes(options, bare_is_new=False)
    example = {key: x for key, x in options.example.items() if not is_new_input(key, options)}
    whole = ModuleSource(Path(path), name, replace(options, shapes=own_shapes, example=example))
    return narrowed(whole, replace(options, shapes=new_shapes))
