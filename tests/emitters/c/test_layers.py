"""Layers against ONNX Runtime: lowered and run on NumPy, then compiled. A graph holds many."""

from collections import Counter

import numpy as np
import pytest
from onnx import TensorProto

from graphwright.emitters.c import generate
from graphwright.emitters.c.layers.lowering import lower
from graphwright.errors import InputError
from graphwright.frontends import onnx as onnx_frontend
from graphwright.ir import check
from graphwright.ir.evaluate import evaluate
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.simplify import simplify
from graphwright.runtime.model import CompiledModel
from tests.emitters.c.building import SIZES, Net, model_of
from tests.support.models import assert_matches, run_onnxruntime


def axes_of_one(net):
    """An axis of 1 is left out of a window only where no padding or stride makes more of it."""
    w, x, y = net.weight, net.input("n", 4, "h", 1), net.input("n", 4, 1, "h", 1)
    return [
        net.Conv(x, w(6, 4, 3, 1), pads=[1, 0, 2, 0], strides=[2, 3]),
        net.Conv(x, w(4, 1, 3, 1), pads=[2, 0, 0, 0], group=4),
        net.Conv(x, w(6, 4, 1, 1), pads=[0, 1, 0, 0], strides=[1, 2]),
        net.Conv(x, w(6, 4, 1, 1), pads=[0, 0, 0, 2]),
        net.Conv(y, w(6, 4, 1, 3, 1), pads=[0, 1, 0, 0, 1, 0]),
        net.ConvTranspose(x, w(4, 3, 2, 1), strides=[2, 2]),
        net.ConvTranspose(x, w(4, 3, 2, 1), strides=[2, 2], output_padding=[0, 1]),
        net.MaxPool(x, kernel_shape=[2, 1], pads=[1, 0, 0, 0]),
        net.AveragePool(x, kernel_shape=[3, 1], pads=[1, 0, 1, 0], count_include_pad=1),
    ]


def image_network(net):
    """What CNNs put between their convolutions."""
    w, same = net.weight, {"pads": [1, 1, 1, 1]}
    x = net.Pad(net.input("n", 3, "h", "w"), [0, 0, 1, 0, 0, 0, 0, 2])
    x = net.Relu(net.batch_norm(net.Conv(x, w(8, 3, 3, 3), **same), 8))
    x = net.Clip(
        net.Add(x, net.batch_norm(net.Conv(x, w(8, 1, 3, 3), group=8, **same), 8)), 0.0, 6.0
    )
    gate = net.Sigmoid(net.Conv(net.GlobalAveragePool(x), w(8, 8, 1, 1), w(8)))
    left, right = net.Split(net.Mul(x, gate), [3, 5], axis=1, outputs=2)
    x = net.Concat(net.PRelu(right, w(5, 1, 1)), net.Softmax(left, axis=1), axis=1)
    x = net.Pad(net.Slice(x, [0, 1, 1], [99, 7, 99]), [0, 0, 1, 1, 0, 0, 0, 1], mode="reflect")
    x = net.MaxPool(net.Gather(x, [5, 0, 1, 3], axis=1), kernel_shape=[2, 2])
    x = net.Div(x, net.Add(net.ReduceMax(net.Abs(x), [1]), 1.0))
    x = net.batch_norm(net.ConvTranspose(x, w(4, 3, 2, 2), strides=[2, 2], group=2), 6)
    x = net.InstanceNormalization(net.HardSwish(x), w(6), w(6))
    x = net.Flatten(net.GlobalAveragePool(net.Conv(x, w(7, 6, 1, 1))))
    return [net.Gemm(x, w(5, 7), w(5), transB=1)]


def upsampling_head(net):
    """Windows that do not overlap, and numbers that follow an activation."""
    w, x = net.weight, net.input("n", 4, "h", "w")
    x = net.Relu(net.ConvTranspose(x, w(4, 3, 3, 2), w(3), strides=[2, 2], pads=[1, 0, 0, 0]))
    x = net.Sigmoid(
        net.ConvTranspose(net.Add(net.Mul(x, -2.0), 0.5), w(3, 1, 2, 3), strides=[2, 3])
    )
    return [net.Mul(net.Add(x, 0.25), 3.0), net.Concat(x, net.Neg(x), net.Abs(x), axis=1)]


