import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import InputError
from graphwright.ir import Graph, TensorType, building, check, constant, op
from graphwright.ir.ops.control import branch
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.types import BOOL, FLOAT32


def test_a_branch_that_a_rewrite_shows_not_to_fit_is_an_error_only_if_taken():
    graph = Graph()
    x = graph.add_input("x", TensorType(FLOAT32, (2,)))
    slow, is_square = (graph.add_input(name, TensorType(BOOL, ())) for name in ("slow", "square"))

    def squared():
        (rows,) = branch(is_square, lambda: [op.Expand(x, [2, 2])], lambda: [x])
        return [op.Transpose(rows, perm=(1, 0))]

    with building(graph):
        graph.set_outputs(branch(slow, squared, lambda: [-x]))
    graph.inputs.pop().replace_with(constant(np.array(False)))
    simplify(graph)
    check(graph)
    model = gw.compile(graph, "numpy")
    assert model([1, 2], False).tolist() == [-1, -2]
    with pytest.raises(InputError):
        model([1, 2], True)
