"""Signatures, cuts, state and refusals."""

import shutil
from importlib.util import find_spec

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright import frontends
from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.frontends.common.source import ReadOptions
from graphwright.frontends.tensorflow.checksum import masked_crc32c
from graphwright.frontends.tensorflow.protos import AttrValue, GraphDef
from graphwright.ir import Role
from tests.frontends.tensorflow.examples import read_calls

FLOAT, BOOL = AttrValue(type=1), AttrValue(type=10)


def node(name, op, *inputs, **attrs):
    entries = [{"key": key, "value": value} for key, value in attrs.items()]
    return {"name": name, "op": op, "input": inputs, "attr": entries}


def placeholder(name, *sizes):
    shape = AttrValue(shape={"dim": [{"size": size} for size in sizes]})
    return node(name, "Placeholder", dtype=FLOAT, shape=shape)


def function(name, *nodes, result):
    ports = {"input_arg": [{"name": "a", "type": 1}], "output_arg": [{"name": "b", "type": 1}]}
    ret = [{"key": "b", "value": result}]
    return {"signature": {"name": name, **ports}, "node_def": nodes, "ret": ret}


@pytest.fixture
def frozen(tmp_path):
    def write(*nodes, functions=()):
        graph = GraphDef(node=nodes, library={"function": functions})
        (tmp_path / "model.pb").write_bytes(graph.SerializeToString())
        return str(tmp_path / "model.pb")

    return write


def run(graph, **inputs):
    return gw.compile(graph, engine="numpy").run(inputs)


def test_weights_are_parameters_named_after_their_layers(stored):
    graph = gw.load(stored / "layers/model")
    names = {value.name for value in graph.constants if value.role is Role.PARAMETER}
    assert {"conv.weight", "conv.bias"} <= names
    assert str(graph.inputs[0].type) == "float32[batch, 6, 6, 2]"


def test_signatures(stored):
    graph = gw.load(stored / "layers/model/saved_model.pb", signature="features")
    assert str(graph.outputs[0].type) == "float32[batch, 3, 3, 4]"
    with pytest.raises(InputError, match="'features', 'serving_default'"):
        gw.load(stored / "layers/model", signature="other")


def test_cutting_inside_functions_gives_two_halves_of_the_whole(stored):
    path, (inputs, expected) = stored / "layers/model", read_calls(stored / "layers")[1]
    middle = run(gw.load(path, outputs=["conv/Relu"]), **inputs)
    tail = gw.load(path, inputs=["conv/Relu"], outputs=["scores"])
    np.testing.assert_allclose(run(tail, **middle)["scores"], expected["scores"], 1e-5, 1e-5)


def test_unsupported_operators_are_listed_and_can_be_cut_off(stored):
    path, x = stored / "unreadable/model", np.float32([[1, 2, 3]])
    with pytest.raises(
        UnsupportedError, match=r"(?s)2 operators.*Spence.*BesselJ0 +1 node, middle"
    ):
        gw.load(path)
    np.testing.assert_allclose(run(gw.load(path, outputs=["before"]), x=x)["before"], np.tanh(x))
    with pytest.raises(InputError, match="--shape middle="):
        gw.load(path, inputs=["middle"])
    tail = gw.load(path, inputs=["middle"], shapes={"middle": "n,3:float32"})
    np.testing.assert_allclose(run(tail, middle=x)["y"], 1 / (1 + np.exp(-2 * x)), 1e-6)
    with pytest.raises(InputError, match="Did you mean 'before'"):
        gw.load(path, outputs=["befor"])


def test_assigned_variables_are_state(stored):
    stream = gw.compile(stored / "streaming/model", engine="numpy").stream()
    for inputs, expected in read_calls(stored / "streaming"):
        np.testing.assert_allclose(stream.run(inputs)["y"], expected["y"], 1e-5, 1e-5)


def test_a_cut_keeps_the_state_that_it_reads(stored):
    graph = gw.load(stored / "streaming/model", outputs=["add"])
    assert "tail" in [pair.input for pair in graph.state]


def test_a_default_outside_the_signature_can_be_fixed(stored):
    path, x = stored / "first_generation/model", np.ones((1, 4), np.float32)
    usual, none, double = (
        run(gw.load(path, fix=f), x=x)["y"] for f in ({}, {"gain": 0}, {"gain": 4})
    )
    assert not np.allclose(usual, none)
    np.testing.assert_allclose(double - usual, usual - none, 1e-4)


