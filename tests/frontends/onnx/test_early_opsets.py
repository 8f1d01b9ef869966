"""Opsets before 7 against NumPy, and the experimental operators against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from graphwright.frontends.onnx.upgrading import upgraded
from tests.support.arrays import floats_from
from tests.support.models import assert_matches, parse, run_onnxruntime
from tests.support.routes import assert_route_matches, run_route

# Equal sizes let a broadcast along the wrong axis go through.
X = floats_from(np.random.default_rng(0))(3, 3, 3, 3)
V = np.array([0.5, 2, 3], np.float32)
CHANNELS, M = V[:, None, None], X[0, 0]
FEED = {"x": X, "m": M}


def model_of(nodes, opset):
    """The weights are listed as inputs too, as IR version 3 demands."""
    model = parse(
        f"""net (float[3, 3, 3, 3] x, float[3, 3] m, float[3] v) => (y)
        <float[3] v = {{0.5, 2, 3}}> {{ {nodes} }}""",
        opset,
    )
    model.ir_version = 3
    return model


UPGRADED = [
    (6, "y = Add<broadcast = 1, axis = 1>(x, v)", X + CHANNELS),
    (6, "y = Sub<broadcast = 1, axis = 0>(x, m)", X - M[:, :, None, None]),
    (6, "y = Div<broadcast = 1>(x, v)", X / V),
    (1, "y = Mul<broadcast = 1, axis = 2, consumed_inputs = [0, 0]>(x, v)", X * V[:, None]),
    (1, "y = Less<broadcast = 1, axis = 1>(x, v)", X < CHANNELS),
    (6, "y = PRelu(x, v)", np.where(X < 0, X * CHANNELS, X)),
    (6, "y = Gemm<broadcast = 1, transB = 1>(m, m, v)", M @ M.T + V),
    (6, "y = Dropout<is_test = 1, ratio = 0.5>(x)", X),
    (
        1,
        "y = BatchNormalization<is_test = 1, consumed_inputs = [0, 0, 0, 1, 1]>(x, v, v, v, v)",
        (X - CHANNELS) / np.sqrt(CHANNELS + 1e-5) * CHANNELS + CHANNELS,
    ),
    (1, "y = Selu(x)", 1.0507 * np.where(X < 0, 1.6732 * np.expm1(X), X)),
    (1, "y = Clip<min = 0.0, consumed_inputs = [0]>(x)", np.maximum(X, 0)),
    (1, 'y = Cast<to = "INT32">(x)', X.astype(np.int32)),
    (4, "y = Reshape<shape = [0, -1]>(x)", X.reshape(3, 27)),
    (3, "y = Concat(x, x)", np.concatenate([X, X], 1)),
    (1, "y = Pad<paddings = [0, 1, 2, 0]>(m)", np.pad(M, [(0, 2), (1, 0)])),
    (1, "z, y = Split<axis = 1, split = [1, 2]>(m)", M[:, 1:]),
    (1, "y = Upsample<height_scale = 2.0, width_scale = 1.0>(x)", X.repeat(2, 2)),
    (1, "y = GlobalLpPool<p = 1.0>(x)", abs(X).sum((2, 3), keepdims=True)),
    (1, "y = LpPool<kernel_shape = [3, 3]>(x)", np.sqrt((X * X).sum((2, 3), keepdims=True))),
    (
        1,
        """w = Reshape<shape = [1, 3, 3]>(m) s = Reshape<shape = [1, 1, 3]>(v)
        y = RNN<hidden_size = 3, output_sequence = 1>(s, w, w)""",
        np.tanh(M @ V).reshape(1, 1, 1, 3),
    ),
]
WITHOUT_ORACLE = [
    (
        1,
        "n = Constant<value = float {2}>() a = Constant<value = float {1}>() y = Tile(m, n, a)",
        np.tile(M, (1, 2)),
    ),
    (1, "s = Constant<value = float[2] {2, 1}>() y, z = Split(m, s)", M[:2]),
    (6, "y = ConstantFill<value = 2.0, extra_shape = [2]>(v)", np.full((3, 2), 2, np.float32)),
    (
        7,
        "s = Shape(m) y = ConstantFill<input_as_shape = 1, dtype = 7>(s)",
        np.zeros((3, 3), np.int64),
    ),
    (6, "y = GivenTensorFill<shape = [3, 1], values = [0.5, 2.0, 3.0]>()", V[:, None]),
]


@pytest.mark.parametrize(("opset", "nodes", "expected"), UPGRADED + WITHOUT_ORACLE)
def test_an_early_form_means_what_its_schema_says(opset, nodes, expected):
    assert_matches(run_route(model_of(nodes, opset), "numpy", FEED)[0], [expected], 2e-6)


@pytest.mark.parametrize(("opset", "nodes", "expected"), UPGRADED)
def test_the_copy_for_onnx_runtime_means_the_same(opset, nodes, expected):
    assert_matches(run_onnxruntime(upgraded(model_of(nodes, opset)), FEED), [expected], 2e-6)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x)",
        "y = Scale<scale = 3.0>(x)",
        "y = Affine<alpha = 2.0, beta = 0.5>(x)",
        "y = ScaledTanh<alpha = 2.0, beta = 0.5>(x)",
        "y = ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)",
        "y = ThresholdedRelu<alpha = 0.5>(x)",
        "y = Crop<border = [1, 0, 0, 2]>(x)",
        "y = Crop<border = [1, 0, 0, 0], scale = [2, 1]>(x)",
        "y = MeanVarianceNormalization(x)",
        "y = MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>(x)",
        """a = Constant<value = int64[1] {1}>() e = Constant<value = int64[1] {9}>()
        y = DynamicSlice(x, a, e, a)""",
    ],
)
def test_an_experimental_operator_matches_onnx_runtime(nodes):
    assert_route_matches(model_of(nodes, 7), "numpy", FEED)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add<broadcast = 1, axis = 3>(x, m)", "2 axes do not fit into 4 from axis 3"),
        ('y = Cast<to = "REAL">(x)', "no element type 'REAL'"),
        ("y = GlobalLpPool<p = 1.5>(x)", "whole number"),
        ("y = Crop<border = [2, 0, 2, 0]>(x)", "the width of the image"),
        ("y = ImageScaler<bias = [1.0]>(x)", "the length of bias"),
        ("y = BatchNormalization<is_test = 0, consumed_inputs = [0]>(x, v, v, v, v)", "is_test"),
        ("y = com.microsoft.nchwc.ReorderInput(x)", "Use the unoptimised file"),
    ],
)
def test_a_refusal_names_its_cause(nodes, cause):
    with pytest.raises(GraphwrightError, match=cause):
        load(model_of(nodes, 1))


def test_the_report_says_that_the_oracle_ran_a_rewritten_copy(tmp_path):
    onnx.save(model_of("y = Add<broadcast = 1, axis = 1>(x, v)", 6), tmp_path / "old.onnx")
    report = str(gw.convert(tmp_path / "old.onnx", tmp_path / "new.onnx"))
    assert "rewrote for opset 7" in report
    assert "not verified" not in report
