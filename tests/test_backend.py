"""ONNX's backend interface."""

import numpy as np
import pytest
from onnx import helper

import graphwright as gw
from graphwright import backend
from tests.support.models import parse

A, B = np.float32([1, 2]), np.float32([10, 20])


PAIR = parse("""g (float[2] a, float[2] b) => (float[2] "a-b", float[2] sum) {
    "a-b" = Sub (a, b)
    sum = Add (a, b)
}""")


@pytest.mark.parametrize("engine", ["numpy", "native"])
def test_inputs_and_outputs_by_position_or_name(engine):
    prepared = backend.prepare(PAIR, engine=engine, rtol=1e-3)
    for inputs in ([A, B], (A, B), {"b": B, "a": A}):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs, [A - B, A + B])
        np.testing.assert_array_equal(outputs["a-b"], A - B)


def test_sequences_and_optionals():
    model = parse("""g (seq(float[2]) s, optional(float[2]) o) => (seq(float[2]) t, bool has) {
        t = SequenceErase (s)
        has = OptionalHasElement (o)
    }""")
    prepared = backend.prepare(model, engine="numpy")
    for inputs, has in (([[A, B], None], False), ([[A, B], A], True), ({"s": [A, B]}, False)):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs.t, [A])
        assert outputs.has == has


@pytest.mark.parametrize(
    ("node", "inputs", "options", "expected"),
    [
        (helper.make_node("Neg", ["x"], ["y"]), A, {}, -A),
        (helper.make_node("Mul", ["x", "x"], ["y"]), [A, A], {}, A * A),
        (helper.make_node("Clip", ["x", "", "max"], ["y"]), [B, np.float32(15)], {}, [10, 15]),
        (helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0]), [A], {"opset_version": 11}, [A]),
        (helper.make_node("SequenceAt", ["s", "i"], ["y"]), {"s": [A, B], "i": 1}, {}, B),
    ],
)
def test_run_node(node, inputs, options, expected):
    (result,) = backend.run_node(node, inputs, engine="numpy", **options)
    np.testing.assert_array_equal(result, np.float32(expected), strict=True)


def test_refusals():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
    with pytest.raises(gw.GraphwrightError, match="not on 'CUDA'"):
        backend.prepare(PAIR, "CUDA")
    with pytest.raises(gw.GraphwrightError, match="missing input 'b'"):
        backend.run_model(PAIR, [A], engine="numpy")
    with pytest.raises(gw.GraphwrightError, match="has 2 inputs, not 1"):
        backend.run_node(PAIR.graph.node[0], [A])
