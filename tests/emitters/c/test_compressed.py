"""Float layers whose weights stay 8 or 4 bits, against NumPy in float64 and ONNX Runtime."""

import platform
import shutil

import ml_dtypes
import numpy as np
import pytest

import graphwright as gw
from graphwright.emitters.c import generate
from graphwright.errors import InputError
from graphwright.frontends import onnx as onnx_frontend
from graphwright.ir.evaluate import evaluate
from graphwright.runtime.model import CompiledModel
from tests.emitters.c.building import SIZES, Net
from tests.support.models import assert_matches, run_onnxruntime

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


def quantized(net, shape, dtype, axis=None, block=0, zero_points=True, scales=np.float32):
    """The name of a dequantised weight, and its value in float64."""
    limits = ml_dtypes.iinfo(dtype)

    def codes(size):
        return net.random.integers(limits.min, limits.max + 1, size).astype(dtype)

    def spread(x):
        x = x.astype(np.float64)
        if block:
            return x.take(np.arange(shape[axis]) // block, axis)
        return x if axis is None else x.reshape(-1, *[1] * (len(shape) - 1 - axis))

    boxes = () if axis is None else (shape[axis],)
    if block:
        boxes = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :])
    stored, zero = codes(shape), codes(boxes)
    scale = np.asarray(net.random.uniform(0.5, 1, boxes) / 2**limits.bits).astype(scales)
    operands = [stored, scale, zero] if zero_points else [stored, scale]
    name = net.DequantizeLinear(*operands, axis=axis or 0, block_size=block)
    return name, (stored.astype(np.float64) - spread(zero) * zero_points) * spread(scale)


def graph_of(net, outputs):
    return onnx_frontend.load(net.model(outputs))


def stored_bytes(program):
    return sum(weight.nbytes for weight in program.weights)


FORMATS = [
    # depth, columns, dtype, axis, block, zero points
    (67, 45, np.int8, 1, 0, False),
    (2100, 33, np.uint8, None, 0, True),
    (70, 130, np.int8, 0, 16, True),
    (33, 17, np.uint8, 1, 0, False),
    (101, 200, INT4, 0, 32, False),
    (96, 64, UINT4, 0, 32, True),
    (50, 81, INT4, 0, 7, True),
    (1031, 290, UINT4, 1, 0, True),
    (160, 150, UINT4, 0, 64, True),
    (128, 128, INT4, 0, 32, False),
]


@pytest.mark.parametrize("flags", ["", "-march=haswell", "-march=x86-64", "clang"])
def test_products_and_lookups_give_the_stated_floats(flags, monkeypatch):
    if "-march" in flags and platform.machine() != "x86_64":
        pytest.skip("the flags are for x86")
    if flags == "clang" and not shutil.which("clang"):
        pytest.skip("clang is not installed")
    monkeypatch.setenv("CC", flags if flags == "clang" else f"cc {flags}")
    net, outputs, matrices = Net(), [], []
    for depth, columns, *form in FORMATS:
        name, matrix = quantized(net, (depth, columns), *form)
        matrices.append((net.input("n", depth), net.input("n", columns), name, matrix))
    for depth, columns in ((1100, 64), (301, 231)):
        matrix = net.weight(depth, columns) / 8
        matrices.append((net.input("n", depth), net.input("n", columns), matrix, matrix))
    ids, biases = net.input("n", dtype=np.int64), []
    for x, residual, weight, matrix in matrices:
        biases.append(net.weight(matrix.shape[1]))
        y = net.Add(net.Add(net.MatMul(x, weight), biases[-1]), residual)
        outputs += [net.LeakyRelu(y, alpha=0.5), net.Gather(net.Transpose(weight), ids)]
    model = CompiledModel(graph_of(net, outputs), "native", threads=3)
    assert not model.fallbacks
    for rows in (0, 1, 2, 3, 4, 7, 13, 50, 487):
        inputs = net.inputs({"n": rows}) | {ids: net.random.integers(-17, 17, rows)}
        results = iter(model.run(inputs).values())
        for (x, residual, _, matrix), bias in zip(matrices, biases):
            y = inputs[x].astype(np.float64) @ matrix + bias + inputs[residual]
            np.testing.assert_allclose(next(results), np.maximum(y, y / 2), rtol=1e-5, atol=3e-5)
            np.testing.assert_array_equal(next(results), matrix.T[inputs[ids]].astype(np.float32))
    with pytest.raises(InputError, match="out of range"):
        model.run(inputs | {ids: np.full(rows, 17)})


