"""What ``forward`` writes becomes state, and a stream gives what the module's own calls do."""

from pathlib import Path

import numpy as np
import pytest
import torch

import graphwright as gw
from graphwright.ir.state import State
from graphwright.runtime.containers import leaves
from tests.support.routes import import_file

FILE = Path(__file__).with_name("stateful_subjects.py")
SHAPES = {"x": ("batch", "steps", 4)}
STATE = {
    "InPlace": ["total", "count"],
    "Replaced": ["previous_peak"],
    "Recurrent": ["hidden.0", "hidden.1"],
    "Growing": ["caches.0.keys"],
    "Average": ["last", "started"],
    "Calibrated": ["cache.offset", "started"],
    "Position": ["offset", "gain"],
    "Delay": [f"line.{index}" for index in range(5)],
    "Nested": ["parts.0.peak", "parts.1.total", "parts.1.count"],
    "Late": ["steps", "anchor"],
    "Rare": ["anchor"],
    "Regrown": ["total", "count"],
    "Scratch": [],
}


def assert_streams_alike(source, module):
    stream, random = gw.compile(source, "numpy").stream(), np.random.default_rng(1)
    for steps in (3, 1, 2, 5, 1, 2, 4):
        x = random.normal(size=(3, steps, 4)).astype(np.float32)
        x[0, 0, 0] = steps + 2
        with torch.no_grad():
            expected = leaves(module(torch.from_numpy(x)))
        for actual, wanted in zip(stream.run({"x": x}).values(), expected, strict=True):
            np.testing.assert_allclose(actual, wanted.numpy(), atol=1e-5, strict=True)


@pytest.mark.parametrize("tracer", ["torch", "own"])
@pytest.mark.parametrize("name", STATE)
def test_what_is_written_and_read_becomes_state(name, tracer, tmp_path):
    module, weights = getattr(import_file(FILE), name)(), tmp_path / "weights.pt"
    torch.save(module.state_dict(), weights)
    options = {"weights": weights} if module.state_dict() else {}
    graph = gw.load(f"{FILE}:{name}", shapes=SHAPES, tracer=tracer, **options)
    assert {pair.input for pair in graph.state} == set(STATE[name])
    assert_streams_alike(graph, module)


@pytest.mark.parametrize("name", ["Nested", "Average", "Growing"])
def test_a_live_module_is_verified_and_goes_on_from_where_it_is(name, tmp_path):
    module, x = getattr(import_file(FILE), name)(), torch.linspace(-1, 2, 24).reshape(3, 2, 4)
    module(x)
    shapes = {"x": (3, "steps", 4)}
    verdict = gw.convert(module, tmp_path / "m.onnx", data={"x": x}, shapes=shapes)
    assert verdict.status == "verified"
    assert "a stream of 4 calls" in str(verdict)
    assert gw.verify(module, tmp_path / "m.onnx", shapes=shapes).status == "verified"
    assert_streams_alike(tmp_path / "m.onnx", module)
    with pytest.raises(gw.MismatchError, match="starts from other values"):
        gw.verify(module, tmp_path / "m.onnx", data={"x": x}, shapes=shapes)


def test_a_write_to_a_parameter_is_refused_and_not_made():
    module = import_file(FILE).Learning()
    with pytest.raises(gw.GraphwrightError, match="writes to the parameter bias"):
        gw.load(module, shapes=SHAPES)
    assert not module.bias.any()


def test_trace_keeps_state_and_the_names_of_results():
    module = import_file(FILE).Replaced()
    graph = gw.trace(module, torch.ones(2, 3, 4), dynamic={"x": {0: "batch", 1: "steps"}})
    assert graph.output_names == ["scaled", "peak", "next_peak"]
    assert_streams_alike(graph, module)


def test_first_values_that_were_misread_are_a_mismatch(tmp_path, monkeypatch):
    monkeypatch.setattr("graphwright.frontends.torch.stateful.State", lambda *x: State(*x[:2]))
    with pytest.raises(gw.MismatchError, match="keeps other state than its graph"):
        gw.convert(import_file(FILE).InPlace(), tmp_path / "m.onnx", shapes=SHAPES)


@pytest.mark.parametrize("tracer", ["torch", "own"])
def test_arguments_are_fixed_and_paired(tracer, tmp_path):
    options = {"fix": {"training": False, "scale": 0.0}, "state": {"output_1": "h"}}
    shapes, dest = SHAPES | {"h": ("batch", 4)}, tmp_path / "m.onnx"
    verdict = gw.convert(f"{FILE}:Switched", dest, shapes=shapes, tracer=tracer, **options)
    assert verdict.status == "verified"
    assert gw.verify(f"{FILE}:Switched", dest, tracer=tracer, **options).status == "verified"
    stream, x = gw.compile(dest, "numpy").stream(), np.ones((1, 2, 4), np.float32)
    assert [stream.run({"x": x})["output_0"].mean() for _ in range(2)] == [2, 3]


@pytest.mark.parametrize("is_functional", [False, True])
def test_an_exported_program_keeps_the_buffers_that_it_writes(is_functional, tmp_path):
    module, free = import_file(FILE).Ring(), torch.export.Dim.DYNAMIC
    program = torch.export.export(
        module, (torch.ones(2, 3, 4),), dynamic_shapes=[(free, free, None)]
    )
    torch.export.save(
        program.run_decompositions({}) if is_functional else program, tmp_path / "m.pt2"
    )
    assert gw.convert(tmp_path / "m.pt2", tmp_path / "m.onnx").status == "verified"
    assert [pair.input for pair in gw.load(tmp_path / "m.onnx").state] == ["rows"]
    assert_streams_alike(tmp_path / "m.onnx", module)
