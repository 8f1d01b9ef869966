"""Real faults are caught, and rounding noise is not taken for one."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.emitters import onnx as onnx_target
from graphwright.emitters import pytorch
from graphwright.verification.comparison import compare

QUANTISED = """
net (float[8, 4] x) => (float[8, 4] y) <float[4] w = {1, -2, 3, -4}> {
    scaled = Mul (x, w)
    q, scale, zero = DynamicQuantizeLinear (scaled)
    steps = Cast <to = 1> (q)
    restored = Mul (steps, scale)
    y = Sigmoid (restored)
}
"""


@pytest.fixture
def distort(monkeypatch):
    """Make the ONNX target scale the result of one kind of node, as a faulty emitter might."""

    def distort(op_type, factor):
        real = onnx_target.write

        def write(lowered, path):
            real(lowered, path)
            model = onnx.load(path)
            index, node = next(p for p in enumerate(model.graph.node) if p[1].op_type == op_type)
            scaling = onnx.helper.make_node("Mul", ["plain", "factor"], [node.output[0]])
            node.output[0] = "plain"
            model.graph.node.insert(index + 1, scaling)
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.array(factor, np.float32), "factor")
            )
            seal = onnx.ModelProto(producer_version=model.producer_version)
            path.write_bytes(model.SerializeToString() + seal.SerializeToString())

        monkeypatch.setattr(onnx_target, "write", write)

    return distort


@pytest.mark.parametrize(("dest", "framework"), [("out", "PyTorch"), ("out.onnx", "ONNX Runtime")])
def test_the_report_says_what_was_compared(cli, net, dest, framework):
    printed = cli(f"convert net.onnx -o {dest}")
    assert "\nverified: largest difference" in printed
    assert f"{dest} in {framework} with net.onnx in ONNX Runtime, on 7 sets" in printed


@pytest.mark.parametrize("factor", [1.002, np.nan])
def test_a_mismatch_keeps_the_old_output(cli, net, distort, factor):
    cli("convert net.onnx -o out.onnx")
    old = Path("out.onnx").read_bytes()
    distort("Relu", factor)
    assert "mismatch" in cli("convert net.onnx -o out.onnx --data in.npz", status=1)
    assert Path("out.onnx").read_bytes() == old


@pytest.mark.parametrize(
    "code", ["def load(:", "def load(): return lambda x: 1 / 0", "def load(): return lambda x: x"]
)
def test_the_written_file_is_what_runs(cli, net, monkeypatch, code):
    def write(lowered, folder):
        (folder / "model.py").write_text(code)

    monkeypatch.setattr(pytorch, "write", write)
    assert "mismatch" in cli("convert net.onnx -o out", status=1)
    assert not Path("out").exists()


def test_a_quantiser_that_rounds_the_other_way_is_no_fault(save, distort):
    save("""
        net (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
            scaled = Mul (x, w)
            q, scale, zero = DynamicQuantizeLinear (scaled)
            y = Cast <to = 1> (q)
        }
    """)
    distort("Mul", [1, 1.000001])
    x = np.float32([255, 0.25])
    verdict = gw.convert("net.onnx", "out.onnx", data={"x": x})
    assert verdict.status == "verified"
    assert verdict.difference == pytest.approx(1 / 255)


def test_a_small_fault_in_a_quantised_model_is_caught(save, distort):
    save(QUANTISED)
    assert gw.convert("net.onnx", "out.onnx").status == "verified"
    distort("Sigmoid", 1.002)
    with pytest.raises(gw.MismatchError, match="more than rounding can explain"):
        gw.convert("net.onnx", "out.onnx")


def test_a_quantiser_inside_an_operator_may_round_the_other_way(save, distort):
    save("""
        net (float[1, 2] x) => (float[1, 2] y)
        <float[2] w = {1, 2}, uint8[2, 2] b = {1, 0, 0, 1}, float step = {1}> {
            scaled = Mul (x, w)
            y = com.microsoft.DynamicQuantizeMatMul (scaled, b, step)
        }
    """)
    model = onnx.load("net.onnx")
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, "net.onnx")
    distort("Mul", [1, 1.000001])
    verdict = gw.convert("net.onnx", "out.onnx", data={"x": np.float32([[255, 0.25]])})
    assert verdict.status == "self-check passed"
    assert verdict.difference == pytest.approx(1 / 255)


def test_an_ill_conditioned_model_gets_a_measured_tolerance(save, distort):
    save("net (float[64] x) => (float[64] y) <float k = {20000}> { a = Mul (x, k) y = Sin (a) }")
    distort("Mul", 1 + 2**-23)
    verdict = gw.convert("net.onnx", "out.onnx", data={"x": np.linspace(0.5, 0.9, 64)})
    assert verdict.status == "verified"
    assert verdict.difference > 3e-4


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a = Exp (x) b = Neg (a) y = Sqrt (b)", "NaN"),
        ("a = Mul (x, big) s = Cast <to = 7> (a) y = Reshape (x, s)", "rejects the drawn inputs"),
    ],
)
def test_what_cannot_be_proved_is_said(cli, save, body, reason):
    save(f"net (float[2] x) => (float[] y) <float big = {{100000}}> {{ {body} }}")
    printed = cli("convert net.onnx -o out.onnx")
    assert "not verified" in printed
    assert reason in printed
    assert Path("out.onnx").exists()


def test_missing_frameworks_are_named(cli, net, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    printed = cli("convert net.onnx -o out.onnx")
    assert "self-check" in printed
    assert "pip install 'graphwright[verify]'" in printed
    monkeypatch.setitem(sys.modules, "torch", None)
    printed = cli("convert net.onnx -o out")
    assert "self-check" in printed
    assert "pip install 'graphwright[torch]'" in printed


@pytest.mark.parametrize(
    ("actual", "expected", "agree"),
    [
        ([1.0, np.nan, -np.inf], [1.0001, np.nan, -np.inf], True),
        ([1.0, np.nan], [1.0, 2.0], False),
        ([np.inf], [-np.inf], False),
        ([1.0, -3e38], [2.0, -3e38], False),
        ([1e-9], [0.0], False),
        ([[1.0]], [1.0], False),
        ([1], [1.0], False),
        ([2**62], [2**62 + 1], False),
        ([True], [False], False),
    ],
)
def test_comparison(actual, expected, agree):
    assert compare("y", np.array(actual), np.array(expected)).within(3e-4) == agree
