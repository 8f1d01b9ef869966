"""A QDQ graph becomes a file of integer kernels."""

import numpy as np
import pytest
from onnx.helper import make_node

import graphwright as gw
from tests.support.models import make_model, run_onnxruntime
from tests.support.written_tflite import KERNELS, assert_right, start, write

STEP = 0.05


class Qdq:
    def __init__(self, dtype=np.int8):
        self.rng, self.nodes = np.random.default_rng(0), []
        self.constants = {"step": np.float32(STEP), "zero": dtype(np.iinfo(dtype).min + 125)}

    def add(self, kind, inputs, name, **attrs):
        self.nodes.append(make_node(kind, inputs, [name], **attrs))
        return name

    def rounded(self, x, name=None):
        codes = self.add("QuantizeLinear", [x, "step", "zero"], f"{x}_codes")
        return self.add("DequantizeLinear", [codes, "step", "zero"], name or f"{x}_rounded")

    def weight(self, name, shape, axis=0):
        self.constants[f"{name}_codes"] = self.rng.integers(-127, 128, shape, np.int8)
        self.constants[f"{name}_step"] = self.rng.uniform(1e-3, 2e-3, shape[axis]).astype("f4")
        return self.add("DequantizeLinear", [f"{name}_codes", f"{name}_step"], name, axis=axis)

    def model(self, shape):
        inputs = {"x": self.rng.standard_normal(shape).astype("f4")}
        return make_model(self.nodes, inputs, constants=self.constants), inputs


def network(dtype):
    g = Qdq(dtype)
    g.constants["b"] = np.float32([-0.5, 0, 0.25, 1])
    x = g.add(
        "Conv",
        [g.rounded("x"), g.weight("w", (4, 3, 3, 3)), "b"],
        "a",
        pads=[1] * 4,
        strides=[2, 2],
    )
    x = g.rounded(g.add("Relu", [x], "r"))
    other = g.rounded(g.add("Conv", [x, g.weight("d", (4, 1, 3, 3))], "c", pads=[1] * 4, group=4))
    x = g.rounded(g.add("Add", [x, other], "s"))
    x = g.rounded(g.add("MaxPool", [x], "p", kernel_shape=[2, 2], strides=[2, 2]))
    x = g.rounded(g.add("Flatten", [x], "f"))
    g.rounded(g.add("MatMul", [x, g.weight("m", (16, 5), axis=1)], "o"), "y")
    return g.model((1, 3, 8, 8))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_floats_are_left_only_at_the_ports(dtype, tmp_path):
    model, inputs = network(dtype)
    path, counts = write(model, tmp_path)
    assert (counts["QUANTIZE"], counts["DEQUANTIZE"]) == (1, 1)
    (expected,) = run_onnxruntime(model, inputs)
    assert np.ptp(expected) > 10 * STEP
    for kernels in KERNELS:
        assert np.abs(start(path, kernels)(**inputs)["y"] - expected).max() < 1.01 * STEP
    assert gw.convert(model, tmp_path / "v.tflite").status == "verified"


def test_weights_alone_stay_small(tmp_path):
    g = Qdq()
    g.add("MatMul", ["x", g.weight("w", (256, 64), axis=1)], "y")
    model, inputs = g.model((2, 256))
    assert assert_right(model, tmp_path, inputs)["DEQUANTIZE"] == 1
    assert (tmp_path / "model.tflite").stat().st_size < 1.2 * 256 * 64
