"""Quantised operators against LiteRT's reference kernels, on seeded random parameters."""

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import GraphwrightError
from graphwright.ir import check
from tests.support.quantized_tflite import Network, classifier
from tests.support.routes import ROUTES, prepare
from tests.support.tflite import run_litert, type_code

IMAGE = (2, 7, 6, 4)


def ints(*items):
    return np.array(items, np.int32)


def keeping(kind, *operands, table=None, **options):
    def build(net):
        x = net.input(*IMAGE)
        return net.add(kind, [x, *operands], table, grid=net.grids[x], **options)

    return build


def bounded(kind, low, table=None, **options):
    """An activation whose result has a fixed range, from ``low`` to 1."""

    def build(net):
        limits = np.iinfo(net.dtype)
        grid = {"scale": (1 - low) / 256, "zero_point": limits.min - 128 * low}
        grid = {"scale": 2**-15, "zero_point": 0} if net.dtype == np.int16 else grid
        return net.add(kind, [net.input(*IMAGE)], table, grid=grid, **options)

    return build


def binary(kind, table):
    return lambda net: net.add(kind, [net.input(*IMAGE), net.input(4)], table)


def dilated(net):
    x, block = net.input(1, 8, 8, 4), ints(2, 2)
    x = net.add("SPACE_TO_BATCH_ND", [x, block, ints([2, 2], [2, 2])], grid=net.grids[x])
    x = net.depthwise(x, 4, padding="VALID")
    return net.add("BATCH_TO_SPACE_ND", [x, block, ints([0, 0], [0, 0])], grid=net.grids[x])


LAYERS = {
    "conv": lambda net: net.conv(net.input(*IMAGE), 4, 5, fused_activation_function="RELU6"),
    "strided": lambda net: net.conv(net.input(*IMAGE), 4, 3, stride_h=2, padding="VALID"),
    "depthwise": lambda net: net.depthwise(net.input(*IMAGE), 8, depth_multiplier=2),
    "transposed": lambda net: net.transposed(net.input(*IMAGE), 4, (2, 14, 12, 3)),
    "dense": lambda net: net.dense(net.input(*IMAGE), 24, 9, fused_activation_function="RELU"),
}
OTHERS = {
    "add": binary("ADD", "AddOptions"),
    "sub": binary("SUB", "SubOptions"),
    "mul": binary("MUL", "MulOptions"),
    "average": lambda net: net.pool("AVERAGE_POOL_2D", net.input(*IMAGE)),
    "max": lambda net: net.pool("MAX_POOL_2D", net.input(*IMAGE)),
    "mean": lambda net: net.add("MEAN", [net.input(*IMAGE), ints(1, 2)], "ReducerOptions"),
    "leaky": lambda net: net.add("LEAKY_RELU", [net.input(9)], "LeakyReluOptions", alpha=0.2),
    "requantize": lambda net: net.add("QUANTIZE", [net.input(*IMAGE)]),
    "pad": keeping("PAD", ints([0, 0], [1, 2], [0, 1], [0, 0])),
    "resize": keeping("RESIZE_BILINEAR", ints(14, 12), table="ResizeBilinearOptions"),
    "resize by inexact steps": keeping(
        "RESIZE_BILINEAR", ints(10, 47), table="ResizeBilinearOptions", half_pixel_centers=True
    ),
    "resize between corners": keeping(
        "RESIZE_BILINEAR", ints(30, 4), table="ResizeBilinearOptions", align_corners=True
    ),
    "mislabelled maximum": binary("MAXIMUM", None),
    "mislabelled pad": lambda net: net.add("PAD", [net.input(5, 3), ints([1, 1], [0, 2])]),
    "mislabelled copy": lambda net: net.add("RESHAPE", [net.input(*IMAGE), ints(2, -1)]),
    "logistic": bounded("LOGISTIC", 0),
    "tanh": bounded("TANH", -1),
    "softmax": bounded("SOFTMAX", 0, "SoftmaxOptions", beta=1.0),
    "dilated": dilated,
}
STEPS_OF_16_BITS = {"logistic": 4, "tanh": 4, "softmax": 4}
"""LiteRT interpolates these in tables."""


def both(net, y, tmp_path, route="numpy"):
    path = net.file.save(tmp_path / "model.tflite", [y])
    graph = gw.load(path)
    check(graph)
    (ours,) = prepare(graph, route, tmp_path)(dict(zip((x.name for x in graph.inputs), net.arrays)))
    ((theirs,),) = run_litert(path, net.arrays, reference=True)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    return ours.astype(float), theirs.astype(float)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("name", [*LAYERS, *OTHERS])
def test_integer_operators_are_within_a_step(name, dtype, tmp_path):
    for seed in range(3):
        net = Network(dtype, seed, per_axis=bool(seed))
        ours, theirs = both(net, (LAYERS | OTHERS)[name](net), tmp_path)
        most = STEPS_OF_16_BITS.get(name, 1) if dtype == "int16" else 1
        assert np.abs(ours - theirs).max() <= most
        assert len(np.unique(theirs)) > 3
        assert most > 1 or abs(np.mean(ours - theirs)) < 0.3


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("per_axis", [False, True])
def test_dynamic_range_layers_round_their_input_as_litert_does(name, per_axis, tmp_path):
    net = Network("float32", per_axis=per_axis or name in ("depthwise", "transposed"))
    ours, theirs = both(net, LAYERS[name](net), tmp_path)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("turned", [False, True])
