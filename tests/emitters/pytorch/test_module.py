"""The emitted folder as its user meets it."""

import ast

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from graphwright.emitters.program import naming
from graphwright.frontends.onnx import load
from tests.support.files import emit
from tests.support.models import make_model
from tests.support.routes import import_file

torch = pytest.importorskip("torch")


def tied_model():
    nodes = [
        make_node("Gather", ["embed.weight", "token ids"], ["hidden"]),
        make_node("Cast", ["token ids"], ["floats"], to=TensorProto.FLOAT),
        make_node("Transpose", ["embed.weight"], ["turned"]),
        make_node("MatMul", ["hidden", "turned"], ["scores"]),
        make_node("MatMul", ["floats", "scores"], ["out/0"]),
    ]
    weight = np.random.default_rng(0).normal(size=(10, 8)).astype(np.float32)
    inputs = {"token ids": np.arange(3)}
    return make_model(nodes, inputs, ["out/0"], {"embed.weight": weight}, symbolic=True)


@pytest.fixture
def folder(tmp_path):
    emit("pytorch", load(tied_model()), tmp_path)
    return tmp_path


def test_a_tied_weight_is_one_parameter_with_a_gradient(folder):
    model = import_file(folder / "model.py").load()
    assert list(model.state_dict()) == ["embed.weight"]
    assert not model.training
    model(torch.tensor([1, -1])).sum().backward()
    assert model.embed.weight.grad.abs().sum() > 0


def test_dtype_and_device_follow_the_module(folder):
    model = import_file(folder / "model.py").Model().double().to("meta")
    result = model(torch.tensor([1, 2], device="meta"))
    assert (result.dtype, result.device.type) == (torch.float64, "meta")


def test_the_signature_is_recorded_as_literals(folder):
    statements = ast.parse((folder / "model.py").read_text()).body
    found = {
        s.targets[0].id: ast.literal_eval(s.value) for s in statements if hasattr(s, "targets")
    }
    assert found["INPUTS"] == [("token ids", "int64", ["token ids_0"])]
    assert found["OUTPUTS"] == [("out/0", "float32", [10])]


def test_the_bytes_are_the_same_every_time(folder):
    emit("pytorch", load(tied_model()), folder / "again")
    for name in ("model.py", "model.safetensors"):
        assert (folder / name).read_bytes() == (folder / "again" / name).read_bytes()


def test_no_member_can_hide_an_attribute_of_module():
    names = naming.member_namespace()
    public = [name for name in dir(torch.nn.Module()) if name.islower() and name[0] != "_"]
    assert [name for name in public if name not in names] == []
