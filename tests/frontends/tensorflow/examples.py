"""An example is a folder with a model, and calls of it in a row with TensorFlow's results."""

import zipfile
from pathlib import Path

import numpy as np

import graphwright as gw
from graphwright.ir import check
from tests.support.routes import prepare

ARCHIVE = Path(__file__).with_name("fixtures.zip")


def stored_names():
    with zipfile.ZipFile(ARCHIVE) as archive:
        return sorted({name.partition("/")[0] for name in archive.namelist()})


def model_in(folder):
    return folder / "model" if (folder / "model").exists() else folder / "model.pb"


def write_calls(folder, calls):
    arrays = {
        f"{index} {side} {name}": array
        for index, call in enumerate(calls)
        for side, named in enumerate(call)
        for name, array in named.items()
    }
    np.savez(folder / "calls.npz", **arrays)


def read_calls(folder):
    calls = {}
    with np.load(folder / "calls.npz") as arrays:
        for key, array in arrays.items():
            index, side, name = key.split()
            calls.setdefault(index, ({}, {}))[int(side)][name] = array
    return list(calls.values())


def assert_right(folder, route, scratch):
    graph = gw.load(model_in(folder))
    check(graph)
    run, state = prepare(graph, route, scratch), {x.input: x.first for x in graph.state}
    calls = read_calls(folder)
    assert calls
    for inputs, expected in calls:
        results = dict(zip(graph.output_names, run(inputs | state)))
        state = {x.input: results.pop(x.output) for x in graph.state}
        assert results.keys() == expected.keys()
        for name, wanted in expected.items():
            np.testing.assert_allclose(results[name], wanted, 1e-4, 2e-5, err_msg=name, strict=True)
