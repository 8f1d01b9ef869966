"""``--fix`` and ``--state``, and how each target keeps the state."""

import json
import warnings

import numpy as np
import onnx
import onnx.parser
import pytest
from click.testing import CliRunner

import graphwright as gw
from graphwright.cli import graphwright as commands
from graphwright.errors import InputError, ModelError
from graphwright.ir import check
from graphwright.ir.state import State, from_json, to_json

CELL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
cell (float[?, 2] h, float[batch, 2] x, int64 rate, float[batch, 2] gain)
=> (float[?, 2] g, float[?, 2] y) <int64 fast = {16}> {
    is_fast = Equal (rate, fast)
    step = If (is_fast) <
        then_branch = a () => (float[?, 2] p) { p = Mul (x, gain) },
        else_branch = b () => (float[?, 2] q) { q = Neg (x) }>
    g = Add (h, step)
    loud = Add (g, g)
    y = Neg (loud)
}""")
OPTIONS = {"fix": {"rate": 16, "gain": 3}, "state": {"g": "h"}}
X = np.float32([[1, 2], [3, 4], [5, 6]])


def streamed(source, name="y"):
    stream = gw.compile(source, "numpy").stream()
    return [stream.run({"x": X})[name] for _ in range(2)]


def with_first(first):
    graph = gw.load(CELL, **OPTIONS)
    graph.state = [State("g", "h", np.float32(first))]
    return graph


def test_a_branch_folds_and_state_comes_last():
    graph = gw.load(CELL, **OPTIONS)
    check(graph)
    assert "If" not in {node.kind for node in graph.walk()}
    assert ([x.name for x in graph.inputs], graph.output_names) == (["x", "h"], ["y", "g"])
    np.testing.assert_array_equal(streamed(graph), [-6 * X, -12 * X])


def test_an_array_fixes_the_sizes_that_it_shares():
    graph = gw.load(CELL, fix={"rate": 16, "gain": X}, state={"g": "h"})
    assert [x.shape for x in graph.inputs] == [(3, 2), (3, 2)]
    np.testing.assert_array_equal(streamed(graph)[1], -4 * X * X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"sr": 1}}, "no input 'sr'. Its inputs are 'h', 'x'"),
        ({"fix": {"rate": 1.5}}, "'rate' must be int64, not float64"),
        ({"fix": {"rate": "fast"}}, "'rate' must be int64, not the text 'fast'"),
        ({"fix": {"gain": [1, 2, 3]}}, r"takes a float32\[.*, 2\] or one number, not \[3\]"),
        ({"fix": {"h": 0}}, "one number cannot fill 'h'"),
        ({"state": {"h": "g"}}, "no output 'h'. Its outputs are 'g', 'y'"),
        ({"state": {"g": "rate"}}, r"'rate' takes a int64\[\]"),
        ({"state": {"g": "h", "y": "h"}}, "'h' is in two pairs"),
        ({"state": ["g", "h"]}, "must be a dict"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        gw.load(CELL, **options)


def test_the_source_is_verified_in_its_own_framework_as_a_stream(tmp_path):
    verdict = gw.convert(CELL, tmp_path / "m.onnx", **OPTIONS)
    assert verdict.status == "verified"
    assert "the source in ONNX Runtime" in str(verdict)
    assert "a stream of 4 calls" in str(verdict)
    assert gw.verify(CELL, tmp_path / "m.onnx", data={"x": X}, **OPTIONS).status == "verified"


@pytest.mark.parametrize("target", ["ir", "onnx", "onnx-python", "pytorch", "numpy"])
def test_state_survives_a_round_trip_and_a_cut(target, tmp_path):
    dest = tmp_path / {"ir": "m.gw", "onnx": "m.onnx"}.get(target, "m")
    assert "a stream of 4 calls" in str(gw.convert(with_first([[1, 2]]), dest, target))
    np.testing.assert_array_equal(streamed(dest), [-6 * X - [2, 4], -12 * X - [2, 4]])
    assert gw.load(dest, outputs=["y"]).output_names == ["y", "g"]
    assert gw.load(dest, fix={"h": 0}).state == []


@pytest.mark.parametrize("dest", ["m.gw", "m.onnx"])
def test_a_cut_keeps_the_state_that_it_reads(dest, tmp_path):
    gw.emit(with_first([[1, 2]]), tmp_path / dest)
    head = gw.load(tmp_path / dest, outputs=["loud"])
    np.testing.assert_array_equal(streamed(head, "loud")[1], 12 * X + [2, 4])
    with warnings.catch_warnings(action="ignore"):  # The cut loses a check of the batch.
        assert gw.load(tmp_path / dest, inputs=["loud"], outputs=["y"]).state == []


@pytest.mark.parametrize(
    ("target", "file"),
    [("pytorch", "model.py"), ("numpy", "model.py"), ("c", "model.h"), ("torchsharp", "Model.cs")],
)
def test_emitted_source_tells_of_the_state(target, file, tmp_path):
    gw.emit(with_first([[1, -np.inf]]), tmp_path, target)
    assert "g -> h, which starts as in state.json" in (tmp_path / file).read_text()
    first = {"dtype": "float32", "shape": [1, 2], "items": [1, "-inf"]}
    record = json.loads((tmp_path / "state.json").read_text())
    assert record == [{"output": "g", "input": "h", "first": first}]


def test_the_state_of_a_model_that_was_written_over_is_gone(tmp_path):
    gw.emit(gw.load(CELL, **OPTIONS), tmp_path, "numpy")
    gw.emit(gw.load(CELL, fix=OPTIONS["fix"]), tmp_path, "numpy")
    assert gw.load(tmp_path).state == []


@pytest.mark.parametrize("dtype", ["bool", "uint64", "bfloat16", "float32", "complex64"])
def test_first_values_are_recorded_exactly(dtype):
    first = np.array([[0.1, 2**63 + 2**11]]).astype(dtype)
    ((_, _, again),) = from_json(to_json([State("a", "b", first)]), "")
    assert (again.dtype, again.shape, again.tobytes()) == (dtype, (1, 2), first.tobytes())


def test_only_a_graph_with_state_needs_a_newer_reader(tmp_path):
    gw.emit(gw.load(CELL), tmp_path / "plain.gw")
    gw.emit(gw.load(CELL, **OPTIONS), tmp_path / "state.gw")
    assert [(tmp_path / name).read_bytes()[8] for name in ("plain.gw", "state.gw")] == [1, 2]


def test_other_first_values_are_a_mismatch(tmp_path):
    gw.emit(with_first([[1, 2]]), tmp_path / "m.onnx")
    with pytest.raises(gw.MismatchError, match="'h' starts from other values"):
        gw.verify(with_first([[1, 3]]), tmp_path / "m.onnx")
    bare = onnx.load(tmp_path / "m.onnx")
    del bare.metadata_props[:]
    assert gw.verify(tmp_path / "m.onnx", bare).status == "partly verified"


def test_a_target_that_loses_the_state_is_a_mismatch(tmp_path, monkeypatch):
    monkeypatch.setattr("graphwright.ir.state.to_json", lambda state: "[]")
    with pytest.raises(gw.MismatchError, match="only in the source is 'g' the next call's 'h'"):
        gw.convert(CELL, tmp_path / "m.onnx", **OPTIONS)


@pytest.mark.parametrize("text", ["{", "[1]", '[{"output": "g", "input": "nothing"}]'])
def test_a_damaged_record_is_refused(text, tmp_path):
    gw.emit(gw.load(CELL, **OPTIONS), tmp_path, "numpy")
    (tmp_path / "state.json").write_text(text)
    with pytest.raises(ModelError, match=r"state\.json is damaged|no input 'nothing'"):
        gw.load(tmp_path)


def test_the_commands_take_both_options(tmp_path):
    onnx.save(CELL, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    common = [str(tmp_path / "m.onnx"), "--fix", "rate=16", "--fix", "gain=0.5", "--state", "g=h"]
    common += ["--data", str(tmp_path / "x.npy")]
    assert "g -> h  starts as zeros" in CliRunner().invoke(commands, ["inspect", *common]).output
    out = tmp_path / "out.npz"
    CliRunner().invoke(commands, ["run", *common, "--engine", "numpy", "-o", str(out)])
    np.testing.assert_array_equal(np.load(out)["y"], -X)
