"""The compiled model, as its caller meets it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import InputError
from graphwright.ir import op
from graphwright.runtime.model import CompiledModel
from tests.ir.graphs import parameter, trace
from tests.support.models import parse

X = np.arange(-3, 3, dtype=np.float32).reshape(3, 2)
on_both_engines = pytest.mark.parametrize("engine", ["numpy", "native"])


@on_both_engines
def test_a_model_runs_by_name_by_position_from_a_pickle_and_from_threads(engine):
    weight = parameter(2, 4)
    graph = trace(lambda x: op.Relu(op.MatMul(x, weight)), ("n", 2))
    before = str(graph)
    model = CompiledModel(graph, engine, threads=2)
    assert (str(graph), model.engine, model.fallbacks) == (before, engine, [])
    batches = [np.tile(X, (count, 1)) * count for count in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for run in (model, pickle.loads(pickle.dumps(model)), lambda x: model.run({"x0": x})):
            for x, y in zip(batches, pool.map(run, batches)):
                y = y["output"] if isinstance(y, dict) else y
                np.testing.assert_allclose(y, np.maximum(x @ weight.data, 0), atol=1e-4)


@on_both_engines
def test_outputs_belong_to_the_caller(engine):
    weight = parameter(3, 2)
    model = CompiledModel(trace(lambda x: [x, x, weight, op.Reshape(x, [6])], (3, 2)), engine)
    outputs = model(X)
    for index, y in enumerate(outputs):
        assert y.flags.writeable
        assert not any(np.shares_memory(y, z) for z in (X, weight.data, *outputs[:index]))


@on_both_engines
def test_sizes_that_break_a_guard_are_refused(engine):
    model = CompiledModel(trace(lambda a, b: a + b, ("n", 2), ("m", 2)), engine)
    np.testing.assert_array_equal(model(X, X[:1]), X + X[:1])
    with pytest.raises(InputError, match=r"Add node.*'x1' \[2, 2\].*to broadcast, axis -2"):
        model(X, X[:2])


def test_the_default_engine_is_numpy_without_a_compiler(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert CompiledModel(trace(op.Relu, (2,))).engine == "numpy"


@pytest.mark.parametrize("options", [{"engine": "fast"}, {"threads": 0}, {"threads": 1.5}])
def test_wrong_options_are_refused(options):
    with pytest.raises(InputError):
        CompiledModel(trace(op.Relu, (2,)), **options)


def test_repeated_calls_read_each_input_anew_and_give_arrays_of_their_own():
    model = gw.compile(
        parse("net (float[n, m] x) => (float[n, m] y, float[n, m] x) { y = Neg (x) }")
    )
    random, calls = np.random.default_rng(0), []
    for size in (4, 4, 4, 100, 100, 100, 4, 0, 0, 4):
        x = random.standard_normal((size, size), np.float32)
        frozen = np.broadcast_to(x, x.shape)
        odd = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
        for given in (x, x.T, x[::-1], frozen, odd, x.astype(">f4"), x.astype(np.float64)):
            calls.append((given, model(given), model.run({"x": given})["y"]))
    for given, (y, same), by_name in calls:
        np.testing.assert_array_equal([y, by_name, -same], [-given] * 3)
        assert y.flags.owndata and not np.shares_memory(same, given)


def test_calls_and_streams_may_take_turns_on_one_model():
    text = "net (float[3, 2] x, float[3, 2] s) => (float[3, 2] y, float[3, 2] t) {%s}"
    model = gw.compile(parse(text % "t = Add (x, s) y = Neg (t)"), state={"t": "s"})
    stream = model.stream()
    for turn in (1, 2, 3):
        np.testing.assert_array_equal(model(X, 10 * X), [-11 * X, 11 * X])
        np.testing.assert_array_equal(stream.run({"x": X})["y"], -turn * X)


def test_shapes_may_recur_in_any_order_and_outnumber_those_remembered():
    text = "net (float[n, m] x, int64[k] i) => (float[m, n] y, int64[k] j) {%s}"
    model = gw.compile(parse(text % "y = Transpose (x) j = Neg (i)"))
    random = np.random.default_rng(0)
    for n, m, k in random.choice([*range(20), 1000], (1500, 3)):
        x, i = random.standard_normal((n, m), np.float32), random.integers(-9, 9, k * 5)
        y, j = model(x, i)
        assert np.array_equal(y, x.T) and np.array_equal(j, -i)
