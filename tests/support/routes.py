"""The ways in which a graph gets run."""

import importlib.util
import tempfile
from pathlib import Path

import numpy as np
import onnx as onnx_package

from graphwright.frontends import onnx as onnx_frontend
from graphwright.ir import check
from graphwright.ir.ports import Ports
from graphwright.runtime.frameworks.numpy import NumpyRunner
from tests.support.files import emit
from tests.support.models import assert_matches, run_onnxruntime

ROUTES = ("numpy", "native", "pytorch", "onnx")
ROUND_TRIP = "source"
"""To PyTorch source, and from that back to ONNX."""
NUMPY_SOURCE = "numpy-source"
"""The file that the numpy target writes, as against the engine of that name."""


def import_file(path):
    spec = importlib.util.spec_from_file_location("emitted_model", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def signature(path):
    """The names, dtypes and sizes that an ONNX file declares."""
    graph = onnx_package.load(path, load_external_data=False).graph
    return [(port.name, port.type) for port in (*graph.input, *graph.output)]


def round_trip(graph, folder):
    """The ONNX file made from the graph's PyTorch source. It must declare what the graph does."""
    from graphwright.frontends.torch import tracer as source

    direct, again = folder / "direct.onnx", folder / "again.onnx"
    emit("pytorch", graph, folder / "source")
    emit("onnx", source.load_folder(folder / "source"), again)
    emit("onnx", graph, direct)
    assert signature(again) == signature(direct), "the names or the sizes have changed"
    return again


def prepare(graph, route, folder):
    """A function from a dict of inputs to the list of outputs. Files go in ``folder``."""
    if route == ROUND_TRIP:
        path = round_trip(graph, folder)
        return lambda inputs: run_onnxruntime(path, inputs)
    if route == "onnx":
        emit("onnx", graph, folder / "model.onnx")
        return lambda inputs: run_onnxruntime(folder / "model.onnx", inputs)
    if route == "pytorch":
        import torch

        emit("pytorch", graph, folder)
        module = import_file(folder / "model.py").load()

        def run(inputs):
            with torch.no_grad():
                result = module(*(torch.from_numpy(np.array(inputs[x.name])) for x in graph.inputs))
            return [y.numpy() for y in (result if isinstance(result, tuple) else [result])]

        return run
    if route == NUMPY_SOURCE:
        emit("numpy", graph, folder)
        runner = NumpyRunner(folder / "model.py", Ports.of(graph))
        return lambda inputs: runner.run([inputs[x.name] for x in graph.inputs])
    from graphwright.runtime.model import CompiledModel

    compiled = CompiledModel(graph, engine=route, threads=1)
    return lambda inputs: list(compiled.run(inputs).values())


def run_route(model, route, *input_sets):
    """The outputs of an ONNX model for each set of inputs, from one conversion."""
    graph = onnx_frontend.load(model)
    check(graph)
    with tempfile.TemporaryDirectory() as folder:
        run = prepare(graph, route, Path(folder))
        return [run(inputs) for inputs in input_sets]


def assert_route_matches(model, route, *input_sets, tolerance=1e-5):
    """Compare a route with ONNX Runtime on the original."""
    for inputs, actual in zip(input_sets, run_route(model, route, *input_sets)):
        assert_matches(actual, run_onnxruntime(model, inputs), tolerance)
