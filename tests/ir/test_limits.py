"""A graph past a stated limit is refused at once, and long or wide ones below it just work."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import graphwright as gw
from graphwright.ir.passes.fold_constants import MAX_TOTAL_GROWTH, fold_constants

HEADER = '<ir_version: 10, opset_import: ["" : 21, "custom" : 1]>'
HUGE = 1 << 31
LOOP = """Loop ({}, , x) <body = turn (int64 i, bool c, float[1] s) => (bool d, float[1] t) {{
    d = Identity (c)  t = {} }}>"""


def graph(body, constants="", x="float[1]"):
    return f"net ({x} x) => (float y) {f'<{constants}>' if constants else ''} {{ {body} }}"


def made(op, constants):
    return graph(f"big = {op}  z = Add (x, big)  y = ReduceSum (z)", constants)


def functions(depth, last="Relu", calls=2):
    """Each function calls the next several times."""
    text = graph("y = custom.F0 (x)")
    for level in range(depth):
        callee = f"custom.F{level + 1}" if level + 1 < depth else last
        body = " ".join(f"v{n + 1} = {callee} (v{n})" for n in range(calls))
        text += '<domain: "custom", opset_import: ["" : 21, "custom" : 1]>'
        text += f"F{level} (v0) => (v{calls}) {{ {body} }}"
    return text


def branches(depth):
    rest = "}, else_branch = g () => (float y) { y = Abs (x) }>"
    opening = "y = If (x) <then_branch = g () => (float y) {"
    return graph(opening * depth + "y = Abs (x)" + rest * depth)


def medium_constants(count):
    """Each holds a million items."""
    names = [f"c{n}" for n in range(count)]
    body = [f"c{n} = ConstantOfShape <value = float[1] {{{n}}}> (s)" for n in range(count)]
    return graph(f"{' '.join(body)} y = Max (x, {', '.join(names)})", "int64[1] s = {1000000}")


def doubling(count):
    body = " ".join(f"c{n + 1} = Concat <axis = 0> (c{n}, c{n})" for n in range(count))
    return graph(f"c0 = Cast <to = 1> (s) {body} y = Add (x, c{count})", "int64[1] s = {1}")


ONE, SIZE = "float[1] one = {1}", f"int64[1] s = {{{HUGE}}}"
REFUSED = {
    "cycle": (graph("a = Relu (y)  y = Relu (a)"), "has a cycle"),
    "dangling": (graph("y = Relu (ghost)"), "reads 'ghost'"),
    "twice": (graph("y = Add (x, one)", f"{ONE}, {ONE}"), "'one' is defined 2 times"),
    "text": (graph("y = Abs (x)", x="string[2]"), "input X cannot be strings"),
    "recursion": (functions(2, last="custom.F0"), "custom::F0 is recursive"),
    "expansion": (functions(12, calls=9), "more than 1,000,000 nodes"),
    "deep calls": (functions(40, calls=1), "nested more than 16 deep"),
    **{f"{n} branches": (branches(n), "nested more than 16 deep") for n in (17, 50, 5000)},
    "weight": (graph("y = Add (x, w)", f"float[{HUGE}] w = {{1}}"), "tensor 'w': its shape"),
    "input": (graph("y = Relu (x)", x="float[n, 1000000, 1000000]"), "input 'x' .* too large"),
    "result": (graph("y = Tile (x, s)", SIZE, x="float[64]"), "Tile node 'y' .* too large"),
    "fill": (made("ConstantOfShape (s)", SIZE), "too large to fold: ConstantOfShape"),
    "expand": (made("Expand (one, s)", f"{ONE}, {SIZE}"), "too large to fold: Expand"),
    "tile": (made("Tile (one, s)", f"{ONE}, {SIZE}"), "too large to fold: Tile"),
    "pad": (made("Pad (one, p)", f"{ONE}, int64[2] p = {{0, {HUGE}}}"), "too large to fold: Pad"),
    "range": (made("Range (a, b, a)", "float a = {1}, float b = {1e10}"), "too large to fold"),
    "many": (medium_constants(600), "too large to fold: .* with 599 others"),
    "doubling": (doubling(40), "too large to fold: Concat"),
    "trips": (graph("y = " + LOOP.format("n", "Sin (s)"), f"int64 n = {{{HUGE}}}"), "turns, and"),
    "endless": (graph("y = " + LOOP.format('""', "Sin (s)")), "never ends"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_graph_past_a_limit(name, net, refused):
    text, cause = REFUSED[name]
    Path("m.onnxtxt").write_text(HEADER + text)
    refused("m.onnxtxt", cause)


def test_a_dtype_that_an_op_lacks(save, cli):
    save(graph("y = Sub (x, x)", x="bool[2]"))
    assert "not defined for bool[2]" in cli("run net.onnx --engine numpy", status=2)


def test_an_output_that_is_listed_twice(save, cli):
    save("net (float[2] x) => (float[2] y, float[2] y) { y = Relu (x) }")
    assert "\nverified" in cli("convert net.onnx -o out.gw")


def test_a_sparse_weight_of_an_absurd_size(net, refused):
    model = onnx.load("net.onnx")
    values, indices = model.graph.initializer.pop(), onnx.numpy_helper.from_array(np.arange(4))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [HUGE]))
    onnx.save(model, "m.onnx")
    refused("m.onnx", "tensor 'w'.* too large")


def test_folding_stops_before_it_fills_the_memory(save):
    save(medium_constants(40))
    loaded = gw.load("net.onnx")
    fold_constants(loaded, weights=True)
    assert 1e6 < sum(value.data.size for value in loaded.constants) <= MAX_TOTAL_GROWTH + 100


def test_more_inputs_than_python_has_stack_frames(save, cli):
    inputs = ", ".join(f"float[n{n}] x{n}" for n in range(1100))
    names = ", ".join(f"x{n}" for n in range(1100))
    save(f"net ({inputs}) => (float[m] y) {{ y = Concat <axis = 0> ({names}) }}")
    assert "\nverified" in cli("convert net.onnx -o out.onnx")


def test_a_size_that_grows_at_every_node(save):

    growth = (f"p{n} = Add (v{n}, two)  v{n + 1} = Mul (p{n}, p{n})" for n in range(40))
    body = f"v0 = Shape (x) {' '.join(growth)} y = Identity (v40)"
    save(f"net (float[n] x) => (int64[1] y) <int64[1] two = {{2}}> {{ {body} }}")
    expected = np.int64([5])
    for _ in range(40):
        expected = (expected + 2) ** 2
    assert gw.compile("net.onnx", "numpy")(np.ones(5, np.float32)) == expected
