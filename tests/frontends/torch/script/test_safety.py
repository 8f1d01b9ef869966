"""A file's code never runs in Python, reaches torch only if it computes, and has limits."""

import pickle
import textwrap

import pytest
import torch

import graphwright as gw
from graphwright import frontends
from graphwright.api.sources import read_options
from graphwright.errors import GraphwrightError, ModelError
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import RunOptions
from tests.frontends.torch.script.scripted import edited, noise, save

HEAD = """class Identity(Module):
  __parameters__ = []
  __buffers__ = []
  training : bool
  _is_full_backward_hook : Optional[bool]
"""


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a file whose ``forward`` has this body, beside other methods."""
    monkeypatch.chdir(tmp_path)

    def open_with(body="return x", methods=""):
        forward = f"def forward(self, x: Tensor) -> Tensor:\n{textwrap.indent(body, '  ')}\n"
        path = save(torch.nn.Identity(), tmp_path / "model.pt")
        edited(path, lambda _: HEAD + textwrap.indent(forward + methods, "  ") + "\n")
        return frontends.open(path, read_options(shapes={"x": "2"}))

    return open_with


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x.__class__", "no attribute __class__"),
        ('return getattr(self, "__dict__")', "no attribute __dict__"),
        ("return (x).numpy()", "does not have"),
        ('return open("marker", "w")', "open is not defined"),
        ("return torch.linalg.__dict__", "torch is not defined"),
        ("import os\nreturn x", "kind of statement"),
        ("return [y for y in x]", "not defined"),
        ("return x # a comment", "does not write"),
        ('return f"{x}"', "does not write"),
        ("return (self).forward(x, )", "nested more than"),
        ("return " + "torch.neg(" * 300 + "x" + ")" * 300, "damaged|too deeply"),
        ("y = torch.mul([1], 99999999999)\nreturn x", "more than"),
        ('y = "ab"\nfor i in range(50):\n  y = torch.add(y, y)\nreturn x', "more than"),
        ("y = [1]\nfor i in range(50):\n  y = [y, y]\nreturn x", "more than"),
        ("y = [1]\nz = torch.append(y, y)\nreturn y", "holds itself"),
        ("for i in range(99999999999):\n  x = torch.neg(x)\nreturn x", "the limit is"),
    ],
    ids=lambda text: text[:30],
)
def test_code_that_torch_did_not_write_is_refused(opened, tmp_path, body, message):
    with pytest.raises(GraphwrightError, match=message):
        opened(body)
    assert not (tmp_path / "marker").exists()


def test_an_endless_loop_is_stopped(opened, monkeypatch):
    monkeypatch.setattr("graphwright.frontends.torch.script.interpreter.MAX_STEPS", 500)
    with pytest.raises(ModelError, match="more than 500 steps"):
        opened("while True:\n  pass\nreturn x")


def test_format_does_not_look_into_its_arguments(opened):
    with pytest.raises(GraphwrightError, match=r"raises E: \{0.__class__\} 1$"):
        opened('ops.prim.RaiseException(torch.format("{0.__class__} {}", 1), "E")\nreturn x')


@pytest.mark.parametrize(
    "statement",
    [
        'torch.save(x, "{marker}")',
        'ops.aten.save(x, "{marker}")',
        '(x).save("{marker}")',
        'f = x.save\n  f("{marker}")',
        't = torch\n  t.save(x, "{marker}")',
        'fork(x.save, "{marker}")',
    ],
)
def test_torch_is_not_given_code_that_does_more_than_compute(opened, tmp_path, statement):
    marker = tmp_path / "marker"
    unused = (
        f"def save(self, x: Tensor) -> Tensor:\n  {statement.format(marker=marker)}\n  return x"
    )
    with pytest.raises(UnavailableError, match="was not given the file"):
        opened(methods=unused).runner(RunOptions())
    assert not marker.exists()


def test_torch_is_given_code_that_computes(opened):
    runner = opened("return torch.neg(x)").runner(RunOptions())
    assert (runner.run([noise(2)])[0] == -noise(2)).all()


def test_setstate_can_only_compute(opened, tmp_path):
    method = """def __setstate__(self, state: Any) -> NoneType:
  torch.save(state, "marker")
  return None"""
    with pytest.raises(GraphwrightError, match="aten::save"):
        opened(methods=method)
    assert not (tmp_path / "marker").exists()


def test_a_pickle_cannot_name_a_function(tmp_path):
    path = save(torch.nn.Identity(), tmp_path / "model.pt")
    edited(path, lambda _: pickle.dumps(print, 2).decode("latin-1"), "data.pkl")
    with pytest.raises(ModelError, match="print, and unpickling that could run code"):
        gw.load(path)


def test_a_file_that_is_cut_short_is_called_so(tmp_path):
    path = save(torch.nn.Identity(), tmp_path / "model.pt")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ModelError, match="not a whole TorchScript archive"):
        gw.load(path)
