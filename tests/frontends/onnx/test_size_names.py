"""One name on axes whose sizes differ gives ONNX Runtime's result or an error, on every route."""

import numpy as np
import pytest

import graphwright as gw
from graphwright.frontends.onnx import load
from tests.support.models import assert_matches, parse, run_onnxruntime
from tests.support.routes import (
    NUMPY_SOURCE,
    ROUND_TRIP,
    ROUTES,
    assert_route_matches,
    prepare,
)

EVERY_ROUTE = (*ROUTES, NUMPY_SOURCE, ROUND_TRIP)
APART = {
    "row means": (
        """(float[size, size] x) => (float[size] y) <int64 last = {1}, int64[1] axes = {1}> {
            shape = Shape(x)  width = Gather(shape, last)  count = Cast<to = 1>(width)
            total = ReduceSum<keepdims = 0>(x, axes)  y = Div(total, count) }""",
        {"x": (2, 6)},
    ),
    "two towers": (
        "(float[n, 4] a, float[n, 4] b) => (float[n, n] y) { t = Transpose(b)  y = MatMul(a, t) }",
        {"a": (2, 4), "b": (3, 4)},
    ),
    "a mask over the past too": (
        """(float[n, seq] past, float[n, seq] x, float[n, seq] mask) => (float[n, seq] y) {
            both = Concat<axis = 1>(past, x)  y = Mul(both, mask) }""",
        {"past": (2, 3), "x": (2, 1), "mask": (2, 4)},
    ),
    "an output and an inner value": (
        """(float[n] x) => (float[n] y) <float[n] twice> {
            twice = Concat<axis = 0>(x, x)  count = Size(twice)  number = Cast<to = 1>(count)
            y = Div(twice, number) }""",
        {"x": (3,)},
    ),
}
MATCHED = """g (float[n, 4] a, float[n, 4] b, float[n] c) => (float[n, 4] y) <int64[1] last = {1}> {
    count = Size(b)  number = Cast<to = 1>(count)  column = Unsqueeze(c, last)
    total = Sum(a, b, column)  y = Div(total, number) }"""


def drawn(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("route", EVERY_ROUTE)
@pytest.mark.parametrize("case", APART)
def test_axes_that_nothing_matches_up_may_differ(case, route):
    text, shapes = APART[case]
    assert_route_matches(parse(f"g {text}"), route, drawn(**shapes))


@pytest.mark.parametrize("route", EVERY_ROUTE)
def test_axes_that_share_a_symbol_are_checked(route, tmp_path):
    model, inputs = parse(MATCHED), drawn(a=(3, 4), b=(3, 4), c=(3,))
    run = prepare(load(model), route, tmp_path)
    assert_matches(run(inputs), run_onnxruntime(model, inputs))
    for name in "bc":
        with pytest.raises(Exception, match=rf"\b{name} must|on axis 0 of input '{name}'"):
            run(inputs | {name: inputs[name][:1]})


def test_the_checks_do_not_pile_up(tmp_path):
    graphs = [load(parse(MATCHED))]
    for turn in range(2):
        gw.emit(graphs[-1], tmp_path / f"{turn}.onnx")
        graphs.append(gw.load(tmp_path / f"{turn}.onnx"))
    assert [x.type for x in graphs[-1].inputs] == [x.type for x in graphs[0].inputs]
    assert "Check" not in [node.kind for node in graphs[-1].walk()]


def test_the_source_is_verified_at_sizes_that_differ(tmp_path):
    """By default ONNX Runtime would reuse the memory of ``p`` for ``r``, and then fail."""
    model = parse("""g (float[n] a, float[n] b) => (float y) {
        p = Exp(a)  q = ReduceSum<keepdims = 0>(p)  r = Mul(b, q)  s = Sin(r)
        y = ReduceSum<keepdims = 0>(s) }""")
    result = gw.convert(model, tmp_path / "net", "numpy", data=drawn(a=(2,), b=(5,)))
    assert result.status == "verified"


def test_csharp_checks_them(tmp_path):
    gw.emit(load(parse(MATCHED)), tmp_path / "net", "torchsharp")
    code = (tmp_path / "net" / "Model.cs").read_text()
    assert "if (!b.shape.SequenceEqual(a.shape))" in code
    assert "if (c.shape[0] != a.shape[0])" in code
