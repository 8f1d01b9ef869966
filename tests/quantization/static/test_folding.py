"""Folding and equalising change the weights, and must not change what the float graph computes."""

import numpy as np
import pytest

import graphwright as gw
from graphwright.emitters.onnx import to_model
from graphwright.quantization.static.equalization import equalize, find_chains
from graphwright.quantization.static.folding import prepared
from graphwright.quantization.static.placement import place
from tests.support.float_models import node, normal
from tests.support.models import assert_matches, make_model, run_onnxruntime

INPUTS = {"x": normal(0, 4, 4, 4)}
LAYERS = {
    "grouped": (node("Conv", ["x", "w"], ["a"], group=2), (4, 2, 1)),
    "transposed": (node("ConvTranspose", ["x", "w"], ["a"], group=2), (4, 2, 1)),
    "dense": (node("MatMul", ["x", "w"], ["a"]), (4, 4)),
}


def assert_same(graph, model):
    assert_matches(run_onnxruntime(to_model(graph), INPUTS), run_onnxruntime(model, INPUTS), 1e-4)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("shape", [(), (4,), (4, 1), (4, 1, 1)])
def test_constants_fold_only_along_the_channels(layer, shape):
    first, weight = LAYERS[layer]
    steps = [("Mul", "ca", "b"), ("Sub", "cb", "d"), ("Div", "dc", "e"), ("Sub", "ec", "y")]
    nodes = [first, *(node(kind, list(operands), [y]) for kind, operands, y in steps)]
    constants = {"w": normal(1, *weight), "c": np.float32(3 + normal(2, *shape))}
    model = make_model(nodes, INPUTS, constants=constants)
    graph = prepared(gw.load(model))
    assert_same(graph, model)
    assert (len(graph.nodes) == 1) == (shape in [(), (4,) if layer == "dense" else (4, 1)])


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("sink", LAYERS)
@pytest.mark.parametrize("between", ["Relu", "Tanh", "gate", "square"])
def test_equalising_keeps_the_results(layer, sink, between):
    (first, weight), (last, other) = LAYERS[layer], LAYERS[sink]
    middle = {"gate": node("Mul", ["x", "a"], ["b"]), "square": node("Mul", ["a", "a"], ["b"])}
    attrs = {x.name: x.i for x in last.attribute}
    nodes = [
        first,
        middle.get(between) or node(between, ["a"], ["b"]),
        node(last.op_type, ["b", "v"], ["y"], **attrs),
    ]
    model = make_model(nodes, INPUTS, constants={"w": normal(1, *weight), "v": normal(2, *other)})
    graph = prepared(gw.load(model))
    chains = find_chains(place(graph), graph)
    equalize(graph, chains, [[INPUTS["x"]]])
    assert_same(graph, model)
    fits = sink != "transposed" and (layer == "dense") == (sink == "dense")
    assert bool(chains) == (fits and between in ("Relu", "gate"))


def test_a_norm_is_equalised_with_the_layers_that_read_it():
    nodes = [
        node("LayerNormalization", ["x", "gain", "shift"], ["a"]),
        node("MatMul", ["a", "w"], ["b"]),
        node("MatMul", ["a", "v"], ["c"]),
        node("Add", ["b", "c"], ["y"]),
    ]
    constants = {"gain": np.float32([1, 2, 30, 1]), "shift": normal(3, 4)}
    model = make_model(nodes, INPUTS, constants=constants | {x: normal(ord(x), 4, 4) for x in "wv"})
    graph = prepared(gw.load(model))
    equalize(graph, find_chains(place(graph), graph), [[INPUTS["x"]]])
    assert_same(graph, model)
    assert np.ptp(np.log(graph.nodes[0].inputs[1].data)) < np.log(10)
