"""Each operator against LiteRT. GRAPHWRIGHT_SEEDS sets the number of draws of each."""

import os

import numpy as np
import pytest

from graphwright import frontends
from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.common.source import ReadOptions
from graphwright.frontends.tflite.operators.registry import CONVERTERS
from graphwright.ir import Role, check
from tests.frontends.tflite.operators.cases import CASES, Draw, i32
from tests.support.models import assert_matches
from tests.support.routes import prepare
from tests.support.tflite import Builder, run_litert

SEEDS = range(int(os.environ.get("GRAPHWRIGHT_SEEDS", "4")))
ROUTES = os.environ.get("GRAPHWRIGHT_ROUTES", "numpy").split(",")
OWN = ("graphwright.frontends.tflite.operators.", "graphwright.frontends.common.tf_ops.")
BY_REFERENCE = {"STRIDED_SLICE", "SIN", "COS"}
"""XNNPACK takes a slice's end of 0 for "to the end", and its sine is rough near zero. The reference
kernels cannot serve throughout: they lack operators, and shorten a response norm's window."""
RANDOM = {"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"}


def read(file, outputs, folder):
    graph = frontends.open(file.save(folder / "model.tflite", outputs), ReadOptions()).graph
    check(graph)
    return graph


def run(graph, arrays, folder, route="numpy"):
    (folder / "out").mkdir()
    return prepare(graph, route, folder / "out")({x.name: a for x, a in zip(graph.inputs, arrays)})


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", sorted(CASES))
def test_an_operator_computes_what_litert_does(kind, route, tmp_path):
    draw = Draw()
    for seed in SEEDS:
        draw.use(kind, seed)
    actual = run(read(draw.file, draw.outputs, tmp_path), draw.arrays, tmp_path, route)
    (expected,) = run_litert(draw.file.content(), draw.arrays, reference=kind in BY_REFERENCE)
    assert_matches(actual, expected)


def test_every_operator_has_a_case():
    tested_elsewhere = ("detection_postprocess", "quantization", "randomness", "recurrent")
    for kind, function in CONVERTERS.items():
        module = getattr(function, "func", function).__module__
        assert kind in CASES or not module.startswith(OWN) or module.endswith(tested_elsewhere)


@pytest.mark.parametrize("kind", sorted(RANDOM))
def test_random_draws_have_litert_s_distribution(kind, tmp_path):
    file, is_choice = Builder(), kind == "MULTINOMIAL"
    logits = np.array([[0, 2, 1]], np.float32)
    x = file.input("logits", logits.shape)
    y = file.tensor(dtype="int64" if is_choice else "float32")
    operands = [x, i32(20000)] if is_choice else [i32([2, 10000])]
    file.add(kind, operands, "RandomOptions", outputs=[y], seed=3, seed2=4)
    (actual,) = run(read(file, [y], tmp_path), [logits], tmp_path)
    ((expected,),) = run_litert(file.content(), [logits])
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    moments = [[draws.mean(), draws.std()] for draws in (actual, expected)]
    np.testing.assert_allclose(*moments, atol=0.04)


def test_a_shared_filter_stays_one_parameter_in_pytorch_s_layout(tmp_path):
    file, filters = Builder(), np.arange(24, dtype=np.float32).reshape(2, 3, 2, 2)
    y, shared = file.input("x", (1, 8, 8, 2)), file.constant(filters)
    for _ in range(2):
        operands = [y, shared, np.zeros(2, np.float32)]
        y = file.add("CONV_2D", operands, "Conv2DOptions", stride_h=1, stride_w=1)
    graph = read(file, [y], tmp_path)
    (weight,) = {node.inputs[1] for node in graph.nodes if node.kind == "Conv"}
    assert weight.role is Role.PARAMETER
    np.testing.assert_array_equal(weight.data, filters.transpose(0, 3, 1, 2))


def _shuffled(file, x):
    operands = [x, np.ones((4, 4), np.float32)]
    return file.add("FULLY_CONNECTED", operands, "FullyConnectedOptions", weights_format=1)


def _soft_suppression(file, x):
    operands = [x, np.ones(4, np.float32), i32(2), *np.array([0.5, 0, 0.3], np.float32)]
    outputs = [file.tensor(dtype=dtype) for dtype in ("int32", "float32", "int32")]
    return file.add("NON_MAX_SUPPRESSION_V5", operands, outputs=outputs)[0]


def _computed_permutation(file, x):
    return file.add("TRANSPOSE", [x, file.input("order", [2], "int32")])


def _too_many_parts(file, x):
    return file.add("SPLIT", [i32(0), x], "SplitOptions", num_splits=2**30)


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (_shuffled, UnsupportedError, "weights_format"),
        (_soft_suppression, UnsupportedError, "sigma"),
        (_computed_permutation, UnsupportedError, "must be a constant"),
        (_too_many_parts, ModelError, "has 1 results"),
    ],
)
def test_what_is_not_honoured_is_refused(build, error, cause, tmp_path):
    file = Builder()
    with pytest.raises(error, match=cause):
        read(file, [build(file, file.input("x", (4, 4)))], tmp_path)
