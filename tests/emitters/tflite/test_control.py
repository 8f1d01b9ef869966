"""Branches, loops, checks and state."""

import numpy as np
import pytest
from onnx.helper import make_node

import graphwright as gw
from tests.support.models import make_model, parse, run_onnxruntime
from tests.support.written_tflite import KERNELS, assert_right, start, write

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def test_a_branch_may_suit_only_its_own_sizes(tmp_path):
    model = parse("""g (float[n] x, bool c) => (float[m] y) <int64[1] s = {6}> {
        y = If (c) <then_branch = a () => (float[6] r) { r = Reshape (x, s) },
                    else_branch = b () => (float[n] r) { r = Neg (x) }> }""")
    sets = [{"x": normal(6), "c": np.array(True)}, {"x": normal(5), "c": np.array(False)}]
    assert assert_right(model, tmp_path, *sets)["IF"] == 1


def test_a_loop_that_stops_itself_stacks_its_results(tmp_path):
    model = parse("""g (float[n] x, float limit) => (float[n] y, float[t, n] z) <bool yes = {1}> {
        y, z = Loop (, yes, x) <body = b (int64 i, bool c, float[n] v)
            => (bool d, float[n] w, float[n] r) {
            w = Add (v, x) r = Neg (w) m = ReduceMax <keepdims = 0> (w) d = Less (m, limit) }> }""")
    sets = [
        {"x": np.ones(n, "f4"), "limit": np.array(limit, "f4")} for n, limit in [(2, 5), (3, 0)]
    ]
    assert assert_right(model, tmp_path, *sets)["WHILE"] == 1


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
@pytest.mark.parametrize("is_free", [False, True])
def test_recurrent_layers(kind, gates, is_free, tmp_path):
    constants = {"w": normal(2, 3 * gates, 4), "r": normal(2, 3 * gates, 3)}
    node = make_node(kind, ["x", *constants], ["y", "h"], hidden_size=3, direction="bidirectional")
    sets = [{"x": normal(5, 2, 4)}, {"x": normal(1, 3, 4)}, {"x": normal(7, 1, 4)}]
    model = make_model([node], sets[0], ["y", "h"], constants, symbolic=is_free)
    assert_right(model, tmp_path, *sets[: 3 if is_free else 1])


@pytest.mark.parametrize("kernels", KERNELS)
def test_sizes_that_the_source_refuses_are_refused(kernels, tmp_path):
    sets = {"x": normal(1, 1, 9)}
    node = make_node("Conv", ["x", "w"], ["y"])
    model = make_model([node], sets, constants={"w": normal(2, 1, 7)}, symbolic=True)
    run = start(write(model, tmp_path)[0], kernels)
    assert run(x=normal(1, 1, 7))["y"].shape == (1, 2, 1)
    with pytest.raises((RuntimeError, ValueError)):
        run(x=normal(1, 1, 6))


def test_axes_that_share_a_size_are_checked(tmp_path):
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add (a, b) }")
    run = start(write(model, tmp_path)[0])
    assert run(a=normal(3), b=normal(3))["y"].shape == (3,)
    with pytest.raises((RuntimeError, ValueError)):
        run(a=normal(3), b=normal(1))


def test_state_is_kept_in_variables(tmp_path):
    model = parse("""g (float[2] x, float[2] a, float[2] b) => (float[2] y, float[2] c, float[2] d)
        { y = Add (x, a) c = Identity (b) d = Add (y, b) }""")
    graph = gw.load(model, state={"c": "a", "d": "b"})
    graph.state[1] = graph.state[1]._replace(first=np.float32([1, -2]))
    path, _ = write(graph, tmp_path)
    run, held = start(path), {"a": np.zeros(2, "f4"), "b": np.float32([1, -2])}
    for x in normal(4, 2):
        y, held["a"], held["b"] = run_onnxruntime(model, {"x": x, **held})
        np.testing.assert_allclose(run(x=x)["y"], y, rtol=1e-6)
    assert gw.convert(model, tmp_path / "v.tflite", state={"c": "a", "d": "b"}).status == "verified"


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "uint32", "float16"])
def test_narrow_state_is_kept_in_variables(dtype, tmp_path):
    model = parse(f"""g ({dtype}[2] x, {dtype}[2] held) => ({dtype}[2] y, {dtype}[2] next)
        {{ y = Add (held, x) next = Identity (x) }}""")
    path, _ = write(gw.load(model, state={"next": "held"}), tmp_path)
    run = start(path)
    assert [run(x=np.full(2, n, dtype))["y"][0] for n in (1, 2, 3)] == [1, 3, 5]


def test_a_cache_that_grows_stays_in_ports(tmp_path):
    model = parse("""g (float[b, n] x, float[b, p] past) => (float[b] y, float[b, q] present)
        <int64[1] a = {1}> { present = Concat <axis = 1> (past, x)
        y = ReduceSum <keepdims = 0> (present, a) }""")
    path = tmp_path / "m.tflite"
    assert gw.convert(model, path, state={"present": "past"}).status == "verified"
    assert [pair[:2] for pair in gw.load(path).state] == [("present", "past")]
    assert start(path)(x=np.ones((1, 3), "f4"), past=np.ones((1, 2), "f4"))["y"] == [5]