def test_fixing_a_flag_drops_a_branch_that_cannot_be_read(frozen):
    path = frozen(
        placeholder("x", 2),
        node("true", "Const", value=AttrValue(tensor={"dtype": 10, "bool_val": [True]})),
        node("training", "PlaceholderWithDefault", "true", dtype=BOOL),
        node("switch", "Switch", "x", "training"),
        node("noisy", "Unheard", "switch:1"),
        node("y", "Merge", "switch", "noisy"),
    )
    with pytest.raises(UnsupportedError, match="Unheard"):
        gw.load(path)
    assert run(gw.load(path, fix={"training": False}), x=np.float32([1, 2]))["y"].tolist() == [1, 2]


def test_shapes(frozen):
    unknown = node("x", "Placeholder", dtype=FLOAT)
    with pytest.raises(InputError, match="--shape x="):
        gw.load(frozen(unknown, node("y", "Relu", "x")))
    graph = gw.load(frozen(placeholder("x", 1, 3), node("y", "Relu", "x")), shapes={"x": "n,3"})
    assert str(graph.outputs[0].type) == "float32[n, 3]"


def test_tensorflow_gets_only_what_was_accepted(stored):
    source = frontends.open(str(stored / "unreadable/model"), ReadOptions(outputs=["before"]))
    graph = GraphDef.FromString(source._program.graph)
    assert {x.op for x in graph.node} <= {"Placeholder", "Tanh", "NoOp"}
    assert not graph.library.function
    program = frontends.open(str(stored / "layers/model"), ReadOptions())._program
    assert b"Conv2D" in program.graph
    assert not any(word in program.graph for word in (b"RestoreV2", b"SaveV2", b"config_proto"))


@pytest.mark.skipif(find_spec("tensorflow") is not None, reason="TensorFlow is installed")
def test_without_tensorflow_the_verdict_is_a_self_check(stored, tmp_path):
    result = gw.convert(stored / "streaming/model", tmp_path / "model.onnx")
    assert "TensorFlow is not installed" in str(result)


CALL = node("call", "f", "a")
VARIABLE = node("w", "VariableV2", dtype=FLOAT)
HUGE = AttrValue(tensor={"dtype": 1, "tensor_shape": {"dim": [{"size": 1 << 40}]}})


def doubling(depth):
    calls = [(node("p", f"f{i + 1}", "a"), node("q", f"f{i + 1}", "p:b:0")) for i in range(depth)]
    levels = [function(f"f{i}", *pair, result="q:b:0") for i, pair in enumerate(calls)]
    return [*levels, function(f"f{depth}", result="a")]


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ([node("y", "Add", "x", "w"), VARIABLE], [], "is not frozen"),
        ([node("y", "Add", "x", "z")], [], "'z' is needed"),
        ([node("a", "Add", "x", "a"), node("y", "Neg", "a")], [], "its own result"),
        ([node("y", "Neg", "x:3")], [], "no output 3"),
        ([node("y", "Conv2D", "x", "x")], [], "lacks the attribute strides"),
        ([node("y", "Merge", "x", "x")], [], "two branches"),
        ([node("y", "_Place0", "^x")], [], "does not have"),
        ([node("y", "Add", "x", "c"), node("c", "Const", value=HUGE)], [], "the limit is"),
        ([node("y", "f", "x")], [function("f", CALL, result="call:b:0")], "recursive"),
        ([node("y", "f0", "x")], doubling(25), "1,000,000 nodes"),
        ([node("y", "f0", "x")], doubling(40), "32 deep"),
    ],
)
def test_bad_graphs(nodes, functions, message, frozen):
    with pytest.raises(gw.GraphwrightError, match=message):
        gw.load(frozen(placeholder("x", 2), *nodes, functions=functions))


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_a_damaged_checkpoint(name, stored, tmp_path):
    path = shutil.copytree(stored / "layers/model", tmp_path / "model") / "variables" / name
    data = bytearray(path.read_bytes())
    data[20] ^= 1
    path.write_bytes(data)
    with pytest.raises(ModelError, match="checksum"):
        gw.load(tmp_path / "model")


def test_the_checksum_is_crc32c():
    def plain(data):
        crc = 0xFFFFFFFF
        for byte in data.tolist():
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return (crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF

    for size in (0, 9, 4097, 30_000):
        data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
        assert masked_crc32c(data) == plain(data)


def test_an_onnx_model_is_not_taken_for_a_graph(tmp_path):
    onnx.save(onnx.ModelProto(ir_version=10, producer_name="x"), tmp_path / "net.pb")
    with pytest.raises(ModelError, match="seems to be an ONNX model"):
        gw.load(tmp_path / "net.pb")
