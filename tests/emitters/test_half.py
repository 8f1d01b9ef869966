"""Weights stored as float16."""

import numpy as np
import onnx
import pytest
from onnx import helper
from safetensors.numpy import load_file

import graphwright as gw
from graphwright.emitters import TARGETS, half
from graphwright.errors import MismatchError
from graphwright.ir import Role, constant
from tests.support.files import run_written
from tests.support.models import assert_matches, make_model, run_onnxruntime

RANDOM = np.random.default_rng(0)
INPUTS = {"x": RANDOM.normal(size=(3, 64)).astype(np.float32)}
WEIGHT = RANDOM.normal(size=(64, 256)).astype(np.float32)
HUGE = RANDOM.normal(size=256).astype(np.float32) * 1e6


def network(weight=WEIGHT):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["y"]),
        helper.make_node("Mul", ["y", "huge"], ["z"]),
    ]
    return make_model(nodes, INPUTS, ["y", "z"], {"w": weight, "huge": HUGE})


def size(path):
    files = [path] if path.is_file() else path.glob("*.safetensors")
    return sum(file.stat().st_size for file in files)


@pytest.mark.parametrize("to", ["pytorch", "numpy", "onnx", "onnx-python", "ir", "tflite"])
def test_a_target_computes_in_float32_from_rounded_weights(to, tmp_path):
    path = tmp_path / f"model{TARGETS[to].suffix or ''}"
    verdict = gw.convert(network(), path, to=to, half=True)
    assert verdict.status == "verified"
    assert "rounded to float16" in str(verdict)
    assert 0.5 < size(path) / WEIGHT.nbytes < 0.6
    actual = run_written(to, path, gw.load(network()), INPUTS)
    rounded = network(WEIGHT.astype(np.float16).astype(np.float32))
    assert_matches(actual, run_onnxruntime(rounded, INPUTS))


@pytest.mark.parametrize(
    ("data", "role", "dtype"),
    [
        ([0.1, -np.inf, np.nan], Role.PARAMETER, np.float16),
        ([0.0, 0.0], Role.PARAMETER, np.float16),
        ([0.1, -7e4], Role.PARAMETER, np.float32),
        ([1e-9, 1e-12], Role.PARAMETER, np.float32),
        ([0.1], Role.PARAMETER, np.float32),
        ([1, 1, 1.1, 1.1], Role.BUFFER, np.float32),
        (np.arange(4096), Role.BUFFER, np.float32),
        (np.arange(100) / 7, Role.BUFFER, np.float16),
    ],
)
def test_which_constants_are_rounded(data, role, dtype):
    assert half.stored(constant(np.float32(data), role), True).dtype == dtype


def test_true_float16_weights_stay_so_and_the_folder_reads_back(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["p"]),
        helper.make_node("Cast", ["p"], ["q"], to=onnx.TensorProto.FLOAT16),
        helper.make_node("Mul", ["q", "narrow"], ["y"]),
    ]
    model = make_model(nodes, INPUTS, constants={"w": WEIGHT, "narrow": np.float16(WEIGHT[0])})
    assert gw.convert(model, tmp_path, half=True).status == "verified"
    assert {x.dtype.name for x in load_file(tmp_path / "model.safetensors").values()} == {"float16"}
    assert {value.dtype.name for value in gw.load(tmp_path).constants} == {"float16", "float32"}


@pytest.mark.parametrize(("gain", "status"), [(10, "verified"), (1000, "not verified")])
def test_a_sensitive_model_is_judged_by_what_rounding_does(gain, status, tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Sin", ["p"], ["y"])]
    model = make_model(nodes, INPUTS, constants={"w": WEIGHT * gain})
    verdict = gw.convert(model, tmp_path / "model.onnx", half=True, data=INPUTS)
    assert verdict.status == status
    assert "float16 weights alone" in str(verdict)


def test_a_fault_is_still_a_mismatch(tmp_path, monkeypatch):
    monkeypatch.setattr("graphwright.emitters.onnx.writer.stored", lambda x, _: x.data * 1.02)
    with pytest.raises(MismatchError):
        gw.convert(network(), tmp_path / "model.onnx", half=True)