def rearranged(net):
    x, ids = net.input("n", 96), net.input("n", "w", dtype=np.bool_)

    def weight(*arguments, **options):
        return quantized(net, *arguments, **options)[0]

    return [
        net.Gemm(x, weight((64, 96), np.int8, 0), net.weight(64), transB=1),
        net.Gemm(x, weight((96, 64), INT4, 0, 32), net.weight(1, 64), alpha=0.5, beta=2.0),
        net.Gemm(net.Transpose(x), weight((96, 64), np.uint8), transA=1),
        net.MatMul(net.input(96), net.Transpose(weight((64, 96), UINT4, 1, 16))),
        net.Gemm(x, net.Reshape(weight((64 * 3, 32), INT4, 0), [64, 96]), transB=1),
        net.MatMul(x, net.Reshape(weight((96, 2, 32), np.int8, 2), [96, 64])),
        net.Gather(weight((64, 4, 24), np.int8, 1), net.Cast(ids, to=6)),
    ]


def convolutions(net):
    image = net.input("n", 40, "h", "w")

    def weight(*arguments, **options):
        return quantized(net, *arguments, **options)[0]

    return [
        net.Relu(net.batch_norm(net.Conv(image, weight((32, 40, 3, 3), np.int8, 0)), 32)),
        net.batch_norm(net.Conv(image, weight((32, 40, 2, 3), UINT4, 1, 32), net.weight(32)), 32),
        net.Conv(image, weight((64, 20, 3, 1), np.uint8), group=2),
        net.batch_norm(net.ConvTranspose(image, weight((40, 32, 2, 2), np.int8, 1)), 32),
    ]


def unsuited(net):
    """Scales that change with every row, a batch of matrices, and a weight with another use."""
    x = net.input("n", 40)
    shared = quantized(net, (40, 40), np.int8, 1)[0]
    return [
        net.MatMul(x, quantized(net, (40, 64), np.int8, 0)[0]),
        net.MatMul(x, quantized(net, (40, 64), INT4, 1, 16)[0]),
        net.MatMul(x, quantized(net, (2, 40, 64), np.int8, 2)[0]),
        net.MatMul(x, quantized(net, (40, 1), np.int8)[0]),
        net.MatMul(net.MatMul(x, shared), net.Abs(shared)),
    ]


