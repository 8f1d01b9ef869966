"""Each op does what its traits claim."""

import numpy as np
import pytest

from graphwright.ir import Graph, TensorType, bind, building
from graphwright.ir.builder import results_of
from graphwright.ir.evaluate import evaluate
from graphwright.ir.registry import EVERY_OPERAND, OPS

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.uniform(1, 2, shape).astype(np.float32)


def ints(*items):
    return np.array(items, np.int64)


X = floats(3, 4, 4)
BYTES = (RNG.integers(0, 256, X.shape, np.uint8), np.float32(0.1), np.uint8(128))
REDUCTIONS = ["ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"]
CHILDREN = np.int64([[0] * 4, [1] * 4, [0, 0, 1, 1]])
STUMP = ints(2)[None], ints(0, 0, 0), np.float32([0, 0, X[0, 0, 0]]), CHILDREN, floats(2, 1)
"""One split, whose threshold is the first row's own feature."""
CALLS = {
    "Identity": ([X], {}),
    "Reshape": ([X, ints(6, 8)], {}),
    "Flatten": ([X], {}),
    "Squeeze": ([X[:, :1], ints(1)], {}),
    "Unsqueeze": ([X, ints(1)], {}),
    "Transpose": ([X], {"perm": (1, 0, 2)}),
    "Expand": ([X[:, :1], ints(3, 2, 4)], {}),
    "Tile": ([X, ints(1, 2, 1)], {}),
    "Split": ([X, ints(1, 3)], {"axis": 1}),
    "Slice": ([X, ints(-1, 1), ints(-9, 3), ints(1, 2), ints(-1, 1)], {}),
    "Gather": ([X, ints(2, 0, 0)], {"axis": 1}),
    "GatherElements": ([X, RNG.integers(0, 4, (3, 2, 4))], {"axis": 1}),
    "GatherND": ([X, RNG.integers(0, 4, (3, 2, 1))], {"batch_dims": 1}),
    "Concat": ([X, floats(3, 2, 4)], {"axis": 1}),
    "Pad": ([X, ints(0, 1, 0, 0, -1, 0), np.float32(7)], {}),
    "Where": ([X > 1.5, X, floats(4)], {}),
    "ScatterElements": ([X, ints(1)[None, None], floats(1, 1, 1)], {"axis": 1}),
    "ScatterND": ([X, ints(1)[None], floats(1, 4, 4)], {}),
    "TopK": ([X, ints(2)], {"axis": 1}),
    "MatMul": ([X, floats(4, 5)], {}),
    "Conv": ([X, floats(2, 4, 3)], {}),
    "ConvTranspose": ([X, floats(4, 2, 3)], {}),
    "Det": ([X], {}),
    "Forest": ([X[0], *STUMP], {}),
    "DFT": ([X[..., None]], {}),
    **dict.fromkeys(["MaxPool", "AveragePool"], ([X], {"kernel_shape": (2,)})),
    **dict.fromkeys(["ArgMax", "ArgMin"], ([X], {"axis": 1})),
    **dict.fromkeys(["CumSum", "CumProd"], ([X, np.int64(1)], {})),
    **dict.fromkeys(REDUCTIONS, ([X, ints(1)], {})),
    "QuantizeLinear": ([X, *BYTES[1:]], {}),
    "DynamicQuantizeLinear": ([X], {}),
    "DynamicFakeQuantize": ([np.linspace(-1, 2, 999, dtype=np.float32)], {}),
    **dict.fromkeys(["QLinearMatMul", "QLinearConv"], ([*BYTES, *BYTES, *BYTES[1:]], {})),
}


def run(kind, first=None):
    """The node of an op's example call and its results, perhaps for another first operand."""
    (x, *others), attrs = CALLS[kind]
    x, graph = x if first is None else first, Graph("test")
    given = graph.add_input("x", TensorType(x.dtype, x.shape))
    with building(graph):
        graph.set_outputs(results_of(bind(kind, given, *others, **attrs)))
    return graph.nodes[-1], evaluate(graph, [x])


def with_trait(trait):
    return [name for name, op in OPS.items() if getattr(op, trait)]


@pytest.mark.parametrize("kind", with_trait("moves_items"))
def test_an_op_that_moves_items_has_exactly_the_traits_that_it_shows(kind):
    node, results = run(kind)
    items = [item for result in results for item in result.flat]
    operands = CALLS[kind][0]
    first = list(operands[0].flat)
    assert set(items) <= {item for x in operands if x.dtype == X.dtype for item in x.flat}
    assert node.op.selects == (set(items) <= set(first))
    assert node.op.rearranges == (len(results) == 1 and sorted(items) == sorted(first))
    assert node.op.reshapes == (len(results) == 1 and items == first)


@pytest.mark.parametrize("kind", [kind for kind in with_trait("axes") if OPS[kind].kernel])
def test_a_change_stays_in_its_place_along_the_axes_that_an_op_does_not_work_on(kind):
    node, before = run(kind)
    x, rule = CALLS[kind][0][0], node.op.axes
    working = {axis % x.ndim for axis in (rule(node, 0) if callable(rule) else rule)}
    others = sorted(set(range(x.ndim)) - working)
    assert working and others
    for axis in others:
        changed = x.copy()
        row = np.moveaxis(changed, axis, 0)[0]
        row[...] = 5 - row**2
        differences = [old != new for old, new in zip(before, run(kind, changed)[1])]
        assert differences[0].any()
        assert not any(np.moveaxis(found, axis, 0)[1:].any() for found in differences)


@pytest.mark.parametrize("kind", with_trait("quantises"))
def test_a_quantiser_gives_codes(kind):
    y = run(kind)[1][0]
    assert len(np.unique(y)) == 256 if kind == "DynamicFakeQuantize" else y.dtype == np.uint8


def test_traits_name_operands_that_exist_and_agree():
    for op in OPS.values():
        for slots in (op.weights, op.untrained, op.quantised, op.sizes):
            assert op.variadic if slots is EVERY_OPERAND else {*slots} <= {*range(len(op.operands))}
        for index, name in enumerate(op.operands):
            assert not (index in op.weights and index in op.untrained), op.name
            assert not (index in op.quantised and name.endswith(("scale", "zero"))), op.name
