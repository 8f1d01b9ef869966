"""Drawn inputs reach the whole model, and what they miss is in the verdict."""

import numpy as np
import pytest

import graphwright as gw
from graphwright.emitters import onnx as onnx_target
from tests.verification.models import model, normal

BRANCH = """
y = If (test) <
    then_branch = a () => (float[] p) { p = %s (x, x) },
    else_branch = b () => (float[] q) { q = Neg (x) }>
"""
ON_SIZE = "sizes = Shape (x) n = Gather (sizes, one) test = %s (n, limit)"
TESTS = {
    "a sample rate": ("int64 rate", "int64 low = {8000}", "test = Equal (rate, low)"),
    "a flag": ("bool test", "int64 unused = {0}", ""),
    "a long input": ("", "int64 one = {1}, int64 limit = {512}", ON_SIZE % "Greater"),
    "one item": ("", "int64 one = {1}, int64 limit = {1}", ON_SIZE % "Equal"),
    "one length": ("", "int64 one = {1}, int64 limit = {300}", ON_SIZE % "Equal"),
    "a loud input": (
        "",
        "float limit = {50}",
        "e = Abs (x) m = ReduceMean <keepdims = 0> (e) test = Greater (m, limit)",
    ),
    "a negative input": (
        "",
        "float limit = {0}",
        "m = ReduceMax <keepdims = 0> (x) test = Less (m, limit)",
    ),
}


def branching(op, inputs, constants, test):
    inputs = ", ".join(filter(None, ["float[batch, n] x", inputs]))
    return model(f"g ({inputs}) => (float[] y) <{constants}> {{ {test} {BRANCH % op} }}")


@pytest.mark.parametrize("name", TESTS)
def test_each_side_of_a_branch_is_tried(name):
    right, wrong = (branching(op, *TESTS[name]) for op in ("Add", "Sub"))
    verdict = gw.verify(right, right)
    assert verdict.status == "verified"
    assert "reached all of it: 2 branches" in str(verdict)
    with pytest.raises(gw.MismatchError):
        gw.verify(right, wrong)


def test_other_sizes_are_tried_beside_the_data():
    right, wrong = (branching(op, *TESTS["a long input"]) for op in ("Add", "Sub"))
    with pytest.raises(gw.MismatchError, match="n=513"):
        gw.verify(right, wrong, data={"x": normal(2, 5)})


HIDDEN = (
    "",
    "float key = {12345.678}",
    "m = ReduceSum <keepdims = 0> (x) s = Mul (m, m) test = Equal (s, key)",
)


def test_a_branch_that_no_input_takes_is_forced():
    right, wrong = (branching(op, *HIDDEN) for op in ("Add", "Sub"))
    verdict = gw.verify(right, right)
    assert verdict.status == "self-check passed"
    assert "no input reached the then branch of If" in str(verdict)
    with pytest.raises(gw.GraphwrightError, match="they differ in the then branch"):
        gw.verify(right, wrong)


def test_a_conversion_is_not_verified_with_a_fault_in_such_a_branch(tmp_path, monkeypatch):
    lower, wrong = onnx_target.lower, gw.load(branching("Sub", *HIDDEN))
    monkeypatch.setattr(onnx_target, "lower", lambda _, options: lower(wrong, options))
    verdict = gw.convert(branching("Add", *HIDDEN), tmp_path / "out.onnx")
    assert verdict.status == "not verified"
    assert "then branch" in str(verdict)


def test_a_weight_that_never_shows_is_named(tmp_path):
    text = """g (float[n, 4] x) => (float[] y) <float low = {-1e9}> {
        a = MatMul (x, hidden) b = Add (a, low) c = Relu (b) y = Add (c, x) }"""
    verdict = gw.convert(model(text, hidden=normal(4, 4)), tmp_path / "out.onnx")
    assert verdict.status == "partly verified"
    assert "'hidden'" in str(verdict)


@pytest.mark.parametrize("trips", [0, 1, 9])
def test_loops_run_for_no_one_and_many_rounds(trips):
    text = """g (float[2] x, int64 count) => (float[] y) <int64 odd = {%d}> {
        total = Loop (count, , x) <body = b (int64 i, bool on, float[2] s) => (bool o, float[2] t) {
            o = Identity (on) t = Add (s, x) }>
        square = Mul (count, count) hit = Equal (square, odd) y = Where (hit, %s, total) }"""
    with pytest.raises(gw.MismatchError):
        gw.verify(model(text % (trips**2, "total")), model(text % (trips**2, "big"), big=normal(2)))


def test_ids_hold_the_padding_token():
    text = """g (int64[batch, n] ids) => (float[] y) <int64 pad = {7}, int64[1] last = {2}> {
        e = Gather (table, ids) is_pad = Equal (ids, pad) f = Cast <to = 1> (is_pad)
        w = Unsqueeze (f, last) y = %s (e, w) }"""
    with pytest.raises(gw.MismatchError):
        gw.verify(*(model(text % op, table=normal(50_000, 4)) for op in ("Add", "Sub")))


def test_a_row_that_no_input_looks_up_is_compared_directly():
    text = "g (int64[2] ids) => (float[] y) { y = Gather (table, ids) }"
    table = normal(50_000, 4)
    edited = table.copy()
    edited[31_337] = 0
    with pytest.raises(gw.GraphwrightError, match="4 of 200,000 items of a weight differ"):
        gw.verify(model(text, table=table), model(text, table=edited))


def test_no_row_of_a_mask_is_wholly_hidden(tmp_path):
    text = """g (float[batch, n] x, bool[batch, n] hide) => (float[] y) {
        masked = Where (hide, lowest, x) y = Softmax (masked) }"""
    verdict = gw.convert(model(text, lowest=np.array(-np.inf, np.float32)), tmp_path / "out.onnx")
    assert verdict.status == "verified"
    assert "NaN" not in str(verdict)


def test_the_report_states_limits_on_sizes():
    text = """g (float[batch, n] x) => (float[] y) <int64[1] zero = {0}> {
        n = Shape <start = 1> (x) part = Slice (places, zero, n) y = Add (x, part) }"""
    limited = model(text, places=normal(40))
    assert "it holds for n <= 40" in str(gw.verify(limited, limited))
    assert "it holds for x [2, 8] only" in str(gw.verify(limited, limited, shapes={"x": (2, 8)}))


def test_a_graph_is_converted_and_verified(tmp_path):
    source = model("g (float[n, 4] x) => (float[] y) { y = MatMul (x, w) }", w=normal(4, 4))
    graph = gw.load(source)
    assert gw.convert(graph, tmp_path / "out.onnx").status == "self-check passed"
    assert gw.verify(source, graph).status == "self-check passed"
    with pytest.raises(gw.MismatchError):
        gw.verify(graph, model("g (float[n, 4] x) => (float[] y) { y = Relu (x) }"))


def test_a_size_that_only_the_target_refuses_is_named(tmp_path):
    source = model("g (float[batch, 1, 3] x) => (float[] y) { a = Relu (x) y = Squeeze (a) }")
    verdict = gw.convert(source, tmp_path / "out", "c")
    assert verdict.status == "partly verified"
    assert "squeeze needs batch != 1" in str(verdict)


def test_a_setting_without_effect_may_differ():
    text = """g (float[n, 2, 3] x) => (float[] y) <float[2] w = {1, 2}> {
        y = BatchNormalization <momentum = %s> (x, w, w, w, w) }"""
    assert gw.verify(model(text % 0.9), model(text % 0.99)).status == "verified"
