"""Image layers are right for any options, and come out as TFLite's own converter writes them."""

import numpy as np
import pytest
from onnx.helper import make_node

import graphwright as gw
from tests.support.models import make_model
from tests.support.written_tflite import assert_right, write

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def drawn_layer(kind, draw):
    def integers(low, high, times=1):
        return draw.integers(low, high + 1, count * times).tolist()

    count, group = draw.choice([1, 2, 2, 3]), int(draw.choice([1, 1, 2, 4]))
    kernel, attrs, constants = integers(2, 4), {"strides": integers(1, 2)}, {}
    if draw.random() < 0.3 and kind != "ConvTranspose":
        attrs["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER"]).item()
    else:
        attrs |= {"pads": integers(0, 1, 2), "dilations": integers(1, draw.choice([1, 1, 2]))}
    if "Conv" in kind:
        shape = (8, 4 // group) if kind == "Conv" else (4, 8 // group)
        attrs["group"], constants = group, {"w": normal(*shape, *kernel), "b": normal(8)}
    else:
        attrs |= {"kernel_shape": kernel, "ceil_mode": int("pads" in attrs and draw.random() < 0.5)}
    if kind == "AveragePool":
        attrs["count_include_pad"] = int(not attrs["ceil_mode"] and draw.random() < 0.5)
    sets = [{"x": normal(batch, 4, *integers(7, 10))} for batch in (1, 2)]
    return make_node(kind, ["x", *constants], ["y"], **attrs), constants, sets


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_drawn_options(kind, tmp_path):
    for seed in range(COUNT := 14):
        node, constants, sets = drawn_layer(kind, np.random.default_rng(seed))
        is_free = seed >= COUNT // 2
        model = make_model([node], sets[0], constants=constants, symbolic=is_free)
        assert_right(model, tmp_path, *sets[: 1 + is_free])


@pytest.mark.parametrize(
    ("mode", "transform", "scale", "builtin"),
    [
        ("linear", "half_pixel", 2, "RESIZE_BILINEAR"),
        ("linear", "align_corners", 3, "RESIZE_BILINEAR"),
        ("linear", "asymmetric", 0.5, "RESIZE_BILINEAR"),
        ("linear", "half_pixel", 1.3, "GATHER"),
        ("nearest", "half_pixel", 3, "RESIZE_NEAREST_NEIGHBOR"),
        ("nearest", "asymmetric", 3, "GATHER"),
    ],
)
def test_resize(mode, transform, scale, builtin, tmp_path):
    attrs = {"mode": mode, "coordinate_transformation_mode": transform}
    node, inputs = make_node("Resize", ["x", "", "s"], ["y"], **attrs), {"x": normal(1, 3, 6, 8)}
    model = make_model([node], inputs, constants={"s": np.float32([1, 1, scale, scale])})
    assert assert_right(model, tmp_path, inputs)[builtin]


def residual_network():
    nodes = [
        make_node("Conv", ["x", "w"], ["a"], pads=[1, 1, 1, 1]),
        make_node("BatchNormalization", ["a", "scale", "bias", "mean", "variance"], ["b"]),
        make_node("Relu", ["b"], ["c"]),
        make_node("Conv", ["c", "depthwise"], ["d"], pads=[1, 1, 1, 1], group=8),
        make_node("Add", ["c", "d"], ["e"]),
        make_node("Clip", ["e", "zero", "six"], ["f"]),
        make_node("GlobalAveragePool", ["f"], ["g"]),
        make_node("Flatten", ["g"], ["h"]),
        make_node("MatMul", ["h", "dense"], ["i"]),
        make_node("Add", ["i", "offset"], ["y"]),
    ]
    constants = {name: normal(8) for name in ("scale", "bias", "mean")}
    constants |= {"variance": normal(8) ** 2, "zero": np.float32(0), "six": np.float32(6)}
    constants |= {"w": normal(8, 3, 3, 3), "depthwise": normal(8, 1, 3, 3)}
    constants |= {"dense": normal(8, 5), "offset": normal(5)}
    inputs = {"x": normal(1, 3, 9, 9)}
    return make_model(nodes, inputs, constants=constants), inputs


def test_a_network_is_folded_and_fused(tmp_path):
    model, inputs = residual_network()
    counts = assert_right(model, tmp_path, inputs)
    assert counts.pop("RESHAPE", 0) <= 1
    layers = ["TRANSPOSE", "CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "MEAN", "FULLY_CONNECTED"]
    assert counts == dict.fromkeys(layers, 1)


def test_channels_last_ports_need_no_transpose(tmp_path):
    model, inputs = residual_network()
    verdict = gw.convert(model, tmp_path / "m.gw", channels_last=True, data=inputs)
    assert verdict.status == "verified"
    assert "TRANSPOSE" not in write(tmp_path / "m.gw", tmp_path)[1]


@pytest.mark.parametrize(
    ("kind", "builtin"),
    [
        ("MaxPool", "MAX_POOL_2D"),
        ("AveragePool", "AVERAGE_POOL_2D"),
        ("ConvTranspose", "TRANSPOSE_CONV"),
    ],
)
def test_same_padding_comes_back_from_pytorch(kind, builtin, tmp_path):
    constants = {"w": normal(2, 2, 3, 3)} if kind == "ConvTranspose" else {}
    attrs = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 1, 1]}
    inputs = {"x": normal(1, 2, 8, 8)}
    model = make_model(
        [make_node(kind, ["x", *constants], ["y"], **attrs)], inputs, ["y"], constants
    )
    gw.emit(gw.load(model), tmp_path / "source")
    assert write(tmp_path / "source", tmp_path)[1] == {builtin: 1, "TRANSPOSE": 2}
