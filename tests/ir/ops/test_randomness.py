"""Random ops have the right distributions on every route."""

import numpy as np
import pytest
import torch
from onnx.helper import make_node

from graphwright.errors import GraphwrightError
from tests.support.models import make_model
from tests.support.routes import ROUTES, run_route

COUNT = 40_000
"""Enough draws for each bound below to lie more than six standard errors away."""


@pytest.mark.parametrize("route", ROUTES)
def test_draws_have_their_distributions(route):
    torch.manual_seed(0)
    logits = np.float32([[0, -np.inf, np.log(3), -np.inf]]) + 500
    inputs = {"x": np.full(COUNT, 0.2, np.float32), "logits": logits, "on": np.array(True)}
    nodes = [
        make_node("RandomNormalLike", ["x"], ["normal"], mean=3.0, scale=2.0, seed=1.0),
        make_node("RandomUniform", [], ["flat"], shape=[COUNT], low=-1.0, dtype=11, seed=2.0),
        make_node("RandomUniformLike", ["x"], ["half"], dtype=10),
        make_node("RandomUniformLike", ["x"], ["twin"], dtype=10),
        make_node("Bernoulli", ["x"], ["coin"], dtype=9, seed=3.0),
        make_node("Multinomial", ["logits"], ["die"], sample_size=COUNT, seed=4.0),
        make_node("Dropout", ["x", "ratio", "on"], ["thinned"], seed=5),
        make_node("Dropout", ["x", "ratio", "on"], ["masked", "mask"], seed=6),
    ]
    outputs = [name for node in nodes for name in node.output]
    model = make_model(nodes, inputs, outputs, {"ratio": np.float32(0.75)}, symbolic=True)
    first, second = run_route(model, route, inputs, inputs | {"on": np.array(False)})
    normal, flat, half, twin, coin, die, thinned, masked, mask = first
    assert [y.dtype.char for y in first] == list("fdee?iff?")
    assert all(y.size == COUNT for y in first)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.07)
    assert (abs(normal - 3) < 2).mean() == pytest.approx(0.683, abs=0.02)
    assert np.quantile(flat, [0, 0.25, 1]) == pytest.approx([-1, -0.5, 1], abs=0.03)
    assert (half != twin).any()
    # That route starts a new session, and so the same stream, for each run.
    assert route == "onnx" or (normal != second[0]).any()
    assert coin.mean() == pytest.approx(0.2, abs=0.02)
    assert set(die.flat) == {0, 2} and (die == 2).mean() == pytest.approx(0.75, abs=0.02)
    assert np.unique(thinned) == pytest.approx([0, 0.8])
    assert ((thinned != 0).mean(), mask.mean()) == pytest.approx((0.25, 0.25), abs=0.02)
    np.testing.assert_allclose(masked, mask * 0.8, rtol=1e-6)
    assert (second[-3] == inputs["x"]).all() and second[-1].all()


def test_a_ratio_of_one_is_refused():
    inputs = {"x": np.ones(3, np.float32), "ratio": np.array(1, np.float32)}
    node = make_node("Dropout", ["x", "ratio", "on"], ["y"])
    with pytest.raises(GraphwrightError, match="ratio"):
        run_route(make_model([node], inputs, constants={"on": True}), "numpy", inputs)
