"""Verification meets each split of a tree, and so finds the smallest change to one."""

import numpy as np
import onnx
import pytest
from onnx import helper

import graphwright as gw
from graphwright.verification import trees
from tests.support.ensembles import model_of, regressor

SCALER = helper.make_node(
    "Scaler", ["x"], ["scaled"], domain="ai.onnx.ml", offset=[0.1] * 4, scale=[1.0, -2.0, 0.5, 1.0]
)
MIXER = helper.make_node("MatMul", ["x", "mix"], ["mixed"])


def ensemble():
    return regressor(5, trees=3, depth=4, modes=["BRANCH_LEQ"], grid=np.linspace(20, 30, 997))


def verdict_on(folder, change=lambda _: None, **options):
    kind, attrs = ensemble()
    onnx.save(model_of((kind, attrs), **options), folder / "a.onnx")
    change(attrs)
    onnx.save(model_of((kind, attrs), **options), folder / "b.onnx")
    return gw.verify(folder / "a.onnx", folder / "b.onnx")


def next_float(attrs):
    attrs["nodes_values"][1] = float(
        np.nextafter(np.float32(attrs["nodes_values"][1]), np.float32(99))
    )


def strict(attrs):
    attrs["nodes_modes"][1] = "BRANCH_LT"


def other_leaf(attrs):
    attrs["target_weights"][0] += 0.01


def other_way_for_nan(attrs):
    attrs["nodes_missing_value_tracks_true"][0] ^= 1


@pytest.mark.parametrize("before", [[], [SCALER]], ids=["direct", "scaled"])
@pytest.mark.parametrize("change", [next_float, strict, other_leaf, other_way_for_nan])
def test_a_changed_tree_is_a_mismatch(tmp_path, change, before):
    with pytest.raises(gw.MismatchError):
        verdict_on(tmp_path, change, before=before)


@pytest.mark.parametrize("options", [{}, {"before": [SCALER]}, {"batch": 50}])
def test_equal_trees_are_verified_with_what_was_reached(tmp_path, options):
    verdict = verdict_on(tmp_path, **options)
    assert verdict.status == "verified"
    assert "splits on and beside their thresholds and with NaN" in str(verdict)


def test_features_that_cannot_be_steered_leave_a_gap(tmp_path):
    constants = {"mix": np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)}
    verdict = verdict_on(tmp_path, before=[MIXER], constants=constants)
    assert verdict.status == "partly verified"
    assert "cannot be chosen to give their features" in str(verdict)


def test_splits_past_the_budget_leave_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_BUDGET", 1000)
    verdict = verdict_on(tmp_path)
    assert verdict.status == "partly verified"
    assert "would take too long" in str(verdict)
