"""Each kind of generated code against ONNX Runtime. Many ops share a graph, to save compiles."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from graphwright.emitters.c import generate
from graphwright.errors import InputError
from graphwright.frontends.onnx import load
from graphwright.runtime.engines.native.engine import NativeEngine
from tests.emitters.c.building import model_of
from tests.support.arrays import floats_from, ints
from tests.support.models import assert_matches, make_model, run_onnxruntime

floats = floats_from(np.random.default_rng(0))


def checked(model, *input_sets, tolerance=1e-5, fallbacks=0):
    """The engine, once it has matched on every set: twice, as only then is the arena in use."""
    engine = NativeEngine(load(model), 2)
    assert len(engine.fallbacks) == fallbacks
    for inputs in input_sets:
        expected = run_onnxruntime(model, inputs)
        for _ in range(2):
            assert_matches(engine.run(list(inputs.values())), expected, tolerance)
    return engine


def assert_refuses(engine, inputs, message, **changes):
    with pytest.raises(InputError, match=message):
        engine.run(list((inputs | changes).values()))


def test_fused_loops_broadcast_sizes_that_turn_out_to_be_one():
    text = """
        s = Add(a, b)  t = Tanh(s)  less = Less(a, b)  y0 = Where(less, t, s)
        e = Erf(a)  g = Sigmoid(e)  y1 = Mul(g, e)
        big = Mul(a, ten)  y2 = Floor(big)  y3 = Ceil(big)  y4 = Round(big)
        turned = Transpose(a)  n = Sin(turned)  y5 = Pow(n, two)
        y6 = Mod<fmod=1>(big, two)  y7 = Greater(a, b)  y8 = Cast<to=3>(big)
    """
    shapes = [((5, 19), (5, 19)), ((5, 1), (1, 7)), ((0, 3), (1, 3)), ((130, 301), (130, 1))]
    sets = [{"a": floats(*a), "b": floats(*b)} for a, b in shapes]
    constants = {"ten": np.float32(10), "two": np.float32(2)}
    engine = checked(model_of(text, sets[0], constants, "ab"), *sets)
    assert_refuses(engine, sets[0], "must be 1 or", b=floats(4, 19))


def test_equal_chains_share_one_function():
    text = "a = Mul(x, x)  y0 = Exp(a)  b = Mul(z, z)  y1 = Exp(b)"
    source = generate(load(model_of(text, {"x": floats(9), "z": floats(4, 5)}))).source
    assert source.count("static void mul_exp_") == 1
    assert source.count("gw_map(pool, mul_exp_1") == 2


def test_integer_arithmetic_wraps_and_never_traps():
    text = "y0 = Div(a, b)  y1 = Mod(a, b)  y2 = Mul(a, a)  y3 = Abs(a)  y4 = Cast<to=7>(x)"
    inputs = {"a": ints(7, -7, 2**62), "b": ints(-2, 2, 5), "x": np.float32([1.9, -1.9, 0])}
    engine = checked(model_of(text, inputs), inputs)
    lowest = -(2**63)
    results = engine.run([ints(7, lowest, 0), ints(0, -1, 0), np.float32([np.nan, 1e30, 2])])
    assert results[0].tolist() == [0, lowest, 0]
    assert results[1].tolist() == [0, 0, 0]
    assert results[4][2] == 2


def test_any_byte_but_zero_is_a_true_bool():
    text = "y0 = Cast<to=7>(a)  y1 = Equal(a, b)  y2 = Xor(a, b)  y3 = Cast<to=11>(b)"
    inputs = {"a": np.array([True, True, False]), "b": np.array([True])}
    model = model_of(text, inputs)
    odd = [np.uint8(items).view(bool) for items in ([255, 2, 0], [4])]
    assert_matches(NativeEngine(load(model), 1).run(odd), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("code", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_half_precision_converts_every_value_exactly(code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    halves = np.arange(2**16, dtype=np.uint16).view(dtype)
    ties = (np.arange(2**20, dtype=np.uint32) << 12).view(np.float32)
    model = model_of(f"y0 = Cast<to=1>(h)  y1 = Cast<to={code}>(x)", {"h": halves, "x": ties})
    wide, narrow = NativeEngine(load(model), 1).run([halves, ties])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, halves.astype(np.float32))
        np.testing.assert_array_equal(np.float32(narrow), np.float32(ties.astype(dtype)))


def test_views_and_copies():
    text = """
        t = Transpose<perm=[2, 0, 1]>(x)  y0 = Slice(t, last, front, zero, back)
        y1 = Reshape(t, flat)  y2, y3 = Split<axis=1, num_outputs=2>(x)
        y4 = Concat<axis=1>(y3, x, y2)  y5 = Tile(t, repeats)
        y6 = Pad(x, pads, fill)  y7 = Pad<mode="reflect">(x, pads)
        y8 = Pad<mode="edge">(x, pads)  y9 = Pad<mode="wrap">(x, more)
        made = Neg(x)  row = Gather<axis=1>(made, last)  changed = Exp(made)
        y10 = Add(row, changed)  size = Shape(x)  y11 = Expand(row, size)  y12 = Neg(size)
    """
    constants = {
        **{"last": ints(-1), "front": ints(-1000), "zero": ints(0), "back": ints(-2)},
        **{"flat": ints(0, -1), "repeats": ints(2, 1, 3), "fill": np.float32(7)},
        **{"pads": ints(1, -1, 2, 0, 2, 1), "more": ints(1, 0, 2, 0, 2, 1)},
    }
    sets = [{"x": floats(2, 4, 5)}, {"x": floats(9, 38, 70)}]
    checked(model_of(text, sets[0], constants, "x"), *sets)


def test_operands_that_are_known_only_at_run_time():
    text = """
        y0 = Reshape(x, shape)  y1 = Slice(x, start, end, axes, step)  y2 = Pad(x, pads)
        u = Unsqueeze(x, axes)  y3 = Squeeze(u, axes)  y4 = Expand(x, wide)  y5 = Tile(x, repeats)
        y6 = ReduceSum<keepdims=0>(x, axes)  y7, y8 = TopK(x, k)  y9 = Range(n, ten, delta)
        y10, y11 = Split<axis=2>(x, parts)  y12 = CumSum<reverse=1, exclusive=1>(x, n)
    """
    inputs = {
        **{"x": floats(3, 1, 5), "shape": ints(-1, 3), "start": ints(9), "end": ints(-9)},
        **{"axes": ints(-1), "step": ints(-2), "pads": ints(0, 1, -1, 1, 0, 2), "k": ints(3)},
        **{"wide": ints(2, 1, 4, 1), "repeats": ints(1, 2, 2), "parts": ints(1, 4)},
        **{"n": np.array(2), "delta": np.array(3)},
    }
    others = inputs | {"axes": ints(0), "n": np.array(0), "delta": np.array(-1), "k": ints(5)}
    engine = checked(model_of(text, inputs, {"ten": np.array(10)}), inputs, others)
    for message, changes in {
        "Reshape": {"shape": ints(4, -1)},
        "Slice": {"step": ints(0)},
        "Pad": {"pads": ints(-4, 0, 0, 0, 0, 0)},
        "Expand": {"wide": ints(2**62, 1, 2**62, 1)},
        "Tile": {"repeats": ints(1, -1, 1)},
        "TopK": {"k": ints(6)},
        "Range": {"delta": np.array(0)},
        "Split": {"parts": ints(-1, 6)},
        "CumSum": {"n": np.array(3)},
    }.items():
        assert_refuses(engine, inputs, message, **changes)
    assert_matches(engine.run(list(inputs.values()))[:1], [inputs["x"].reshape(5, 3)])


def test_indexing():
    text = """
        y0 = Gather<axis=1>(x, i)  y1 = GatherElements<axis=1>(x, i)  y2 = GatherND(x, i)
        y3 = ScatterElements<axis=1, reduction="add">(x, i, y1)
        made = Neg(x)  y4 = ScatterND(made, i, y2)  positive = Relu(x)  y5 = NonZero(positive)
        column = Slice(i, zero, one, one)  y6 = GatherND<batch_dims=1>(x, column)
    """
    inputs = {"x": floats(3, 4), "i": ints([0, -1], [2, 2], [-2, 1])}
    engine = checked(model_of(text, inputs, {"zero": ints(0), "one": ints(1)}), inputs)
    assert_refuses(engine, inputs, "the index -5 is out", i=ints([0, -5], [0, 0], [0, 0]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
def test_reductions(dtype):
    text = """
        y0 = ReduceSum(x, middle)  y1 = ReduceMax<keepdims=0>(x, ends)  y2 = ReduceMin(x)
        y3 = ReduceMean(x, last)  y4 = ArgMax<axis=1, select_last_index=1>(x)  y5 = ArgMin(x)
        y6, y7 = TopK<axis=1, largest=0>(x, last)
    """
    sets = [
        {"x": (floats(*shape) * 3).round().astype(dtype)} for shape in [(2, 3, 4), (5, 70, 131)]
    ]
    constants = {"middle": ints(1), "ends": ints(0, 2), "last": ints(2)}
    tolerance = 1e-3 if dtype == np.float16 else 1e-5
    checked(model_of(text, sets[0], constants, "x"), *sets, tolerance=tolerance)


def test_control_flow_with_sizes_that_change():
    text = """
        made = Exp(x)
        y0 = If(flag) <
            then_branch = a () => (float[?] r) { r = Concat<axis=0>(made, x) },
            else_branch = b () => (float[?] r) { r = Neg(made) }>
        y1, y2, y3, y4 = Loop(n, yes, y0, made, x) <
            body = c (int64 i, bool go, float[?] grown, float[?] p, float[?] q)
                => (bool more, float[?] longer, float[?] q2, float[?] p2, float[?] row) {
                more = Less(i, limit)  longer = Concat<axis=0>(grown, p)
                q2 = Identity(q)  p2 = Add(p, made)  row = Mul(p, q)
            }>
    """
    sets = [
        {"x": floats(size), "flag": np.array(flag), "n": np.array(n)}
        for size, flag, n in [(3, True, 2), (40, False, 100)]
    ]
    constants = {"yes": np.array(True), "limit": np.array(6)}
    engine = checked(model_of(text, sets[0], constants, "x"), *sets)
    never = engine.run([sets[0]["x"], np.array(True), np.array(0)])
    assert_matches([never[1], never[3]], [never[0], sets[0]["x"]])
    assert len(never[4]) == 0


def test_a_value_of_unknown_rank_runs_on_numpy():
    text = "e = Exp(x)  s = Squeeze(e)  r = Reshape(s, shape)  y = Neg(r)"
    sets = [{"x": floats(*shape), "shape": ints(-1, 2)} for shape in [(1, 4), (3, 2)]]
    engine = checked(model_of(text, sets[0], symbolic="x"), *sets, fallbacks=2)
    assert_refuses(engine, sets[0], "Reshape", x=floats(1, 3))


def test_names_stay_text():
    name = '*/ "%s%n {} $name ??/\n\\'
    inputs = {name: floats(3), "i": ints(0, 1)}
    model = make_model([helper.make_node("Gather", [name, "i"], ["y"], name=name)], inputs)
    assert_refuses(checked(model, inputs), inputs, r"%s%n \{\} \$name.*index 3", i=ints(0, 3))
