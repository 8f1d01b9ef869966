"""A lookup whose indices only count along axes becomes a slice."""

import numpy as np
import pytest

from graphwright.errors import GraphwrightError
from graphwright.ir import check, op
from graphwright.ir.evaluate import evaluate
from graphwright.ir.passes.simplify import simplify
from tests.ir.graphs import kinds, trace


def lookup(axes, start=0):
    """``table[i, j]`` over the shape of ``like``, where i and j count along these axes."""

    def model(table, like):
        columns = []
        for axis in axes:
            counter = op.Range(start, like.shape[axis] + start, 1)
            placed = op.Unsqueeze(counter, [other for other in range(3) if other != axis])
            columns.append(op.Unsqueeze(op.Expand(placed, list(like.shape)), [-1]))
        return op.GatherND(table, op.Concat(*columns, axis=-1))

    return model


@pytest.mark.parametrize("like", [("a", "b", "c"), (2, "b", "c")])
@pytest.mark.parametrize(
    ("axes", "start", "is_slice"),
    [
        ((0, 2), 0, True),
        ((1, 2), 0, True),
        ((2, 0), 0, False),
        ((1, 1), 0, False),
        ((0, 2), 1, False),
    ],
)
def test_the_result_is_the_same(axes, start, is_slice, like):
    graph = trace(lookup(axes, start), ("rows", "columns", 2), like)
    inputs = [np.arange(60, dtype=np.float32).reshape(5, 6, 2), np.zeros((2, 3, 4), np.float32)]
    expected = evaluate(graph, inputs)
    simplify(graph, after_pass=check)
    assert ("GatherND" not in kinds(graph)) == is_slice
    np.testing.assert_array_equal(evaluate(graph, inputs), expected)


def test_a_table_that_is_too_short_is_not_broadcast():
    graph = trace(lookup((0, 2)), ("rows", "columns"), ("a", "b", "c"))
    simplify(graph)
    with pytest.raises(GraphwrightError):
        evaluate(graph, [np.ones((2, 1), np.float32), np.zeros((2, 3, 4), np.float32)])
