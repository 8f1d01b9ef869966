"""One class of a PyTorch file: on real torch, on our runtime, and through each tracer."""

import functools
import inspect

import numpy as np
import torch

from graphwright.frontends.torch import export as torch_frontend
from graphwright.frontends.torch import tracer as source
from graphwright.ir import TensorType, check, dims
from graphwright.runtime import torch as ours
from tests.support.models import assert_matches
from tests.support.routes import import_file, prepare

TRACERS = ("source", "export")

real_file = functools.cache(import_file)
our_file = functools.cache(source.load_module)


def _arrays(result):
    return [y.numpy() for y in (result if isinstance(result, tuple) else [result])]


class Subject:
    """``axes`` has a word for each input: a letter for each symbolic axis, a dot for a fixed one.

    The first of ``input_sets`` is the example that is traced.
    """

    def __init__(self, path, name, axes, *input_sets):
        torch.manual_seed(0)
        self.path, self.name, self.input_sets = path, name, input_sets
        self.model = getattr(real_file(path), name)().eval()
        for key, tensor in self.model.state_dict().items():
            if key.endswith("running_var"):
                tensor.uniform_(0.5, 2)
            elif tensor.is_floating_point() and (tensor == tensor.flatten()[0]).all():
                tensor.normal_()
        self.weights = {key: x.numpy() for key, x in self.model.state_dict().items()}
        names = inspect.signature(self.model.forward).parameters
        self.axes = dict(zip(names, axes.split(), strict=True))
        with torch.no_grad():
            self.expected = [_arrays(self.model(*inputs)) for inputs in input_sets]

    def trace(self, tracer):
        example = self.input_sets[0]
        if tracer == "export":
            dynamic = {
                name: {axis: letter for axis, letter in enumerate(word) if letter != "."}
                for name, word in self.axes.items()
            }
            return torch_frontend.trace(self.model, example, dynamic=dynamic)
        types = {}
        for (name, word), x in zip(self.axes.items(), example):
            shape = (
                n if letter == "." else dims.symbol(letter) for letter, n in zip(word, x.shape)
            )
            types[name] = TensorType(x.numpy().dtype, tuple(shape))
        return source.trace_module(self._ours(), types)

    def assert_converts(self, tracer, routes, folder):
        graph = self.trace(tracer)
        check(graph)
        for route in routes:
            run = prepare(graph, route, folder)
            for inputs, expected in zip(self.input_sets, self.expected):
                assert_matches(run(dict(zip(self.axes, _arrays(inputs)))), expected)

    def _ours(self):
        model = getattr(our_file(self.path), self.name)().eval()
        assert list(model.state_dict()) == list(self.weights)
        model.load_state_dict({key: ours.from_numpy(x) for key, x in self.weights.items()})
        return model

    def assert_runs_eagerly(self):
        model = self._ours()
        for inputs, expected in zip(self.input_sets, self.expected):
            result = model(*(ours.from_numpy(np.array(x)) for x in _arrays(inputs)))
            assert_matches(_arrays(result), expected)


def random_inputs(*specs):
    """Normal floats for each tuple, which is a shape, and a tensor of each list."""
    generator = torch.Generator().manual_seed(1)
    return tuple(
        torch.tensor(spec) if isinstance(spec, list) else torch.randn(spec, generator=generator)
        for spec in specs
    )
