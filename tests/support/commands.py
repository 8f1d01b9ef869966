"""Fixtures that run the command line in an empty working directory."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from graphwright.cli import main
from tests.support.models import parse

NET = """
net (float[batch, 4] x) => (float[batch, 4] y) <float[4] w = {1, -2, 3, -4}> {
    scaled = Mul (x, w)
    active = Relu (scaled)
    y = Add (active, w)
}
"""


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Save a graph in ONNX's text syntax, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def save(text, name="net.onnx"):
        onnx.save(parse(text, domain="custom"), name, format="protobuf")

    return save


@pytest.fixture
def net(save):
    """net.onnx and in.npz, with the values that the model computes from them."""
    save(NET)
    x, w = np.arange(-4, 4, dtype=np.float32).reshape(2, 4), np.float32([1, -2, 3, -4])
    np.savez("in.npz", x=x)
    return SimpleNamespace(x=x, scaled=x * w, y=np.maximum(x * w, 0) + w)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, check its exit status, and give all that it printed."""

    def cli(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        return printed

    return cli


@pytest.fixture
def refused(cli):
    """Check that convert and run both name the cause, and leave their destinations alone."""

    def refused(source, cause):
        for command, dest in (("convert", "kept.onnx"), ("run --engine numpy", "kept.npz")):
            Path(dest).write_text("earlier")
            before = sorted(os.listdir())
            printed = cli(f"{command} {source} -o {dest} --force", status=2)
            assert re.match(f"(?s)error: .*({cause})", printed), printed
            assert "unexpectedly" not in printed
            assert Path(dest).read_text() == "earlier"
            assert sorted(os.listdir()) == before

    return refused
