"""Which target a destination gets, and that ``ops`` and ``convert`` agree on what it takes."""

import copy
import os
import pickle
from pathlib import Path

import pytest

import graphwright as gw
from graphwright.api import support
from graphwright.emitters import TARGETS
from tests.support.wasm import skip_without_toolchain

AWKWARD = {
    "a string port": "(float[2] x, string[2] s) => (float[2] y, string[2] t) "
    "{ y = Relu (x) t = Identity (s) }",
    "an unused port": "(float[2] x, complex64[2] c) => (float[2] y) { y = Relu (x) }",
    "a sequence": "(seq(float[2]) s) => (int64 y) { y = SequenceLength (s) }",
    "an unknown rank": "(float[] x) => (float[] y) { y = LayerNormalization (x, x) }",
}


@pytest.mark.parametrize("to", TARGETS)
@pytest.mark.parametrize("case", AWKWARD)
def test_ops_refuses_just_what_emit_does(save, case, to):
    skip_without_toolchain(to)
    save(f"net {AWKWARD[case]}")
    try:
        gw.emit(gw.load("net.onnx"), f"out{TARGETS[to].suffix or ''}", to)
        refusal = "takes it"
    except gw.GraphwrightError as error:
        refusal = str(error)
    report = support.of_model("net.onnx", to)
    assert f"{to}: {refusal}" in report.text
    assert report.lacking == (refusal != "takes it")


@pytest.mark.parametrize("to", [None, "onnx", "c"])
@pytest.mark.parametrize("dest", ["m.mlpackage", "m.MLModel", "m.pte", "m.keras", "m.onnxtxt"])
def test_a_destination_named_like_a_format_that_is_not_written(net, dest, to):
    with pytest.raises(gw.GraphwrightError, match="does not write"):
        gw.convert("net.onnx", dest, to)
    assert not os.path.exists(dest)


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda g: g.copy(), lambda g: pickle.loads(pickle.dumps(g))],
)
def test_a_copy_of_a_graph_never_replaces_its_source(net, duplicate):
    before = Path("net.onnx").read_bytes()
    with pytest.raises(gw.GraphwrightError, match="would destroy an input"):
        gw.emit(duplicate(gw.load("net.onnx")), "net.onnx", force=True)
    assert Path("net.onnx").read_bytes() == before
