"""Each departure of the IR from ONNX, at old and new opsets, run by ONNX Runtime."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from graphwright.emitters.onnx import to_model
from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import Graph, TensorType, building, dims, op
from graphwright.ir.builder import results_of
from graphwright.ir.ops.control import branch, loop
from graphwright.ir.registry import lookup
from tests.support.models import assert_matches, run_onnxruntime

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 4, 6), np.float32)
W = RANDOM.standard_normal((5, 6), np.float32)
K = RANDOM.standard_normal((4, 4, 3), np.float32)
T = torch.from_numpy


def trace(function, x, free):
    graph = Graph()
    shape = tuple(dims.symbol(f"n{i}") if i in free else n for i, n in enumerate(x.shape))
    with building(graph):
        graph.set_outputs(results_of(function(graph.add_input("x", TensorType(x.dtype, shape)))))
    return graph


def run(function, x, opset=None, free=(0,)):
    model = to_model(trace(function, x, free), opset)
    onnx.checker.check_model(model, full_check=True)
    return run_onnxruntime(model, {"x": x})


# The oldest opset that can say it, the graph, and what it must give for X.
FORMS = {
    "linear": (7, lambda x: op.Linear(x, W, W[:, 0]), X @ W.T + W[:, 0]),
    "computed weight": (7, lambda x: op.Linear(x, op.Neg(W)), X @ -W.T),
    "softmax": (7, lambda x: op.Softmax(x, axis=1), T(X).softmax(1)),
    "no axes": (7, lambda x: op.ReduceSum(x, []), X),
    "axes": (7, lambda x: op.ReduceMax(x, [-1, 0]), X.max((0, 2), keepdims=True)),
    "layer norm": (7, op.LayerNormalization, F.layer_norm(T(X), (6,))),
    "rms norm": (7, op.RMSNormalization, F.rms_norm(T(X), (6,), eps=1e-5)),
    "instance norm": (7, op.InstanceNormalization, F.instance_norm(T(X))),
    "group norm": (7, lambda x: op.GroupNormalization(x, num_groups=2), F.group_norm(T(X), 2)),
    "gelu": (9, op.Gelu, F.gelu(T(X))),
    "swish": (7, op.Swish, F.silu(T(X))),
    "clip": (7, lambda x: op.Clip(x, 0.5), X.clip(0.5)),
    "clip by rows": (8, lambda x: op.Clip(x, W[0]), X.clip(W[0])),
    "float mod": (10, lambda x: op.Mod(x, -0.75), X % np.float32(-0.75)),
    "at most": (9, lambda x: op.LessOrEqual(x, X[0]), X[0] >= X),
    "top k": (7, lambda x: op.TopK(x, 2)[1], T(X).topk(2).indices),
    "slice": (7, lambda x: op.Slice(x, [1], [3], [-1], [1]), X[..., 1:3]),
    "split": (7, lambda x: op.Split(x, [1, 3], axis=1)[1], X[:, 1:]),
    "pad axes": (7, lambda x: op.Pad(x, [1, 2], 3, [-1]), F.pad(T(X), (1, 2), value=3)),
    "wrap": (19, lambda x: op.Pad(x, [1, 2], None, [2], mode="wrap"), X[..., np.r_[-1:8] % 6]),
    "shape": (7, lambda x: op.Shape(x, start=-2), np.array([4, 6])),
    "sizes": (9, lambda x: op.Identity([(x.shape[0] - 5) // 2, 7]), np.array([-2, 7])),
    "narrow axes": (7, lambda x: op.Tile(x, np.int32([1, 1, 2])), np.tile(X, (1, 1, 2))),
    "negative crop": (
        7,
        lambda x: op.ConvTranspose(x, K, K[0, :, 0], pads=(-1, -2)),
        F.pad(F.conv_transpose1d(T(X), T(K)), (1, 2)) + T(K[0, :, :1]),
    ),
    "loop": (
        7,
        lambda x: loop(9, None, [x], lambda i, _, y: [op.Cast(i, to=X.dtype) < [2], y + x, x])[0],
        X * 4,
    ),
    "no trips": (7, lambda x: loop(0, None, [x], lambda _, go, y: [go, y, W])[1], W[None][:0]),
    "branch": (
        7,
        lambda x: branch(op.ReduceMax(x) > 0, lambda: [x], lambda: [-x])[0],
        X,
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(name):
    oldest, function, expected = FORMS[name]
    for opset in (None, *(n for n in (7, 9, 10, 11, 13, 18, 21, 28) if n >= oldest)):
        assert_matches(run(function, X, opset), [np.asarray(expected)])
    if oldest > 7:
        with pytest.raises(UnsupportedError, match=f"opset {oldest - 1} cannot"):
            run(function, X, oldest - 1)


@pytest.mark.parametrize("opset", [13, 17])
def test_reshape_of_an_empty_batch(opset):
    (y,) = run(lambda x: op.Reshape(x, [x.shape[0], -1]), X[:0], opset)
    assert y.shape == (0, 24)


def test_check_stops_the_run():
    def checked(x):
        op.Check(op.ReduceMin(x) >= 0, message="x must not be negative")
        return -x

    assert_matches(run(checked, abs(X)), [-abs(X)])
    with pytest.raises(Exception, match="x must not be negative"):
        run(checked, X)


DTYPE_FORMS = {
    "Where": (
        lambda x: op.Where(X > 0, x, op.Slice(x, [0], [1])),
        lambda x: np.where(X > 0, x, x[:1]),
    ),
    "Max": (lambda x: op.Max(x, op.Slice(x, [0], [1])), lambda x: np.maximum(x, x[:1])),
    "Pad": (lambda x: op.Pad(x, [1] * 6), lambda x: np.pad(x, 1)),
    "Equal": (lambda x: op.Equal(x, 1), lambda x: x == 1),
    "Relu": (op.Relu, lambda x: x),
    "ReduceMax": (op.ReduceMax, lambda x: x.max(keepdims=True)),
    "ArgMax": (op.ArgMax, lambda x: x.argmax(0, keepdims=True)),
}


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "uint16", "uint32", "int64", "float16"])
@pytest.mark.parametrize("name", DTYPE_FORMS)
def test_dtypes_without_a_kernel(name, dtype):
    function, expected = DTYPE_FORMS[name]
    x = abs(X * 3).astype(np.int8).astype(dtype)
    for opset in (13, 21):
        assert_matches(run(function, x, opset), [expected(x)])


@settings(max_examples=150)
@given(st.data(), st.sampled_from(["Conv", "MaxPool", "AveragePool"]), st.booleans())
def test_windows_keep_their_padding(data, kind, symbolic):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    x, width = X[..., : draw(3, 6)], draw(1, 3)
    attrs = {"strides": (draw(1, 3),), "dilations": (draw(1, 2),)}
    if draw(0, 1):
        attrs["auto_pad"] = ("SAME_UPPER", "SAME_LOWER")[draw(0, 1)]
    else:
        attrs["pads"] = (draw(0, 2), draw(0, 2))
    weights = [K[..., :width]] if kind == "Conv" else []
    if kind != "Conv":
        attrs |= {"kernel_shape": (width,), "ceil_mode": bool(draw(0, 1))}
    if kind == "AveragePool":
        attrs["count_include_pad"] = bool(draw(0, 1))

    def function(x):
        return getattr(op, kind)(x, *weights, **attrs)

    try:
        (node,) = trace(function, x, ()).nodes
    except ShapeError:
        assume(False)
    with np.errstate(invalid="ignore"):
        expected = lookup(kind).kernel(x, *weights, **node.attrs)
    assume(np.isfinite(expected).all())
    assert_matches(run(function, x, free=(2,) * symbolic), [expected])
