"""Nothing of the user's is lost, whatever happens during a conversion."""

import itertools
import os
import shutil
from pathlib import Path

import onnx
import pytest

import graphwright as gw
from graphwright.outputs.staging import Destination, staged


@pytest.mark.parametrize(("dest", "file"), [("out", "out/model.py"), ("out.onnx", "out.onnx")])
def test_only_untouched_output_is_replaced(cli, net, dest, file):
    cli(f"convert net.onnx --no-verify -o {dest}")
    first = Path(file).read_bytes()
    cli(f"convert net.onnx --no-verify -o {dest} --output scaled")
    assert Path(file).read_bytes() != first

    edited = Path(file).read_bytes().replace(b"scaled", b"SCALED")
    Path(file).write_bytes(edited)
    assert "--force" in cli(f"convert net.onnx --no-verify -o {dest}", status=2)
    with pytest.raises(gw.GraphwrightError, match="will not overwrite"):
        gw.emit(gw.load("net.onnx"), dest)
    assert Path(file).read_bytes() == edited

    cli(f"convert net.onnx --no-verify -o {dest} --force")
    assert Path(file).read_bytes() == first
    assert not list(Path().rglob(".graphwright-work*"))


def test_other_files_survive_in_the_working_directory(cli, net):
    before = set(os.listdir())
    for _ in range(2):
        cli("convert net.onnx -o . --force")
    assert set(os.listdir()) - before == {"model.py", "model.safetensors", ".graphwright.json"}
    assert before < set(os.listdir())


def test_inputs_are_never_overwritten(cli, net):
    os.symlink("net.onnx", "link.onnx")
    model = onnx.load("net.onnx")
    weight = model.graph.initializer[0]
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name))
    onnx.save(model, "split.onnx", save_as_external_data=True, location="w.onnx", size_threshold=0)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line in (
        "convert net.onnx -o net.onnx",
        "convert net.onnx -o link.onnx",
        "convert split.onnx -o w.onnx",
        "run net.onnx --engine numpy --data in.npz -o in.npz",
    ):
        assert "would destroy an input" in cli(line, "--force", status=2)
    with pytest.raises(gw.GraphwrightError, match="would destroy an input"):
        gw.emit(gw.load("net.onnx"), "net.onnx", force=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_destination_of_the_wrong_kind_is_refused(cli, net):
    os.mkdir("folder.onnx")
    Path("file").write_text("mine")
    assert "not a plain file" in cli("convert net.onnx -o folder.onnx --force", status=2)
    assert "not a folder" in cli("convert net.onnx -o file --force", status=2)
    assert "cannot write" in cli("convert net.onnx -o file/below", status=2)
    assert "writes a folder" in cli("convert net.onnx -o model.py", status=2)


def write(folder, text):
    with staged(Destination(folder, is_folder=True)) as stage:
        for name in "ab":
            (stage.path / name).write_text(text)
        stage.finish()
        stage.commit()


def test_a_kill_at_any_rename_leaves_a_whole_folder(tmp_path, monkeypatch):
    folder, snapshots = tmp_path / "out", []
    write(folder, "old")
    (folder / "notes").write_text("mine")
    rename, serials = Path.replace, itertools.count()

    def snapshot_then_rename(path, target):
        snapshots.append(shutil.copytree(folder, tmp_path / str(next(serials)), symlinks=True))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", snapshot_then_rename)
        write(folder, "new")

    states = {tuple((left / name).read_text() for name in "ab") for left in snapshots}
    assert states == {("old", "old"), ("new", "new")}
    for left in snapshots:
        write(left, "next")
        assert sorted(os.listdir(left)) == [".graphwright.json", "a", "b", "notes"]
        assert (left / "a").read_text() == "next"
        assert not any(path.is_symlink() for path in left.iterdir())


def test_an_edit_during_the_conversion_is_kept(tmp_path):
    write(tmp_path, "old")
    with staged(Destination(tmp_path, is_folder=True)) as stage:
        (stage.path / "a").write_text("new")
        stage.finish()
        (tmp_path / "a").write_text("edited")
        with pytest.raises(gw.GraphwrightError, match="will not overwrite"):
            stage.commit()
    assert (tmp_path / "a").read_text() == "edited"


def test_a_second_writer_is_refused(tmp_path):
    with staged(Destination(tmp_path, is_folder=True)) as stage:
        with pytest.raises(gw.GraphwrightError, match="another process"):
            write(tmp_path, "second")
        assert stage.path.is_dir()
