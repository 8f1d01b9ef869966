"""Each item has its own tolerance, and what proves nothing is no mismatch."""

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.emitters import onnx as onnx_target
from tests.verification.models import model, normal


@pytest.mark.parametrize("neighbour", [640, -10000])
def test_a_large_neighbour_excuses_nothing(neighbour):
    text = """g (float[n, 9] a, float[n, 1] b) => (float[] y) <float k = {%d}> {
        e = Exp (a) large = Mul (e, k) small = %s (b) y = Concat <axis = 1> (large, small) }"""
    with pytest.raises(gw.MismatchError):
        gw.verify(*(model(text % (neighbour, op)) for op in ("Sigmoid", "HardSigmoid")))


@pytest.mark.parametrize("half", [onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16])
def test_half_precision_elsewhere_excuses_nothing(half):
    text = """g (float[2, 8] x) => (float[] y) <float gain = {%s}> {
        exact = Mul (x, gain) narrow = Cast <to = %d> (x) rough = Cast <to = 1> (narrow)
        y = Concat <axis = 0> (exact, rough) }"""
    with pytest.raises(gw.MismatchError):
        gw.verify(model(text % (2, half)), model(text % (2.004, half)))


def test_a_quantiser_with_a_bias_is_no_close_call():
    text = """g (float[16, 64] x) => (float[] y) <float step = {0.02}, float bias = {%s}> {
        moved = Add (x, bias) q = QuantizeLinear (moved, step) r = DequantizeLinear (q, step)
        y = MatMul (r, w) }"""
    with pytest.raises(gw.MismatchError):
        gw.verify(*(model(text % bias, w=normal(64, 64)) for bias in (0, 0.002)))


def test_items_that_are_nan_in_the_source_are_counted(tmp_path):
    source = model("g (float[64] x) => (float[] y) { a = Sin (x) y = Sqrt (a) }")
    verdict = gw.convert(source, tmp_path / "out.onnx", data={"x": np.float32([1, -1] * 32)})
    assert verdict.status == "verified"
    assert "32 of 64 items are NaN in the source" in str(verdict)


def test_an_output_that_is_all_nan_is_named(tmp_path):
    text = "g (float[4] x) => (float[] y, float[] z) { a = Exp (x) y = Neg (a) z = Sqrt (y) }"
    verdict = gw.convert(model(text), tmp_path / "out.onnx")
    assert verdict.status == "partly verified"
    assert "nothing was proved of 'z'" in str(verdict)


def test_the_gates_of_an_lstm_are_accurate_only_next_to_one(tmp_path):
    text = "g (float[5, n, 8] x) => (float[] y) { y = LSTM <hidden_size = 32> (x, w, r) }"
    source = model(text, w=normal(1, 128, 8) * 4, r=normal(1, 128, 32))
    assert gw.convert(source, tmp_path / "out", "numpy").status == "verified"


def test_a_kernel_that_the_oracle_lacks_is_no_mismatch(tmp_path):
    text = "g (double[1, 2, 8] x) => (double[] y) { y = Conv (x, w) }"
    gw.emit(gw.load(model(text, w=np.float64(normal(2, 2, 3)))), tmp_path / "in", "numpy")
    verdict = gw.convert(tmp_path / "in", tmp_path / "out.onnx")
    assert verdict.status == "self-check passed"
    assert "NOT_IMPLEMENTED" in str(verdict)


def test_the_newest_opset_is_written(tmp_path):
    source, newest = (
        model("g (float[2] x) => (float[] y) { y = Relu (x) }"),
        onnx.defs.onnx_opset_version(),
    )
    assert gw.convert(source, tmp_path / "out.onnx", opset=newest).difference == 0
    assert onnx.load(tmp_path / "out.onnx").opset_import[0].version == newest


def test_an_invalid_file_is_still_a_mismatch(tmp_path, monkeypatch):
    write = onnx_target.write

    def faulty(lowered, path):
        write(lowered, path)
        path.write_bytes(path.read_bytes().replace(b"Relu", b"Rule"))

    monkeypatch.setattr(onnx_target, "write", faulty)
    with pytest.raises(gw.MismatchError, match="does not load"):
        gw.convert(model("g (float[2] x) => (float[] y) { y = Relu (x) }"), tmp_path / "out.onnx")
