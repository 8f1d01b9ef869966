"""State that cannot be carried is refused. Neither tracing nor verifying changes a module."""

from pathlib import Path

import numpy as np
import pytest
import torch

import graphwright as gw
from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.tracer import load_module
from graphwright.runtime import torch as ours
from tests.support.routes import import_file

FILE = Path(__file__).with_name("subjects.py")
X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(2, 3, 4)
SHAPES = {"x": ("batch", 3, 4)}


@pytest.fixture(params=["torch", "own"])
def library(request):
    """The subjects on one of the two libraries, and how that makes a tensor."""
    if request.param == "torch":
        return import_file(FILE), torch.from_numpy
    return load_module(FILE), ours.from_numpy


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("History", "self.seen"),
        ("Global", "TOTALS.calls"),
    ],
)
def test_state_is_refused_and_left_as_it_was(library, name, place):
    subjects, tensor = library
    module = getattr(subjects, name)()
    before = repr(vars(module))
    with pytest.raises(UnsupportedError, match=f"keeps state between calls, in {place},"):
        gw.trace(module, tensor(X))
    assert repr(vars(module)) == before
    assert subjects.TOTALS == {"calls": 0}


@pytest.mark.parametrize("tracer", ["torch", "own"])
def test_state_is_refused_in_a_file(tracer):
    with pytest.raises(UnsupportedError, match=r"self\.seen"):
        gw.load(f"{FILE}:History", shapes=SHAPES, tracer=tracer)


def test_state_is_refused_in_an_edited_folder(tmp_path):
    gw.emit(gw.trace(torch.nn.Tanh(), torch.from_numpy(X)), tmp_path / "out")
    file = tmp_path / "out" / "model.py"
    count = "self.n = vars(self).get('n', 0) + 1\n        return self.n * "
    file.write_text(file.read_text().replace("return ", count, 1))
    with pytest.raises(UnsupportedError, match=r"self\.n"):
        gw.load(tmp_path / "out")


def test_a_cache_converts_and_is_not_left_behind(library, tmp_path):
    subjects, tensor = library
    module = subjects.Rotary()
    gw.convert(module, tmp_path / "m.onnx", data={"x": X}, shapes=SHAPES)
    assert module.table is None
    assert "kept" not in vars(module)
    expected = X + np.sin(np.arange(4)) + np.arange(4)
    np.testing.assert_allclose(gw.compile(tmp_path / "m.onnx", "numpy")(X), expected, atol=1e-6)
    np.testing.assert_allclose(module(tensor(X)).numpy(), expected, atol=1e-6)


def test_a_live_module_is_its_own_oracle_and_keeps_its_mode(tmp_path):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout(), torch.nn.Linear(4, 2))
    module[2].eval()
    data, dest = {"input": torch.from_numpy(X)}, tmp_path / "m.onnx"
    assert gw.convert(module, dest, data=data, shapes={"input": "batch,3,4"}).status == "verified"
    assert gw.verify(module, dest).status == "verified"
    assert [part.training for part in module.modules()] == [True, True, True, False]
    assert not module[0].running_mean.any()
    with torch.no_grad():
        module[2].bias += 1
    with pytest.raises(gw.MismatchError):
        gw.verify(module, dest, data=data)


def test_a_live_module_of_our_runtime_converts(tmp_path):
    module = ours.nn.Sequential(ours.nn.Dropout(), ours.nn.Linear(4, 2))
    gw.convert(module, tmp_path / "m.onnx", data={"input": X})
    assert module.training
    expected = X @ module[1].weight.numpy().T + module[1].bias.numpy()
    np.testing.assert_allclose(gw.compile(tmp_path / "m.onnx", "numpy")(X), expected, atol=1e-6)
