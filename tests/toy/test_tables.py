"""One module and one row make a format, or a target, that every command takes."""

import json
from pathlib import Path

import numpy as np
import pytest

from graphwright.emitters import TARGETS, Target
from graphwright.frontends import FORMATS, Format


@pytest.fixture(autouse=True)
def rows(monkeypatch, save):
    monkeypatch.setitem(
        FORMATS, "chain", Format("chain", "tests.toy.reader", "a chain", (".chain",))
    )
    monkeypatch.setitem(TARGETS, "chain", Target("chain", "tests.toy.writer", "chain", ".chain"))
    save("net (float[4] x) => (float[4] y) { a = Tanh (x) y = Neg (a) }")
    Path("same.chain").write_text("4 Tanh Neg")


def test_convert(cli):
    assert "out in PyTorch with same.chain in the toy runtime" in cli("convert same.chain -o out")
    printed = cli("convert net.onnx -o out.chain")
    assert "verified" in printed and "out.chain in the toy runtime" in printed
    assert Path("out.chain").read_text().split()[:3] == ["4", "Tanh", "Neg"]
    cli("convert same.chain -o out.chain --to chain")
    assert "no option 'half'" in cli("convert net.onnx -o out.chain --half", status=2)
    assert "is for a source of the form" in cli("convert same.chain -o x --tracer own", status=2)


def test_verify(cli):
    assert cli("verify net.onnx same.chain").startswith("verified")
    Path("other.chain").write_text("4 Tanh Abs")
    assert "other.chain: Abs" in cli("verify net.onnx other.chain", status=1)


def test_ops(cli, save):
    assert "chain" in cli("ops").splitlines()[0].split()
    assert "chain: takes it" in cli("ops same.chain")
    save("net (float[4] x) => (float[4] y) { y = Exp (x) }")
    assert "Exp" in cli("ops net.onnx --to chain", status=2).partition("chain:")[2]


def test_run(cli):
    x = np.float32([-2, 0, 1, 3])
    np.savez("in.npz", x=x)
    cli("run same.chain --data in.npz -o out.npz --engine numpy")
    np.testing.assert_allclose(np.load("out.npz")["y"], -np.tanh(x), rtol=1e-6)


def test_inspect(cli):
    report = json.loads(cli("inspect same.chain --json"))
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [4]}]
