"""The slips that people make get a message with the way out, and write nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import graphwright as gw


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("convert net.onnx -o out.c", "Try out --to c"),
        ("convert net.onnx -o out.keras", "is named like a file"),
        ("convert net.onnx -o out.gw --to onnx", "Try out.onnx"),
        ("run net.onnx -o out.npy", "Try out.npz"),
        ("run net.onnx --input in.npz", "files go with --data and -o"),
        ("run net.onnx --output out.npz", "files go with --data and -o"),
        ("run net.onnx --shape x:1x4", "--shape x=1x4"),
        ("run net.onnx --shape 1x5", "error: Mul node 'scaled' on float32[1, 5]"),
        ("inspect lookup.py:table --shape 2x5", "give such an input its dtype"),
        ("run net.onnx --data pointer.npz", "Git LFS pointer"),
        ("inspect weights.pt", "net.py:Name --weights weights.pt"),
        ("inspect bare", "It seems to be an ONNX model"),
        ("inspect https://example.invalid/model.onnx", "is a URL"),
    ],
)
def test_a_slip_is_named(cli, net, line, message):
    Path("pointer.npz").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("weights.pt").write_text("weights")
    Path("bare").write_bytes(Path("net.onnx").read_bytes())
    Path("lookup.py").write_text("import torch\ntable = torch.nn.Embedding(4, 2)\n")
    before = sorted(os.listdir())
    assert message in cli(line, status=2)
    assert sorted(os.listdir()) == before


def test_the_library_names_its_slips(net):
    with pytest.raises(gw.GraphwrightError, match="emit takes a graph"):
        gw.emit("net.onnx", "out")
    with pytest.raises(gw.GraphwrightError, match="a dict by input name"):
        gw.load("net.onnx", shapes=(1, 4))


def test_an_empty_name_is_not_the_current_folder(cli, net):
    assert "is empty" in cli("convert net.onnx -o", "", status=2)
    assert not Path("model.py").exists()


@pytest.mark.parametrize("error", [OSError("no libonnxruntime.so"), ImportError("old NumPy")])
def test_a_broken_framework_is_neither_a_mismatch_nor_missing(net, monkeypatch, error):
    Path("broken").mkdir()
    Path("broken/onnxruntime.py").write_text(f"raise {error!r}")
    monkeypatch.setenv("PYTHONPATH", str(Path("broken").absolute()), prepend=os.pathsep)
    command = [sys.executable, "-m", "graphwright", "convert", "net.onnx", "-o", "out.onnx"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "self-check passed" in printed
    assert f"onnxruntime is installed, but does not import: {error}" in printed
