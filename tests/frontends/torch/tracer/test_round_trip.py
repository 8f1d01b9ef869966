"""ONNX to PyTorch source and back, also after the source has been edited."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from graphwright.emitters import TARGETS
from graphwright.errors import GraphwrightError
from graphwright.frontends import onnx as onnx_frontend
from graphwright.frontends.torch.tracer import load_folder
from tests.support.models import (
    CASE_NAMES,
    CASES,
    assert_matches,
    load_case,
    make_model,
    run_onnxruntime,
)
from tests.support.routes import round_trip

WITHOUT_TORCH = """
import sys
from pathlib import Path
sys.modules["torch"] = sys.modules["safetensors"] = None
from graphwright.emitters import TARGETS
from graphwright.frontends.torch import tracer as source
from graphwright.frontends.onnx import load
model, folder = map(Path, sys.argv[1:])
TARGETS["pytorch"].emit(load(model), folder)
TARGETS["onnx"].emit(source.load_folder(folder), folder / "again.onnx")
"""


def assert_gives_expected(path, name):
    model, pairs = load_case(name)
    names = [output.name for output in model.graph.output]
    assert [output.name for output in onnx.load(path).graph.output] == names
    for inputs, expected in pairs:
        assert_matches(run_onnxruntime(path, inputs), [expected[name] for name in names])


@pytest.mark.parametrize("name", CASE_NAMES)
def test_case_survives_the_round_trip(name, tmp_path):
    graph = onnx_frontend.load(CASES / name / "model.onnx")
    assert_gives_expected(round_trip(graph, tmp_path), name)


def test_round_trip_needs_no_torch(tmp_path):
    name = "control_flow_if_outer_values"
    command = [sys.executable, "-c", WITHOUT_TORCH, CASES / name / "model.onnx", tmp_path]
    subprocess.run(command, check=True)
    assert_gives_expected(tmp_path / "again.onnx", name)


def edited(folder, old, new):
    node = onnx.helper.make_node("Relu", ["in/0"], ["out:0"])
    model = make_model([node], {"in/0": np.zeros((2, 3), np.float32)}, ["out:0"], symbolic=[0])
    TARGETS["pytorch"].emit(onnx_frontend.load(model), folder)
    head, found, tail = (folder / "model.py").read_text().partition("def forward")
    assert old in tail
    (folder / "model.py").write_text(head + found + tail.replace(old, new, 1))
    return load_folder(folder)


def test_an_added_output_leaves_the_first_its_name(tmp_path):
    graph = edited(tmp_path, "\n\n\ndef load", ", torch.ones(4)\n\n\ndef load")
    assert graph.output_names == ["out:0", "output_1"]
    assert graph.output_dims == {"out:0": ("in/0_0", 3)}


def test_a_reshaped_output_keeps_its_name_but_not_its_sizes(tmp_path):
    graph = edited(tmp_path, "\n\n\ndef load", ".sum(1)\n\n\ndef load")
    assert (graph.output_names, graph.output_dims) == (["out:0"], {})


def test_an_undeclared_input_is_reported(tmp_path):
    with pytest.raises(GraphwrightError, match="INPUTS does not list what forward takes"):
        edited(tmp_path, "self,", "self, extra,")
