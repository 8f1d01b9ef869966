"""Running one random model by one route, and comparing it with its oracle at every size."""

import numpy as np
import torch

import graphwright as gw
from graphwright import frontends
from graphwright.emitters import TARGETS
from graphwright.ir.ports import Ports
from graphwright.runtime.runner import RunOptions
from tests.differential.graphs import random_graph
from tests.differential.modules import SHAPES, instantiate, random_module, run_torch
from tests.support.files import emit
from tests.support.models import run_onnxruntime
from tests.support.routes import NUMPY_SOURCE, prepare

ROUTES = ("numpy", "native", "pytorch", NUMPY_SOURCE, "onnx", "c")
TRACERS = ("own", "torch")
TOLERANCE = 1e-4


def graph_outcomes(seed, route, folder):
    """For each size, "compared" or the refusal. A wrong result raises ``AssertionError``."""
    model, feeds = random_graph(seed)
    expected = [run_onnxruntime(model, feed) for feed in feeds]
    return _outcomes(lambda: _prepare(gw.load(model), route, folder), feeds, expected)


def module_outcomes(seed, tracer, folder):
    """The same for a module, whose graph runs on the numpy engine."""
    source, weights, feeds = random_module(seed)
    (folder / "net.py").write_text(source)
    torch.save(weights, folder / "net.pt")
    expected = [run_torch(instantiate(source, weights), feed) for feed in feeds]
    options = {"weights": folder / "net.pt", "tracer": tracer, "data": feeds[0], "shapes": SHAPES}

    def start():
        return prepare(gw.load(f"{folder / 'net.py'}:Net", **options), "numpy", folder)

    return _outcomes(start, feeds, expected)


def _prepare(graph, route, folder):
    if route != "c":
        return prepare(graph, route, folder)
    emit("c", graph, folder)
    runner = frontends.open_written(folder, TARGETS["c"], Ports.of(graph)).runner(RunOptions())
    return lambda feed: runner.run([feed["x"]])


def _outcomes(start, feeds, expected):
    try:
        run = start()
    except gw.GraphwrightError as error:
        return [f"refused: {error}"] * len(feeds)
    outcomes = []
    for feed, outputs in zip(feeds, expected):
        try:
            _assert_agree(run(feed), outputs, f"with an input of shape {feed['x'].shape}")
            outcomes.append("compared")
        except gw.GraphwrightError as error:
            outcomes.append(f"refused: {error}")
    return outcomes


def _assert_agree(actual, expected, where):
    """A float may be off by a share of the largest item, or of 1, the size of the inputs."""
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        scale = max(np.abs(wanted).max(), 1) if wanted.dtype.kind == "f" else 0
        message = f"output {index}, {where}"
        np.testing.assert_allclose(got, wanted, 0, TOLERANCE * scale, err_msg=message, strict=True)
