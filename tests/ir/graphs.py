"""Small graphs, built straight in the IR."""

import numpy as np

from graphwright.ir import Graph, Role, TensorType, building, check, constant, dims


def trace(function, *shapes, dtype=np.float32):
    """A graph from a function of values; a string in a shape is a symbol."""
    graph = Graph("test")
    for index, shape in enumerate(shapes):
        sizes = tuple(dims.symbol(n) if isinstance(n, str) else n for n in shape)
        graph.add_input(f"x{index}", TensorType(np.dtype(dtype), sizes))
    with building(graph):
        results = function(*graph.inputs)
    graph.set_outputs(results if isinstance(results, list) else [results])
    check(graph)
    return graph


def parameter(*shape, name="w"):
    data = np.random.default_rng([len(name), *shape]).standard_normal(shape, dtype=np.float32)
    return constant(data, Role.PARAMETER, name)


def kinds(graph):
    return [node.kind for node in graph.walk()]
