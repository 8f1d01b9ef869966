"""Batches in the library: the axis, the joined results, the warnings and the memory plan."""

import re
import tracemalloc
import warnings

import numpy as np
import pytest

import graphwright as gw
from graphwright.runtime.batching.memory import format_size, parse_size
from tests.support.models import assert_matches, parse, run_onnxruntime

ROWS = 7
X = "float[batch, 4] x"
CONSTANTS = """<
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] back = {-1}, int64[1] far = {-99},
    int64[1] huge = {1000000000}, int64 first = {0}, int64 unit = {1}, int64[2] pairs = {-1, 2},
    int64[2] fours = {-1, 4}, int64[2] across = {4, -1}, int64[2] twice = {2, 1},
    int64[4] shift = {1, 0, -1, 0}, float[4] w = {1, -2, 3, -4},
    float[1, 4, 4] wi = {1, 0, 2, 1, -1, 1, 0, 1, 2, 1, 1, 0, 0, -1, 1, 1},
    float[1, 4, 1] wh = {1, -1, 2, 1}
>"""
COUNT = "s = Shape (x) n = Gather (s, first)"
PLACES = f"{COUNT} places = Range (first, n, unit)"

FLAT_PICK = f"""{PLACES} flat = Reshape (x, back) width = Gather (s, unit)
    starts = Mul (places, width) at = Add (starts, {{}}) y = Gather (flat, at)"""
ALIKE = """s = Shape <end = 1> (x) n = Concat <axis = 0> (one, s)
    c = Unsqueeze (w, one) e = Expand (c, n)"""


def build(inputs, body, outputs="y"):
    return parse(f"net ({inputs}) => ({outputs}) {CONSTANTS} {{{body}}}")


