"""A Check stops the run, with its whole message, after any target and on reading that back."""

import re

import numpy as np
import onnxruntime
import pytest

import graphwright as gw
from graphwright.ir import Graph, TensorType, building, dims, op
from graphwright.ir.builder import subgraph
from graphwright.ir.ops.control import loop
from graphwright.ir.types import FLOAT32

MESSAGE = (
    '/net/a.py, line 7: the trace took "seq <= 5" (100%), ' + "and so on, " * 30 + "to the end"
)
SHORT, LONG = np.ones((2, 5), np.float32), np.ones((2, 6), np.float32)


def checked(place="main"):
    graph = Graph("g")
    x = graph.add_input("x", TensorType(FLOAT32, (2, dims.symbol("seq"))))

    def check(limit=5):
        op.Check(op.Gather(op.Shape(x), 1) <= limit, message=MESSAGE)
        return []

    with building(graph, near=[x]):
        if place == "main":
            check(9), check()
        elif place == "branch":
            then, otherwise = subgraph([], check), subgraph([], list)
            op.If(op.ReduceSum(x, keepdims=False) > 0, then_branch=then, else_branch=otherwise)
        else:
            loop(2, None, [], lambda _, going: [going, *check()])
        hidden = op.Relu(x)
        hidden.name = "hidden"
        graph.set_outputs([op.Neg(hidden)], ["y"])
    return graph


def assert_stops(run):
    assert np.abs(run(SHORT)).sum() == SHORT.size
    with pytest.raises(Exception, match=re.escape(MESSAGE)):
        run(LONG)


@pytest.mark.parametrize("place", ["main", "branch", "loop"])
def test_onnx_runtime_enforces_it(place, tmp_path):
    gw.emit(checked(place), tmp_path / "m.onnx")
    for level in onnxruntime.GraphOptimizationLevel.__members__.values():
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level = level, 4
        session = onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
        assert_stops(lambda x, session=session: session.run(None, {"x": x})[0])


@pytest.mark.parametrize(
    ("target", "place"),
    [
        *((target, "main") for target in ("onnx", "onnx-python", "ir", "pytorch", "numpy")),
        ("onnx", "branch"),
        ("onnx-python", "loop"),
    ],
)
def test_it_is_read_back(target, place, tmp_path):
    dest = tmp_path / {"onnx": "m.onnx", "ir": "m.gw"}.get(target, "m")
    gw.emit(checked(place), dest, target)
    graph = gw.load(dest)
    assert_stops(gw.compile(graph, "numpy"))
    assert {node.attrs["message"] for node in graph.walk() if node.kind == "Check"} == {MESSAGE}


def test_the_native_engine_gives_the_whole_message():
    assert_stops(gw.compile(checked(), "native"))


def test_a_cut_keeps_it(tmp_path):
    gw.emit(checked(), tmp_path / "m.onnx")
    assert_stops(gw.compile(gw.load(tmp_path / "m.onnx", outputs=["hidden"]), "numpy"))


def test_its_message_stays_one_string_in_csharp(tmp_path):
    gw.emit(checked(), tmp_path / "m", "torchsharp")
    assert MESSAGE.replace('"', '\\"') in (tmp_path / "m" / "Model.cs").read_text()
