"""Quantised ops and casts against ONNX Runtime. Cases share a model, and so one compilation."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from graphwright.emitters.onnx import to_model
from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from graphwright.ir.ops.packed_blocks import FORMATS
from graphwright.runtime.model import CompiledModel
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import ROUTES, run_route

U8, I8, F32 = np.uint8, np.int8, np.float32
MS = "com.microsoft"


class Cases:
    """Independent nodes. An array operand is stored, and one from ``given`` is an input."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.inputs, self.constants, self.steps = [], {}, {}, {}

    def codes(self, dtype, *shape):
        limits = ml_dtypes.iinfo(dtype)
        return self.random.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def weights(self, *shape):
        """Small enough that ONNX Runtime's 16-bit sums of pairs never saturate."""
        return self.random.integers(-60, 60, shape).astype(I8)

    def reals(self, *shape):
        return self.random.normal(size=shape).astype(F32)

    def scales(self, *shape):
        return self.random.uniform(0.01, 0.05, shape).astype(F32)

    def given(self, array):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(array)
        return name

    def add(self, kind, *operands, outputs=1, **attrs):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self.constants[f"w{len(self.constants)}"] = operand
            names.append(operand if isinstance(operand, str) else f"w{len(self.constants) - 1}")
        results = [f"{kind}_{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attrs))
        return results

    def check(self, kind, *operands, steps=0, **attrs):
        self.steps |= dict.fromkeys(self.add(kind, *operands, **attrs), steps)

    def model(self, opset=21, symbolic=False):
        return make_model(self.nodes, self.inputs, self.steps, self.constants, opset, symbolic)

    def verify(self, route, tolerance=1e-5, **options):
        model = self.model(**options)
        (actual,) = run_route(model, route, self.inputs)
        expected = run_onnxruntime(model, self.inputs)
        for (name, steps), got, wanted in zip(self.steps.items(), actual, expected, strict=True):
            print(name)
            if steps:
                assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
                gaps = np.abs(got.astype(int) - wanted)
                assert gaps.max() <= steps and gaps.mean() < 0.1
            else:
                assert_matches([got], [wanted], tolerance)
        if route == "native":
            assert not CompiledModel(load(model), engine=route, threads=1).fallbacks


@pytest.fixture
def cases():
    return Cases()


@pytest.mark.parametrize("route", ROUTES)
def test_quantizers(cases, route):
    x = cases.given(cases.reals(3, 4, 10) * 2)
    layouts = [
        ((), {}),
        ((4,), {}),
        ((10,), {"axis": -1}),
        ((3, 4, 3), {"axis": 2, "block_size": 4}),
    ]
    for dtype in (U8, np.int16, ml_dtypes.int4, ml_dtypes.uint4):
        for shape, attrs in layouts:
            factors = cases.scales(*shape) * 5, cases.codes(dtype, *shape)
            (codes,) = cases.add("QuantizeLinear", x, *factors, **attrs)
            cases.check("DequantizeLinear", codes, *factors, **attrs)
            cases.check("DequantizeLinear", cases.codes(dtype, 3, 4, 10), *factors, **attrs)
    cases.check("QuantizeLinear", cases.given(np.arange(-9, 9, dtype=F32) / 2), F32(1), I8(3))
    cases.check("DequantizeLinear", cases.given(cases.codes(np.int32, 5)), cases.scales())
    for data in (cases.reals(5, 7), np.abs(cases.reals(9)) + 1, np.zeros(3, F32)):
        cases.check("DynamicQuantizeLinear", cases.given(data), outputs=3)
    cases.verify(route, symbolic=True)


@pytest.mark.parametrize("route", ROUTES)
def test_float8_rounding_and_stored_weights(cases, route):
    """ONNX Runtime wrongly makes NaN of 61440 to 65535 in e5m2, so nothing here lies between."""
    edges = [
        0,
        1e-9,
        2**-10,
        3 * 2**-10,
        17,
        19,
        240,
        248,
        448,
        464,
        465,
        57344,
        61439,
        1e9,
        np.nan,
    ]
    spread = cases.reals(200) * 2.0 ** cases.random.integers(-18, 14, 200)
    x = cases.given(np.concatenate([edges, np.negative(edges), spread]).astype(F32))
    for name in ("FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"):
        to = TensorProto.DataType.Value(name)
        for saturate in (0, 1):
            cases.check("Cast", *cases.add("Cast", x, to=to, saturate=saturate), to=1)
        stored = cases.reals(4, 30).astype(helper.tensor_dtype_to_np_dtype(to))
        cases.check("DequantizeLinear", stored, cases.scales(4), axis=0)
    cases.verify(route, tolerance=0)


@pytest.mark.parametrize("route", ROUTES)
def test_integer_products(cases, route):
    a = cases.given(cases.codes(U8, 2, 5, 37))
    cases.check("MatMulInteger", a, cases.weights(37, 41), cases.given(U8(7)), cases.weights(41))
    cases.check("MatMulInteger", a, cases.given(cases.codes(U8, 2, 37, 3)), U8(200), U8(9))
    cases.check("MatMulInteger", a, cases.codes(U8, 37))
    cases.check(
        "MatMulInteger", cases.given(np.full((1, 999), 255, U8)), np.full((999, 2), 255, U8)
    )
    right = cases.weights(37, 6), cases.scales(6), np.zeros(6, I8)
    cases.check("QLinearMatMul", a, F32(0.02), U8(120), *right, F32(0.3), U8(99), steps=1)
    image = cases.given(cases.codes(U8, 2, 4, 9, 8))
    for channels, window in [
        (4, {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}),
        (4, {"auto_pad": "SAME_LOWER", "strides": [2, 4]}),
        (2, {"group": 2, "pads": [1, 1, 1, 1]}),
        (1, {"group": 4, "pads": [1, 1, 1, 1]}),
    ]:
        weight = cases.codes(U8, 8, channels, 3, 3)
        cases.check("ConvInteger", image, weight, U8(77), U8(130), **window)
        right = cases.weights(8, channels, 3, 3), cases.scales(8), np.zeros(8, I8)
        ending = F32(0.3), U8(99), cases.codes(I8, 8).astype(np.int32) * 9
        cases.check("QLinearConv", image, F32(0.02), U8(120), *right, *ending, steps=1, **window)
    cases.verify(route, symbolic=(0, 3))


@pytest.mark.parametrize("route", ROUTES)
def test_onnxruntime_qlinear_ops(cases, route):
    def quantised(*shape):
        return cases.given(cases.codes(U8, *shape)), cases.scales(), U8(120)

    def check(kind, *operands, steps=1, **attrs):
        cases.check(kind, *operands, steps=steps, domain=MS, **attrs)

    x, out = quantised(2, 4, 5, 6), (F32(0.037), U8(100))
    check("QLinearAdd", *x, *quantised(6), *out)
    check("QLinearMul", *x, *quantised(5, 1), *out)
    check("QLinearSigmoid", x[0], x[1], "", F32(0.004), "")
    check("QLinearLeakyRelu", *x, *out, alpha=0.3)
    for opset in (11, 13):
        check("QLinearSoftmax", *x, F32(1 / 256), U8(0), axis=2, opset=opset)
    for last in (0, 1):
        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "channels_last": last}
        check("QLinearAveragePool", *x, *out, **window)
        check("QLinearGlobalAveragePool", *x, *out, channels_last=last)
    check("QLinearConcat", *out, *x, *quantised(2, 1, 5, 6), axis=1)
    check("QLinearWhere", cases.given(cases.reals(5, 6) > 0), *x, *quantised(6), *out)
    filters = cases.weights(3, 6, 2, 2), F32(0.01), I8(0)
    check("QLinearConv", *x, *filters, *out, channels_last=1)
    check(
        "QuantizeLinear", cases.given(cases.reals(3, 4)), cases.scales(4), cases.weights(4), axis=1
    )
    check("DequantizeLinear", *x, steps=0)
    a, bias = quantised(7, 9), cases.codes(I8, 5).astype(np.int32)
    scales, zeros = cases.scales(5), cases.weights(5)
    check("QGemm", *a, cases.weights(5, 9), scales, zeros, bias, *out, transB=1, alpha=0.5)
    check("QGemm", *a, cases.weights(7, 5), scales, zeros, transA=1, steps=0)
    b, bias = cases.weights(9, 5), cases.reals(5)
    check("MatMulIntegerToFloat", a[0], b, a[1], scales, a[2], zeros, bias, steps=0)
    check(
        "DynamicQuantizeMatMul", cases.given(cases.reals(2, 3, 9)), b, scales, zeros, bias, steps=0
    )
    cases.verify(route)


