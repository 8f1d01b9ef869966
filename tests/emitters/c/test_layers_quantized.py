"""Quantised convolutions and products against ONNX Runtime, which they must equal to the bit."""

import numpy as np
import pytest
from onnx import TensorProto

from graphwright.ir.evaluate import evaluate
from tests.emitters.c.building import SIZES, Net
from tests.emitters.c.test_layers import compile_wholly, kinds_in, lowered
from tests.support.models import assert_matches, run_onnxruntime


def small(net, *shape):
    """Weights whose products do not saturate in ONNX Runtime's kernels for AVX2."""
    return net.random.integers(-60, 60, shape, np.int8)


def convolve(net, x, *shape, dtype=np.uint8, **window):
    scales = net.random.uniform(0.002, 0.004, shape[0]).astype(np.float32)
    weights = small(net, *shape), scales, np.zeros(shape[0], np.int8)
    bias = net.weight(shape[0], dtype=np.int32) * 50
    return net.QLinearConv(x, 0.5, dtype(77), *weights, 0.4, dtype(77), bias, **window)


def requantized(net):
    x = net.input("n", 3, "h", "w", dtype=np.uint8)
    x = net.Clip(convolve(net, x, 12, 3, 3, 3, pads=[1, 0, 2, 1]), np.uint8(77), np.uint8(140))
    x = convolve(net, x, 12, 1, 3, 3, group=12, strides=[2, 1], auto_pad="SAME_UPPER")
    x = convolve(net, x, 24, 1, 1, 2, group=12, dilations=[1, 2])
    x = convolve(net, convolve(net, x, 70, 24, 1, 1), 6, 35, 2, 2, group=2)
    line = convolve(net, net.input("n", 5, "w", dtype=np.int8), 9, 5, 3, dtype=np.int8)
    rows = net.input("n", "h", 40, dtype=np.uint8)
    unsigned = net.weight(40, 7, dtype=np.uint8), 0.001, np.uint8(131)
    product = net.QLinearMatMul(rows, 0.3, np.uint8(120), *unsigned, 0.7, np.uint8(99))
    return [x, line, net.Clip(product, np.uint8(90))]


def computed_operands(net):
    x, weight = net.input("n", 4, "h", "w", dtype=np.uint8), net.input(5, 4, 2, 2, dtype=np.uint8)
    zero, scale = net.input(dtype=np.uint8), net.Add(net.Abs(net.input()), 0.5)
    return [
        net.QLinearConv(x, scale, zero, weight, 0.001, zero, scale, zero, pads=[1] * 4),
        net.ConvInteger(x, weight),
        net.ConvInteger(x, net.weight(4, 1, 3, 3, dtype=np.uint8), zero, zero, group=4),
    ]


def dynamic(net):
    x = net.input("n", 6, "h", "w")
    codes, scale, zero = net.DynamicQuantizeLinear(x, outputs=3)

    def layer(*shape, **window):
        weight = net.weight(*shape, dtype=np.uint8)
        sums = net.ConvInteger(codes, weight, zero, np.uint8(125), pads=[1] * 4, **window)
        floats = net.Mul(net.Cast(sums, to=TensorProto.FLOAT), net.Mul(scale, 0.01))
        return net.Add(floats, net.weight(1, 6, 1, 1))

    return [net.Relu(net.Add(layer(6, 6, 3, 3), x)), net.HardSwish(layer(6, 1, 3, 3, group=6))]


@pytest.mark.parametrize("route", ["lowered", "compiled"])
def test_layers_match_onnxruntime(route):
    net = Net()
    model = net.model([*requantized(net), *computed_operands(net), *dynamic(net)])
    run = compile_wholly(model) if route == "compiled" else None
    for sizes in SIZES:
        inputs = {name: np.asarray(x) for name, x in net.inputs(sizes).items()}
        actual = run(inputs) if run else evaluate(lowered(model), list(inputs.values()))
        expected = run_onnxruntime(model, inputs)
        assert_matches(actual, expected, 1e-5)
        for ours, theirs in zip(actual[:-2], expected):
            np.testing.assert_array_equal(ours, theirs)


def test_bytes_stay_channels_last_and_clips_are_fused():
    kinds = kinds_in(requantized)
    assert (kinds["c.QLinearConv"], kinds["c.QLinearMatMul"]) == (6, 1)
    assert kinds["Transpose"] == 4
    assert not {"Clip", "Cast"} & kinds.keys()


def test_a_dynamically_quantised_convolution_takes_its_scale_and_its_followers():
    kinds = kinds_in(dynamic)
    assert kinds["c.ConvInteger"] == 2
    assert not {"Cast", "Add", "Relu", "HardSwish"} & kinds.keys()
