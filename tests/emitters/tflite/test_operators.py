"""Ops that TFLite lacks, or has only for some ranks, dtypes and indices."""

from fractions import Fraction

import numpy as np
import pytest

import graphwright as gw
from tests.support.files import run_written
from tests.support.models import parse
from tests.support.written_tflite import assert_right, start, write

SEVEN = "float[2, 3, 2, 2, 3, 2, 2] x"
CASES = {
    "erf": ("float[n] x", "y = Erf (x)"),
    "inverse functions": (
        "float[n] x",
        "t = Tanh (x) a = Asin (t) b = Acos (t) c = Atanh (t) d = Asinh (x) e = Sinh (x) "
        "y = Concat <axis = 0> (a, b, c, d, e)",
    ),
    "transpose of seven axes": (SEVEN, "y = Transpose <perm = [6, 4, 2, 0, 5, 3, 1]> (x)"),
    "broadcast of seven axes": (
        f"{SEVEN}, float[3, 1, 2, 1, 2, 1] z",
        "c = Less (x, z) y = Where (c, x, z)",
    ),
    "slice and pad of seven axes": (
        SEVEN,
        "<int64[2] a = {1, 4}, int64[2] s = {1, 0}, int64[2] e = {3, -1}, "
        "int64[4] p = {1, 0, 0, 2}>"
        "c = Slice (x, s, e, a) y = Pad (c, p, , a)",
    ),
    "backward slice": (
        "float[n, 3] x",
        "<int64[2] s = {-2, -9}, int64[2] e = {-99, -99}, "
        "int64[2] a = {0, 1}, int64[2] k = {-2, -1}>"
        "y = Slice (x, s, e, a, k)",
    ),
    "pad that crops all": ("float[3] x", "<int64[2] p = {-4, 2}> y = Pad (x, p)"),
    "edge pad": ("float[n] x", '<int64[2] p = {3, 2}> y = Pad <mode = "edge"> (x, p)'),
    "negative indices": ("float[n, 3] x, int64[2, 2] i", "y = Gather (x, i)"),
    "elements": ("float[n, 3] x, int64[n, 2] i", "y = GatherElements <axis = 1> (x, i)"),
    "scatter": (
        "float[n, 3] x, int64[n, 2] i, float[n, 2] u",
        'y = ScatterElements <axis = 1, reduction = "add"> (x, i, u)',
    ),
    "int64 division": ("int64[n] i", "<int64 d = {-2}> q = Div (i, d) y = Cast <to = 1> (q)"),
    "smallest": ("float[n, 3] x", "<int64[1] k = {2}> y, i = TopK <axis = 0, largest = 0> (x, k)"),
    "fft": ("float[n, 16, 1] x", "y = DFT <onesided = 1> (x)"),
    "real part of an fft": (
        "float[n, 16, 3, 1] x",
        "<int64 a = {1}, int64 z = {0}>"
        "f = DFT <onesided = 1> (x, , a) y = Gather <axis = 3> (f, z)",
    ),
    "reversal": (
        "float[n, 3] x",
        "<int64[1] s = {-1}, int64[1] e = {-9999999999}, int64[1] a = {0}>"
        "y = Slice (x, s, e, a, s)",
    ),
    "inverse dft": ("float[n, 6, 2] x", "y = DFT <inverse = 1> (x)"),
    "vector product": ("float[n, 2, 3] x, float[3] z", "y = MatMul (x, z)"),
    "sizes from data": (
        "float[n] x",
        "<int64[1] s = {-1}> r = Relu (x) p = NonZero (r) f = Reshape (p, s) y = Gather (x, f)",
    ),
}


def drawn(model, size):
    rng, inputs = np.random.default_rng(size), {}
    for port in model.graph.input:
        shape = [axis.dim_value or size for axis in port.type.tensor_type.shape.dim]
        is_index = port.name == "i"
        inputs[port.name] = (
            rng.integers(-3, 3, shape) if is_index else rng.normal(size=shape).astype("f4")
        )
    return inputs


@pytest.mark.parametrize("case", CASES)
def test_it_is_right(case, tmp_path):
    ports, body = CASES[case]
    constants, nodes = body.split(">", 1) if body.startswith("<") else ("", body)
    model = parse(f"g ({ports}) => (float[] y) {constants}{constants and '>'} {{ {nodes} }}")
    assert_right(model, tmp_path, drawn(model, 5), drawn(model, 40))


def test_all_that_is_lacking_is_listed_and_nothing_is_written(tmp_path):
    model = parse("g (double[2] x) => (double[2] y) { e = Exp (x) y = Sin (e) }")
    with pytest.raises(gw.GraphwrightError, match=r"(?s)TFLite cannot.*Exp.*float64.*Sin"):
        gw.emit(gw.load(model), tmp_path / "m.tflite")
    assert not list(tmp_path.iterdir())


def test_a_size_past_32_bits_is_refused(tmp_path):
    model = parse("""g (float[n] x) => (int64[1] y) <int64 k = {1099511627776}>
        { s = Shape (x) y = Mul (s, k) }""")
    with pytest.raises(gw.GraphwrightError, match="TFLite cannot"):
        gw.emit(gw.load(model), tmp_path / "m.tflite")


def test_int64_division_is_exact(tmp_path):
    random, limits = np.random.default_rng(0), np.iinfo(np.int64)
    a, b = random.integers(limits.min, limits.max, (2, 20_000)) >> random.integers(
        64, size=(2, 20_000)
    )
    a[:6], b[:6] = [limits.max, limits.min] * 3, [1, 1, 3, -3, limits.min, limits.max]
    b[b == 0] = 7
    a[1000:2000] -= a[1000:2000] % b[1000:2000]
    graph = gw.load(parse("net (int64[n] a, int64[n] b) => (int64[n] y) { y = Div (a, b) }"))
    gw.emit(graph, tmp_path / "m.tflite")
    (y,) = run_written("tflite", tmp_path / "m.tflite", graph, {"a": a, "b": b})
    assert y.tolist() == [int(Fraction(*pair)) for pair in zip(a.tolist(), b.tolist())]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_truncated_remainders_at_the_ends_of_an_integer_type(dtype, tmp_path):
    model = parse(f"""g ({dtype}[n, 1] a, {dtype}[n] b) => ({dtype}[n, n] y)
        {{ y = Mod <fmod = 1> (a, b) }}""")
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    items = [low or 9, low + 2, high, high - 1, 1, 3, 6]
    path, _ = write(model, tmp_path)
    y = start(path)(a=np.array(items, dtype)[:, None], b=np.array(items, dtype))["y"]
    assert y.tolist() == [[a - int(Fraction(a, b)) * b for b in items] for a in items]


def test_the_smallest_float16_items_keep_their_values_and_order(tmp_path):
    model = parse("""g (float16[4] x) => (float16[3] y, int64[3] i) <int64[1] k = {3}>
        { y, i = TopK <largest = 0> (x, k) }""")
    x = np.float16([2e-4, 1e-4, 5, -3e-4])
    found = start(write(model, tmp_path)[0])(x=x)
    assert found["i"].tolist() == [3, 1, 0]
    assert found["y"].tolist() == x[[3, 1, 0]].tolist()