def reshaped_images(net):
    w = net.weight
    x = net.Conv(net.input("n", 3, 4, 5), w(6, 3, 1, 1))
    groups = net.Transpose(net.Reshape(x, [0, 2, 3, 4, 5]), perm=[0, 2, 1, 3, 4])
    shuffled = net.Conv(net.Reshape(groups, [0, 6, 4, 5]), w(6, 2, 1, 1), group=3)
    tokens = net.Transpose(net.Reshape(x, [0, 6, 20]), perm=[0, 2, 1])
    return [
        shuffled,
        net.LayerNormalization(tokens, w(6), w(6)),
        net.Flatten(x),
        net.Reshape(x, [0, 24, 1, 5]),
        net.Unsqueeze(x, [0, 3]),
        net.ReduceSum(x, [2], keepdims=0),
        net.ArgMax(x, axis=1, keepdims=0),
        net.Gather(x, [[0, 1], [3, 1]], axis=2),
        net.Gather(x, np.int64(1), axis=1),
        net.Sub(w(4, 1), net.Mul(x, w(5))),
        net.Add(x, x),
    ]


def windows(net):
    w = net.weight
    line, image, volume = (
        net.input("n", 4, "w"),
        net.input("n", 4, "h", "w"),
        net.input(1, 2, 4, "h", 5),
    )
    overhang = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1}
    return [
        net.Conv(line, w(6, 2, 3), w(6), group=2, dilations=[2], pads=[3, 1]),
        net.Conv(image, w(5, 4, 2, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
        net.Conv(image, w(4, 1, 4, 3), strides=[3, 2], group=4, auto_pad="SAME_UPPER"),
        net.Conv(volume, w(3, 2, 2, 3, 2), strides=[1, 2, 1], pads=[1, 0, 0, 0, 1, 1]),
        net.Relu(net.Conv(image, net.input(3, 4, 2, 2), net.input(3))),
        net.ConvTranspose(line, net.input(4, 2, 3), w(2), strides=[2], pads=[1, 0]),
        net.ConvTranspose(image, w(4, 3, 3, 2), strides=[2, 3], output_padding=[1, 0]),
        net.MaxPool(image, **overhang),
        net.MaxPool(volume, kernel_shape=[2, 2, 2], dilations=[1, 2, 1]),
        net.AveragePool(image, **overhang),
        net.AveragePool(image, count_include_pad=1, **overhang),
        net.AveragePool(
            line, kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER", count_include_pad=1
        ),
        net.GlobalMaxPool(image),
    ]


def products(net):
    w = net.weight
    x, vector, stack = net.input("n", "h", 6), net.input(6), net.input(3, 1, 6, "w")
    activations = [
        net.Tanh,
        net.Gelu,
        lambda y: net.Gelu(y, approximate="tanh"),
        lambda y: net.Mul(y, net.Sigmoid(y)),
        lambda y: net.LeakyRelu(y, alpha=0.3),
        lambda y: net.HardSigmoid(y, alpha=0.4),
        lambda y: net.Clip(y, "", 0.25),
    ]
    return [
        *(apply(net.Add(net.Add(net.MatMul(x, w(6, 6)), w(6)), x)) for apply in activations),
        net.Add(net.Relu(net.MatMul(x, w(6, 6))), x),
        net.MatMul(x, stack),
        net.MatMul(x, vector),
        net.MatMul(vector, stack),
        net.MatMul(vector, vector),
        net.MatMul(vector, w(6, 4)),
        net.MatMul(w(5, 6), stack),
        net.MatMul(x, net.input(6, "w")),
        net.MatMul(x, w(4, 1, 6, 2)),
        net.MatMul(net.Transpose(x, perm=[0, 2, 1]), x),
        net.Gemm(net.input(6, "h"), w(6, 4), w(1, 4), transA=1, alpha=0.5),
    ]


def rows_and_attention(net):
    w = net.weight
    x, y = net.input("n", "h", 8), net.input("n", 3, 4)

    def heads(perm):
        return net.Transpose(net.Reshape(net.MatMul(x, w(8, 8)), [0, 0, 2, 4]), perm=perm)

    def attend(masked):
        scores = net.Mul(net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 0.3)
        mixed = net.MatMul(net.Softmax(masked(scores)), heads([0, 2, 1, 3]))
        return net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, 8])

    keep = net.Greater(net.input("h", "h"), -0.5)
    return [
        attend(lambda scores: scores),
        attend(lambda scores: net.Add(scores, net.input("n", 1, 1, "h"))),
        attend(lambda scores: net.Add(scores, net.input(2, "h", 1))),
        attend(lambda scores: net.Where(keep, scores, -np.inf)),
        net.MatMul(net.Softmax(net.MatMul(x, net.input("n", 8, "w"))), net.input("n", "w", 3)),
        net.Softmax(x, axis=1),
        net.LayerNormalization(x, w(8), w(8)),
        net.LayerNormalization(y, w(3, 4), w(3, 4), axis=1),
        net.RMSNormalization(x, w(8)),
    ]


