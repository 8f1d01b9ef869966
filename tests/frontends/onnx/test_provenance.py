"""What the frontend recovers of the original model: roles, scopes and names."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from graphwright.frontends.onnx import load
from tests.support.models import make_model

node = helper.make_node
X = {"x": np.zeros((1, 2), np.float32)}
VECTOR = np.float32([0.3, 0.7])


def constant(name, array):
    return node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(array)))


def test_roles():
    nodes = [
        constant("conv.w_0", np.float32([[1, 2], [3, 4]])),
        constant("root_two", np.float32(2**0.5)),
        node("Identity", ["gamma"], ["beta"]),
        node("MatMul", ["x", "conv.w_0"], ["a"]),
        node("BatchNormalization", ["a", "gamma", "beta", "mean", "var"], ["b"]),
        node("Sum", ["b", "root_two", "learned", "val_3", "half", "mask"], ["c"]),
        node("Clip", ["c", "low"], ["d"]),
        node("Gather", ["d", "table"], ["e"], axis=1),
        node("Reshape", ["e", "shape"], ["y"]),
    ]
    constants = dict.fromkeys(["gamma", "mean", "var"], VECTOR) | {
        **dict.fromkeys(["learned", "val_3", "low"], np.float32(0.73519)),
        "half": np.float32(0.5),
        "mask": np.float32([[0, -np.inf]]),
        "table": np.zeros((2, 2), np.int64),
        "shape": np.int64([-1]),
    }
    roles = {}
    for value in load(make_model(nodes, X, constants=constants)).constants:
        roles.setdefault(value.role.value, set()).add(value.name)
    assert roles["parameter"] == {"conv.w_0", "gamma", "beta", "learned"}
    assert roles["buffer"] == {"mean", "var", "mask", "table"}
    assert roles["literal"] >= {"root_two", "val_3", "half", "low"}


@pytest.mark.parametrize(("last", "weight"), [("Ceil", "fc.weight"), ("ArgMax", "onnx::MatMul_7")])
def test_what_feeds_a_rounded_result_was_trained_too(last, weight):
    nodes = [
        node("Mul", ["x", "gamma"], ["a"]),
        node("MatMul", ["a", weight], ["b"]),
        node(last, ["b"], ["y"]),
    ]
    constants = {"gamma": VECTOR, weight: np.float32([[1, 2], [3, 4]])}
    graph = load(make_model(nodes, X, constants=constants))
    assert {v.name for v in graph.constants if v.role.value == "parameter"} == set(constants)


def test_torchscript_scopes():
    names = ["/stage/stage.0/stage.0.1/Add", "/layer.2/act/Add", "/layer.2/act_1/Add"]
    names += ["/fc/Add", "/fc_1/Add", "Add_5"]
    values = ["x", "a", "b", "c", "d", "e", "y"]
    nodes = [
        node("Add", [source, other], [result], name)
        for name, source, other, result in zip(names, values, "xxxuvx", values[1:])
    ]
    graph = load(make_model(nodes, X, constants={"u": VECTOR, "v": VECTOR}))
    assert [(n.origin.name, n.output.name) for n in graph.nodes] == list(zip(names, values[1:]))
    assert [[(s.name, s.call) for s in n.origin.scope] for n in graph.nodes] == [
        [("stage", 0), ("0", 0), ("1", 0)],
        [("layer", 0), ("2", 0), ("act", 0)],
        [("layer", 0), ("2", 0), ("act", 1)],
        [("fc", 0)],
        [("fc_1", 0)],
        [],
    ]


def test_dynamo_scopes():
    relu = node("Relu", ["x"], ["y"])
    metadata = {
        "pkg.torch.onnx.name_scopes": "['', 'blocks.0', 'blocks.0.act', 'relu']",
        "pkg.torch.onnx.class_hierarchy": "['m.Net', 'm.Block', 'nn.ReLU', 'aten.relu.default']",
    }
    helper.set_metadata_props(relu, metadata)
    scope = load(make_model([relu], X)).nodes[0].origin.scope
    expected = [("blocks", ""), ("0", "Block"), ("act", "ReLU")]
    assert [(level.name, level.class_name) for level in scope] == expected