@pytest.mark.parametrize("route", ROUTES)
def test_onnxruntime_block_weights(cases, route):
    a = cases.given(cases.reals(2, 3, 40))
    for bits in (2, 4, 8):
        attrs = {"K": 40, "N": 5, "bits": bits, "block_size": 16, "domain": MS}
        b, scales = cases.codes(U8, 5, 3, 2 * bits), cases.scales(5, 3)
        zeros = cases.codes(U8, 5, -(-3 * bits // 8))
        cases.check("MatMulNBits", a, b, scales, **attrs)
        cases.check("MatMulNBits", a, b, scales.ravel(), zeros, "", cases.reals(5), **attrs)
        if bits == 4:
            cases.check("MatMulNBits", a, cases.given(b), scales, cases.given(zeros), **attrs)
            cases.check("MatMulNBits", a, b, scales, cases.reals(5, 3), **attrs)
            groups = cases.random.integers(0, 3, 40, np.int32)
            # Given groups, ONNX Runtime ignores packed zero points.
            cases.check("MatMulNBits", a, b, scales, cases.reals(5, 3), groups, **attrs)
    indices, scales = cases.given(np.array([[3, -1], [0, 3]])), cases.scales(6, 3)
    attrs = {"block_size": 16, "domain": MS}
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        operands = cases.codes(dtype, 6, 40), indices, scales
        cases.check("GatherBlockQuantized", *operands, **attrs)
        cases.check(
            "GatherBlockQuantized", *operands, cases.codes(dtype, 6, 3), gather_axis=1, **attrs
        )
    for bits in (4, 8):
        operands = cases.codes(U8, 6, 6 * bits), indices, scales
        zeros = cases.codes(U8, 6, -(-3 * bits // 8))
        cases.check("GatherBlockQuantized", *operands, bits=bits, **attrs)
        cases.check("GatherBlockQuantized", *operands, zeros, bits=bits, **attrs)
    cases.verify(route, symbolic=(0,))


@pytest.mark.parametrize("route", ROUTES)
def test_onnxruntime_quantized_lstm(cases, route):
    x = cases.given(cases.reals(5, 2, 6))
    for direction, shape in (("forward", (1,)), ("bidirectional", (2, 16))):
        passes, zeros = shape[0], np.zeros(shape, I8)
        weights = cases.weights(passes, 6, 16), cases.weights(passes, 4, 16)
        others = cases.reals(passes, 32), "", cases.given(cases.reals(passes, 2, 4)), "", ""
        factors = cases.scales(*shape) / 3, zeros, cases.scales(*shape) / 3, zeros
        attrs = {"hidden_size": 4, "direction": direction, "domain": MS, "outputs": 3}
        cases.check("DynamicQuantizeLSTM", x, *weights, *others, *factors, **attrs)
    cases.verify(route, symbolic=(0,))


@pytest.mark.parametrize("name", FORMATS)
def test_packed_blocks(cases, name):
    """ONNX Runtime lacks the op, and ONNX's own decoders are its specification."""
    items, size, _ = FORMATS[name]
    x = cases.given(cases.codes(U8, 6 * size))
    cases.check("DequantizePacked", x, format=name, shape=[3, 2 * items])
    model = cases.model(opset=29)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, cases.inputs)
    assert_matches(run_route(model, "numpy", cases.inputs)[0], expected, tolerance=0)


def test_casts_of_text(cases):
    numbers = np.array([0.1, -2, 1e20, 3.14159274, np.nan, -np.inf], F32)
    cases.check("Cast", cases.given(numbers), to=TensorProto.STRING)
    cases.check("Cast", cases.given([2**62 + 1, -3]), to=TensorProto.STRING)
    texts = np.array(["1e-5", "-INF", "+inf", "NaN", "0.47892547"], object)
    cases.check("Cast", cases.given(texts), to=TensorProto.FLOAT)
    texts = np.array(["100.5", "-7", "9007199254740993"], object)
    cases.check("Cast", cases.given(texts), to=TensorProto.INT64)
    cases.verify("numpy", tolerance=0)


def test_quantized_weights_stay_quantized_in_onnx(cases):
    (weight,) = cases.add("DequantizeLinear", cases.codes(I8, 20, 30), cases.scales(30))
    cases.check("MatMul", cases.given(cases.reals(2, 20)), weight)
    nodes = to_model(load(cases.model())).graph.node
    assert [node.op_type for node in nodes] == ["DequantizeLinear", "MatMul"]


def test_a_scale_of_the_wrong_length_is_refused(cases):
    cases.check("DequantizeLinear", cases.given(cases.codes(I8, 2, 3)), cases.scales(2))
    with pytest.raises(GraphwrightError, match="number of scales"):
        load(cases.model())
