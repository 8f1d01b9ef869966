"""Every failure is one message and exit status 2."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from graphwright.emitters import onnx as onnx_emitter
from graphwright.errors import ModelError


def test_files_that_are_not_models(cli, net):
    Path("short.onnx").write_bytes(Path("net.onnx").read_bytes()[:40])
    Path("empty.onnx").touch()
    for name in ("short.onnx", "empty.onnx", "absent.onnx", "absent", "in.npz"):
        printed = cli(f"convert {name} -o out", status=2)
        assert printed.startswith("error: ")
        assert name in printed
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyboardInterrupt(), "interrupted"),
        (MemoryError(), "out of memory"),
        (OSError(errno.ENOSPC, "No space left"), "cannot write out.onnx: No space left"),
        (KeyError("slip"), "GRAPHWRIGHT_DEBUG"),
        (ModelError("[/bold]\x1b]0;title\x07\r"), r"[/bold]\x1b]0;title\x07\r"),
    ],
)
def test_a_failure_while_writing(cli, net, monkeypatch, error, message):
    def fail(lowered, path):
        path.write_text("half")
        raise error

    monkeypatch.setattr(onnx_emitter, "write", fail)
    assert message in cli("convert net.onnx -o out.onnx", status=2)
    assert sorted(os.listdir()) == ["in.npz", "net.onnx"]


def test_an_option_of_another_target(cli, net):
    assert "no option 'opset'" in cli("convert net.onnx -o out --opset 18", status=2)


def test_a_closed_pipe(net):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "graphwright", "run", "net.onnx", "--engine", "numpy"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 2
    assert "error" not in result.stderr.lower()
