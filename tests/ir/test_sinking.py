"""Ifs whose branches give results of different rank."""

import numpy as np
import pytest
from onnx import helper

from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from tests.support.models import make_model
from tests.support.routes import ROUTES, assert_route_matches, run_route

node = helper.make_node


def feed(length):
    return {"x": np.random.default_rng(length).normal(size=(2, 3, length)).astype(np.float32)}


def squeezed_if_one(*users):
    def side(only):
        return helper.make_graph([only], "side", [], [helper.make_empty_tensor_value_info("part")])

    nodes = [
        node("Shape", ["x"], ["length"], start=-1),
        node("Equal", ["length", "one"], ["is_one"]),
        node(
            "If",
            ["is_one"],
            ["z"],
            then_branch=side(node("Squeeze", ["x", "last"], ["part"])),
            else_branch=side(node("Identity", ["x"], ["part"])),
        ),
    ]
    constants = {"one": [1], "last": [-1]}
    return make_model([*nodes, *users], feed(1), constants=constants, symbolic=(0, 2))


ONE_FITS = squeezed_if_one(node("Relu", ["z"], ["r"]), node("Transpose", ["r"], ["y"], perm=[1, 0]))
BOTH_FIT = squeezed_if_one(
    node("Softmax", ["z"], ["s"]), node("Flatten", ["s"], ["f"]), node("Neg", ["f"], ["y"])
)


@pytest.mark.parametrize("model", [ONE_FITS, BOTH_FIT])
def test_every_rank_is_known(model):
    assert all(value.has_rank for node in load(model).walk() for value in node.outputs)


@pytest.mark.parametrize("route", ROUTES)
def test_results(route):
    assert_route_matches(ONE_FITS, route, feed(1))
    assert_route_matches(BOTH_FIT, route, feed(1), feed(4))


def test_branch_that_cannot_fit_becomes_a_check():
    assert "If" not in {node.kind for node in load(ONE_FITS).walk()}
    with pytest.raises(GraphwrightError):
        run_route(ONE_FITS, "numpy", feed(3))
