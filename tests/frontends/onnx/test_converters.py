"""Each ONNX form of an op gives ONNX Runtime's result, with fixed and with symbolic sizes."""

from functools import partial

import numpy as np
import onnx.parser
import pytest
from onnx import helper

from graphwright.frontends.onnx import load
from graphwright.ir import check
from graphwright.ir.evaluate import evaluate
from tests.support import models
from tests.support.arrays import floats_from, ints
from tests.support.models import assert_matches, make_model, run_onnxruntime

parse = partial(models.parse, opset=18, domain="local")
floats = floats_from(np.random.default_rng(0))


def assert_agrees(model, *input_sets):
    graph = load(model)
    check(graph)
    for inputs in input_sets:
        actual = evaluate(graph, [inputs[value.name] for value in graph.inputs])
        assert_matches(actual, run_onnxruntime(model, inputs))


def form(op_type, opset, *constants, x=None, outputs=1, **attrs):
    named = {f"c{index}": array for index, array in enumerate(constants)}
    names = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op_type, ["x", *named], names, **attrs)
    x = floats(2, 4, 5, 3) if x is None else x
    return pytest.param(node, opset, x, named, id=f"{op_type}-{opset}")


INFINITIES = np.array([np.inf, -np.inf, np.nan, 1], np.float32)
STATISTICS = (floats(4), floats(4), floats(4), floats(4) ** 2)
FILTER = (floats(4, 2, 3, 2), floats(2))
FORMS = [
    form("Softmax", 11),
    form("Softmax", 11, axis=-2),
    form("LogSoftmax", 7, axis=3),
    form("Softmax", 13, axis=1),
    form("Clip", 7, min=0.0, max=0.5),
    form("Clip", 7, max=0.0),
    form("Clip", 13, np.float32(0)),
    form("Sum", 8, floats(3), floats(5, 1)),
    form("Mean", 13, floats(3), floats(5, 1)),
    form("Max", 13, floats(3), floats(5, 1)),
    form("Min", 13),
    form("Pow", 15, np.int64(3)),
    form("Pow", 15, np.float32(0.5), x=ints(4, 9, 17)),
    form("IsInf", 10, x=INFINITIES, detect_negative=0),
    form("IsInf", 10, x=INFINITIES, detect_positive=0),
    form("IsInf", 20, x=INFINITIES, detect_positive=0, detect_negative=0),
    form("CastLike", 19, np.float16(0)),
    form("Cast", 19, to=onnx.TensorProto.INT32),
    form("Dropout", 7, ratio=0.2),
    form("Dropout", 13, np.float32(0.2), np.False_, outputs=2),
    form("Squeeze", 11, x=floats(2, 1, 3), axes=[1]),
    form("Squeeze", 13, ints(), x=floats(2, 1, 3)),
    form("Unsqueeze", 11, axes=[0, -1]),
    form("Reshape", 13, ints(0, -1)),
    form("Reshape", 14, ints(3, 0), x=floats(0, 3), allowzero=1),
    form("Flatten", 9, axis=2),
    form("Slice", 9, starts=[1, -3], ends=[9, -1], axes=[1, 2]),
    form("Slice", 13, ints(-1), ints(-9), ints(2), ints(-2)),
    form("Pad", 7, pads=[0, 0, 1, 2, 0, 0, 0, 1], value=1.5),
    form("Pad", 7, pads=[0, 0, 1, 2, 0, 0, 0, 1], mode="reflect"),
    form("Split", 11, outputs=2, axis=1),
    form("Split", 11, outputs=2, axis=2, split=[1, 4]),
    form("Split", 13, ints(1, 4), outputs=2, axis=2),
    form("Split", 18, outputs=3, axis=2, num_outputs=3),
    form("Scatter", 9, ints(2, 0), floats(2), x=floats(4)),
    form("TopK", 9, outputs=2, k=2, axis=2),
    form("TopK", 11, ints(2), outputs=2, largest=0),
    form("ReduceMean", 11, axes=[1, -1], keepdims=0),
    form("ReduceMax", 11),
    form("ReduceSum", 13, ints()),
    form("ReduceSum", 13, ints(), noop_with_empty_axes=1),
    form("ReduceMin", 18, noop_with_empty_axes=1),
    form("ArgMax", 12, axis=2, keepdims=0),
    form("Gemm", 7, floats(4, 3), floats(4), x=floats(2, 3), transB=1, alpha=0.3),
    form(
        "Conv", 11, floats(2, 4, 2, 2), kernel_shape=[2, 2], auto_pad="SAME_LOWER", strides=[2, 2]
    ),
    form("ConvTranspose", 11, *FILTER, strides=[2, 3], output_shape=[10, 7]),
    form("ConvTranspose", 11, *FILTER, strides=[2, 3], output_shape=[12, 9]),
    form("ConvTranspose", 11, *FILTER, strides=[2, 2], output_shape=[8, 5], auto_pad="SAME_UPPER"),
    form("ConvTranspose", 11, *FILTER, strides=[2, 1], auto_pad="SAME_UPPER"),
    form("ConvTranspose", 11, *FILTER, strides=[2, 3], auto_pad="SAME_LOWER"),
    form("MaxPool", 12, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, storage_order=1),
    form("AveragePool", 7, kernel_shape=[2, 2], pads=[1, 0, 0, 1], count_include_pad=1),
    form("BatchNormalization", 9, *STATISTICS, epsilon=0.01),
    form("BatchNormalization", 15, *STATISTICS, outputs=3, training_mode=1),
    form("BatchNormalization", 7, *[floats(4, 5, 3) ** 2] * 4, spatial=0),
    form("LayerNormalization", 17, floats(5, 3), outputs=3, axis=2),
    form("RMSNormalization", 23, floats(3)),
    form("GroupNormalization", 18, floats(2), floats(2), num_groups=2),
    form("GroupNormalization", 21, floats(4), floats(4), num_groups=2),
    form("Softsign", 22),
    form("SoftmaxCrossEntropyLoss", 13, ints(1, 0), x=floats(2, 3)),
    form("Selu", 18, alpha=1.2),
    form("Celu", 12, alpha=2.0),
]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(("node", "opset", "x", "constants"), FORMS)
def test_form(node, opset, x, constants, symbolic):
    assert_agrees(make_model([node], {"x": x}, node.output, constants, opset, symbolic), {"x": x})


