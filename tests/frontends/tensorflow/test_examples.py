"""Models that TensorFlow wrote, against the results that it gave."""

import pytest

import graphwright as gw
from tests.frontends.tensorflow.examples import assert_right, model_in, stored_names

READABLE = [name for name in stored_names() if name != "unreadable"]


@pytest.mark.parametrize("name", READABLE)
def test_gives_what_tensorflow_gave(name, stored, tmp_path):
    assert_right(stored / name, "numpy", tmp_path)


@pytest.mark.parametrize("route", ["onnx", "pytorch"])
@pytest.mark.parametrize("name", ["arrays_v1", "scans_v2", "streaming"])
def test_other_targets(name, route, stored, tmp_path):
    assert_right(stored / name, route, tmp_path)


@pytest.mark.parametrize("name", ["recurrence_v1", "recurrence_v2"])
def test_a_counted_loop_stacks_its_results(name, stored):
    graph = gw.load(model_in(stored / name))
    (loop,) = (node for node in graph.walk() if node.kind == "Loop")
    assert loop.inputs[0] is not None
    assert "ScatterND" not in {node.kind for node in graph.walk()}
