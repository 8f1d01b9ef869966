"""Sinking transposes through random chains of ops changes no item."""

import random

import numpy as np

from graphwright.ir import Graph, TensorType, building, check, op
from graphwright.ir.evaluate import evaluate
from graphwright.ir.passes.transposes import reshape_trivial_transposes, sink_transposes


def regrouped(x, rng):
    """A shape with the same count: neighbours merged, sizes split, and 1s here and there."""
    shape = []
    for size in x.shape:
        if shape and rng.random() < 0.3:
            shape[-1] *= size
        elif size % 2 == 0 and rng.random() < 0.3:
            shape += [2, size // 2]
        else:
            shape += [size, 1] if rng.random() < 0.15 else [size]
    return shape


def step(x, rng):
    axis, rank = rng.randrange(x.rank), x.rank
    keepdims = rank == 1 or rng.random() < 0.5
    column = np.arange(x.shape[axis], dtype=np.float32).reshape(-1, *[1] * (rank - axis - 1))
    return rng.choice(
        [
            lambda: op.Reshape(x, regrouped(x, rng)),
            lambda: op.Reshape(x, regrouped(x, rng)),
            lambda: op.Unsqueeze(x, [axis]),
            lambda: op.Transpose(x, perm=rng.sample(range(rank), rank)),
            lambda: op.Sub(column, x),
            lambda: x + op.ReduceMax(x, [axis]),
            lambda: op.ReduceSum(x, [axis - rank], keepdims=keepdims),
            lambda: op.Cast(op.ArgMax(x, axis=axis, keepdims=keepdims), to=x.dtype),
            lambda: op.Concat(x, -x, axis=axis),
            lambda: op.Split(x, [0, x.shape[axis]], axis=axis)[1],
            lambda: op.Slice(x, [-1], [-99], [axis - rank], [-2]),
            lambda: op.Slice(x, [0], [2]),
            lambda: op.Pad(x, [1, 0], 7, [axis]),
            lambda: op.Gather(
                x, rng.choice([[0, -1], [[0], [-1]], 0 if rank > 1 else [0]]), axis=axis
            ),
        ]
    )()


def test_random_chains_keep_their_results():
    rng = random.Random(0)
    for _ in range(300):
        shape = tuple(rng.choice([1, 2, 3, 4]) for _ in range(rng.randint(2, 4)))
        data = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        graph = Graph()
        x = graph.add_input("x", TensorType(data.dtype, shape))
        with building(graph):
            x = op.Transpose(x, perm=rng.sample(range(len(shape)), len(shape)))
            for _ in range(4):
                x = step(x, rng)
        graph.set_outputs([x])
        (expected,) = evaluate(graph, [data])
        sink_transposes(graph)
        reshape_trivial_transposes(graph)
        check(graph)
        np.testing.assert_array_equal(evaluate(graph, [data])[0], expected, strict=True)
