"""What members and variables are called where the model's own names are missing or are junk."""

import numpy as np
from onnx import helper

import graphwright as gw
from graphwright.emitters import WriteOptions, torchsharp
from tests.emitters.pytorch.test_structure import run_emitted, weight
from tests.support.files import assert_passes_ruff
from tests.support.models import make_model
from tests.support.routes import NUMPY_SOURCE, ROUND_TRIP, assert_route_matches


def node(kind, operands, results, name=None, **attrs):
    return helper.make_node(kind, operands.split(), results.split(), name, **attrs)


def emitted_with(nodes, inputs, constants, folder):
    """The keys and the text of the source, which has been compared with ONNX Runtime."""
    file, text = run_emitted(make_model(nodes, inputs, ["y"], constants), inputs, folder)
    return set(file.Model().state_dict()), text


def test_layers_are_named_by_tensorflows_paths(tmp_path):
    frozen = "model/head/MatMul/ReadVariableOp/resource:0"
    gamma = "jax2tf_f_/Net/LayerNorm_0/Reshape_2:0"
    zeros = "model/other/Conv2D;model/other/Conv2D"
    fused = "model/re_lu/Relu;model/stem/BiasAdd;model/other/Conv2D;model/stem/Conv2D"
    nodes = [
        node("Conv", f"x const_fold_opt__1 {zeros}", "a", fused),
        node("Tanh", "a", "b"),
        node("Mul", f"b {gamma}", "c", "jax2tf_f_/Net/LayerNorm_0/Mul"),
        node("Add", "c const_fold_opt__2", "d", "jax2tf_f_/Net/LayerNorm_0/AddV2_1"),
        node("Tanh", "d", "e"),
        node("MatMul", f"e {frozen}", "y"),
    ]
    constants = {"const_fold_opt__1": weight(3, 2, 1, 1), zeros: weight(3), frozen: weight(4, 5)}
    constants |= {gamma: weight(3, 1, 1), "const_fold_opt__2": weight(1, 3, 1, 1)}
    keys, _ = emitted_with(nodes, {"x": weight(1, 2, 4, 4)}, constants, tmp_path)
    norm = {"layer_norm_0_scale", "layer_norm_0_shift"}
    assert keys == {"stem.weight", "stem.bias", "head.weight", *norm}


def test_nameless_weights_are_named_for_their_roles(tmp_path):
    steps = [("Mul", (4,)), ("Add", (4,)), ("Tanh", None), ("Mul", (1, 4)), ("Add", (1, 3, 4))]
    steps += [("Div", (1, 1, 4)), ("Max", (3, 1))]
    values = ["x", *"abcdef", "y"]
    nodes = [
        node(kind, f"{values[i]} {i if shape else ''}", values[i + 1])
        for i, (kind, shape) in enumerate(steps)
    ]
    constants = {str(i): weight(*shape) for i, (_, shape) in enumerate(steps) if shape}
    keys, _ = emitted_with(nodes, {"x": weight(2, 3, 4)}, constants, tmp_path)
    assert keys == {"scale", "shift", "tanh_scale", "position_embedding", "divisor", "floor"}


def test_the_gates_of_a_convolutional_lstm(tmp_path):
    nodes = [
        node("Conv", "x 1", "z"),
        node("Split", "z", "o f g i", axis=1, num_outputs=4),
        *(node("Sigmoid", gate, gate * 2) for gate in "ifo"),
        node("Tanh", "g", "gg"),
        node("Mul", "c ff", "kept"),
        node("Mul", "ii gg", "new"),
        node("Add", "kept new", "cc"),
        node("Tanh", "cc", "t"),
        node("Mul", "t oo", "h"),
        node("Concat", "h cc", "y", axis=1),
    ]
    inputs = {"x": weight(1, 3, 4, 4), "c": weight(1, 2, 4, 4)}
    _, text = emitted_with(nodes, inputs, {"1": weight(8, 3, 1, 1)}, tmp_path)
    assert "output_gate, forget_gate, candidate, input_gate" in " ".join(text.split())
    assert "cell = " in text


