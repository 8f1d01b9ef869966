import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphwright.errors import InputError
from graphwright.ir import check, dims, op
from graphwright.ir.flat import flatten, unflatten
from graphwright.ir.ops.control import branch
from graphwright.runtime import compile_graph
from tests.ir.graphs import parameter, trace

X = np.arange(-3, 3, dtype=np.float32).reshape(3, 2)
on_both_engines = pytest.mark.parametrize("engine", ["numpy", "native"])


@on_both_engines
def test_a_model_runs_by_name_by_position_from_a_pickle_and_from_threads(engine):
    weight = parameter(2, 4)
    graph = trace(lambda x: op.Relu(op.MatMul(x, weight)), ("n", 2))
    before = str(graph)
    model = compile_graph(graph, engine, threads=2)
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
    model = compile_graph(trace(lambda x: [x, x, weight, op.Reshape(x, [6])], (3, 2)), engine)
    outputs = model(X)
    for index, y in enumerate(outputs):
        assert y.flags.writeable
        assert not any(np.shares_memory(y, z) for z in (X, weight.data, *outputs[:index]))


@on_both_engines
def test_sizes_that_break_a_guard_are_refused(engine):
    model = compile_graph(trace(lambda a, b: a + b, ("n", 2), ("m", 2)), engine)
    np.testing.assert_array_equal(model(X, X[:1]), X + X[:1])
    with pytest.raises(InputError, match=r"Add node.*'x1' \[2, 2\].*to broadcast, axis -2"):
        model(X, X[:2])


def test_the_default_engine_is_numpy_without_a_compiler(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert compile_graph(trace(op.Relu, (2,))).engine == "numpy"


@pytest.mark.parametrize("options", [{"engine": "fast"}, {"threads": 0}, {"threads": 1.5}])
def test_wrong_options_are_refused(options):
    with pytest.raises(InputError):
        compile_graph(trace(op.Relu, (2,)), **options)


def test_a_long_graph_pickles():
    def chain(x):
        for _ in range(3000):
            x = op.Sin(x)
        return x

    assert len(pickle.loads(pickle.dumps(trace(chain, ("n",)))).nodes) == 3000


def test_the_flat_form_is_json_and_keeps_everything():
    def model(x, y):
        total = op.Reshape(x + y, [-1, 4]) * parameter(4)
        positive = op.ReduceSum(x, keepdims=False) > 0
        chosen = branch(positive, lambda: [total + 1], lambda: [-total])
        return [*chosen, op.Cast(op.Shape(total), to=np.dtype("int32"))]

    graph = trace(model, ("n", 2), ("m", 2))
    tables, arrays = flatten(graph)
    twin = unflatten(json.loads(json.dumps(tables)), arrays)
    check(twin)
    assert str(twin) == str(graph)
    assert [node.guards for node in twin.walk()] == [node.guards for node in graph.walk()]


def test_a_loaded_graph_gets_fresh_symbols_of_its_own():
    graph = trace(lambda x: -op.NonZero(x), ("n",))
    since = dims.watermark()
    first, second = (node.output.shape[1] for node in pickle.loads(pickle.dumps(graph)).nodes)
    assert first == second
    assert dims.is_fresh(first.name, since)
