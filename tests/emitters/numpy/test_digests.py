"""The functions in a NumPy folder are known again, whichever release copied them."""

import ast
import re

import numpy as np
import pytest
from onnx import helper

import graphwright as gw
from graphwright.emitters.numpy.digests import definitions_in, digest
from graphwright.frontends.emitted.numpy import known
from graphwright.outputs import manifest
from tests.support.models import assert_matches, make_model, run_onnxruntime

FILE = '''
import math
from os import sep, name

LIMIT = 3

def inner(x):
    return math.floor(x)

def unused(y):
    return y

def outer(x: float, *, y=None) -> str:
    """What it does."""
    return f"{inner(x):>{LIMIT}}{y!r}" + sep
'''


def digest_in(text, name):
    return digest(name, definitions_in(ast.parse(text)))


def test_the_digest_is_the_same_in_every_release_and_every_python():
    assert digest_in(FILE, "outer") == "e37c46cc4e792d76e421aaf9653e71e5"


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("What it does.", "Other words.", False),
        ("x: float", "x: int | float", False),
        ("floor(x)", "floor(  # Down.\n x,\n)", False),
        ("sep, name", "linesep, sep", False),
        ("return y", "return -y", False),
        ("LIMIT = 3", "LIMIT = 3\nx = 1", False),
        ("y=None", "y=0", True),
        ("floor", "ceil", True),
        ("LIMIT = 3", "LIMIT = 3.0", True),
        ("LIMIT = 3", "LIMIT = 3\nLIMIT += 1", True),
        ("import math", "import cmath as math", True),
        ("def unused", "def inner", True),
        ("def unused(y):\n    return y", "if LIMIT:\n    def inner(x): pass", True),
        ("def inner", "@staticmethod\ndef inner", True),
    ],
)
def test_only_edits_that_can_change_the_result_change_the_digest(old, new, counts):
    edited = FILE.replace(old, new)
    assert edited != FILE
    assert (digest_in(edited, "outer") != digest_in(FILE, "outer")) == counts


@pytest.fixture
def pooling(tmp_path):
    """A folder with a copied kernel, and a check that it reads back as its model."""
    inputs = {"x": np.random.default_rng(0).standard_normal((1, 2, 5), np.float32)}
    model = make_model([helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[2])], inputs)
    gw.emit(gw.load(model), tmp_path, "numpy")

    def check():
        found = gw.compile(gw.load(tmp_path), "numpy")(inputs["x"])
        assert_matches([found], run_onnxruntime(model, inputs))

    return check


def test_a_kernel_that_has_since_been_rewritten_is_known_by_the_manifest(pooling, tmp_path):
    file, entries = tmp_path / "model.py", manifest.read(tmp_path)
    assert entries["kernels"] == {"MaxPool": {digest_in(file.read_text(), "max_pool"): "max_pool"}}
    file.write_text(re.sub(r"\b(max_pool|sliding_windows)\b", r"old_\1", file.read_text()))
    with pytest.raises(gw.GraphwrightError, match="cannot be traced"):
        gw.load(tmp_path)
    entries["kernels"] = {"MaxPool": {digest_in(file.read_text(), "old_max_pool"): "old_max_pool"}}
    manifest.write(tmp_path, entries)
    pooling()


def test_todays_kernels_are_known_without_the_manifest(pooling, tmp_path, monkeypatch):
    (tmp_path / manifest.NAME).unlink()
    monkeypatch.setattr(known, "RELEASED", tmp_path / "released.json")
    known.RELEASED.write_text("{}")
    pooling()
