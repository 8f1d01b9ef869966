"""A file that is not what its name says gets a message with the cause, and DEST stays as it was."""

import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from safetensors.numpy import save as safetensors_bytes

import graphwright as gw

TESTS = Path(__file__).parents[1]
KERAS = TESTS / "frontends" / "keras" / "fixtures"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
MODULE = "from torch import nn\n\ndef make():\n    return nn.Linear(4, 2)\n"
SOURCES = {
    **{name: name for name in ("m.onnx", "m.onnxtxt", "m.gw", "m.keras", "m.h5", "m.pt2")},
    "w.pt": "module.py:make --tracer own --shape input=2,4 --weights w.pt",
    "emitted/model.safetensors": "emitted",
}


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.fixture(params=SOURCES)
def file(request, net):
    """The place of one kind of file, with all that its source needs besides."""
    Path("module.py").write_text(MODULE)
    if request.param.startswith("emitted"):
        gw.emit(gw.load("net.onnx"), "emitted")
        os.remove(request.param)
    return Path(request.param)


def test_what_is_no_model_of_any_kind(file, refused):
    source = SOURCES[str(file)]
    refused(source, f"{file.name} does not exist")
    for content, cause in [
        (b"", f"{file.name} is empty"),
        (POINTER, f"{file.name} is a Git LFS pointer"),
        (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "seems to be a web page"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "seems to be an image"),
    ]:
        file.write_bytes(content)
        refused(source, cause)
    file.unlink()
    os.mkfifo(file)
    refused(source, "it is a pipe")
    file.unlink()
    file.symlink_to(file.name)
    refused(source, "cannot read")
    file.unlink()
    file.mkdir()
    refused(source, "it is a folder")


def test_half_a_file(file, refused):
    whole = {
        ".onnx": Path("net.onnx").read_bytes(),
        ".onnxtxt": onnx.printer.to_text(onnx.load("net.onnx")).encode(),
        ".gw": (TESTS / "data" / "gw" / "version1.gw").read_bytes(),
        ".keras": (KERAS / "unet.k3.keras").read_bytes(),
        ".h5": (KERAS / "unet.k3.h5").read_bytes(),
        ".pt2": zipped({"m/models/model.json": "{}"}),
        ".pt": zipped({"w/data.pkl": "."}),
        ".safetensors": safetensors_bytes({"w": np.ones(400, np.float32)}),
    }[file.suffix]
    file.write_bytes(whole[: len(whole) // 2])
    refused(SOURCES[str(file)], f"{file.name} is (truncated|damaged|not a whole|not a model in)")


@pytest.mark.parametrize("name", ["m.onnx", "m.onnxtxt", "m.gw", "m.keras"])
def test_an_archive_of_another_kind(name, net, refused):
    Path(name).write_bytes(zipped({"archive/data.pkl": "."}))
    refused(name, "seems to be a PyTorch checkpoint")
    Path(name).write_bytes(zipped({"notes.txt": "."}))
    refused(name, "seems to be a zip archive")


@pytest.mark.parametrize("name", ["m.onnx", "m.gw", "m.zip"])
def test_a_keras_file_under_another_suffix(name, net, refused):
    shutil.copy(KERAS / "unet.k3.keras", name)
    refused(name, "a Keras model, its name must end in .keras")


@pytest.mark.parametrize("name", ["m.keras", "m.pt2", "w.pt"])
def test_a_zip_bomb(name, net, refused, monkeypatch):
    monkeypatch.setattr("graphwright.files.FREE_EXPANSION", 1 << 20)
    Path("module.py").write_text(MODULE)
    Path(name).write_bytes(zipped({"config.json": bytes(2 << 20)}, zipfile.ZIP_DEFLATED))
    refused(SOURCES[name], "would unpack to 2,097,152 bytes")


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("gone", "gone does not exist"),
        ("pointer", "pointer is a Git LFS pointer"),
        ("short", "too few"),
        ("pipe", "it is a pipe"),
        ("../w.bin", "outside"),
        ("{}/w.bin", "outside"),
        ("link", "outside"),
    ],
)
def test_bad_external_data(location, cause, net, refused, tmp_path):
    os.mkdir("a")
    Path("w.bin").write_bytes(bytes(16))
    Path("a/pointer").write_bytes(POINTER)
    Path("a/short").write_bytes(bytes(15))
    Path("a/link").symlink_to("../w.bin")
    os.mkfifo("a/pipe")
    model = onnx.load("net.onnx")
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = weight.EXTERNAL
    weight.external_data.add(key="location", value=location.format(tmp_path))
    Path("a/m.onnx").write_bytes(model.SerializeToString())
    refused("a/m.onnx", cause)


