"""Quantised layers against ONNX Runtime. Each reads codes that are inputs, so none tips another."""

import platform
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

import graphwright as gw
from graphwright.emitters.c import generate
from graphwright.frontends import onnx as onnx_frontend
from graphwright.ir import check
from graphwright.ir.evaluate import evaluate
from graphwright.runtime.model import CompiledModel
from tests.emitters.c.building import SIZES, Net
from tests.support.models import run_onnxruntime

FLOAT_LAYERS = {"c.Conv", "c.MatMul"}


class QuantisedNet(Net):
    """Zero points are given from the middle of the range, so a network serves either dtype."""

    def __init__(self, dtype):
        super().__init__()
        self.dtype = np.dtype(dtype)

    def zero(self, offset):
        return np.array(offset + 128 * (self.dtype == np.uint8), self.dtype)

    def codes(self, *shape):
        return self.input(*shape, dtype=self.dtype)

    def real(self, codes, scale=0.05, zero=-7):
        return self.DequantizeLinear(codes, float(scale), self.zero(zero))

    def round(self, x, scale=0.11, zero=5):
        return self.QuantizeLinear(x, float(scale), self.zero(zero))

    def fake(self, x, scale=0.11, zero=5):
        return self.real(self.round(x, scale, zero), scale, zero)

    def any_codes(self, shape, dtype):
        return self.random.integers(0, 256, shape).astype(dtype)

    def layer(self, *shape, axis=0):
        """A dequantised weight with a scale for each channel, and a bias to suit ``real``."""
        scale = self.random.uniform(1e-3, 2e-3, shape[axis]).astype(np.float32)
        weight = self.DequantizeLinear(self.any_codes(shape, np.int8), scale, axis=axis)
        bias = self.random.integers(-9999, 9999, shape[axis], np.int32)
        return weight, self.DequantizeLinear(bias, scale * np.float32(0.05), axis=0)

    def inputs(self, sizes):
        drawn = super().inputs(sizes)
        return {
            name: self.any_codes(x.shape, x.dtype) if x.dtype.kind in "iu" else x * 20
            for name, x in drawn.items()
        }


def layers(net):
    image, rows = net.real(net.codes("n", 6, "h", "w")), net.real(net.codes("n", "h", 21))
    matrix, (weight, bias) = net.real(net.codes("n", 21)), net.layer(21, 9, axis=1)
    trained = net.QuantizeLinear(net.weight(5, 6, 1, 1), 0.01, np.int8(3))
    tied = net.DequantizeLinear(net.any_codes((21, 21), np.uint8), 0.002, np.uint8(120))
    results = [
        net.MatMul(rows, tied),
        net.MatMul(rows, net.Transpose(tied)),
        net.Relu(net.Conv(image, *net.layer(19, 6, 3, 3), pads=[1, 0, 1, 2], strides=[2, 1])),
        net.Clip(net.Conv(image, *net.layer(6, 1, 3, 3), group=6, pads=[1] * 4), -1.0, 2.5),
        net.MaxPool(net.Conv(image, net.layer(4, 3, 1, 2)[0], group=2), kernel_shape=[2, 2]),
        net.Conv(image, net.DequantizeLinear(trained, 0.01, np.int8(3))),
        net.MatMul(rows, net.layer(21, 9, axis=1)[0]),
        net.Relu(net.Add(net.MatMul(rows, weight), bias)),
        net.Gemm(matrix, *net.layer(7, 21), transB=1),
        net.Gemm(matrix, *net.layer(21, 7, axis=1)),
    ]
    return [net.round(y) for y in results]


def layers_with_float_results(net):
    """Their bias is no whole number of steps or would overflow, or floats follow."""
    image, rows = net.real(net.codes("n", 6, "h", "w")), net.real(net.codes("n", 21))
    huge = net.DequantizeLinear(np.array([2**31 - 9, 9 - 2**31], np.int32), 0.05 * 0.002)
    weight = net.DequantizeLinear(net.any_codes((2, 6, 1, 1), np.int8), 0.002)
    return [
        net.round(net.Conv(image, net.layer(5, 6, 3, 3)[0], net.weight(5))),
        net.round(net.Conv(image, weight, huge), 2000.0),
        net.round(net.Gemm(rows, net.layer(7, 21)[0], net.layer(7, 21)[1], transB=1)),
        net.Tanh(net.Conv(image, *net.layer(5, 6, 1, 1))),
        net.Gemm(rows, *net.layer(7, 21), transB=1),
    ]


