"""Real conversions in child processes, which are killed or starved at every step."""

import itertools
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import graphwright as gw
from graphwright.cli import main
from graphwright.emitters.onnx import storage
from graphwright.outputs.staging import Destination, staged

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

CHANGES = {"os.mkdir", "os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.chmod"}
X = np.ones((1, 8), np.float32)


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """Each multiplies by a matrix of one number. The wide ones need external data."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", 4096)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    widths = {"small1": 2, "small2": 3, "wide1": 200, "wide2": 300}
    for name, width in widths.items():
        model = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["" : 21]>'
            f"net (float[1, 8] x) => (float[1, {width}] y) {{ y = MatMul (x, w) }}"
        )
        weight = np.full((8, width), width, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
        onnx.save(model, f"{name}.onnx")


def convert(name, dest):
    gw.convert(f"{name}.onnx", dest, verify=False)


def in_child(name, dest, prepare):
    """The exit status of the command, or minus the signal that ended it."""
    if not (child := os.fork()):
        try:
            prepare()
            main(["convert", f"{name}.onnx", "-o", dest, "--no-verify"])
        except SystemExit as stop:
            os._exit(stop.code)
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def kill_at(step):
    """Have the process kill itself before one of its changes to the file system."""
    steps = itertools.count()

    def hook(event, arguments):
        is_change = event in CHANGES or (event == "open" and arguments[2] & os.O_CREAT)
        if is_change and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda: sys.addaudithook(hook)


def visible(folder="home"):
    """The bytes of each file that a reader finds, outside the work folders."""
    paths = (path for path in Path(folder).rglob("*") if ".graphwright-work" not in str(path))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def start_with(old, dest):
    os.mkdir("home")
    if old:
        convert(old, dest)
    notes = Path(dest if os.path.isdir(dest) else "home", "notes.txt")
    notes.write_text("mine")


def assert_tidy():
    assert not [p for p in Path("home").rglob("*") if p.is_symlink() or "-work" in p.name]


@pytest.mark.parametrize(
    ("old", "new", "dest"),
    [
        (None, "small2", "home/out"),
        ("small1", "small2", "home/out"),
        ("small1", "small2", "home/out.onnx"),
        ("wide1", "wide2", "home/out.onnx"),
        ("wide1", "small2", "home/out.onnx"),
    ],
)
def test_a_kill_leaves_the_old_output_or_the_new(old, new, dest):
    start_with(old, dest)
    before = visible()
    shutil.copytree("home", "saved")
    convert(new, dest)
    after, found = visible(), []
    for step in itertools.count():
        shutil.rmtree("home")
        shutil.copytree("saved", "home")
        status = in_child(new, dest, kill_at(step))
        if status == 0:
            break
        assert status == -signal.SIGKILL
        found.append([before, after].index(visible()))
        if dest.endswith(".onnx") and os.path.exists(dest):
            (y,) = onnxruntime.InferenceSession(dest).run(None, {"x": X})
            assert (y == 8 * y.size).all()
        convert(new, dest)
        assert visible() == after
        assert_tidy()
    assert found == sorted(found) and set(found) == {0, 1}


def test_sigterm_clears_what_was_half_written():
    start_with("small1", "home/out")
    before = visible()

    def stop_at_the_weights():
        def hook(event, arguments):
            if event == "open" and str(arguments[0]).endswith("new/model.safetensors"):
                os.kill(os.getpid(), signal.SIGTERM)

        sys.addaudithook(hook)

    assert in_child("wide2", "home/out", stop_at_the_weights) == 2
    assert visible() == before
    assert_tidy()


@pytest.mark.parametrize("dest", ["home/out", "home/out.onnx"])
def test_running_out_of_room_leaves_the_old_output(dest, capfd):
    start_with("wide1", dest)
    before = visible()

    def run_out_while_writing(event, arguments):
        if event in ("open", "os.mkdir") and "home/" in str(arguments[0]):
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    assert in_child("wide2", dest, lambda: sys.addaudithook(run_out_while_writing)) == 2
    assert f"cannot write {dest}: File too large" in capfd.readouterr().err
    assert visible() == before
    assert_tidy()


@pytest.mark.parametrize("dest", ["out", "out.onnx"])
def test_another_process_is_refused_while_one_writes(dest, capfd):
    with staged(Destination(Path(dest), is_folder=dest == "out")) as stage:
        assert in_child("small1", dest, lambda: None) == 2
        assert stage.path.parent.is_dir()
    assert "another process is writing" in capfd.readouterr().err


def test_a_worker_that_outlives_a_killed_conversion_does_not_block_the_next():
    (hold, release), (started, start) = os.pipe(), os.pipe()

    def die_while_verifying():
        with staged(Destination(Path("out.onnx"), is_folder=False)):
            if not os.fork():
                os.close(release)
                os.write(start, b".")
                os._exit(len(os.read(hold, 1)))
            os.read(started, 1)
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        assert in_child("small1", "out.onnx", die_while_verifying) == -signal.SIGKILL
        convert("small1", "out.onnx")
    finally:
        for descriptor in (hold, release, started, start):
            os.close(descriptor)


def test_a_folder_that_is_filled_meanwhile_is_left_alone():
    def fill(step):
        if step.startswith("Writing"):
            os.mkdir("out")
            Path("out/notes.txt").write_text("mine")

    with pytest.raises(gw.GraphwrightError, match="not empty"):
        gw.convert("small1.onnx", "out", verify=False, progress=fill)
    assert visible("out") == {"notes.txt": b"mine"}


def test_external_data_is_removed_only_with_the_model_that_it_was_written_for():
    convert("wide1", "out.onnx")
    convert("small1", "out.onnx")
    assert not os.path.exists("out.onnx.data")

    Path("out.onnx.data").write_text("mine")
    convert("small2", "out.onnx")
    with pytest.raises(gw.GraphwrightError, match=r"overwrite \S*out.onnx.data: edited"):
        convert("wide1", "out.onnx")
    assert Path("out.onnx.data").read_text() == "mine"


def test_a_renamed_model_keeps_its_external_data():
    convert("wide1", "out.onnx")
    os.rename("out.onnx", "renamed.onnx")
    with pytest.raises(gw.GraphwrightError, match="will not overwrite"):
        convert("wide2", "out.onnx")
    convert("small1", "out.onnx")
    assert (gw.compile("renamed.onnx", "numpy")(X) == 1600).all()


def test_edited_external_data_is_not_replaced():
    convert("wide1", "out.onnx")
    with open("out.onnx.data", "r+b") as file:
        file.write(b"edit")
    for name in ("wide2", "small1"):
        with pytest.raises(gw.GraphwrightError, match="will not overwrite"):
            convert(name, "out.onnx")
