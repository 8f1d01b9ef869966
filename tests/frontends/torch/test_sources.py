"""PyTorch modules and emitted folders as sources, and the torch engine."""

import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import graphwright as gw
from graphwright.runtime import torch as ours

NET = """
from torch import nn
from sizes import WIDTH

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(WIDTH, WIDTH)
        self.second = nn.Linear(WIDTH, WIDTH)
        self.second.weight = self.first.weight

    def forward(self, x, unused=None, gain=None):
        hidden = self.first(x).relu()
        y = self.second(hidden)
        return {"hidden": hidden, "y": y if gain is None else y * gain}

class Sized(Net):
    def __init__(self, width):
        super().__init__()

def make():
    return Net()

def broken():
    return 1 / 0

instance = Net()
"""
X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
tracers = pytest.mark.parametrize("tracer", ["torch", "own"])


@pytest.fixture
def model(tmp_path, monkeypatch):
    """net.py, its weights in w.pt, and in.npz."""
    monkeypatch.chdir(tmp_path)
    Path("whole.py").write_text(NET.replace("from sizes import WIDTH", "WIDTH = 4"))
    Path("net.py").write_text(NET)
    Path("sizes.py").write_text("WIDTH = 4")
    model = runpy.run_path("whole.py")["Net"]().requires_grad_(False)
    torch.save(model.state_dict(), "w.pt")
    np.savez("in.npz", x=X)
    return model


def check(model, actual, x=X):
    np.testing.assert_allclose(actual, model(torch.from_numpy(x))["y"], atol=1e-6)


@tracers
def test_a_module_is_converted_with_its_weights(cli, model, tracer):
    printed = cli(f"convert net.py:Net -o m.onnx --weights w.pt --shape x=n,4 --tracer {tracer}")
    assert "\nverified" in printed
    assert "net.py:Net in PyTorch" in printed
    assert "fresh" not in printed
    check(model, gw.compile("m.onnx", "numpy").run({"x": X})["y"])
    assert "sizes" not in sys.modules


@tracers
@pytest.mark.parametrize("name", ["make", "instance"])
def test_fresh_weights_are_verified_and_declared(cli, model, tracer, name):
    np.savez("one.npz", gain=np.ones((1, 1)), x=X[:1].astype(float))
    options = f"--data one.npz --shape x=n,4 --output y --tracer {tracer}"
    printed = cli(f"convert net.py:{name} -o m.onnx {options}")
    assert "\nverified" in printed
    assert "fresh" in printed
    assert gw.compile("m.onnx", "numpy")(X, np.ones((1, 1))).shape == (3, 4)


@tracers
def test_a_tied_weight_may_be_saved_once(cli, model, tracer):
    save_file({f"module.{key}": x for key, x in model.named_parameters()}, "w.safetensors")
    options = f"--weights w.safetensors --data in.npz --engine numpy --tracer {tracer}"
    cli(f"run net.py:Net -o out.npz {options}")
    check(model, np.load("out.npz")["y"])


def test_without_torch_our_tracer_reads_a_checkpoint(cli, model, monkeypatch):
    torch.save({"epoch": 3, "state_dict": model.state_dict()}, "w.pt")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        assert "self-check" in cli("convert net.py:Net -o out --weights w.pt --shape x=n,4")
        assert "self-check" in cli("convert out -o m.onnx")
        for line in ("run net.py:Net --tracer torch", "run out --engine torch"):
            assert "pip install 'graphwright[torch]'" in cli(line, status=2)
    check(model, gw.compile("m.onnx", "numpy").run({"x": X})["y"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("net.py:Net", "needs an example of 'x'"),
        ("net.py:Nett", "Its classes are Net, Sized"),
        ("net.py:Sized", "cannot be called without arguments"),
        ("net.py:Sized(1,2)", "cannot be called with these arguments"),
        ("net.py:Sized(WIDTH)", "must be a literal"),
        ("net.py:Sized(width=1,width=2)", "must be a literal"),
        ("net.py:Sized(1", "must be a literal"),
        ("net.py:instance(1)", "takes no arguments"),
        ("net.py:WIDTH", "not an nn.Module"),
        ("net.py:broken", "return 1 / 0"),
        ("net.py", "net.py:Name"),
        ("absent.py:Net", "there is no file absent.py"),
        ("net.py:Net --shape image=1,4", "It takes x, unused, gain"),
        ("net.py:Net --shape x=2,4 --data in.npz", "has shape [3, 4]"),
        ("net.py:Net --data in.npz --input y --output hidden", "do not depend on"),
        ("net.py:Net --data in.npz --output relu", "no value or module 'relu'"),
        ("net.py:Net --weights part.pt", "missing: first.weight"),
        ("net.py:Net --weights net.py", "not a whole safetensors file"),
        ("m.onnx --weights w.pt", "--weights is for"),
    ],
)
def test_refusals(cli, model, line, message):
    torch.save({"first.bias": torch.ones(4)}, "part.pt")
    assert message in cli(f"run {line}", status=2)


@tracers
def test_a_constructor_takes_literals(tmp_path, tracer):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "def pad(sizes, value, note):\n"
        "    return nn.ConstantPad1d(sizes, value * len(note))\n"
    )
    source = f"{tmp_path / 'net.py'}:pad((1, 2), note='a/b.py:c', value=-0.5)"
    graph = gw.load(source, tracer=tracer, data={"input": X})
    expected = np.pad(X, [(0, 0), (1, 2)], constant_values=-4)
    np.testing.assert_array_equal(gw.compile(graph, "numpy")(X), expected)


def test_an_edited_folder_is_read_as_it_stands(cli, net):
    cli("convert net.onnx -o out --no-verify")
    source = Path("out/model.py")
    source.write_text(source.read_text().replace("relu(", "tanh("))
    printed = cli("convert out/model.py -o back.onnx --shape x=rows,4")
    assert "\nverified" in printed
    assert "rows" in str(gw.load("back.onnx"))
    cli("run out --data in.npz -o out.npz --engine numpy")
    expected = np.tanh(net.scaled) + net.y - np.maximum(net.scaled, 0)
    np.testing.assert_allclose(np.load("out.npz")["y"], expected, atol=1e-6)
    assert "Only its named sizes" in cli("run out --shape x=2,5", status=2)
    assert "destroy an input" in cli("convert out -o out --force", status=2)


def test_the_torch_engine(cli, net):
    assert "torch engine" in cli(
        "run net.onnx --data in.npz -o out.npz --engine torch --device cpu"
    )
    np.testing.assert_array_equal(np.load("out.npz")["y"], net.y)
    model = pickle.loads(pickle.dumps(gw.compile("net.onnx", "torch", threads=1)))
    np.testing.assert_array_equal(model(net.x), net.y)
    assert "cannot use the device" in cli("run net.onnx --engine torch --device abacus", status=2)
    assert "only the torch engine" in cli("run net.onnx --device cuda", status=2)


@pytest.mark.parametrize("library", [torch, ours])
def test_trace_takes_a_live_module(library):
    layer = library.nn.Linear(4, 2).eval()
    graph = gw.trace(layer, (library.from_numpy(X[:2]),), dynamic={"input": {0: "batch"}})
    weight, bias = (x.numpy() for x in layer.state_dict().values())
    np.testing.assert_allclose(gw.compile(graph, "numpy")(X), X @ weight.T + bias, atol=1e-6)
    with pytest.raises(gw.GraphwrightError, match=r"takes an nn\.Module"):
        gw.trace(print, ())
