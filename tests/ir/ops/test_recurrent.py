"""Recurrent layers against ONNX Runtime, on every route."""

import numpy as np
import pytest
from onnx import helper

from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from tests.support.files import emit
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import ROUTES, assert_route_matches, run_route

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SETTINGS = {"Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2, "LeakyRelu": 1, "Elu": 1}
SETTINGS |= {"ThresholdedRelu": 1, "Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0}
HIDDEN, FEATURES = 3, 2


def draw_attributes(rng, kind, passes):
    """Attributes that PyTorch's layers lack."""
    attrs = {"clip": 0.6} if rng.random() < 0.4 else {}
    if kind != "RNN":
        attrs["input_forget" if kind == "LSTM" else "linear_before_reset"] = int(rng.integers(2))
    if rng.random() < 0.6:
        names = rng.choice(list(SETTINGS), passes * {"RNN": 1, "GRU": 2, "LSTM": 3}[kind]).tolist()
        attrs["activations"] = names
        for least, key in enumerate(["activation_alpha", "activation_beta"]):
            if count := sum(SETTINGS[n] > least for n in names):
                attrs[key] = rng.uniform(0.1, 0.6, count).tolist()
    return attrs


def draw_layer(seed, kind, plain):
    """A model and sets of inputs for it. A ``plain`` one is what PyTorch has a layer for."""
    rng = np.random.default_rng([seed, GATES[kind], plain])
    direction = ["forward", "reverse", "bidirectional"][seed % 3]
    passes, rows = 1 + (direction == "bidirectional"), GATES[kind] * HIDDEN

    def normal(*shape):
        return rng.normal(0, 0.6, shape).astype(np.float32)

    names = ["x", "w", "r", "b", "lens", "h", "c", "p"][: 8 if kind == "LSTM" else 6]
    names[3:] = [n if rng.random() < 0.6 and not (plain and n == "p") else "" for n in names[3:]]
    weights = {"w": normal(passes, rows, FEATURES), "r": normal(passes, rows, HIDDEN)}
    weights |= {"b": normal(passes, 2 * rows), "p": normal(passes, 3 * HIDDEN)}
    weights = {name: array for name, array in weights.items() if name in names}
    constants = weights if rng.random() < 0.7 else {}

    def feed(steps, batch):
        arrays = {name: normal(passes, batch, HIDDEN) for name in "hc"} | weights
        arrays["x"] = normal(steps, batch, FEATURES)
        arrays["lens"] = rng.integers(0, steps + 1, batch, np.int32)
        return {name: arrays[name] for name in names if name and name not in constants}

    attrs = {"linear_before_reset": 1} if kind == "GRU" else {}
    if not plain:
        attrs = draw_attributes(rng, kind, passes)
    elif kind == "RNN" and rng.random() < 0.5:
        attrs = {"activations": ["Relu"] * passes}
    outputs = ["y", "y_h", "y_c"][: 2 + (kind == "LSTM")]
    node = helper.make_node(kind, names, outputs, hidden_size=HIDDEN, direction=direction, **attrs)
    feeds = [feed(int(rng.integers(1, 5)), 3), *([feed(5, 1)] if seed % 2 else [])]
    opset = int(rng.choice([7, 14, 22]))
    return make_model([node], feeds[0], outputs, constants, opset, bool(seed % 2)), feeds


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("route", ROUTES)
def test_random_layers(route, kind, plain):
    for seed in {"native": [5 - plain], "numpy": range(18)}.get(route, range(6)):
        model, feeds = draw_layer(seed, kind, plain)
        assert_route_matches(model, route, *feeds)


def exported_lstm(x, **attrs):
    """An LSTM whose weights are PyTorch's, reordered in the graph as its exporter does it."""
    rng, nodes = np.random.default_rng(0), []
    constants = {f"at{n}": [n * HIDDEN] for n in range(5)}
    for name, width in (("ih", FEATURES), ("hh", HIDDEN)):
        source = f"encoder.weight_{name}_l0"
        constants[source] = rng.normal(size=(4 * HIDDEN, width)).astype(x.dtype)
        for start, end in ((0, 1), (3, 4), (1, 3)):
            bounds = [source, f"at{start}", f"at{end}"]
            nodes.append(helper.make_node("Slice", bounds, [f"{name}{start}"]))
        nodes.append(helper.make_node("Concat", [name + n for n in "031"], [f"{name}s"], axis=0))
        nodes.append(helper.make_node("Unsqueeze", [f"{name}s", "at0"], [name]))
    outputs = ["y", "y_h", "y_c"]
    nodes.append(helper.make_node("LSTM", ["x", "ih", "hh"], outputs, hidden_size=HIDDEN, **attrs))
    return make_model(nodes, {"x": x}, outputs, constants, symbolic=(0, 1))


X = np.random.default_rng(1).normal(size=(4, 2, FEATURES)).astype(np.float32)


def test_rearranged_parameters_become_a_layer(tmp_path):
    model = exported_lstm(X)
    emit("pytorch", load(model), tmp_path)
    source = (tmp_path / "model.py").read_text()
    assert "self.encoder = nn.LSTM(2, 3, bias=False)" in source
    assert "torch.cat" not in source
    assert_route_matches(model, "pytorch", {"x": X})


@pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])
def test_batch_first_doubles(route):
    """ONNX Runtime has neither, so it runs the plain twin."""
    y, *states = run_onnxruntime(exported_lstm(X), {"x": X})
    x = X.swapaxes(0, 1).astype(np.float64)
    (actual,) = run_route(exported_lstm(x, layout=1), route, {"x": x})
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_matches(actual, [array.astype(np.float64) for array in expected])


@pytest.mark.parametrize("attrs", [{"direction": "up"}, {"activations": ["Tanh"]}, {"clip": -1.0}])
def test_bad_attributes_are_refused(attrs):
    with pytest.raises(GraphwrightError, match=next(iter(attrs))):
        load(exported_lstm(X, **attrs))


@pytest.mark.parametrize("time_axis", [0, 1])
@pytest.mark.parametrize("route", ROUTES)
def test_reverse_sequence(route, time_axis):
    axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    node = helper.make_node("ReverseSequence", ["x", "lens"], ["y"], **axes)
    feed = {"x": X, "lens": np.array([0, 1, 2, 2] if time_axis else [3, 4])}
    assert_route_matches(make_model([node], feed, symbolic=bool(time_axis)), route, feed)


def test_lengths_past_the_end_are_refused():
    node = helper.make_node("ReverseSequence", ["x", "lens"], ["y"])
    feed = {"x": X, "lens": np.array([5, 1])}
    with pytest.raises(GraphwrightError, match="sequence_lens"):
        run_route(make_model([node], feed), "numpy", feed)