@pytest.mark.parametrize("build", [rearranged, convolutions, unsuited])
def test_layers_match_onnx_runtime(build, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")
    net = Net()
    proto = net.model(build(net))
    graph = onnx_frontend.load(proto)
    program, model = generate(graph), CompiledModel(graph, "native")
    assert not model.fallbacks
    if build is not unsuited:
        assert stored_bytes(program) < 1.2 * sum(x.size for x in net.constants.values())
    for sizes in SIZES:
        inputs = net.inputs(sizes)
        expected = run_onnxruntime(proto, inputs)
        for results in (model.run(inputs).values(), evaluate(program.graph, list(inputs.values()))):
            assert_matches(list(results), expected, tolerance=2e-5)


def test_a_tied_table_is_stored_once_at_four_bits(tmp_path):
    net = Net()
    table, _ = quantized(net, (512, 128), INT4, 1, 32, zero_points=False)
    ids = net.Cast(net.input("n", dtype=np.bool_), to=7)
    graph = graph_of(net, [net.MatMul(net.Gather(table, ids), net.Transpose(table))])
    (stored,) = generate(graph).weights
    assert stored.dtype == np.uint8 and stored.size == 512 * (128 // 2 + 4 * 4)
    gw.emit(graph, tmp_path / "model.onnx")
    assert gw.convert(tmp_path / "model.onnx", tmp_path / "c", to="c").status == "verified"
    assert (tmp_path / "c" / "model.bin").stat().st_size < stored.size + 100


def test_half_precision_scales(monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")
    net = Net()
    name, matrix = quantized(net, (64, 70), UINT4, 1, 32, scales=np.float16)
    x, ids = net.input("n", 70, dtype=np.float16), net.input("n", dtype=np.int64)
    graph = graph_of(net, [net.Gemm(x, name, transB=1), net.Gather(name, ids)])
    assert stored_bytes(generate(graph)) < matrix.size
    inputs = {x: net.weight(3, 70, dtype=np.float16), ids: np.array([5, 63, 0])}
    y, rows = CompiledModel(graph, "native").run(inputs).values()
    np.testing.assert_allclose(y, inputs[x].astype(np.float64) @ matrix.T, rtol=1e-3, atol=1e-5)
    np.testing.assert_array_equal(rows, matrix[inputs[ids]].astype(np.float16), strict=True)


def test_infinities_and_zero_weights_are_as_in_floats(monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")
    net = Net()
    codes = np.full((40, 32), 200, np.uint8)
    codes[0, :2] = 201, 199
    weight = net.DequantizeLinear(codes, np.float32(0.1), np.uint8(200))
    model = CompiledModel(graph_of(net, [net.MatMul(net.input("n", 40), weight)]), "native")
    x = net.weight(2, 40) * 1e6
    x[:, 0] = 0, np.inf
    (y,) = model.run({"x0": x}).values()
    np.testing.assert_array_equal(y, [[0] * 32, [np.inf, -np.inf, *[np.nan] * 30]])


@pytest.mark.parametrize("flags", ["", "-march=haswell"])
def test_four_bit_products_keep_the_accuracy_of_floats(flags, monkeypatch):
    """The integer kernel shares an exponent among 32 items, which these rows do not all bear."""
    if flags and platform.machine() != "x86_64":
        pytest.skip("the flags are for x86")
    monkeypatch.setenv("CC", f"cc {flags}")
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")
    net = Net()
    codes, zeros = net.random.integers(0, 16, (128, 160)), net.random.integers(0, 16, (4, 160))
    codes[:, 0], zeros[:, 0], codes[:, 1], zeros[:, 1] = 15, 0, 0, 15
    codes[5, 64:] = zeros[0, 64:]
    scales = net.weight(4, 160)
    weight = net.DequantizeLinear(
        codes.astype(UINT4), scales, zeros.astype(UINT4), axis=0, block_size=32
    )
    matrix = (codes - zeros.repeat(32, 0)) * scales.repeat(32, 0).astype(np.float64)
    model = CompiledModel(graph_of(net, [net.MatMul(net.input("n", 128), weight)]), "native")
    drawn, largest = net.weight(128), np.nextafter(np.float32(2), np.float32(0))
    rows = [drawn * np.float32(factor) for factor in (1, 0, 1e-15, 1e-30, 1e15, 1e30)]
    rows += [np.full(128, item, np.float32) for item in (largest, -largest, -1, 2 - 2**-14)]
    for outlier in (10, 1e2, 1e3, 1e4, 1e7, np.inf, np.nan):
        rows.append(np.where(np.arange(128) == 5, np.float32(outlier), drawn))
    for x in rows:
        ((y,),) = model.run({"x0": x[None]}).values()
        with np.errstate(invalid="ignore"):
            terms = x[:, None] * matrix
        if np.isfinite(x).all():
            assert (np.abs(y - terms.sum(0)) <= 1e-6 * np.abs(terms).sum(0)).all()
        else:
            np.testing.assert_array_equal(y, terms.sum(0))
