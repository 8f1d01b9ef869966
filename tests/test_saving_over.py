"""A model that is in use keeps its weights when its files are written over in place."""

import os
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphwright as gw
from benchmarks.large import build
from graphwright.frontends.common.safetensors import read_safetensors
from graphwright.ir import mapped, snapshots
from graphwright.runtime.data import read_data
from tests.support.models import assert_matches, run_onnxruntime

WIDTH = 251
X = np.linspace(-1, 1, 2 * WIDTH, dtype=np.float32).reshape(2, WIDTH)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHWRIGHT_CACHE", str(tmp_path / "cache"))
    build(Path("outer.onnx"), 2 * 4 * WIDTH**2, layers=2)
    onnx.save(onnx.load("outer.onnx"), "inner.onnx")
    return run_onnxruntime(onnx.load("inner.onnx"), {"x": X})


def zero_every_file():
    """A file that was cut short would fail the same way, but by killing the test's process."""
    for path in Path().rglob("*"):
        if path.is_file():
            path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize("engine", ["numpy", "native"])
@pytest.mark.parametrize("source", ["inner.onnx", "outer.onnx", "ir", "pytorch", "numpy"])
def test_loaded_and_compiled_models(expected, source, engine):
    if not source.endswith(".onnx"):
        to, source = source, "out.gw" if source == "ir" else "out"
        gw.convert("inner.onnx", source, to, verify=False)
    graph, model = gw.load(source), gw.compile(gw.load(source), engine)
    zero_every_file()
    assert_matches([model(X)], expected)
    assert_matches([gw.compile(graph, "numpy")(X)], expected)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("to", ["pytorch", "numpy"])
def test_emitted_modules(expected, to, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(mapped, "LARGE_BYTES", 1 << 16)
    gw.convert("inner.onnx", "out", to, verify=False)
    code = runpy.run_path("out/model.py")
    model = code["load"]()
    zero_every_file()
    y = model(code["torch"].from_numpy(X)).detach().numpy() if to == "pytorch" else model(X)
    assert_matches([y], expected)


def test_files_of_arrays(tmp_path):
    from safetensors.numpy import save_file

    np.save(tmp_path / "x.npy", X)
    save_file({"x": X}, tmp_path / "x.safetensors")
    read = [read_data([f"x={tmp_path}/x.npy"]).arrays, read_safetensors(tmp_path / "x.safetensors")]
    for path in tmp_path.iterdir():
        os.truncate(path, 0)
    for arrays in read:
        np.testing.assert_array_equal(arrays["x"], X)


def test_a_file_that_changes_while_it_is_copied_is_refused(expected, monkeypatch):
    monkeypatch.setattr(snapshots, "_copy", lambda *_: os.truncate("inner.onnx", 100))
    with pytest.raises(gw.GraphwrightError, match="changed while it was being read"):
        gw.load("inner.onnx")


@pytest.mark.parametrize("lacking", ["copy_file_range", "room"])
def test_a_copy_is_made_on_a_poorer_system(expected, lacking, monkeypatch):
    if lacking == "room":
        full = shutil.disk_usage(tempfile.gettempdir())._replace(free=0)
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: full)
    else:
        monkeypatch.delattr(os, lacking)
    graph = gw.load("outer.onnx")
    zero_every_file()
    assert_matches([gw.compile(graph, "numpy")(X)], expected)
