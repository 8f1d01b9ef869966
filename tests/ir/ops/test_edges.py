"""Corners of common ops, in which a kernel, its shape rule and ONNX Runtime can part ways."""

import numpy as np
import pytest
from onnx import helper

from graphwright.emitters.onnx import to_model
from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import assert_route_matches, run_route

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.standard_normal((2, 3, 7, 6), np.float32)
EVERY_ROUTE_BUT_C = pytest.mark.parametrize("route", ["numpy", "pytorch", "onnx"])


def single(kind, x, *operands, symbolic=False, **attrs):
    """A model of one node, whose later operands are constants."""
    constants = {f"c{index}": operand for index, operand in enumerate(operands)}
    node = helper.make_node(kind, ["x", *constants], ["y"], **attrs)
    return make_model([node], {"x": x}, constants=constants, symbolic=symbolic)


@EVERY_ROUTE_BUT_C
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_largest_end_is_open_backwards_too(dtype, route):
    bounds = dtype([[-1, 1], [np.iinfo(dtype).max] * 2, [2, 3], [-2, 1]])
    assert_route_matches(single("Slice", IMAGE, *bounds, symbolic=True), route, {"x": IMAGE})


@EVERY_ROUTE_BUT_C
@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool", "LpPool"])
def test_valid_padding_keeps_ceil_mode(kind, route):
    window = {"kernel_shape": [2, 3], "strides": [3, 2], "auto_pad": "VALID", "ceil_mode": 1}
    assert_route_matches(single(kind, IMAGE, **window), route, {"x": IMAGE})


def test_valid_padding_with_a_weight_of_unknown_rank():
    inputs = {"x": IMAGE, "w": IMAGE[..., :3, :3]}
    window = {"auto_pad": "VALID", "strides": [1, 1], "dilations": [1, 1]}
    model = make_model([helper.make_node("Conv", ["x", "w"], ["y"], **window)], inputs)
    model.graph.input[1].type.tensor_type.ClearField("shape")
    assert_route_matches(model, "numpy", inputs)


@pytest.mark.parametrize(
    ("shape", "asked", "expected"), [((0, 0, 3), [0, -1], (0, 0)), ((0, 6), [0, 2, -1], (0, 2, 3))]
)
def test_reshaping_an_empty_tensor_gives_the_inferred_shape(shape, asked, expected):
    x = np.zeros(shape, np.float32)
    model = single("Reshape", x, asked)
    assert load(model).outputs[0].shape == expected
    assert run_route(model, "numpy", {"x": x})[0][0].shape == expected


def test_an_index_of_no_items_is_refused():
    with pytest.raises(GraphwrightError, match="length of an index"):
        load(single("GatherND", IMAGE, np.zeros((4, 0), np.int64)))


@pytest.mark.parametrize(
    ("dtype", "bounds", "opset"),
    [(np.int32, (-1, 1), 11), (np.float64, (-1, 1), 11), (np.float32, (1, -1), 10)],
)
def test_clip_runs_in_early_opsets(dtype, bounds, opset):
    inputs = {"x": (IMAGE * 3).astype(dtype)}
    model = single("Clip", inputs["x"], *dtype(bounds))
    written = to_model(load(model), opset)
    assert_matches(run_onnxruntime(written, inputs), run_onnxruntime(model, inputs))