def test_axes_of_unknown_length_may_be_empty():
    model = parse("g (float[2,3] x, int64[n] axes) => (float[a,b] y) { y = ReduceSum(x, axes) }")
    assert_agrees(model, *({"x": floats(2, 3), "axes": axes} for axes in (ints(), ints(1))))


def test_branch_in_a_loop_captures_outer_values():
    model = parse("""g (float[n] x, int64 trips) => (float[m] y, float[t,n] rows) {
        y, rows = Loop(trips, "", x) <body = b (int64 i, bool go, float[k] all)
                => (bool again, float[l] longer, float[n] row) {
            one = Constant<value_int = 1>()
            early = Less(i, one)
            row = If(early) <
                then_branch = t () => (float[n] a) { a = Mul(twice, x) },
                else_branch = e () => (float[n] b) { b = Neg(x) }>
            longer = Concat<axis = 0>(all, row)
            again = Identity(go)
        }>
        twice = Add(x, x)
    }""")
    assert_agrees(model, *({"x": floats(n), "trips": np.array(n)} for n in (1, 3)))


def test_local_functions_are_inlined_with_their_attributes():
    model = parse("""g (float[4] x) => (float[4] y) {
        a = local.Outer<slope = 0.3>(x)
        y = local.Leak(a)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <slope> (x) => (y) { y = local.Leak<rate: float = @slope>(x) }
    <domain: "local", opset_import: ["": 18]>
    Leak <rate: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @rate>(x) }""")
    assert_agrees(model, {"x": -np.abs(floats(4))})
