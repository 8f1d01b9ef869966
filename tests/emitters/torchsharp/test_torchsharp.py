"""The TorchSharp target. Only the last test needs .NET and TorchSharp."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphwright.emitters import WriteOptions, torchsharp
from graphwright.emitters.torchsharp.weights import read_tensors, write_tensors
from graphwright.errors import UnsupportedError
from graphwright.frontends import onnx as onnx_frontend
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks.dotnet import find_toolchain
from tests.support import classic
from tests.support.files import emit, run_written
from tests.support.models import assert_matches
from tests.support.torch_models import Subject, random_inputs

HERE = Path(__file__).parent
OWN = {
    "Stack": ("nt.", [(2, 5, 4)]),
    "Arithmetic": (".t. .", [(2, 5, 4), [-3, 1, -1]]),
    "Windows": ("n...", [(2, 4, 5, 6)]),
}


def subject(name):
    if name not in OWN:
        return classic.subject(name)
    axes, specs = OWN[name]
    return Subject(HERE / "subjects.py", name, axes, random_inputs(*specs))


def parsed(body):
    header = '<ir_version: 9, opset_import: ["": 18]> g (float[3] x) => (float[3] y)'
    return onnx.parser.parse_model(f"{header} {{ {body} }}")


def test_weights_are_in_the_format_of_module_load(tmp_path):
    arrays = {"é": np.array([[1, 2], [3, 4]], np.int16).T, "b": np.ones(300, bool)}
    arrays["n"] = np.array(1, np.float32)
    write_tensors(arrays, tmp_path / "model.dat")
    assert (tmp_path / "model.dat").read_bytes() == (
        b"\3"
        + (b"\2\xc3\xa9" + b"\2\2\2\2" + b"\1\0\3\0\2\0\4\0")
        + (b"\1b" + b"\x0b\1\xac\2" + b"\1" * 300)
        + (b"\1n" + b"\6\0" + b"\0\0\x80\x3f")
    )
    np.testing.assert_equal(read_tensors(tmp_path / "model.dat"), arrays)


@pytest.mark.parametrize("name", ["Stack", "SameConv"])
def test_snapshot_and_keys(name, tmp_path):
    model = subject(name)
    emit("torchsharp", model.trace("source"), tmp_path)
    assert (tmp_path / "Model.cs").read_text() == (HERE / "snapshots" / f"{name}.cs").read_text()
    np.testing.assert_equal(read_tensors(tmp_path / "model.dat"), model.weights)


def test_a_primitive_without_a_spelling_is_refused_by_name(tmp_path):
    graph = onnx_frontend.load(parsed("y = Mod<fmod = 1>(x, x)"))
    with pytest.raises(UnsupportedError, match=r"no C# spelling for torch\.fmod"):
        emit("torchsharp", graph, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_output_padding_that_torchsharp_gets_wrong_is_refused():
    model = Subject(HERE / "subjects.py", "UnevenGrowth", "....", random_inputs((1, 1, 2, 2)))
    with pytest.raises(UnsupportedError, match="output_padding that differs"):
        torchsharp.lower(model.trace("source"), WriteOptions())


@pytest.mark.parametrize(("name", "written"), [("base", "base_1"), ('a"\n*/ b', "a_b")])
def test_names_from_the_model_become_legal_identifiers(name, written):
    model = parsed("y = Relu(x)")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    source = torchsharp.lower(onnx_frontend.load(model), WriteOptions()).code
    assert f"forward(Tensor {written})" in source


@pytest.mark.parametrize("name", [*OWN, *classic.EXAMPLES])
def test_matches_pytorch_in_real_torchsharp(name, tmp_path):
    try:
        find_toolchain()
    except UnavailableError as error:
        pytest.skip(str(error))
    model = subject(name)
    graph = model.trace("source")
    emit("torchsharp", graph, tmp_path)
    run = partial(run_written, "torchsharp", tmp_path, graph)
    for inputs, expected in zip(model.input_sets, model.expected):
        assert_matches(run({key: x.numpy() for key, x in zip(model.axes, inputs)}), expected)