def other_dtypes(net):
    def product(dtype):
        return net.MatMul(net.input("n", 1, "h", 5, dtype=dtype), net.weight(3, 5, 2, dtype=dtype))

    def pooled(dtype):
        x = net.input("n", 3, "h", "w", dtype=dtype)
        return net.MaxPool(x, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 1, 0, 1])

    return [
        *map(product, [np.float64, np.int32, np.int64]),
        *map(pooled, [np.float64, np.int8, np.uint8]),
    ]


def halves(net):
    x = net.Conv(
        net.input("n", 3, "h", 6, dtype=np.float16), net.weight(4, 3, 2, 2, dtype=np.float16)
    )
    x = net.MatMul(net.AveragePool(x, kernel_shape=[2, 2]), net.weight(4, 3, dtype=np.float16))
    return [net.Cast(net.Softmax(x), to=TensorProto.FLOAT)]


def quantised_products(net):
    w, x = net.weight, net.input("n", "h", 20)
    codes, scale, zero = net.DynamicQuantizeLinear(x, outputs=3)

    def product(factor):
        sums = net.MatMulInteger(codes, w(20, 20, dtype=np.int8) // 2, zero)
        return net.Mul(net.Cast(sums, to=TensorProto.FLOAT), net.Mul(scale, factor))

    return [
        net.Gelu(net.Add(w(20), product(w(20)))),
        net.Relu(net.Add(net.Add(product(0.01), w(20)), x)),
        net.Mul(net.Add(product(w(1)), w(20)), w(20)),
        product(w(1, 1, 1, 20)),
    ]


NETWORKS = [
    axes_of_one,
    image_network,
    upsampling_head,
    reshaped_images,
    windows,
    products,
    rows_and_attention,
    quantised_products,
    other_dtypes,
    halves,
]


def lowered(model):
    graph = onnx_frontend.load(model)
    simplify(graph, weights=True)
    raise_layers(graph)
    lower(graph)
    check(graph)
    return graph


def kinds_in(network):
    net = Net()
    return Counter(node.kind for node in lowered(net.model(network(net))).walk())


def compile_wholly(model):
    compiled = CompiledModel(onnx_frontend.load(model), engine="native", threads=2)
    assert not compiled.fallbacks
    return lambda inputs: list(compiled.run(inputs).values())


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("route", ["lowered", "compiled"])
def test_layers_match_onnxruntime(network, route):
    net = Net()
    model = net.model(network(net))
    run = compile_wholly(model) if route == "compiled" else None
    for sizes in SIZES:
        inputs = net.inputs(sizes)
        actual = run(inputs) if run else evaluate(lowered(model), list(inputs.values()))
        assert_matches(actual, run_onnxruntime(model, inputs), 2e-3 if network is halves else 1e-5)


def test_windows_in_double_precision_match_those_in_single():
    """ONNX Runtime has no double convolution, so the same network in float32 is the oracle."""
    single, double = Net(), Net()
    model = single.model(windows(single))
    outputs = windows(double)
    double.constants = {name: x.astype(np.float64) for name, x in double.constants.items()}
    double.shapes = {name: (shape, np.float64) for name, (shape, _) in double.shapes.items()}
    run = compile_wholly(double.model(outputs))
    for sizes in SIZES:
        inputs = single.inputs(sizes)
        actual = run({name: x.astype(np.float64) for name, x in inputs.items()})
        assert_matches(actual, [y.astype(np.float64) for y in run_onnxruntime(model, inputs)])


@pytest.mark.parametrize("far", [2**31, 2**62])
def test_a_window_that_would_overflow_a_kernel_gets_none(far):
    net = Net()
    x = net.input("n", 1, "h", "w")
    outputs = [
        net.Conv(x, net.weight(1, 1, 1, 1), pads=[far] * 4, strides=[far] * 2),
        net.MaxPool(x, kernel_shape=[far] * 2, pads=[far - 1, far - 1, 0, 0]),
    ]
    hosted = generate(onnx_frontend.load(net.model(outputs))).hosted
    assert [node.kind for node in hosted] == ["Conv", "MaxPool"]


def test_an_image_is_transposed_once_and_its_followers_are_fused():
    kinds = kinds_in(image_network)
    assert kinds["Transpose"] == 1
    assert kinds["c.GlobalAveragePool"] >= 2
    assert not {"Relu", "Clip", "Sigmoid", "HardSwish", "BatchNormalization"} & kinds.keys()


def test_a_quantised_product_takes_its_scale_and_its_followers():
    kinds = kinds_in(quantised_products)
    assert kinds["c.MatMulInteger"] >= 3
    assert not {"Gelu", "Relu", "Round"} & kinds.keys()


def test_attention_is_one_kernel():
    assert kinds_in(rows_and_attention)["c.Attention"] == 5


def grouped_attention(net):
    """Keys repeated for six heads in the ways that exporters write, and last in cycles."""
    rows = net.input(2, 9, 2, 4)
    x = net.Transpose(rows, perm=[0, 2, 1, 3])

    def spread(apply, x, axis, shape):
        counts = [3 if i == axis else 1 for i in range(5)]
        return net.Reshape(apply(net.Unsqueeze(x, [axis]), counts), shape)

    def attend(k, v):
        q = net.input(2, 6, "h", 4)
        return net.MatMul(net.Softmax(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2]))), v)

    repeats = [
        spread(net.Expand, x, 2, [2, 6, 9, 4]),
        spread(net.Tile, x, 2, [2, 6, 9, 4]),
        net.Transpose(spread(net.Expand, rows, 3, [2, 9, 6, 4]), perm=[0, 2, 1, 3]),
        net.Gather(x, [0, 0, 0, 1, 1, 1], axis=1),
        net.Tile(net.input(2, 1, 9, 4), [1, 6, 1, 1]),
        spread(net.Expand, x, 1, [2, 6, 9, 4]),
        net.Tile(x, [1, 3, 1, 1]),
        net.Gather(x, [0, 1, 0, 1, 0, 1], axis=1),
    ]
    return [*(attend(k, k) for k in repeats), attend(repeats[0], repeats[-1])]


