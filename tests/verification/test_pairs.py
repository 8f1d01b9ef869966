"""``verify`` compares any two models, and its exit status can be trusted."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphwright as gw
from tests.support.commands import NET
from tests.support.files import edit

TWO = """
two (float[{a}] {x}, float[{b}] {z}) => (float[] {y}, float[] {t}) {{
    {y} = Relu ({x})
    {t} = Tanh ({z})
}}
"""
MODULE = """
import torch
class Net(torch.nn.Module):
    def forward(self, features):
        w = torch.tensor([1.0, -2, 3, -4])
        return torch.relu(features * w) + w
"""


def two(a="n, 3", b="m", x="x", z="z", y="y", t="t"):
    return TWO.format(**locals())


@pytest.mark.parametrize(
    ("dest", "to", "framework"),
    [
        ("out", "pytorch", "PyTorch"),
        ("out", "numpy", "NumPy"),
        ("out", "onnx-python", "ONNX Runtime"),
        ("out", "c", "a build by"),
        ("out.gw", "ir", "graphwright's runtime"),
    ],
)
def test_every_target_runs_in_its_own_framework(cli, net, save, dest, to, framework):
    gw.emit(gw.load("net.onnx"), dest, to)
    printed = cli(f"verify net.onnx {dest}")
    assert printed.startswith("self-check passed" if to == "ir" else "verified")
    assert f"{dest} in {framework}" in printed
    assert "sizes tried: batch=1; batch=2; batch=3; batch=5" in printed
    save(NET.replace("Relu", "Tanh"), "other.onnx")
    assert "mismatch" in cli(f"verify {dest} other.onnx --data in.npz", status=1)


def test_a_folder_that_the_tracer_cannot_read_runs_in_torch(cli, net):
    gw.emit(gw.load("net.onnx"), "out")
    edit("out/model.py", "F.relu(x * self.w)", "torch.from_numpy((x * self.w).numpy().clip(0))")
    with pytest.raises(gw.GraphwrightError):
        gw.load("out")
    assert "out in PyTorch" in cli("verify out net.onnx")
    edit("out/model.py", "clip(0)", "clip(1)")
    assert "mismatch" in cli("verify net.onnx out", status=1)
    edit("out/model.py", "clip(1)", "clip(")
    assert "does not load" in cli("verify net.onnx out", status=2)


def test_source_that_writes_to_its_input_leaves_the_data_alone(net):
    gw.emit(gw.load("net.onnx"), "out", "numpy")
    edit("out/model.py", "x * self.w", "np.multiply(x, self.w, out=x)")
    x = net.x.copy()
    assert gw.verify("out", "net.onnx", data={"x": x}).status == "verified"
    np.testing.assert_array_equal(x, net.x)


def test_a_module_borrows_the_other_signature(cli, net):
    Path("net.py").write_text(MODULE)
    printed = cli("verify net.py:Net net.onnx --tracer own")
    assert "batch=2; batch=3" in printed
    assert "paired by position: 'features' with 'x'" in printed
    assert "the given data" in cli("verify net.onnx net.py:Net --tracer own --data in.npz")
    assert "net.py:Name" in cli("verify net.onnx net.onnx --tracer own", status=2)


def test_ports_pair_by_name_and_else_by_position(cli, save):
    save(two(), "a.onnx")
    save("b (float[k] z, float[j, 3] x) => (float[] t, float[] y) { y = Relu (x) t = Tanh (z) }")
    assert "position" not in cli("verify a.onnx net.onnx")
    save(two(x="p", z="q", y="r", t="s"), "c.onnx")
    printed = cli("verify a.onnx c.onnx")
    assert "inputs were paired by position: 'x' with 'p', 'z' with 'q'" in printed
    assert "sizes tried: m=1, n=2; m=2, n=3; m=3, n=2; m=17, n=1" in printed
    np.savez("in.npz", p=np.ones((2, 3)), q=np.ones(5))
    cli("verify a.onnx c.onnx --data in.npz")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (NET, "different numbers of inputs"),
        (two(a="n, 4"), "cannot take the same input 'x'"),
        (two(b="m, 1"), "cannot take the same input 'z'"),
        (two().replace(", float[] t", ""), "different numbers of outputs"),
    ],
)
def test_different_signatures_are_refused(cli, save, other, message):
    save(two(), "a.onnx")
    save(other, "b.onnx")
    printed = cli("verify a.onnx b.onnx", status=2)
    assert message in printed
    assert "a.onnx takes 'x' float32[n, 3], 'z' float32[m]" in printed


@pytest.mark.parametrize("order", ["a.onnx b.onnx", "b.onnx a.onnx"])
def test_sizes_suit_both_sides(cli, save, order):
    save(two(), "a.onnx")
    save(two(a="7, 3"), "b.onnx")
    assert "sizes tried: m=1; m=2; m=3; m=17; m=67; m=128" in cli(f"verify {order}")
    shaped = "n (float[n] x) => (float[] y) <int64[2] s = {%s}, int64[1] flat = {-1}> {%s}"
    body = "r = Reshape (x, s) t = Relu (r) y = Reshape (t, flat)"
    save(shaped % ("0, 0", "y = Relu (x)"), "a.onnx")
    save(shaped % ("-1, 5", body), "b.onnx")
    assert "n=10; n=15" in cli(f"verify {order}")
    save(shaped % ("1, 2", body), "b.onnx")
    assert "b.onnx fails on inputs that a.onnx takes" in cli(f"verify {order}", status=1)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 0),
        ("--rtol 1e-3", 0),
        ("--rtol 5e-5", 1),
        ("--atol 1e-3", 0),
        ("--atol 1e-4", 1),
        ("--atol 2.5e-4 --rtol 5e-5", 0),
        ("--rtol -1", 2),
        ("--atol nan", 2),
    ],
)
def test_given_tolerances_are_those_of_allclose(cli, net, save, options, status):
    scaled = "n (float[n, 4] x) => (float[] y) <float k = {%s}> { y = Mul (x, k) }"
    save(scaled % 1, "a.onnx")
    save(scaled % 1.0001, "b.onnx")
    cli(f"verify a.onnx b.onnx --data in.npz {options}", status=status)


def test_given_tolerances_allow_for_no_noise(save):
    wild = "n (float[64] x) => (float[64] y) <float k = {%s}> { a = Mul (x, k) y = Sin (a) }"
    save(wild % 20000, "a.onnx")
    save(wild % 20000.002, "b.onnx")
    data = {"x": np.linspace(0.5, 0.9, 64)}
    assert gw.verify("a.onnx", "b.onnx", data=data).difference > 3e-4
    with pytest.raises(gw.MismatchError, match="items past the tolerance"):
        gw.verify("a.onnx", "b.onnx", data=data, atol=3e-4)


def test_proving_nothing_is_no_success(cli, save):
    save("net (float[2] x) => (float[2] y) { a = Exp (x) b = Neg (a) y = Log (b) }")
    assert "not verified" in cli("verify net.onnx net.onnx", status=2)
    with pytest.raises(gw.GraphwrightError) as raised:
        gw.verify("net.onnx", "net.onnx")
    assert not isinstance(raised.value, gw.MismatchError)


def test_missing_frameworks_give_a_self_check_or_nothing(cli, net, monkeypatch):
    gw.emit(gw.load("net.onnx"), "out")
    gw.emit(gw.load("net.onnx"), "sharp", "torchsharp")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delenv("GRAPHWRIGHT_TORCHSHARP", raising=False)
    assert gw.verify("net.onnx", Path("out")).status == "self-check passed"
    assert "sharp was not run" in cli("verify net.onnx sharp", status=2)


@pytest.mark.parametrize("to", ["pytorch", "numpy"])
def test_a_side_may_be_cut_already(cli, net, to):
    gw.emit(gw.load("net.onnx", outputs=["active"]), "head", to)
    cli("verify net.onnx head --output active")
    assert "sizes tried" not in cli("verify head net.onnx --output active --shape x=5,4")
    gw.emit(gw.load("net.onnx", inputs=["active"]), "tail", to)
    cli("verify net.onnx tail --input active")
    assert "'activ'" in cli("verify net.onnx head --output activ", status=2)


def test_a_fault_that_loud_inputs_hide(cli, save):
    gate = "n (float[8] x) => (float[] y) <float k = {%s}> { a = Mul (x, k) y = Tanh (a) }"
    save(gate % 200, "a.onnx")
    save(gate % 220, "b.onnx")
    assert "only on the last set" in cli("verify a.onnx b.onnx", status=1)


def test_bad_data_is_bad_input(cli, net):
    np.savez("bad.npz", x=np.ones((2, 5)))
    assert "cannot take the data" in cli("verify net.onnx net.onnx --data bad.npz", status=2)


def test_a_quantiser_that_tips_is_told_from_a_fault(save):
    model = """
        net (float[2] x) => (float[2] y) <float[2] w = {1, %s}, float k = {%s}> {
            scaled = Mul (x, w)
            q, scale, zero = DynamicQuantizeLinear (scaled)
            steps = Cast <to = 1> (q)
            y = Mul (steps, k)
        }
    """
    save(model % (2, 1), "a.onnx")
    save(model % (2.000002, 1), "b.onnx")
    data = {"x": np.float32([255, 0.25])}
    assert gw.verify("a.onnx", "b.onnx", data=data).difference == pytest.approx(1 / 255)
    save(model % (2, 1.002), "b.onnx")
    with pytest.raises(gw.MismatchError):
        gw.verify("a.onnx", "b.onnx", data=data)


@pytest.mark.parametrize("shift", [-12, -25])
def test_a_sigmoid_near_zero_is_judged_by_its_formula(cli, save, shift):
    detector = """
    detector (float[n, 8] x) => (float[8, n] y) <float shift = {%s}> {
        logits = Add (x, shift)
        found = Sigmoid (logits)
        y = Transpose (found)
    }
    """
    save(detector % shift)
    assert "\nverified" in cli("convert net.onnx -o out --to numpy")
    for line in ("verify net.onnx out", "verify out net.onnx"):
        assert cli(line).startswith("verified")
    save(detector % (shift + 0.5), "other.onnx")
    assert cli("verify other.onnx out", status=1).startswith("mismatch")


def test_an_extra_layer_is_set_beside_a_result_of_the_same_shape(cli, save):
    total = "sums (float[n, m] x) => (float[n] y) <int64[1] zero = {0}, int64[1] one = {1}> {%s}"
    save(total % "y = ReduceSum <keepdims = 0> (x, one)")
    cut = "part = Slice (x, zero, one, one) y = ReduceSum <keepdims = 0> (part, one)"
    save(total % cut, "other.onnx")
    printed = cli("verify net.onnx other.onnx", status=1)
    assert "other.onnx: ReduceSum 'y', shape [2], from Slice 'part' on" in printed


def test_given_data_is_not_asked_for_again(cli, net):
    np.save("empty.npy", np.zeros((0, 4), np.float32))
    printed = cli("verify net.onnx net.onnx --data empty.npy", status=2)
    assert "not verified" in printed
    assert "Give real inputs" not in printed


def test_a_quantised_lstm_is_held_to_exact_products_on_one_thread(cli, save):
    text = """
    <ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
    lstm (float[3, 16, 16] x) => (float[3, 1, 16, 32] y)
    <float[1] s = {0.002}, int8[1] z = {0}> {
        y = com.microsoft.DynamicQuantizeLSTM <hidden_size = 32> (x, w, r, , , , , , s, z, s, z)
    }
    """
    model, rng = onnx.parser.parse_model(text), np.random.default_rng(0)
    for name, rows in (("w", 16), ("r", 32)):
        codes = rng.integers(-127, 127, (1, rows, 128), np.int8)
        model.graph.initializer.append(onnx.numpy_helper.from_array(codes, name))
    onnx.save(model, "lstm.onnx")
    assert "\nverified" in cli("convert lstm.onnx -o out --to numpy")