def float_layers(net):
    """Scales vary along an axis that is summed, or codes have 16 bits."""
    scales = np.float32([0.01, 0.02, 0.03, 0.04])
    codes, wide = net.codes("n", 4, "h", "w"), net.input("n", 4, "h", "w", dtype=np.int16)
    return [
        net.round(net.Conv(net.DequantizeLinear(codes, scales), *net.layer(3, 4, 1, 1))),
        net.round(net.Conv(net.real(codes), net.layer(4, 4, 1, 1, axis=1)[0])),
        net.round(net.Conv(net.DequantizeLinear(wide, 0.01), *net.layer(3, 4, 1, 1))),
        net.QuantizeLinear(net.real(codes), scales),
        net.round(net.Pad(net.real(codes), [0, 0, 1, 0, 0, 0, 0, 1], 0.123), 0.01),
    ]


def arithmetic(net):
    a, b = (net.real(net.codes("n", 19, "h", "w"), *steps) for steps in [(0.05, -7), (0.031, 90)])
    gate = net.real(net.codes("n", 19, 1, 1), 1 / 256, -128)
    column = net.real(net.any_codes((19, 1, 1), net.dtype))
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
    last = net.Transpose(a, perm=[0, 2, 3, 1])
    results = [
        net.Relu(net.Add(a, b)),
        net.Sub(column, b),
        net.Sub(net.real(net.codes("n", 19, 1, "w"), 0.9), b),
        net.Mul(a, gate),
        net.Mul(last, net.real(net.codes("n", 1, 1, 19), 1 / 256, -128)),
        net.Mul(last, net.Transpose(b, perm=[0, 2, 3, 1])),
        net.AveragePool(a, **window),
        net.AveragePool(a, **window, ceil_mode=1, count_include_pad=1),
        net.GlobalAveragePool(b),
        net.ReduceMean(last, [1, 2], keepdims=0),
        net.ReduceSum(a, [1]),
        net.Softmax(a, axis=1),
    ]
    return [net.round(y, 0.1137) for y in results]


def ties(net):
    """Scales are powers of two, so every result is exact, and many lie between two codes."""
    a, b = (net.real(net.codes("n", 19, "h", "w"), 0.25, zero) for zero in (-7, 4))
    results = [
        net.Add(a, b),
        net.Sub(a, b),
        net.Mul(a, net.real(net.codes(19, 1, 1), 1 / 64, 0)),
        net.AveragePool(a, kernel_shape=[2, 2]),
        net.ReduceSum(a, [1]),
        net.Mul(net.Round(net.input("n", "w")), 0.25),
        net.Mul(net.input("n", "w"), 1e30),
        a,
    ]
    return [net.round(y, 0.5, 3) for y in results]


def tables(net):
    x = net.real(net.codes("n", 7, "h", "w"))
    gate = net.fake(net.Clip(net.fake(net.Add(x, 3.0), 0.07), 0.0, 6.0), 6 / 255, -128)
    swish = net.Div(net.fake(net.Mul(x, gate), 0.2, -100), 6.0)
    mask = net.Cast(net.Less(net.input("n", "w"), 0.0), to=1)
    other = np.array(9, np.int8 if net.dtype == np.uint8 else np.uint8)
    rounded = [net.round(y, 0.031) for y in (swish, net.LeakyRelu(x), mask)]
    return [*rounded, net.QuantizeLinear(x, 0.05, other)]


