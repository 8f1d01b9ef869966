"""The integer kernels of freestanding C against ONNX Runtime, here and on a Cortex-M4."""

import re
import subprocess

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright import frontends
from graphwright.frontends.common.source import ReadOptions
from graphwright.runtime.cross import CrossToolchain
from graphwright.runtime.frameworks import cc
from tests.cross.support import require, tools
from tests.emitters.c import test_integer_form as networks
from tests.emitters.c.building import SIZES
from tests.support.models import make_model, run_onnxruntime

SIZE = SIZES[0]


def qlinear_layers(net, count=10):
    """Drawn windows, groups and zero points, which ONNX Runtime rounds exactly as we do."""
    draw, results = net.random.integers, []
    for index in range(count):
        axes, groups = draw(1, 3), int(draw(1, 12 if index % 2 else 3))
        inner = 1 if index % 2 else draw(1, 20)
        filters = groups * (1 if index % 4 == 1 else draw(1, 6))
        kernel, dilations = draw(1, 4, axes), draw(1, 3, axes)
        pads, reach = draw(0, 4, 2 * axes) * draw(2), (kernel - 1) * dilations + 1
        sizes = np.maximum(reach - pads[:axes] - pads[axes:], 1) + draw(0, 6, axes) * draw(2)
        x = net.codes(*map(int, [draw(1, 3), groups * inner, *sizes]))
        dtype = net.dtype if index % 3 else np.int8
        weight = net.any_codes((filters, inner, *kernel), dtype)
        zeros = np.full(filters, net.any_codes((), dtype) if draw(2) else 0, dtype)
        scales = net.random.uniform(1e-3, 4e-3, filters).astype(np.float32)
        source, target = ((scale, net.any_codes((), net.dtype)) for scale in (0.05, 0.11))
        operands = x, *source, weight, scales, zeros, *target, draw(-9999, 9999, filters, np.int32)
        window = {"strides": draw(1, 4, axes), "dilations": dilations, "pads": pads}
        attrs = {name: value.tolist() for name, value in window.items()}
        results.append(net.QLinearConv(*operands, group=groups, **attrs))
    return results


def roundings(net):
    """Ties, sums that a float32 cannot hold, and multipliers from tiny to huge."""
    x, zero = net.codes(1, 1, 16, 16), net.zero(0)
    scales = np.float32([0.5, 1 / 6, 0.1, 0.3, 2.5, 700, 1e30, 1e-12, 2.0**-25, 1 / 3e7, 1 / 1000])
    bias = np.int32([0, 0, 0, 0, 0, 0, 0, 2**30, 2**24, -(45 * 10**6), 500])
    ones = np.ones((len(scales), 1, 1, 1), np.int8)
    deep = net.any_codes((3, 90, 3, 3), np.int8), 1e-3, np.int8(0)
    return [
        net.QLinearConv(x, 1.0, zero, ones, scales, 0 * ones.ravel(), 1.0, zero, bias),
        net.QLinearConv(net.codes(1, 90, 2, 3), 0.05, zero, *deep, 0.2, zero, pads=[1] * 4),
    ]


def products(net):
    a, b = net.real(net.codes(2, 1, 5, 7)), net.real(net.codes(3, 7, 4), 0.002, 30)
    x = net.real(net.codes(2, 5, 4, 3))
    results = [
        net.MatMul(a, b),
        net.MatMul(net.real(net.codes(23)), net.layer(23, 5, axis=1)[0]),
        net.ReduceMean(x, [0, 2]),
        net.ReduceMean(net.Transpose(x, perm=[3, 0, 2, 1]), [2], keepdims=0),
        net.AveragePool(x, kernel_shape=[2, 2], dilations=[2, 1], pads=[1, 1, 0, 1]),
    ]
    return [*(net.round(y, 0.1137) for y in results), net.round(net.Softmax(x), 1 / 256, -128)]


def integer_sums(net):
    codes, _, zero = net.DynamicQuantizeLinear(net.input(3, 2, 9), outputs=3)
    filters = net.any_codes((4, 3, 2, 2), net.dtype), net.zero(3), net.zero(-9)
    return [
        net.MatMulInteger(codes, net.any_codes((9, 5), np.uint8), zero, np.uint8(100)),
        net.ConvInteger(net.codes(1, 6, 4, 5), *filters, group=2, pads=[1, 0, 0, 1]),
    ]


EXACT = [qlinear_layers, roundings, integer_sums]
ON_CODES = [qlinear_layers, roundings, products, networks.layers, networks.arithmetic]
NETWORKS = [*EXACT, products, *networks.NETWORKS]


def written(folder, chosen, dtype, seed=0):
    net = networks.QuantisedNet(dtype)
    net.random = np.random.default_rng(seed)
    owners = {y: network for network in chosen for y in network(net)}
    inputs = net.inputs(SIZE)
    model = make_model(net.nodes, inputs, list(owners), net.constants, opset=23)
    onnx.save(model, folder / "model.onnx")
    gw.convert(folder / "model.onnx", folder / "c", to="c", freestanding=True, verify=False)
    return inputs, run_onnxruntime(model, inputs), owners


def results(folder, inputs, machine=None):
    ports = frontends.open(folder / "c", ReadOptions()).ports
    cross = machine and CrossToolchain.given(**machine)
    return cc.start(folder / "c" / "model.c", ports, cross).run(list(inputs.values()))


def assert_right(actual, expected, owners):
    networks.assert_same_codes(actual, expected, owners)
    for got, wanted, (name, network) in zip(actual, expected, owners.items()):
        if network in EXACT:
            np.testing.assert_array_equal(got, wanted, err_msg=name)


@pytest.mark.parametrize(("dtype", "chosen"), [(np.int8, NETWORKS), (np.uint8, ON_CODES)])
def test_each_layer_matches_onnxruntime(tmp_path, monkeypatch, dtype, chosen):
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")
    inputs, expected, owners = written(tmp_path, chosen, dtype)
    assert_right(results(tmp_path, inputs), expected, owners)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_dsp_instructions_give_the_same_codes(tmp_path, dtype):
    machine = tools("cortex-m4")
    inputs, expected, owners = written(tmp_path, EXACT, dtype, seed=1)
    assert_right(results(tmp_path, inputs, machine), expected, owners)


def test_layers_on_codes_need_no_floating_point(tmp_path):
    require("arm-none-eabi-gcc")
    written(tmp_path, ON_CODES, np.int8)
    flags = "-mcpu=cortex-m4 -mthumb -mfloat-abi=soft -std=c99 -Wall -Wextra -Werror -S -o -"
    command = ["arm-none-eabi-gcc", *flags.split(), tmp_path / "c" / "model.c"]
    assembly = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "smlad" in assembly
    called = set(re.findall(r"\bbl\s+(\w+)", assembly))
    assert called - set(re.findall(r"(?m)^(\w+):", assembly)) <= {"memcpy", "memset"}
