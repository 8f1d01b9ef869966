"""The run command, and data files."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from graphwright.runtime.model import CompiledModel
from tests.support.models import make_model

RUN = "run net.onnx --engine numpy"


def test_the_default_engine(cli, net):
    cli("run net.onnx --data in.npz -o out.npz --threads 1")
    np.testing.assert_array_equal(np.load("out.npz")["y"], net.y)


def test_a_summary_of_drawn_inputs(cli, net, monkeypatch):
    monkeypatch.setattr(CompiledModel, "fallbacks", ["Relu node 'active'"])
    printed = cli(RUN)
    assert "'y' float32[" in printed
    assert "drawn inputs" in printed
    assert "Relu node 'active' falls back to NumPy" in printed


def test_outputs_keep_any_name_and_their_order(cli, net):
    names = ["file", "allow_pickle", "/up", "a.npy", "[red]\x1b[2J", "0"]
    nodes = [onnx.helper.make_node("Neg", ["x"], [name]) for name in names]
    onnx.save(make_model(nodes, {"x": net.x}, names), "net.onnx")
    for _ in range(2):
        cli(f"{RUN} --data in.npz -o results")
    with np.load("results") as results:
        assert list(results) == names
        for name in names:
            np.testing.assert_array_equal(results[name], -net.x)
    assert r"[red]\x1b[2J" in cli(RUN)


def test_an_npy_file_in_another_dtype_and_order(cli, net):
    np.save("lr=1.npy", np.asfortranarray(net.x.astype(">f8")))
    cli(f"{RUN} --data x=lr=1.npy -o out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"], net.y)
    assert "\nverified" in cli("convert net.onnx -o out.onnx --data x=lr=1.npy")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("command", [RUN, "convert net.onnx -o out.onnx"])
def test_bad_data(cli, net, command):
    np.save("x.npy", net.x)
    np.savez("name.npz", z=net.x)
    np.savez("shape.npz", x=net.x.T)
    np.savez("kind.npz", x=net.x.astype(int))
    np.savez("pickle.npz", x=np.array([Trap()]))
    Path("short.npz").write_bytes(Path("in.npz").read_bytes()[:100])
    for data, cause in {
        "name.npz": "missing input 'x'",
        "shape.npz": "must have shape",
        "kind.npz": "must be float32",
        "pickle.npz": "plain arrays",
        "short.npz": "damaged",
        "absent.npz": "no data file",
        "net.onnx": "not a .npz",
        "x.npy --data x.npy": "NAME=x.npy",
        "in.npz --data x=x.npy": "twice",
    }.items():
        assert cause in cli(f"{command} --data {data}", status=2)
    assert not Path("unpickled").exists()
