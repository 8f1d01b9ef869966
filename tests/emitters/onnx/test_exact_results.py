"""Forms that ONNX, or an old opset of it, cannot say as they stand."""

import numpy as np
import pytest

import graphwright as gw
from tests.support.models import assert_matches, parse, run_onnxruntime
from tests.support.routes import ROUND_TRIP, assert_route_matches

WINDOWS = [
    "pads = [1, 0, 2, 1]",
    "strides = [2, 3], dilations = [2, 1], pads = [1, 1, 1, 1]",
    'auto_pad = "SAME_UPPER", strides = [2, 2]',
]
CONSTANTS = "uint8 zx = {131}, uint8 zw = {7}, float s = {0.02}, float sy = {4.0}"


def codes(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("dtype", "kind", "operands"),
    [
        ("int32", "ConvInteger", "x, w, zx, zw"),
        ("uint8", "QLinearConv", "x, s, zx, w, s, zw, sy, zx"),
    ],
)
def test_integer_convolution_through_pytorch(dtype, kind, operands, window):
    weight = ", ".join(map(str, codes(w=6 * 2 * 3 * 2)["w"]))
    model = parse(f"""g (uint8[n, 4, h, v] x) => ({dtype}[n, 6, a, b] y)
        <uint8[6, 2, 3, 2] w = {{{weight}}}, {CONSTANTS}> {{
        y = {kind}<group = 2, {window}>({operands}) }}""")
    assert_route_matches(model, ROUND_TRIP, codes(x=(2, 4, 7, 8)), codes(x=(1, 4, 6, 5)))


def test_integer_product_through_pytorch():
    model = parse(f"""g (uint8[n, 2000] a, uint8[2000, 3] b) => (int32[n, 3] y) <{CONSTANTS}> {{
        y = MatMulInteger(a, b, zw, zw) }}""")
    assert_route_matches(model, ROUND_TRIP, codes(a=(2, 2000), b=(2000, 3)))


@pytest.mark.parametrize("opset", [9, 10, 13])
@pytest.mark.parametrize("shape", ["turned", "given"])
def test_reshape_to_a_size_of_zero_before_opset_14(shape, opset, tmp_path):
    model = parse(f"""g (float[a, b, c] x, int64[3] given) => (float[d, e, f] y)
        <int64[3] order = {{1, 2, 0}}> {{
        sizes = Shape(x)  turned = Gather(sizes, order)
        y = Reshape<allowzero = 1>(x, {shape}) }}""")
    gw.emit(gw.load(model), tmp_path / "m.onnx", opset=opset)
    for a, b, c in [(2, 3, 4), (2, 0, 0)]:
        x = np.arange(a * b * c, dtype=np.float32).reshape(a, b, c)
        inputs = {"x": x, "given": np.array([b, c, a])}
        if opset < 10 and not x.size:
            with pytest.raises(Exception, match="an empty tensor needs opset 10"):
                run_onnxruntime(tmp_path / "m.onnx", inputs)
        else:
            actual = run_onnxruntime(tmp_path / "m.onnx", inputs)
            assert_matches(actual, run_onnxruntime(model, inputs))
