"""Running one function of tensors on real torch, on our eager tensors and through a trace."""

import numpy as np
import torch

import graphwright.runtime.torch as ours
from graphwright.ir import Graph, dims
from graphwright.ir.evaluate import evaluate
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.types import TensorType
from graphwright.runtime.tensors.core import tracing

MODES = ["eager", "traced", "symbolic"]


def on_torch(function, *arrays):
    return [x.numpy() for x in function(torch, *(torch.from_numpy(a.copy()) for a in arrays))]


def on_ours(mode, function, *arrays):
    """In the symbolic mode, the first axis of each input with any axes is symbolic."""
    if mode == "eager":
        return [x.numpy() for x in function(ours, *(ours.from_numpy(a.copy()) for a in arrays))]
    graph = Graph()
    for index, array in enumerate(arrays):
        shape = array.shape
        if mode == "symbolic" and shape:
            shape = (dims.symbol(f"n{shape[0]}"), *shape[1:])
        graph.add_input(f"x{index}", TensorType(array.dtype, shape))
    with tracing.tracing(graph):
        results = function(ours, *map(ours.Tensor.from_value, graph.inputs))
        graph.set_outputs([x.value for x in results])
    simplify(graph)
    return evaluate(graph, arrays)


def assert_same(found, expected, note=""):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=note, strict=True)