def test_an_hdf5_dataset_of_an_absurd_size(net, refused):
    shutil.copy(KERAS / "unet.k3.h5", "m.h5")
    with h5py.File("m.h5", "r+") as file:
        file.create_dataset("model_weights/huge", (1 << 20, 1 << 20), "f4", chunks=True)
    refused("m.h5", "dataset 'model_weights/huge', would unpack to")


def layer(name, source):
    tensor = {"class_name": "__keras_tensor__", "config": {"keras_history": [source, 0, 0]}}
    spec = {"module": "keras.layers", "class_name": "ReLU", "config": {"name": name}}
    return spec | {"inbound_nodes": [{"args": [tensor], "kwargs": {}}]}


def functional(*layers, shape=(None, 4), inputs=1, outputs=1):
    config = {"name": "x", "batch_shape": shape}
    start = {"class_name": "InputLayer", "config": config, "inbound_nodes": []}
    ports = {"input_layers": [["x", 0, 0]] * inputs, "output_layers": [["y", 0, 0]] * outputs}
    return {"class_name": "Functional", "config": {"layers": [start, *layers], **ports}}


def nested(depth, calls=1):
    if not depth:
        return functional(layer("y", "x"))
    nodes = layer("y", "x")["inbound_nodes"] * calls
    return functional(nested(depth - 1, calls) | {"name": "y", "inbound_nodes": nodes})


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (functional(layer("a", "y"), layer("y", "a")), "has a cycle"),
        (functional(layer("y", "ghost")), "reads 'ghost'"),
        (functional(layer("y", "x"), layer("y", "x")), "'y' is defined twice"),
        (functional(layer("y", "x"), shape=(None, -4)), "cannot have the shape"),
        (functional(layer("y", "x"), shape=(None, 1 << 40)), "input 'x' .* too large"),
        (functional(layer("y", "x"), inputs=2), "'x' is listed twice"),
        (functional(layer("y", "x"), outputs=0), "has no outputs"),
        (nested(20), "nested more than 16 deep"),
        (nested(12, calls=9), "calls more than 1,000,000 layers"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda item: item[:20] if isinstance(item, str) else "",
)
def test_bad_keras_models(config, cause, net, refused):
    with h5py.File("m.h5", "w") as file:
        file.create_group("model_weights")
        file.attrs["keras_version"] = "3.5.0"
        file.attrs["model_config"] = config if isinstance(config, str) else json.dumps(config)
    refused("m.h5", cause)


@pytest.mark.parametrize("stem", ["MY mödel", os.fsdecode(b"caf\xe9")], ids=["accent", "bytes"])
def test_ordinary_names_just_work(stem, cli, net):
    os.mkdir(stem)
    text = onnx.printer.to_text(onnx.load("net.onnx"))
    Path(stem, f"{stem}.ONNXTXT").write_text(text, "utf-8-sig", newline="\r\n")
    shutil.copy("net.onnx", f"{stem}/{stem}.ONNX")
    shutil.copy(KERAS / "sequential.k3.h5", f"{stem}/{stem}.H5")
    shutil.copy(KERAS / "sequential.k3.keras", f"{stem}/{stem}.KERAS")
    for source, dest in [
        ("ONNX", "A.ONNX"),
        ("ONNXTXT", "B.onnx"),
        ("ONNX", "torch"),
        ("ONNX", "GW"),
        ("GW", "C.onnx"),
        ("H5", "D.onnx"),
        ("KERAS", "E.onnx"),
    ]:
        printed = cli("convert", f"{stem}/{stem}.{source}", "-o", f"{stem}/{stem}.{dest}")
        is_proved = source.startswith("ONNX")
        assert ("\nverified" if is_proved else "\nself-check passed") in printed
    cli("run --engine numpy --data in.npz -o out.npz", f"{stem}/{stem}.torch")
    np.testing.assert_array_equal(np.load("out.npz")["y"], net.y)


def test_the_c_compiler_takes_such_names_too(cli, net, monkeypatch, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9 cr\xc3\xa8me")
    folder.mkdir()
    monkeypatch.setenv("GRAPHWRIGHT_CACHE", str(folder / "cache"))
    assert "\nverified" in cli("convert net.onnx --to c -o", str(folder / "out"))
    cli("run net.onnx --engine native --data in.npz -o", str(folder / "out.npz"))
    np.testing.assert_array_equal(np.load(folder / "out.npz")["y"], net.y)
