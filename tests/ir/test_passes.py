"""Simplifying, legalizing and checking a graph."""

import numpy as np
import pytest

from graphwright.errors import InputError, UnsupportedError
from graphwright.ir import Role, check, dims, op
from graphwright.ir.check import BrokenGraph
from graphwright.ir.evaluate import evaluate
from graphwright.ir.ops.control import branch, loop
from graphwright.ir.passes.legalize import legalize
from graphwright.ir.passes.simplify import simplify
from tests.ir.graphs import kinds, parameter, trace


def simplified(function, *shapes, **options):
    graph = trace(function, *shapes)
    simplify(graph, after_pass=check, **options)
    return graph


def test_a_shape_chain_becomes_one_dims():
    def model(x):
        batch = op.Unsqueeze(op.Gather(op.Shape(x), 0), [0])
        return op.Reshape(x, op.Concat(batch, np.array([-1, 2]), axis=0))

    assert str(simplified(model, ("batch", "seq", 4))).splitlines() == [
        "graph test(%x0: float32[batch, seq, 4]):",
        "  %1: int64[3] = Dims(%x0, [batch, -1, 2])",
        "  %2: float32[batch, 2 * seq, 2] = Reshape(%x0, %1)",
        "  return %2",
    ]


def test_the_exporters_expand_idiom_folds():
    def model(x, row):
        wanted = op.Concat(op.Shape(x, end=1), np.array([-1]), axis=0)
        ones = op.ConstantOfShape(op.Shape(wanted), value=np.int64(1))
        return op.Expand(row, op.Where(op.Equal(wanted, ones * -1), ones, wanted))

    graph = simplified(model, ("n", 3), (1, 5))
    assert kinds(graph) == ["Dims", "Expand"]
    assert graph.outputs[0].shape == (dims.symbol("n"), 5)


def test_dead_and_repeated_nodes_go():
    def model(x):
        op.Sin(x)
        return op.Exp(x * 2) + op.Exp(x * 2)

    assert kinds(simplified(model, (3,))) == ["Mul", "Exp", "Add"]


def test_zeros_of_either_sign_are_not_merged():
    graph = simplified(lambda x: [x * 0.0, x * -0.0], (1,))
    assert [np.signbit(y[0]) for y in evaluate(graph, [np.ones(1, "f")])] == [False, True]


def test_parameters_are_folded_only_on_request():
    def model(x):
        return x * op.Exp(parameter(3))

    kept = simplified(model, (3,))
    assert kinds(kept) == ["Exp", "Mul"]
    assert [value.role for value in kept.constants] == [Role.PARAMETER]
    assert kinds(simplified(model, (3,), weights=True)) == ["Mul"]


def test_a_huge_constant_is_not_folded():
    graph = simplified(
        lambda: op.ConstantOfShape([10**6, 10**6], value=np.float32(1)), weights=True
    )
    assert kinds(graph) == ["ConstantOfShape"]


def test_a_branch_whose_shapes_cannot_fit_becomes_a_check():
    def model(x):
        positive = op.ReduceSum(x, keepdims=False) > 0
        return branch(positive, lambda: [x + 1], lambda: [op.Reshape(x, [7])])

    graph = simplified(model, (2,))
    assert "If" not in kinds(graph)
    assert evaluate(graph, [np.float32([1, 2])])[0].tolist() == [2, 3]
    with pytest.raises(InputError, match="number of items"):
        evaluate(graph, [np.float32([-1, -2])])


def test_a_carried_size_that_grows_is_not_frozen():
    def model(x):
        return loop(3, None, [x], lambda _, going, v: [going, op.Concat(v, v, axis=0), op.Size(v)])

    grown, sizes = evaluate(simplified(model, (1,)), [np.ones(1, "f")])
    assert (grown.shape, sizes.tolist()) == ((8,), [1, 2, 4])


def test_legalize_decomposes_only_what_the_target_lacks():
    graph = trace(op.HardSwish, (3,))
    legalize(graph, lambda node: node.kind not in ("HardSwish", "HardSigmoid"), "the target")
    check(graph)
    assert kinds(graph) == ["Mul", "Add", "Clip", "Mul"]


def test_legalize_lists_everything_that_is_left():
    graph = trace(lambda x: op.Sin(op.Cos(op.Cos(x))), (3,))
    with pytest.raises(UnsupportedError, match=r"(?s)the target.*Cos +2 nodes.*Sin +1 node"):
        legalize(graph, lambda node: False, "the target")


def test_the_checker_finds_nodes_out_of_order():
    graph = trace(lambda x: op.Sin(op.Cos(x)), (3,))
    graph.nodes.reverse()
    with pytest.raises(BrokenGraph, match="out of reach"):
        check(graph)


def test_only_exactly_neutral_operands_are_dropped():
    assert kinds(simplified(lambda x: op.Relu(x * 1.0), ("n",))) == ["Relu"]
    assert kinds(simplified(lambda x: op.Cast(x, to=np.dtype(int)) + 0, ("n",))) == ["Cast"]
    assert kinds(simplified(lambda x: x + 0.0, ("n",))) == ["Add"]
    assert kinds(simplified(lambda x: x * np.ones((1, 1), np.float32), ("n",))) == ["Mul"]
