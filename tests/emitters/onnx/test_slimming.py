"""ONNX to ONNX: what is folded and what is not, and the opset and the sizes that are kept."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import graphwright as gw
from graphwright.emitters.onnx import to_model
from graphwright.errors import MismatchError
from tests.support.models import run_onnxruntime

NORM = {"s": (4,), "b": (4,), "m": (4,), "v": (4,)}
IMAGE = "float[n,4,h,5] x"
ROWS = "float[n,4] x"
TOKENS = "float[n,t,4] x"
KERNEL = {"w": (4, 4, 3, 3)}
MATRIX = {"w": (4, 4)}
NORMED = "y = BatchNormalization(c, s, b, m, v)"


def model(inputs, body, weights, opset=13):
    """Weights are arrays, or the shapes of random ones."""
    text = f'<ir_version: 8, opset_import: ["": {opset}]> g ({inputs}) => (float[] y) {{ {body} }}'
    proto, random = onnx.parser.parse_model(text), np.random.default_rng(0)
    for name, given in weights.items():
        array = random.uniform(0.5, 2, given).astype("f") if isinstance(given, tuple) else given
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return proto


def kinds(proto):
    return " ".join(node.op_type for node in proto.graph.node)


def slimmed(source):
    """The output, once ONNX Runtime gives the same from both."""
    written, random = to_model(gw.load(source)), np.random.default_rng(1)
    inputs = {}
    for info in source.graph.input:
        shape = [size.dim_value or 3 for size in info.type.tensor_type.shape.dim]
        inputs[info.name] = random.standard_normal(shape, np.float32)
    (actual,), (expected,) = (run_onnxruntime(x, inputs) for x in (written, source))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=2e-6 * np.abs(expected).max())
    return written


CASES = {
    "padded and normalised": (
        IMAGE,
        f"p = Pad(x, pads) c = Conv(p, w) {NORMED}",
        KERNEL | NORM | {"pads": np.array([0, 0, 1, 2, 0, 0, 0, 1])},
        "Conv",
    ),
    "grouped and transposed": (
        IMAGE,
        f"c = ConvTranspose <group = 2> (x, w, k) {NORMED}",
        {"w": (4, 2, 3, 3), "k": (4,)} | NORM,
        "ConvTranspose",
    ),
    "a scaled Gemm": (
        ROWS,
        f"c = Gemm <alpha = 2.0, beta = 3.0, transB = 1> (x, w, k) {NORMED}",
        MATRIX | NORM | {"k": (1, 4)},
        "Gemm",
    ),
    "rows": (ROWS, f"p = MatMul(x, w) c = Add(k, p) {NORMED}", MATRIX | NORM | {"k": (4,)}, "Gemm"),
    "tokens": (
        TOKENS,
        "p = MatMul(x, w) c = Add(p, b) d = Div(c, s) y = Sub(m, d)",
        MATRIX | NORM,
        "MatMul Add",
    ),
    "a reshaped shift": (
        IMAGE,
        "c = Conv(x, w) k = Reshape(b, to) d = Sub(c, k) e = Dropout(d) y = Mul(e, g)",
        KERNEL | {"b": (4,), "g": (), "to": np.array([4, 1, 1])},
        "Conv",
    ),
    "a scaled norm": (
        IMAGE,
        "c = BatchNormalization(x, s, b, m, v) y = Mul(c, g)",
        NORM | {"g": (4, 1, 1)},
        "BatchNormalization",
    ),
    "a norm of another axis": (
        "float[n,4,4] x",
        f"c = MatMul(x, w) {NORMED}",
        MATRIX | NORM,
        "MatMul BatchNormalization",
    ),
    "a scale of another axis": (
        IMAGE,
        "c = Conv(x, w) y = Mul(c, g)",
        KERNEL | {"g": (3,)},
        "Conv Mul",
    ),
    "a divisor": (IMAGE, "c = Conv(x, w) y = Div(g, c)", KERNEL | {"g": ()}, "Conv Div"),
    "a shared weight": (
        IMAGE,
        f"p = Conv(x, w) c = Conv(p, w) {NORMED}",
        {"w": (4, 4, 1, 1)} | NORM,
        "Conv Conv BatchNormalization",
    ),
    "a shared result": (
        IMAGE,
        "c = Conv(x, w) d = Mul(c, g) y = Add(c, d)",
        KERNEL | {"g": ()},
        "Conv Mul Add",
    ),
    "a tied weight": (
        ROWS,
        "c = MatMul(x, w) t = Transpose(w) y = MatMul(c, t)",
        {"w": (4, 6)},
        "MatMul Transpose MatMul",
    ),
    "a quantised weight": (
        IMAGE,
        f"w = DequantizeLinear(q, g) c = Conv(x, w) {NORMED}",
        NORM | {"q": np.arange(16, dtype="i1").reshape(4, 4, 1, 1), "g": ()},
        "DequantizeLinear Conv BatchNormalization",
    ),
    "a weight that would overflow": (
        ROWS,
        "t = Mul(x, tiny) c = MatMul(t, w) y = Mul(c, g)",
        {"w": np.full((4, 4), 1e30, "f"), "g": np.float32(1e20), "tiny": np.float32(1e-30)},
        "Mul MatMul Mul",
    ),
    "shifts that round": (
        IMAGE,
        "c = Conv(x, w) d = Add(c, g) y = Sub(d, g)",
        {"w": (4, 4, 1, 1), "g": np.float32(12582912)},
        "Conv Sub",
    ),
}


@pytest.mark.parametrize(("inputs", "body", "weights", "expected"), CASES.values(), ids=CASES)
def test_folding(inputs, body, weights, expected):
    assert kinds(slimmed(model(inputs, body, weights))) == expected


@pytest.mark.parametrize(("source", "expected"), [(6, 7), (9, 9), (12, 12), (21, 21)])
def test_the_opset_is_kept(source, expected, tmp_path):
    graph = gw.load(model(ROWS, "y = Relu(x)", {}, source))
    gw.emit(graph, tmp_path / "saved.gw")
    for again in (graph, gw.load(tmp_path / "saved.gw")):
        assert to_model(again).opset_import[0].version == expected
    assert to_model(graph, 15).opset_import[0].version == 15


def test_the_opset_rises_to_keep_weights_quantised():
    source = model("float[n,64] x", "y = MatMul(x, w)", {"w": (64, 64)}, 11)
    written = to_model(gw.quantize(source, "int8-weights"))
    assert written.opset_import[0].version == 13
    assert "DequantizeLinear" in kinds(written)


def test_the_opset_falls_to_one_that_onnx_runtime_has_kernels_for():
    weights = {"ratio": np.float32(0.5), "training": np.True_}
    written = to_model(gw.load(model(ROWS, "y = Dropout(x, ratio, training)", weights, 22)))
    (y,) = run_onnxruntime(written, {"x": np.ones((50, 4), "f")})
    assert set(y.flat) == {0, 2}


def test_each_size_is_read_once_and_old_reshapes_stay_single():
    layer = """flat{0} = Reshape(x{0}, rows) r{0} = Tanh(flat{0}) s{0} = Shape(x{0})
        x{1} = Reshape(r{0}, s{0}) """
    body = "".join(layer.format(i, i + 1) for i in range(3)).replace("x3", "y")
    written = slimmed(model("float[n,t,4] x0", body, {"rows": np.array([-1, 4])}, 11))
    assert kinds(written).count("Shape") == 1
    assert kinds(written).count("Gather") == 2
    assert "Slice" not in kinds(written)


def test_a_wrong_declared_size_is_put_right():
    source = model(ROWS, "y = Relu(x)", {})
    source.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [1, 4]))
    sizes = to_model(gw.load(source)).graph.output[0].type.tensor_type.shape.dim
    assert [size.dim_param or size.dim_value for size in sizes] == ["n", 4]


def test_verify_sees_across_a_fold(tmp_path):
    """The norms leave most channels as they are, so a folded weight is a near copy."""
    body = """c = Conv(x, w) first = BatchNormalization(c, s, b, m, v) r = Tanh(first)
        d = Conv(r, u) second = BatchNormalization(d, s, b, m, v) y = Tanh(second)"""
    random = np.random.default_rng(2)
    weights = {name: random.normal(0, 0.2, (4, 4, 3, 3)).astype("f") for name in "wu"}
    weights |= NORM | {"s": np.float32([1, 1, 1, 2]), "v": np.ones(4, "f")}
    source, path = model("float[1,4,6,6] x", body, weights), tmp_path / "slim.onnx"
    assert str(gw.convert(source, path)).startswith("verified")
    assert str(gw.verify(source, path)).startswith("verified")
    edited = onnx.load(path)
    assert kinds(edited) == "Conv Tanh Conv Tanh"
    tensor = next(x for x in edited.graph.initializer if x.name == "u")
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(1.05), "u"))
    with pytest.raises(MismatchError, match=r"(?s)Normalization 'second'.*'d' on.*Conv 'second'"):
        gw.verify(source, edited)