def test_the_gates_of_a_gru(tmp_path):
    nodes = [
        node("MatMul", "h 1", "both"),
        node("Sigmoid", "both", "gates"),
        node("Split", "gates", "z r", axis=1, num_outputs=2),
        node("Mul", "r h", "reset"),
        node("MatMul", "reset 2", "linear"),
        node("Tanh", "linear", "n"),
        node("Sub", "3 z", "rest"),
        node("Mul", "rest n", "new"),
        node("Mul", "z h", "kept"),
        node("Add", "new kept", "y"),
    ]
    constants = {"1": weight(4, 8), "2": weight(4, 4), "3": np.float32(1)}
    _, text = emitted_with(nodes, {"h": weight(2, 4)}, constants, tmp_path)
    assert "update_gate, reset_gate = " in text


def test_rotary_factors_from_tables_are_cos_and_sin(tmp_path):
    nodes = [node("Gather", "1 at", "c"), node("Gather", "2 at", "s")]
    for x in "qk":
        nodes += [
            node("Split", x, f"{x}1 {x}2", axis=-1, num_outputs=2),
            node("Neg", f"{x}2", f"{x}3"),
            node("Concat", f"{x}3 {x}1", f"{x}4", axis=-1),
            node("Mul", f"{x} c", f"{x}5"),
            node("Mul", f"s {x}4", f"{x}6"),
            node("Add", f"{x}5 {x}6", f"{x}7"),
        ]
    nodes.append(node("Sub", "q7 k7", "y"))
    inputs = {"q": weight(2, 3, 4), "k": weight(1, 3, 4), "at": np.arange(3)}
    _, text = emitted_with(nodes, inputs, {"1": weight(5, 4), "2": weight(6, 4)}, tmp_path)
    assert "q * cos" in text
    assert "sin * " in text


def test_containers_keep_the_keys_of_loose_tensors(tmp_path):
    """Parameters alone, buffers alone, both, either beside a layer, and a name of dict's own."""
    parameters = [
        "alone.gain",
        "both.gain",
        "beside.gain",
        "odd.copy",
        "list.0.gain",
        "list.1.gain",
    ]
    buffers = ["fixed.mask", "both.mask", "beside.mask", "deep.0.mask", "deep.1.fc.mask"]
    steps = [("Mul", key) for key in parameters + buffers]
    steps += [("Conv", "beside.fc.weight"), ("Conv", "deep.0.fc.weight")]
    steps = [(kind, f"net.{key}") for kind, key in steps]
    buffers = [f"net.{key}" for key in buffers]
    values = ["x", *map(str, range(len(steps) - 1)), "y"]
    nodes = [node(kind, f"{x} {key}", y) for (kind, key), x, y in zip(steps, values, values[1:])]
    constants = {
        key: weight(4, 4, 1) + i if kind == "Conv" else weight(4) + i
        for i, (kind, key) in enumerate(steps)
    }
    constants |= {key: 1 - np.eye(4, k=i - 2, dtype="f4") for i, key in enumerate(buffers)}
    inputs = {"x": weight(2, 4, 4)}
    model = make_model(nodes, inputs, ["y"], constants)
    file, text = run_emitted(model, inputs, tmp_path)
    assert set(dict(file.load().named_buffers())) == set(buffers)
    assert set(file.Model().state_dict()) == set(constants)
    assert "nn.Module()" not in text
    assert_passes_ruff(tmp_path)
    for route in (NUMPY_SOURCE, ROUND_TRIP):
        assert_route_matches(model, route, inputs)
    code = torchsharp.lower(gw.load(model), WriteOptions()).code
    assert all(f"this.{key.removeprefix('net.')}" in code for key in buffers[1:3])