def test_dynamic_range_products(asymmetric, turned, tmp_path):
    net = Network("float32", per_axis=False)
    x = net.input(2, 6, 6)
    net.arrays[0][0, 0] = 0
    options = {"asymmetric_quantize_inputs": asymmetric}
    x = net.dense(x, 6, 6, keep_num_dims=True, **options)
    operands = [x, net.weights(x, (6, 5))[0]]
    y = net.add("BATCH_MATMUL", operands, "BatchMatMulOptions", adj_x=turned, **options)
    np.testing.assert_allclose(*both(net, y, tmp_path), atol=1e-5)


@pytest.mark.parametrize("route", ["numpy", "pytorch"])
def test_dynamic_range_ties_round_away_from_zero(route, tmp_path):
    """Rows of a quantised embedding table meet many."""
    pytest.importorskip("torch")
    net = Network("float32")
    y = net.dense(net.input(4, 16), 16, 3, asymmetric_quantize_inputs=True)
    net.arrays[0] = net.random.integers(-200, 310, (4, 16)).astype(np.float32)
    net.arrays[0][:, :2] = -200, 310
    np.testing.assert_allclose(*both(net, y, tmp_path, route), atol=1e-3)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"coupled": True, "cell_clip": 0.5},
        {"peepholes": True, "asymmetric_quantize_inputs": True},
        {"projected": 5, "proj_clip": 0.4},
    ],
    ids=str,
)
def test_a_fused_lstm_over_a_stream(dtype, steps, options, tmp_path):
    net, shape = Network(dtype), (2, steps, 6)
    y = net.lstm(net.input(*shape), shape, 8, **options)
    path, calls = net.file.save(tmp_path / "m.tflite", [y]), [[net.draw(shape)] for _ in range(3)]
    stream = gw.compile(path, engine="numpy").stream()
    for (x,), (theirs,) in zip(calls, run_litert(path, *calls, reference=True)):
        (ours,) = stream.run({"x0": x}).values()
        np.testing.assert_allclose(ours.astype(float), theirs, atol=1 if dtype == "int8" else 1e-5)


def test_a_dynamic_range_lstm_with_layer_norm(tmp_path):
    net, shape = Network("float32"), (2, 3, 6)
    y = net.lstm(net.input(*shape), shape, 8, normed=True)
    path, x = net.file.save(tmp_path / "m.tflite", [y]), net.draw(shape)
    (ours,) = gw.compile(path, engine="numpy").stream().run({"x0": x}).values()
    ((theirs,),) = run_litert(path, [x], reference=True)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(("low", "high", "bits"), [(-1.1, 2, 8), (0.2, 1, 4), (-3, -1, 12)])
def test_fake_quant(low, high, bits, tmp_path):
    net = Network("float32")
    y = net.add("FAKE_QUANT", [net.input(99)], "FakeQuantOptions", min=low, max=high, num_bits=bits)
    np.testing.assert_allclose(*both(net, y, tmp_path), atol=1e-6)


def test_weights_of_four_bits(tmp_path):
    net = Network("int8")
    x, file = net.input(3, 8), net.file
    weight = file.constant(net.random.integers(0, 256, 24, np.uint8), scale=0.05)
    file.graph.tensors[weight].type, file.graph.tensors[weight].shape = type_code("INT4"), [6, 8]
    y = net.add("FULLY_CONNECTED", [x, weight, None], "FullyConnectedOptions")
    np.testing.assert_allclose(*both(net, y, tmp_path), atol=1)


def test_a_bias_has_the_scale_of_the_sums_whatever_its_own_says(tmp_path):
    """Old files also give it the axis of its filter, for which LiteRT refuses them."""
    net = Network("int8")
    y = LAYERS["depthwise"](net)
    _, theirs = both(net, y, tmp_path)
    bias = net.file.graph.tensors[net.file.graph.operators[0].inputs[2]].quantization
    bias.quantizedDimension, bias.scale = 3, [1.0] * 8
    model = gw.compile(net.file.save(tmp_path / "old.tflite", [y]), engine="numpy")
    (ours,) = model.run({"x0": net.arrays[0]}).values()
    np.testing.assert_allclose(ours.astype(float), theirs, atol=1)


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_codes(route, tmp_path):
    pytest.importorskip("torch")
    net = Network("int8")
    np.testing.assert_allclose(*both(net, LAYERS["conv"](net), tmp_path, route), atol=1)


def test_transposes_cancel_through_the_quantisers(tmp_path):
    classifier(tmp_path / "model.tflite")
    graph = gw.load(tmp_path / "model.tflite")
    assert sum(node.kind == "Transpose" for node in graph.nodes) <= 2
    for node in (node for node in graph.nodes if node.op.weights and node.op.cost):
        assert node.inputs[1].made_by("DequantizeLinear").inputs[0].data.dtype == np.int8


def test_a_convolution_between_space_and_batch_is_a_dilated_one(tmp_path):
    net = Network("int8")
    graph = gw.load(net.file.save(tmp_path / "model.tflite", [dilated(net)]))
    assert [x.attrs["dilations"] for x in graph.nodes if x.kind == "Conv"] == [(2, 2)]


@pytest.mark.parametrize(
    ("grid", "message"),
    [({"scale": -1.0}, "not positive"), ({"scale": 1.0, "zero_point": 300}, "does not fit int8")],
)
def test_bad_parameters_are_refused(grid, message, tmp_path):
    net = Network("int8")
    path = net.file.save(tmp_path / "m.tflite", [net.add("RELU", [net.input(4)], grid=grid)])
    with pytest.raises(GraphwrightError, match=message):
        gw.load(path)
