"""Padding in every form, in real torch against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import make_node

from tests.support.models import make_model
from tests.support.routes import assert_route_matches

pytest.importorskip("torch")


def negatives(shape, dtype=np.float32):
    """Below zero throughout, so that a wrong fill shows in a maximum."""
    return np.random.default_rng(0).uniform(-9, -1, shape).astype(dtype)


def draw_list(data, count, low, high):
    return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@given(data=st.data(), rank=st.integers(1, 4), symbolic=st.booleans(), fed=st.booleans())
def test_pad(mode, data, rank, symbolic, fed):
    x = negatives(draw_list(data, rank, 5, 6), data.draw(st.sampled_from([np.float32, np.int32])))
    axes = data.draw(st.lists(st.integers(-rank, -1), min_size=1, unique=True))
    pads = draw_list(data, 2 * len(axes), 0 if mode == "wrap" else -1, 2)
    operands = {"pads": np.array(pads), "fill": np.array(7, x.dtype), "axes": np.array(axes)}
    node = make_node("Pad", ["x", *operands], ["y"], mode=mode)
    inputs = {"x": x} | (operands if fed else {})
    model = make_model([node], inputs, constants=None if fed else operands, symbolic=symbolic)
    assert_route_matches(model, "pytorch", inputs)


@pytest.mark.parametrize("kind", ["Conv", "MaxPool", "AveragePool"])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
@given(data=st.data(), count=st.integers(1, 3), symbolic=st.booleans())
def test_window(kind, auto_pad, data, count, symbolic):
    kernel = draw_list(data, count, 2, 4)
    attrs = {"strides": [data.draw(st.integers(1, min(k, 3))) for k in kernel]}
    if auto_pad == "NOTSET":
        starts, ends = ([data.draw(st.integers(0, k - 1)) for k in kernel] for _ in range(2))
        attrs["pads"] = starts + (starts if data.draw(st.booleans()) else ends)
        attrs["dilations"] = draw_list(data, count, 1, 2)
        if kind != "Conv":
            attrs["ceil_mode"] = data.draw(st.integers(0, 1))
    if kind == "AveragePool":
        attrs["count_include_pad"] = data.draw(st.integers(0, 1))
    weights = {"w": negatives((3, 2, *kernel)), "b": negatives(3)} if kind == "Conv" else {}
    node = make_node(kind, ["x", *weights], ["y"], kernel_shape=kernel, auto_pad=auto_pad, **attrs)
    sizes = np.array(draw_list(data, count, 7, 9))
    inputs = [{"x": negatives((1, 2, *sizes + more))} for more in range(1 + symbolic)]
    free = range(2, 2 + count) if symbolic else ()
    model = make_model([node], inputs[0], constants=weights, symbolic=free)
    assert_route_matches(model, "pytorch", *inputs)


@given(data=st.data(), count=st.integers(1, 2), group=st.integers(1, 2))
def test_conv_transpose(data, count, group):
    strides = draw_list(data, count, 1, 3)
    node = make_node(
        "ConvTranspose",
        ["x", "w", "b"],
        ["y"],
        strides=strides,
        group=group,
        pads=draw_list(data, 2 * count, 0, 2),
        output_padding=[data.draw(st.integers(0, stride - 1)) for stride in strides],
    )
    inputs = {"x": negatives((1, 2, *[4] * count))}
    weights = {"w": negatives((2, 3, *[3] * count)), "b": negatives(3 * group)}
    assert_route_matches(make_model([node], inputs, constants=weights), "pytorch", inputs)
