"""What earlier releases wrote still opens. Never rewrite data/stored: it is what users keep."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphwright as gw
from graphwright import frontends
from graphwright.frontends.common.source import ReadOptions
from graphwright.frontends.emitted.numpy.known import LAYERS, RELEASED
from graphwright.ir.registry import OPS
from tests.support.models import assert_matches

STORED = Path(__file__).parents[1] / "data" / "stored"
INPUTS = [("image", "float32[batch, 2, 4, 4]"), ("mask", "float32[4, 4]")]
"""Those of the model named network."""
COMMENTED = {
    "c": ("batch", ["states", "pooled"]),
    "torchsharp": ("image_0", ["output_0", "output_1"]),
}
"""What its batch and its outputs are called, as far as a target's comments tell."""


def samples(*patterns):
    paths = sorted(path for pattern in patterns for path in STORED.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("sample", paths, ids=lambda p: p.relative_to(STORED).as_posix())


sources = samples("*/pytorch", "*/numpy", "*/onnx-python", "*/model.gw", "*/model.onnx")


@pytest.fixture
def copy(sample, tmp_path):
    return shutil.copytree(sample.parent, tmp_path / "copy") / sample.name


def inputs_of(graph):
    return [(value.name, str(value.type)) for value in graph.inputs]


@sources
def test_it_gives_its_outputs(sample, copy):
    inputs, expected = (dict(np.load(sample.with_name(f"{x}.npz"))) for x in ("inputs", "expected"))
    graph = gw.load(copy)
    found = gw.compile(graph, "numpy").run(inputs)
    assert list(found) == list(expected)
    assert_matches(list(found.values()), list(expected.values()))


@samples("network/pytorch", "network/numpy", "network/onnx-python")
def test_it_keeps_its_inputs_and_its_modules(copy):
    assert inputs_of(gw.load(copy)) == INPUTS
    assert gw.load(copy, outputs=["blocks.1"]).output_names == ["blocks.1"]


def replace(dest):
    other = STORED.parent / "cases" / "graph_shared_initializer" / "model.onnx"
    gw.convert(other, dest, dest.name if dest.is_dir() else None, verify=False)


@sources
def test_it_is_replaced_while_untouched(copy):
    file = copy / "model.py" if copy.is_dir() else copy
    before = file.read_bytes()
    replace(copy)
    assert file.read_bytes() != before


@sources
def test_it_is_kept_once_edited(copy):
    file = copy / "model.py" if copy.is_dir() else copy
    edited = b"# Mine.\n" + file.read_bytes()
    file.write_bytes(edited)
    with pytest.raises(gw.GraphwrightError, match="will not overwrite"):
        replace(copy)
    assert file.read_bytes() == edited


@samples("network/c", "network/torchsharp")
def test_verify_finds_the_ports_in_its_comments(copy):
    if copy.name == "c":
        (copy / "model.c").touch()
    graph = frontends.open(copy, ReadOptions()).ports
    batch, outputs = COMMENTED[copy.name]
    assert inputs_of(graph) == [(name, text.replace("batch", batch)) for name, text in INPUTS]
    assert graph.output_names == outputs


def test_the_kernels_of_the_first_release_keep_their_meanings():
    table = RELEASED.read_bytes()
    assert hashlib.sha256(table).hexdigest().startswith("8fcbfcd36fe7080b")
    assert json.loads(table).keys() <= {*OPS, *LAYERS, "broadcast_size"}


@samples("counter/model.gw", "counter/pytorch")
def test_it_keeps_its_state(copy):
    stream, x = gw.compile(copy, "numpy").stream(), np.float32([1, 2, 3])
    assert [stream.run({"x": x})["y"].tolist() for _ in range(2)] == [[0, 0, 0], [1, 4, 9]]
