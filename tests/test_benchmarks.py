"""The benchmarks run, and fail wrong results."""

import re
import shutil

import numpy as np
import pytest

from benchmarks import agreement, serving, speed
from benchmarks.corpus import difference
from tests.support.models import CASES


@pytest.fixture
def folder(tmp_path):
    case = CASES / "matmul_gemm_all_attributes"
    shutil.copy(case / "model.onnx", tmp_path / "gemm.onnx")
    shutil.copy(case / "inputs.npz", tmp_path / "gemm.0.npz")
    return str(tmp_path)


def test_agreement_passes_right_results_and_fails_wrong_ones(folder, monkeypatch):
    assert agreement.main([folder, "--route", "numpy"]) == 0
    prepare = agreement.prepare
    monkeypatch.setattr(
        agreement, "prepare", lambda *args: lambda x: [y * 1.001 for y in prepare(*args)(x)]
    )
    assert agreement.main([folder, "--route", "numpy"]) == 1


def test_speed_prints_a_ratio(folder, capsys):
    options = ["--rounds", "1", "--threads", "1", "--parts", "speed", "--against", "onnxruntime"]
    assert speed.main([folder, *options]) == 0
    printed = capsys.readouterr().out
    assert "÷ ONNX Runtime" in printed
    assert re.search(r"\| geometric mean [| ]+\d+\.\d\d", printed)


@pytest.mark.parametrize("actual", [[np.nan, np.inf], [1.0, 2.0], [1.0]])
def test_a_stray_nan_a_lost_infinity_or_another_shape_never_agrees(actual):
    assert difference(np.array(actual), np.array([1.0, np.inf])) == np.inf


def test_serving_prints_a_ratio_for_each_tiny_model(folder, capsys):
    assert serving.main([folder, "gemm", "--rounds", "1", "--parts", "calls"]) == 0
    rows = re.findall(r"^\| ([^|]+) (?:\| [\d.,]+ ){3}\|$", capsys.readouterr().out, re.M)
    assert rows == ["one node", "small MLP", "small MLP, changing batch", "gemm"]
