"""The flat form of a graph, which pickles and stored graphs are made of."""

import json
import pickle

import numpy as np

from graphwright.ir import check, dims, op
from graphwright.ir.flat import flatten, unflatten
from graphwright.ir.ops.control import branch
from tests.ir.graphs import parameter, trace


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


def test_a_list_of_layers_stays_one():
    graph = trace(op.Sin, ("n",))
    assert not unflatten(*flatten(graph)).is_layer_list
    graph.is_layer_list = True
    assert unflatten(*flatten(graph)).is_layer_list
    assert pickle.loads(pickle.dumps(graph)).is_layer_list
