"""Dynamically quantised products become layers, and compute what ONNX Runtime does."""

import numpy as np
import pytest
from onnx.helper import make_node

import graphwright as gw
from tests.support.models import make_model
from tests.support.routes import ROUND_TRIP, assert_route_matches

pytest.importorskip("torch")

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 3, 6), np.float32)


def two_products(dtype, factor_shape, bias_shape, shared=False):
    """Both read one quantised input, as the projections of an attention do."""
    nodes = [make_node("DynamicQuantizeLinear", ["x"], ["codes", "step", "zero"])]
    constants = {}
    for y in "ab":
        w = "a.w" if shared else f"{y}.w"
        # ONNX Runtime's products of larger codes saturate on some processors.
        low = 0 if dtype == np.uint8 else -60
        constants[w] = RANDOM.integers(low, 250 if low == 0 else 60, (6, 4)).astype(dtype)
        constants[f"{y}.zero"] = RANDOM.integers(0, 9, factor_shape).astype(dtype)
        constants[f"{y}.scale"] = RANDOM.uniform(0.1, 1, factor_shape).astype(np.float32)
        constants[f"{y}.bias"] = RANDOM.standard_normal(bias_shape, np.float32)
        nodes += [
            make_node("MatMulInteger", ["codes", w, "zero", f"{y}.zero"], [f"{y}0"]),
            make_node("Cast", [f"{y}0"], [f"{y}1"], to=1),
            make_node("Mul", ["step", f"{y}.scale"], [f"{y}2"]),
            make_node("Mul", [f"{y}1", f"{y}2"], [f"{y}3"]),
            make_node("Add", [f"{y}.bias", f"{y}3"], [y]),
        ]
    return make_model(nodes, {"x": X}, "ab", constants, symbolic=[0])


@pytest.mark.parametrize(
    ("options", "layers"),
    [
        ((np.int8, (), (4,)), 2),
        ((np.uint8, (4,), (4,)), 2),
        ((np.uint8, (), (3, 1)), 2),
        ((np.int8, (4,), (4,), True), 0),
    ],
)
def test_products_become_layers_unless_they_share_a_weight(options, layers, tmp_path):
    model = two_products(*options)
    for route in ("pytorch", ROUND_TRIP):
        assert_route_matches(model, route, {"x": X}, {"x": np.abs(X[:1])}, {"x": 0 * X})
    gw.emit(gw.load(model), tmp_path / "out")
    assert (tmp_path / "out" / "model.py").read_text().count("= QuantizedLinear(") == layers


def test_a_quantised_table_is_a_layer(tmp_path):
    ids, nodes, constants = np.array([[0, -1, 3]]), [], {}
    for y, dtype in (("a", np.uint8), ("b", np.int8)):
        constants[f"{y}.table"] = RANDOM.integers(0, 256, (5, 4)).astype(dtype)
        constants[f"{y}.scale"], constants[f"{y}.zero"] = np.array(0.3, "f"), np.array(100, dtype)
        nodes += [
            make_node("Gather", [f"{y}.table", "ids"], [f"{y}0"]),
            make_node("DequantizeLinear", [f"{y}0", f"{y}.scale", f"{y}.zero"], [y]),
        ]
    model = make_model(nodes, {"ids": ids}, "ab", constants, symbolic=[0])
    for route in ("pytorch", ROUND_TRIP):
        assert_route_matches(model, route, {"ids": ids})
    gw.emit(gw.load(model), tmp_path / "out")
    assert (tmp_path / "out" / "model.py").read_text().count("= QuantizedEmbedding(5, 4)") == 2
