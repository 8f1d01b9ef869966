"""Weight-only quantisation, with ONNX Runtime running both models."""

from collections import Counter

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.ir import check
from tests.support.float_models import (
    classifier,
    images,
    language_model,
    node,
    normal,
    relative_error,
    tokens,
)
from tests.support.models import assert_matches, make_model, parse, run_onnxruntime

LIMITS = {"int8-weights": 0.02, "int4-weights": 0.15}


def weights_of(graph):
    """The dtype and the block size of each weight, by name."""
    nodes = (x for x in graph.walk() if x.kind == "DequantizeLinear")
    return {x.inputs[0].name: (x.inputs[0].dtype.name, x.attrs["block_size"]) for x in nodes}


def assert_close(model, mode, inputs, folder, tolerance=1e-5):
    graph = gw.quantize(gw.load(model), mode)
    check(graph)
    gw.emit(graph, path := folder / "q.onnx")
    onnx.checker.check_model(path, full_check=True)
    (got,), (wanted,) = run_onnxruntime(path, inputs), run_onnxruntime(model, inputs)
    assert 0 < relative_error(got, wanted) < LIMITS[mode]
    for same in (graph, gw.load(path)):
        assert_matches(list(gw.compile(same, "numpy").run(inputs).values()), [got], tolerance)
    return graph, onnx.load(path)


@pytest.mark.parametrize("mode", LIMITS)
def test_convolutions_with_few_inputs_get_8_bits(mode, tmp_path):
    graph, _ = assert_close(classifier(), mode, images(3), tmp_path)
    deep = ("uint4", 32) if mode == "int4-weights" else ("int8", 0)
    assert weights_of(graph) == {"first": ("int8", 0), "second": deep, "dense": deep}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 5e-3)])
@pytest.mark.parametrize("mode", LIMITS)
def test_a_tied_table_is_stored_once_in_8_bits(mode, dtype, tolerance, tmp_path):
    graph, written = assert_close(language_model(dtype=dtype), mode, tokens(3), tmp_path, tolerance)
    assert weights_of(graph)["table"] == ("int8", 0)
    assert [sorted(x.dims) for x in written.graph.initializer].count([50, 72]) == 1
    kinds = Counter(x.op_type for x in written.graph.node)
    assert kinds["MatMulNBits"] == (2 if mode == "int4-weights" else 0)


@pytest.mark.parametrize("mode", LIMITS)
def test_a_grouped_transposed_convolution(mode, tmp_path):
    inputs, nodes = {"x": normal(0, 1, 8, 5)}, [node("ConvTranspose", ["x", "w"], ["y"], group=2)]
    model = make_model(nodes, inputs, constants={"w": normal(1, 8, 40, 3)})
    assert_close(model, mode, inputs, tmp_path)


@pytest.mark.parametrize("mode", LIMITS)
def test_a_weight_inside_a_branch(mode, tmp_path):
    model = parse(
        """g (float[2, 64] x, bool on) => (float[2, 64] y) {
            y = If (on) <then_branch = a () => (float[2, 64] p) { p = MatMul (x, w) },
                         else_branch = b () => (float[2, 64] q) { q = Neg (x) }>
        }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(1, 64, 64), "w"))
    assert_close(model, mode, {"x": normal(0, 2, 64), "on": np.array(True)}, tmp_path)


@pytest.mark.parametrize(
    "table",
    [np.arange(1000, 1400, dtype=np.float32).reshape(50, 8), normal(0, 50, 4)],
    ids=["whole numbers", "short rows"],
)
def test_tables_that_are_no_embeddings_stay_exact(table):
    model = make_model([node("Gather", ["t", "ids"], ["y"])], tokens(1), constants={"t": table})
    with pytest.raises(gw.GraphwrightError, match="nothing to quantise"):
        gw.quantize(model, "int8-weights")


def test_a_weight_that_is_not_finite_stays_in_float():
    model = language_model()
    weight = normal(0, 128, 72)
    weight[3, 4] = np.inf
    model.graph.initializer[-1].CopyFrom(onnx.numpy_helper.from_array(weight, "down"))
    assert weights_of(gw.quantize(model, "int4-weights")).keys() == {"table", "up"}