def moves(net):
    x, other = (net.real(net.codes("n", 19, "h", "w"), *steps) for steps in [(0.05, -7), (0.02, 9)])
    results = [
        net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        net.GlobalMaxPool(net.Slice(x, [0, 0], [3, 3], [2, 3])),
        net.Pad(x, [0, 0, 1, 2, 0, 0, 2, 1]),
        net.Pad(x, [0, 0, 1, 2, 0, 0, 2, 1], -1.234),
        net.Pad(x, [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
        net.Resize(x, "", np.float32([1, 1, 2, 3])),
        net.Flatten(net.Gather(net.Transpose(x, perm=[0, 2, 3, 1]), [3, 1], axis=3)),
        net.Concat(x, other, x, axis=1),
        net.Relu(x),
        net.MaxPool(net.input("n", 3, "h", "w"), kernel_shape=[1, 2]),
        *net.Split(x, [4, 15], axis=1, outputs=2),
    ]
    return [net.round(y, 0.05, -7) for y in results]


EXACT = [ties, tables, moves]
NETWORKS = [layers, layers_with_float_results, float_layers, arithmetic, *EXACT]


def built(networks, dtype=np.int8):
    net = QuantisedNet(dtype)
    owners = {y: network for network in networks for y in network(net)}
    return net, net.model(list(owners)), owners


def lowered(*networks):
    graph = generate(onnx_frontend.load(built(networks)[1])).graph
    check(graph)
    return graph


def kinds_in(network):
    return Counter(node.kind for node in lowered(network).walk())


def assert_same_codes(actual, expected, owners):
    for got, wanted, (name, network) in zip(actual, expected, owners.items(), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, atol=2e-5, err_msg=name)
            continue
        steps = np.abs(got.astype(int) - wanted)
        assert steps.max() <= (network not in EXACT), name
        assert steps.sum() <= max(1, steps.size / 200), name


def assert_match_onnxruntime(networks, dtype):
    net, model, owners = built(networks, dtype)
    compiled = CompiledModel(onnx_frontend.load(model), engine="native", threads=2)
    assert not compiled.fallbacks
    for sizes in SIZES:
        inputs = net.inputs(sizes)
        actual = list(compiled.run(inputs).values())
        assert_same_codes(actual, run_onnxruntime(model, inputs), owners)


def test_each_layer_matches_onnxruntime(monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O1")
    assert_match_onnxruntime(NETWORKS, np.int8)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")
@pytest.mark.parametrize(("cpu", "dtype"), [("haswell", np.uint8), ("x86-64", np.int8)])
def test_narrower_vectors_give_the_same_codes(monkeypatch, cpu, dtype):
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", f"-O1 -march={cpu}")
    assert_match_onnxruntime(EXACT, dtype)


def test_the_lowered_graph_means_the_same_on_numpy():
    net, model, owners = built(NETWORKS, np.uint8)
    graph, inputs = generate(onnx_frontend.load(model)).graph, net.inputs(SIZES[0])
    actual = evaluate(graph, list(inputs.values()))
    assert_same_codes(actual, run_onnxruntime(model, inputs), owners)


@pytest.mark.parametrize("network", [layers, layers_with_float_results])
def test_weights_stay_bytes(network):
    graph = lowered(network)
    assert not FLOAT_LAYERS & {node.kind for node in graph.walk()}
    assert all(x.dtype.itemsize == 1 for x in graph.constants if x.data.size > 21)


def test_a_chain_of_elementwise_ops_is_one_table():
    assert kinds_in(tables) == {"q.Lookup": 4, "Less": 1}


def test_moving_items_makes_no_floats():
    images = [node for node in lowered(moves).walk() if node.output.rank > 1]
    assert [node.kind for node in images if node.output.dtype.kind == "f"] == ["Div"]


def test_pools_read_codes():
    kinds = kinds_in(arithmetic)
    assert kinds["c.ByteAveragePool"] == 2 and kinds["c.ByteSum"] >= 1


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_a_model_from_quantize_static_is_stored_and_run_as_bytes(tmp_path, form):
    net = Net()
    x = net.Relu(net.Conv(net.input(1, 32, 6, 6), net.weight(64, 32, 3, 3), net.weight(64)))
    x = net.Flatten(net.GlobalAveragePool(net.Add(x, net.Conv(x, net.weight(64, 64, 1, 1)))))
    model = net.model([net.Gemm(x, net.weight(10, 64), net.weight(10), transB=1)])
    model.opset_import[0].version = 17
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "float.onnx")
    reader = SimpleNamespace(get_next=partial(next, iter([net.inputs({})]), None))
    files = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    quantize_static(*files, reader, form, per_channel=True, activation_type=QuantType.QUInt8)
    for file in files:
        gw.convert(file, file.with_suffix(""), to="c", verify=False)
    wide, narrow = ((file.with_suffix("") / "model.bin").stat().st_size for file in files)
    assert narrow < 0.3 * wide
    kinds = Counter(node.kind for node in generate(gw.load(files[1])).graph.nodes)
    assert (kinds["c.QLinearConv"], kinds["c.ByteSum"]) == (3, 1)
