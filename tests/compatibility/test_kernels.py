"""The functions in a NumPy folder are known again, whichever release copied them."""

import json
import re

import numpy as np
import pytest
from onnx import helper

import graphwright as gw
from graphwright.frontends.emitted.numpy import known
from graphwright.ir.registry import OPS
from tests.compatibility import kernels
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


def test_every_function_that_is_copied_is_recorded():
    table = kernels.released()
    new = [
        name
        for meaning, name, text in kernels.current()
        if kernels.digest_in(text, name) not in table.get(meaning, {})
    ]
    assert not new, (
        f"These functions, or ones that they use, are new or have changed: {', '.join(new)}. "
        "NumPy folders that hold them cannot be read until you run `python -m tests.compatibility`."
    )


def test_every_recorded_function_still_has_its_meaning():
    assert kernels.released().keys() <= {*OPS, *known.LAYERS, known.BROADCAST_SIZE}


def test_the_digest_is_the_same_in_every_release_and_every_python():
    assert kernels.digest_in(FILE, "outer") == "e37c46cc4e792d76e421aaf9653e71e5"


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
    assert (kernels.digest_in(edited, "outer") != kernels.digest_in(FILE, "outer")) == counts


def test_a_kernel_that_has_since_been_rewritten_is_still_known(tmp_path, monkeypatch):
    inputs = {"x": np.random.default_rng(0).standard_normal((1, 2, 5), np.float32)}
    model = make_model([helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[2])], inputs)
    gw.emit(gw.load(model), tmp_path, "numpy")
    file = tmp_path / "model.py"
    file.write_text(re.sub(r"\b(max_pool|sliding_windows)\b", r"old_\1", file.read_text()))
    with pytest.raises(gw.GraphwrightError, match="cannot be traced"):
        gw.load(tmp_path)

    table = {"MaxPool": {kernels.digest_in(file.read_text(), "old_max_pool"): "old_max_pool"}}
    monkeypatch.setattr(known, "RELEASED", tmp_path / "released.json")
    known.RELEASED.write_text(json.dumps(table))
    found = gw.compile(gw.load(tmp_path), "numpy")(inputs["x"])
    assert_matches([found], run_onnxruntime(model, inputs))