def test_repeated_keys_are_read_once():
    net = Net()
    model = net.model(grouped_attention(net))
    graph = lowered(model)
    heads = [node.inputs[1].shape[1] for node in graph.nodes if node.kind == "c.Attention"]
    assert heads == [2, 2, 2, 2, 1, 6, 6, 6, 6]
    inputs = net.inputs(SIZES[0])
    assert_matches(evaluate(graph, list(inputs.values())), run_onnxruntime(model, inputs))


def test_attention_whose_sizes_may_broadcast_is_one_kernel_too():
    """As in exported decoders, each operand has sizes of its own. A masked row stays NaN."""
    text = """q2 = Div (q, three)
        scores = MatMul (q2, k)
        masked = Add (scores, mask)
        weights = Softmax (masked)
        y = MatMul (weights, v)"""
    random = np.random.default_rng(0)

    def inputs(*sizes):
        a, b, c, d, e, f, g, i, j = sizes
        shapes = {"q": (a, 2, b, 4), "k": (c, 2, 4, d), "mask": (e, 1, f, g), "v": (i, 2, j, 3)}
        return {name: random.standard_normal(x, np.float32) for name, x in shapes.items()}

    model = model_of(text, inputs(*[1] * 9), {"three": np.float32(3)})
    for given, axes in zip(model.graph.input, [(0, 2), (0, 3), (0, 2, 3), (0, 2)]):
        for axis in axes:
            given.type.tensor_type.shape.dim[axis].dim_param = f"{given.name}{axis}"
    graph, compiled = lowered(model), CompiledModel(onnx_frontend.load(model), "native")
    assert [node.kind for node in graph.nodes].count("c.Attention") == 1
    for sizes in [
        (2, 3, 2, 5, 2, 3, 5, 2, 5),
        (1, 1, 2, 1, 1, 9, 5, 1, 5),
        (2, 9, 1, 5, 1, 1, 1, 2, 5),
        (1, 2, 1, 1, 3, 2, 4, 1, 4),
    ]:
        given = inputs(*sizes)
        given["mask"][0, 0, 1:2] = -np.inf
        expected = run_onnxruntime(model, given)
        assert_matches(list(compiled.run(given).values()), expected)
        with np.errstate(invalid="ignore"):
            assert_matches(evaluate(graph, list(given.values())), expected)
    with pytest.raises(InputError):
        compiled.run(inputs(2, 3, 2, 5, 2, 3, 5, 2, 4))


def test_a_stored_matrix_is_not_copied():
    net = Net()
    graph = lowered(net.model([net.MatMul(net.input("n", 6), net.weight(6, 20))]))
    (matrix,) = graph.constants
    assert matrix.shape == (6, 20) and matrix.data.flags.c_contiguous


def test_sizes_read_from_one_tensor_stay_apart_when_they_print_alike():
    net = Net()
    x = net.input("n", "h")
    outputs = [net.Expand(1.0, net.Shape(net.Unsqueeze(x, axes))) for axes in ([1, 2], [1, 3])]
    model, inputs = net.model(outputs), net.inputs(SIZES[0])
    assert_matches(evaluate(lowered(model), [inputs[x]]), run_onnxruntime(model, inputs))
