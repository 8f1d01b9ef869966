"""Less usual ways to build a model. Each must be quantised, and stay close to the float one."""

import numpy as np
import pytest
from onnx import helper

import graphwright as gw
from graphwright.emitters.onnx import to_model
from graphwright.quantization.static.equalization import equalize, find_chains
from graphwright.quantization.static.folding import prepared
from graphwright.quantization.static.placement import place
from tests.support.float_models import node, normal, relative_error
from tests.support.models import assert_matches, make_model, run_onnxruntime

CONSTANTS = {name: normal(ord(name), 8, 8, scale=0.35) for name in "uvw"} | {
    "bias": normal(1, 8),
    "gain": 2 + normal(2, 8, scale=0.3),
    "rows": normal(3, 6, 8),
    "kernel": normal(4, 6, 6, 3, scale=0.25),
    "depthwise": normal(5, 6, 1, 3),
    "holes": normal(6, 8, 8) * np.float32([0, 1] * 4),
    "zeros": np.zeros((8, 8), np.float32),
    "flat": np.array([-1, 8]),
    "split": np.array([-1, 6, 2, 4]),
    "whole": np.array([-1, 6, 8]),
    "three": np.array(3),
    "yes": np.array(True),
}


def matmul(x, weight, y):
    return node("MatMul", [x, weight], [y])


def loop_body():
    info = helper.make_empty_tensor_value_info
    nodes = [matmul("h", "v", "p"), node("Tanh", ["p"], ["q"]), node("Identity", ["go"], ["on"])]
    inputs = [
        helper.make_tensor_value_info("i", 7, []),
        helper.make_tensor_value_info("go", 9, []),
        info("h"),
    ]
    return helper.make_graph(nodes, "body", inputs, [info("on"), info("q")])


MODELS = {
    "attention": [
        node("LayerNormalization", ["x", "gain", "bias"], ["n"]),
        *(matmul("n", name, f"{name}1") for name in "uvw"),
        *(node("Reshape", [f"{name}1", "split"], [f"{name}2"]) for name in "uvw"),
        node("Transpose", ["u2"], ["q"], perm=[0, 2, 1, 3]),
        node("Transpose", ["v2"], ["k"], perm=[0, 2, 3, 1]),
        node("Transpose", ["w2"], ["values"], perm=[0, 2, 1, 3]),
        matmul("q", "k", "scores"),
        node("Softmax", ["scores"], ["shares"]),
        matmul("shares", "values", "a"),
        node("Transpose", ["a"], ["b"], perm=[0, 2, 1, 3]),
        node("Reshape", ["b", "whole"], ["y"]),
    ],
    "gemm": [
        node("Reshape", ["x", "flat"], ["a"]),
        node("Transpose", ["a"], ["b"]),
        node("Gemm", ["b", "w", "bias"], ["c"], alpha=-0.5, beta=3.0, transA=1, transB=1),
        node("Relu", ["c"], ["d"]),
        node("Gemm", ["d", "v", "gain"], ["y"], alpha=2.0, beta=0.0),
    ],
    "gemm with its weight first": [
        node("Reshape", ["x", "flat"], ["a"]),
        node("Gemm", ["w", "a"], ["b"], alpha=0.5, transA=1, transB=1),
        node("Gemm", ["v", "b", "b"], ["y"], beta=-2.0),
    ],
    "a bias for each row": [
        matmul("x", "w", "a"),
        node("Add", ["a", "rows"], ["b"]),
        matmul("b", "v", "y"),
    ],
    "shared weight": [
        matmul("x", "w", "a"),
        node("Mul", ["a", "gain"], ["b"]),
        node("Relu", ["b"], ["c"]),
        matmul("c", "w", "d"),
        node("Transpose", ["w"], ["t"]),
        matmul("d", "t", "y"),
    ],
    "weight on the left": [
        matmul("x", "w", "a"),
        node("Transpose", ["a"], ["b"], perm=[0, 2, 1]),
        matmul("u", "b", "y"),
    ],
    "one dimension": [
        node("Conv", ["x", "kernel"], ["a"], dilations=[2], auto_pad="VALID"),
        node("LeakyRelu", ["a"], ["b"]),
        node("Conv", ["b", "depthwise"], ["y"], group=6, pads=[2, 0]),
    ],
    "channels of zeros": [
        matmul("x", "holes", "a"),
        node("Relu", ["a"], ["b"]),
        matmul("b", "v", "y"),
    ],
    "constant activation": [
        matmul("x", "zeros", "a"),
        node("Add", ["a", "bias"], ["b"]),
        matmul("b", "v", "c"),
        matmul("x", "w", "d"),
        node("Add", ["c", "d"], ["y"]),
    ],
    "two scaled factors": [
        matmul("x", "w", "a"),
        node("Relu", ["a"], ["b"]),
        matmul("x", "u", "c"),
        node("Mul", ["b", "c"], ["d"]),
        matmul("d", "v", "y"),
    ],
    "a result that gates itself": [
        matmul("x", "w", "a"),
        node("Relu", ["a"], ["b"]),
        node("Mul", ["a", "b"], ["c"]),
        matmul("c", "v", "y"),
    ],
    "loop": [matmul("x", "w", "a"), node("Loop", ["three", "yes", "a"], ["y"], body=loop_body())],
}


def draw(rows, seed=0):
    return {"x": normal(seed, rows, 6, 8)}


def stored(product):
    return any(x.data is not None for x in product.operands)


def build(name):
    read = {x for n in MODELS[name] for x in n.input} | {"v"}
    constants = {key: value for key, value in CONSTANTS.items() if key in read}
    return make_model(MODELS[name], draw(1), constants=constants, symbolic=(0,))


@pytest.mark.parametrize("name", MODELS)
def test_the_rewrites_keep_the_float_results(name):
    model, inputs = build(name), draw(3, 9)
    graph = prepared(gw.load(model))
    equalize(graph, find_chains(place(graph), graph), [[draw(2)["x"]]])
    assert_matches(run_onnxruntime(to_model(graph), inputs), run_onnxruntime(model, inputs), 1e-4)


@pytest.mark.parametrize(("rows", "limit"), [(2, 0.25), (100, 0.08)])
@pytest.mark.parametrize("name", MODELS)
def test_the_error_on_unseen_data_is_small(name, rows, limit):
    model, inputs = build(name), draw(1000, 9)
    graph = gw.quantize(model, "int8", draw(rows))
    assert any(x.kind == "QuantizeLinear" for x in graph.walk())
    assert not any(x.kind in ("MatMul", "Gemm") and stored(x) for x in graph.walk())
    results = (run_onnxruntime(x, inputs)[0] for x in (to_model(graph), model))
    assert relative_error(*results) < limit
