"""Valid operands that no exporter writes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.support.models import parse
from tests.support.routes import NUMPY_SOURCE, ROUTES, assert_route_matches, run_route

X = np.random.default_rng(0).standard_normal((2, 4, 4), np.float32)
NUMBERS = {"two": 2.0, "small": 0.01, "one": 1.0, "half": 0.5, "root2": 2**0.5}
_RMS = """square = Pow(c, two)  mean = ReduceMean<axes = [-1]>(square)  variance = Add(mean, small)
    root = Sqrt(variance)  y = Div(c, root)"""
PATTERNS = {
    "rms norm": f"c = Identity(x)  {_RMS}",
    "layer norm": f"m = ReduceMean<axes = [-1]>(x)  c = Sub(x, m)  {_RMS}",
    "gelu": "a = Div(x, root2)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)",
    "attention": """s = MatMul(x, x)  t = Mul(s, half)  u = Add(t, small)  p = Softmax(u)
        y = MatMul(p, x)""",
}


@pytest.mark.parametrize(
    ("pattern", "tall"),
    [(pattern, name) for pattern in PATTERNS for name in NUMBERS if name in PATTERNS[pattern]],
)
def test_a_constant_of_higher_rank_in_a_layer(pattern, tall):
    constants = ", ".join(
        f"float{'[1, 1, 1, 1]' * (name == tall)} {name} = {{{n}}}" for name, n in NUMBERS.items()
    )
    text = f"g (float[n, 4, 4] x) => (float[1, n, 4, 4] y) <{constants}> {{ {PATTERNS[pattern]} }}"
    assert_route_matches(parse(text, 17), NUMPY_SOURCE, {"x": X})


@pytest.mark.parametrize("route", [*ROUTES, NUMPY_SOURCE])
@pytest.mark.parametrize("kind", ["ReduceSum", "ReduceMax", "ReduceL2"])
def test_repeated_run_time_axes(kind, route):
    model = parse(f"""g (float[2, 4, 4] x, int64[2] axes) => (float[] y, int64[] shape) {{
        y = {kind}<keepdims = 0>(x, axes)  shape = Shape(y) }}""")
    assert_route_matches(model, route, *({"x": X, "axes": np.array(a)} for a in ([1, -2], [0, 2])))


def test_root_of_minus_infinity_as_a_power():
    model = parse("g (float[3] x) => (float[3] y) <float half = {0.5}> { y = Pow(x, half) }")
    ((y,),) = run_route(model, "native", {"x": np.array([-np.inf, 4, -1], np.float32)})
    np.testing.assert_array_equal(y, [np.inf, 2, np.nan])
