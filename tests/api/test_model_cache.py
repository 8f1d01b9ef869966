"""A warm start: what it imports, and that its model is the same as a cold start's."""

import json
import os
import pickle
import subprocess
import sys
import time

import ml_dtypes
import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.runtime import toolchain
from graphwright.runtime.store import entries, keys
from graphwright.runtime.stored import StoredModel
from tests.support import darknet
from tests.support.models import parse

TEXT = """net (float[n, 4] x, float[m, k] w, float[n, 4] total) => (float[n, k] y, float[n, 4] sum)
    { y = MatMul (x, w)  sum = Add (x, total) }"""
STATE = {"sum": "total"}
X, W = np.arange(8, dtype=np.float32).reshape(2, 4), np.ones((4, 3), np.float32)
HEAVY = ("onnx", "ml_dtypes", "google", "jinja2", "rich", "torch", "tflite", "filelock", "networkx")
COMPILER = ("frontends", "ir.ops", "ir.passes", "emitters.c.program", "verification")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "folder", lambda: tmp_path / "store")
    monkeypatch.setattr(keys, "COARSEST_TICK_NS", 0)
    for name in ("scan_code", "running_code"):
        monkeypatch.setattr(keys, name, lambda: "one version")


@pytest.fixture
def path(tmp_path):
    onnx.save(parse(TEXT), tmp_path / "net.onnx")
    time.sleep(0.02)  # The store allows nothing for the ticks of the file system's clock.
    return tmp_path / "net.onnx"


def starts(path, **reading):
    cold, warm = (gw.compile(path, **reading) for _ in range(2))
    assert isinstance(warm._model, StoredModel) and not isinstance(cold._model, StoredModel)
    return cold, warm


def in_new_process(code):
    """The modules that ``code`` imports, with this test's store."""
    script = f"""
import json, pathlib, sys
import numpy as np
import graphwright as gw
from graphwright.runtime.store import entries, keys
entries.folder = lambda: pathlib.Path({str(entries.folder())!r})
keys.scan_code = keys.running_code = lambda: "one version"
try:
    {code}
except SystemExit as ending:
    assert not ending.code
print(json.dumps(list(sys.modules)))"""
    env = {**os.environ, "PYTHONPATH": os.path.dirname(os.path.dirname(gw.__file__))}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return set(json.loads(done.stdout.splitlines()[-1]))


@pytest.mark.parametrize("suffix", [".onnx", ".gw", ".tflite"])
def test_a_warm_start_imports_no_format_and_no_compiler(tmp_path, suffix):
    if suffix == ".tflite":
        pytest.importorskip("tflite")
    path = tmp_path / f"net{suffix}"
    gw.emit(gw.load(parse("net (float[2, 4] x) => (float[2, 4] y) { y = Add (x, x) }")), path)
    time.sleep(0.02)
    starts(path)
    modules = in_new_process(f"assert gw.compile({str(path)!r})(np.ones((2, 4), 'f')).sum() == 16")
    assert not modules & {*HEAVY, "subprocess", *(f"graphwright.{name}" for name in COMPILER)}


def test_a_warm_run_command_needs_the_ops_only_to_draw_inputs(path, tmp_path, cli):
    np.savez(tmp_path / "data.npz", x=X, w=W, total=X)
    cold, warm = (cli(f"run {path} --data {tmp_path}/data.npz") for _ in range(2))
    assert "'y' float32[2, 3] min 6, mean 14, max 22" in cold
    assert [x for x in cold.splitlines() if "ran" not in x] == [
        x for x in warm.splitlines() if "ran" not in x
    ]
    unused = {*HEAVY, *(f"graphwright.{name}" for name in COMPILER)}
    command = "import graphwright.cli; graphwright.cli.main({})".format
    modules = in_new_process(command(["run", str(path), "--data", str(tmp_path / "data.npz")]))
    assert not modules & unused
    assert not in_new_process(command(["run", str(path)])) & {*HEAVY, "graphwright.frontends"}


def test_a_warm_start_imports_ml_dtypes_for_a_model_that_has_them(tmp_path):
    path = tmp_path / "half.onnx"
    onnx.save(parse("net (float[2] x) => (bfloat16[2] y) { y = Cast <to = 16> (x) }"), path)
    time.sleep(0.02)
    assert starts(path)[1]([1, 2]).dtype == ml_dtypes.bfloat16
    modules = in_new_process(f"assert gw.compile({str(path)!r})([1, 2]).dtype.name == 'bfloat16'")
    assert "onnx" not in modules


@pytest.mark.parametrize(
    "inputs",
    [
        {"x": X},
        {"x": X, "w": W, "other": W},
        {"x": X.astype(np.int32), "w": W},
        {"x": X[0], "w": W},
        {"x": X, "w": W[:3]},
        {"x": X, "w": W, "total": X[:1]},
    ],
)
def test_bad_inputs_get_the_same_message_warm_and_cold(path, inputs):
    messages = []
    for model in starts(path, state=STATE):
        for _ in range(3):  # What has passed is remembered, and must not let these through.
            model.run({"x": X, "w": W, "total": X})
        with pytest.raises(gw.GraphwrightError) as caught:
            model.run(inputs)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert "the model cannot take" not in messages[0], "C found it, not the signature"


def test_a_warm_model_has_all_that_a_cold_one_has_once_its_file_is_gone(path):
    cold, warm = starts(path, state=STATE)
    path.unlink()
    assert (repr(warm), warm.engine, warm.fallbacks) == (repr(cold), "native", [])
    stream = warm.stream()
    for run in (stream.run, stream.run, pickle.loads(pickle.dumps(warm)).run):
        np.testing.assert_array_equal(run({"x": X, "w": W})["y"], X @ W)
    assert str(warm._graph) == str(cold._graph)
    assert warm._graph.files == [path]


def test_values_that_are_fixed_count(path):
    for value in (1.0, 2.0, np.full((4, 3), 3, np.float32), np.full((4, 3), 4, np.float32)):
        y, _ = gw.compile(path, shapes={"w": (4, 3)}, fix={"w": value})(X, X)
        np.testing.assert_array_equal(y, X @ (W * value))


def test_another_engine_does_not_take_the_stored_model(path):
    starts(path)
    assert gw.compile(path, "numpy").engine == "numpy"
    with pytest.raises(gw.GraphwrightError, match="threads must be"):
        gw.compile(path, threads=0)


def test_another_cpu_gets_a_library_of_its_own(path, monkeypatch):
    here, _ = starts(path)
    monkeypatch.setattr(toolchain, "_cpu", lambda: ["another"])
    there, warm = starts(path)
    assert warm._engine._library is there._engine._library is not here._engine._library


def test_a_link_that_leads_elsewhere_is_read_again(path, tmp_path):
    other, link = tmp_path / "other.onnx", tmp_path / "current.onnx"
    onnx.save(parse(TEXT.replace("Add", "Sub")), other)
    for target, expected in ((path, 2 * X), (other, 0 * X)):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        time.sleep(0.02)
        for model in starts(link):
            np.testing.assert_array_equal(model(X, W, X)[1], expected)


def test_relative_weights_are_those_of_the_working_directory(tmp_path, monkeypatch):
    for weight in (2, 5):
        (folder := tmp_path / str(weight)).mkdir()
        monkeypatch.chdir(folder)
        darknet.write("[net] width=1 height=1 channels=1 [conv] activation=linear", [0, weight])
        time.sleep(0.02)
        model = gw.compile(tmp_path / "2" / "net.cfg", weights="net.weights")
        assert model(np.ones((1, 1, 1, 1), np.float32)).item() == weight