def draw(**shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def compiled(*text):
    return gw.compile(build(*text), "numpy")


INDEPENDENT = {
    "rows": (X, "y = Softmax (x)"),
    "merged": (X, "y = Reshape (x, pairs)"),
    "merged behind": (X, "t = Transpose (x) y = Reshape (t, back)"),
    "merged and parted": (X, "t = Reshape (x, pairs) u = Softmax (t) y = Reshape (u, fours)"),
    "doubled": (X, "n = Neg (x) y = Concat <axis = 0> (x, n)"),
    "tiled": (X, "y = Tile (x, twice)"),
    "halved again": (X, "t = Tile (x, twice) y, z = Split <num_outputs = 2> (t)", "y, z"),
    "the second half": (
        X,
        "s = Shape <end = 1> (x) n = Neg (x) t = Concat <axis = 0> (x, n) "
        "y = Slice (t, s, huge, zero)",
    ),
    "batch last": (X, "y = Transpose (x) z = Neg (x)", "z, y"),
    "a constant output": (X, "y = Neg (x) z = Neg (w) v = Shape <start = 1> (x)", "y, z, v"),
    "a whole slice": (X, "y = Slice (x, zero, huge, zero)"),
    "each picks itself": (X, f"{PLACES} y = Gather (x, places)"),
    "each picks a column": (
        X,
        f"""{PLACES} r = Unsqueeze (places, one) k = ArgMax <axis = 1> (x)
        both = Concat <axis = -1> (r, k) y = GatherND (x, both)""",
    ),
    "each picks from the flattened": (X, FLAT_PICK.format("unit")),
    "alike rows merged behind": (X, f"{ALIKE} y = Reshape (e, back)"),
    "a whole input": (f"{X}, float[m, 4] k", "t = Transpose (k) y = MatMul (x, t)"),
    "other names": ("float[a, 4] x, float[b, 4] k", "y = Add (x, k)"),
    "no names": ("float[?, 4] x, float[?, 4] k", "y = Mul (x, k)"),
    "equally long": ("float[a, 4] x, float[b, 4] k", "t = Transpose (k) y = MatMul (x, t)"),
    "squeezed": (X, "m = ReduceMax (x, one) y = Squeeze (m)"),
    "no rank": ("float[] x", "y = Softmax (x)"),
    "branches": (
        f"{X}, float[m, 4] k",
        """total = ReduceSum <keepdims = 0> (w) most = ReduceMax <keepdims = 0> (k)
        c = Less (total, most)
        y = If (c) <then_branch = a () => (p) {p = Neg (x)},
                    else_branch = b () => (q) {q = Abs (x)}>
        """,
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", INDEPENDENT)
def test_batches_equal_one_run_and_do_not_warn(case):
    model = build(*INDEPENDENT[case])
    inputs = draw(**{value.name: (ROWS, 4) for value in model.graph.input})
    outputs = gw.compile(model, "numpy").run(inputs, batch_size=3)
    assert list(outputs) == [value.name for value in model.graph.output]
    assert_matches(list(outputs.values()), run_onnxruntime(model, inputs))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("sizes", "engine"),
    [(("seq", "batch", "batch"), "native"), (("?", "?", "?"), "numpy"), (("t", "1", "1"), "numpy")],
)
def test_the_batch_of_a_recurrence_is_its_second_axis(sizes, engine):
    text = 'y, h, c = LSTM <hidden_size = 1> (x, wi, wh, "", "", h0)', "y, h, c"
    model = gw.compile(
        build("float[{}, {}, 4] x, float[1, {}, 1] h0".format(*sizes), *text), engine
    )
    inputs = draw(x=(ROWS, ROWS, 4), h0=(1, ROWS, 1))
    expected = run_onnxruntime(build("float[t, n, 4] x, float[1, n, 1] h0", *text), inputs)
    assert_matches(list(model.run(inputs, batch_size=2).values()), expected)


MIXING = {
    "Softmax": "y = Softmax <axis = 0> (x)",
    "ReduceMean": "m = ReduceMean (x, zero) y = Sub (x, m)",
    "CumSum": "y = CumSum (x, first)",
    "LayerNormalization": "y = LayerNormalization <axis = 0> (x, w)",
    "DynamicQuantizeLinear": "y, scale, point = DynamicQuantizeLinear (x)",
    "MatMul": "t = Transpose (x) g = MatMul (t, x) y = MatMul (x, g)",
    "Slice": "y = Slice (x, back, far, zero, back)",
    "Pad": "y = Pad (x, shift)",
    "Reshape": "t = Reshape (x, across) y = Transpose (t)",
    "Gather": "row = Gather (x, zero) y = Add (x, row)",
    "Dims": f"{COUNT} f = Cast <to = 1> (n) y = Div (x, f)",
    "Dims|Range": f"{PLACES} y = Mul (places, places)",
    "Reshape ": f"{ALIKE} y = Reshape (e, fours)",
    "LSTM": "u = Unsqueeze (x, one) y = LSTM <hidden_size = 1> (u, wi, wh)",
}


@pytest.mark.parametrize("culprit", MIXING)
def test_rows_that_affect_each_other_warn(culprit):
    model, inputs = compiled(X, MIXING[culprit]), draw(x=(ROWS, 4))
    with pytest.warns(UserWarning, match=f"not independent: ({culprit.strip()})"):
        model.run(inputs, batch_size=3)
    with warnings.catch_warnings(action="error"):
        model.run(inputs, batch_size=ROWS)


UNPROVED = {
    "reversed": f"{PLACES} r = Neg (places) y = Gather (x, r)",
    "shifted by rare data": f"""{PLACES} m = ReduceMax <keepdims = 0> (x, one) g = Floor (m)
        far_out = IsInf (g) k = Cast <to = 7> (far_out) r = Sub (places, k) y = Gather (x, r)""",
    "before its own start": FLAT_PICK.format("back"),
    "the wrong column": f"""{PLACES} r = Unsqueeze (places, one) k = ArgMax <axis = 1> (x)
        both = Concat <axis = -1> (k, r) y = GatherND (x, both)""",
}


@pytest.mark.parametrize("case", UNPROVED)
def test_rows_that_are_not_proved_independent_warn(case):
    with pytest.warns(UserWarning, match="not proved independent: Gather"):
        compiled(X, UNPROVED[case]).batches(draw(x=(ROWS, 4)), 3)


@pytest.mark.parametrize("body", [MIXING["Softmax"], UNPROVED["shifted by rare data"]])
def test_an_amount_of_memory_splits_only_rows_that_are_proved_independent(body):
    model, inputs = compiled(X, body), draw(x=(1000, 4))
    with pytest.raises(gw.GraphwrightError, match=r"(?s)independent.*at once need \d") as refusal:
        model.run(inputs, memory="10kB")
    outputs = model.run(inputs, memory=re.search(r"need (\S+)\. ", str(refusal.value))[1])
    assert_matches([outputs["y"]], run_onnxruntime(build(X, body), inputs))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "body",
    [
        "y = ReduceMean (x, zero)",
        "t = Transpose (x) y = MatMul (x, t)",
        "y = Shape (x)",
        "r = Relu (x) y = NonZero (r)",
        "y = SplitToSequence (x)",
        "m = ReduceMax (x) a = Abs (m) h = Mul (a, a) i = Cast <to = 7> (h) n = Reshape (i, one)"
        "r = Concat <axis = 0> (one, n) y = Tile (x, r)",
    ],
)
def test_outputs_that_cannot_be_joined_are_refused(body):
    inputs = {"x": np.arange(1, 1 + ROWS * 4, dtype=np.float32).reshape(ROWS, 4) - 6}
    with pytest.raises(gw.GraphwrightError, match=r"'y'.* cannot be joined"):
        compiled(X, body).run(inputs, batch_size=3)


def test_an_ambiguous_axis_can_be_named():
    text = "p = Softmax <axis = 0> (a) y = Softmax <axis = 0> (b)", "p, y"
    model, inputs = build("float[i, 4] a, float[j, 4] b", *text), draw(a=(5, 4), b=(6, 4))
    with pytest.raises(gw.GraphwrightError, match=r"which axis.*--shape"):
        gw.compile(model, "numpy").run(inputs, batch_size=2)
    named = gw.compile(gw.load(model, shapes={"b": ("batch", 4)}), "numpy")
    with pytest.warns(UserWarning, match="axis 0 of 'b'"):
        assert len(named.batches(inputs, 2)) == 3


@pytest.mark.parametrize("rows", [0, 1, ROWS])
def test_a_fixed_batch_of_one_takes_any_number_of_rows(rows):
    model = compiled("float[1, 4] x", "y = Mul (x, w) z = ReduceSum <keepdims = 0> (x)", "y, z")
    x = draw(x=(rows, 4))["x"]
    y, z = model.run({"x": x}, batch_size=3).values()
    np.testing.assert_array_equal(y, x * np.float32([1, -2, 3, -4]))
    np.testing.assert_allclose(z.reshape(rows), x.sum(1), rtol=1e-5)


def test_bad_requests():
    model = compiled(f"{X}, float[batch, 1] k", "y = Add (x, k)")
    good = draw(x=(5, 4), k=(5, 1))
    for inputs, options, cause in [
        (draw(x=(5, 4), k=(6, 1)), {"batch_size": 2}, "'batch' is 5"),
        (draw(x=(5, 4), k=(5, 3)), {"batch_size": 2}, "must have shape"),
        (good, {"batch_size": 0}, "at least 1"),
        (good, {"batch_size": 2, "memory": "1GB"}, "either"),
        (good, {}, "either"),
        (good, {"memory": 10}, "one row needs"),
        (good, {"memory": "lots"}, "not an amount"),
        (good, {"batch_size": 2, "seed": -1}, "seed"),
    ]:
        with pytest.raises(gw.GraphwrightError, match=cause):
            model.batches(inputs, **options)


def test_batches_by_index_and_shuffled(tmp_path):
    model, x = compiled(X, "y = Neg (x)"), draw(x=(ROWS, 4))["x"]
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    mapped = {"x": np.load(tmp_path / "x.npy", mmap_mode="r")}
    batches = model.batches(mapped, 3)
    assert [batch.rows.tolist() for batch in batches] == [[0, 1, 2], [3, 4, 5], [6]]
    assert (len(batches), batches[-1].rows.tolist(), len(batches[1:])) == (3, [6], 2)
    with pytest.raises(IndexError):
        batches[-4]

    def order(seed):
        return np.concatenate([b.rows for b in model.batches(mapped, 3, seed=seed)]).tolist()

    assert order(0) == order(0) != order(1)
    assert sorted(order(0)) == list(range(ROWS)) != order(0)
    for batch in model.batches(mapped, 3, seed=0):
        np.testing.assert_array_equal(batch.inputs["x"], x[batch.rows])
        np.testing.assert_array_equal(batch.outputs["y"], -x[batch.rows])
    assert len(model.batches({"x": x[:0]}, 3)) == 0
    assert model.run({"x": x[:0]}, memory="1MB")["y"].shape == (0, 4)


def test_changes_to_a_private_mapping_survive(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((4000, 4), np.float32))
    x = np.load(tmp_path / "x.npy", mmap_mode="c")
    x += 1
    assert (compiled(X, "y = Neg (x)").run({"x": x}, batch_size=500)["y"] == -1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax (x)",
        "y = Gelu (x)",
        "u = Unsqueeze (x, back) v = Unsqueeze (x, one) g = MatMul (u, v) y = Softmax (g)",
    ],
)
def test_the_plan_covers_what_numpy_allocates_without_wasting_much(body, dtype):
    budget = 2_000_000
    batches = compiled(X, body).batches({"x": np.ones((100_000, 4), dtype)}, memory=budget)
    tracemalloc.start()
    try:
        assert len(batches[0].outputs["y"]) == batches.batch_size
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert budget / 5 < peak < budget


def test_sizes_as_people_type_them():
    texts = {"2GB": 2e9, "2G": 2e9, "512MiB": 2**29, " 1.5 gb": 1.5e9, "4096": 4096, "1e6": 1e6}
    assert {text: parse_size(text) for text in texts} == texts
    assert [format_size(n) for n in (999, 999_001, 1_234_567)] == ["999B", "1MB", "1.24MB"]
    for bad in ("", "0", "-1GB", "1,5GB", "GB", float("nan"), True):
        with pytest.raises(gw.GraphwrightError):
            parse_size(bad)
