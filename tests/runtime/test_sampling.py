"""Drawn inputs suit their model."""

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import InputError
from graphwright.ir import op
from graphwright.runtime.model import CompiledModel
from graphwright.runtime.sampling import draw_inputs, draw_sizes
from tests.ir.graphs import parameter, trace
from tests.support.models import parse


def test_free_sizes_are_small_distinct_and_differ_between_draws():
    first, second = draw_sizes(trace(op.Relu, ("a", "b", "c")), count=2)
    assert first == {"a": 2, "b": 3, "c": 4}
    assert len(set(second.values())) == 3
    assert all(second[name] != first[name] for name in first)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: op.MatMul(x, parameter(777, 2)), [("n", "k")]),
        (lambda x: op.Reshape(x, [-1, 35]), [("n", "m")]),
        (lambda x: op.Reshape(x, [1, 3 * 28 * 28]), [("n", 3, "h", "w")]),
        (lambda x: op.Conv(x, parameter(1, 1, 400), strides=(160,)), [("n", 1, "t")]),
        (lambda a, b, c: op.Concat(a, b, axis=0) + c, [("past",), ("new",), ("total",)]),
    ],
)
def test_drawn_sizes_run(function, shapes):
    graph = trace(function, *shapes)
    model = CompiledModel(graph, "numpy")
    for sizes in draw_sizes(graph, count=2):
        assert model.run(draw_inputs(graph, sizes=sizes))["output"].size > 1


@pytest.mark.parametrize(
    "lookup",
    [
        """
        flat = Reshape (mask, whole) total = Shape <start = 1> (mask)
        starts = Mul (row, total) index = Add (place, starts) y = Gather (flat, index)
        """,
        """
        sizes = Shape (keys) rows = Expand (row, sizes) places = Expand (place, sizes)
        a = Unsqueeze (rows, whole) b = Unsqueeze (places, whole)
        index = Concat <axis = -1> (a, b) y = GatherND (mask, index)
        """,
    ],
)
def test_a_mask_is_as_long_as_the_positions_that_read_it(lookup):
    model = parse(f"""
        net (float[batch, total] mask, float[batch, past] old, float[batch, length] new) => (y)
            <int64 zero = {{0}}, int64 one = {{1}}, int64[1] whole = {{-1}}> {{
            keys = Concat <axis = 1> (old, new) shape = Shape (keys)
            n = Gather (shape, zero) m = Gather (shape, one)
            count = Range (zero, n, one) row = Unsqueeze (count, whole) place = Range (zero, m, one)
            {lookup}
        }}""")
    drawn = draw_sizes(gw.load(model), count=2)
    assert len(drawn) == 2
    assert all(sizes["total"] >= sizes["past"] + sizes["length"] for sizes in drawn)


def test_a_size_that_is_pinned_through_another_is_kept_for_the_second_draw():
    def pinned(x):
        return op.Reshape(x, op.Shape(op.Tile(op.ReduceSum(x, [0], keepdims=False), [9])))

    first, second = draw_sizes(trace(pinned, ("length", "batch")), count=2)
    assert first["length"] == second["length"] == 9
    assert first["batch"] != second["batch"]


def test_given_sizes_are_kept_or_refused():
    graph = trace(lambda a, b: op.MatMul(a, b), (2, "k"), ("j", 2))
    assert draw_inputs(graph, sizes={"k": 9})["x1"].shape == (9, 2)
    with pytest.raises(InputError, match="MatMul"):
        draw_sizes(graph, fixed={"k": 9, "j": 8})


def test_sizes_keep_to_a_floor():
    graph = trace(lambda x: op.Reshape(x, [-1, 5]), ("n",))
    assert draw_sizes(graph, least={"n": 17}) == [{"n": 20}]


def test_impossible_sizes_are_refused():
    graph = trace(lambda x: [op.MatMul(x, parameter(n, 2)) for n in (3, 4)], (2, "k"))
    with pytest.raises(InputError, match="no sizes for k"):
        draw_sizes(graph)


def test_indices_cover_the_smallest_table_that_they_reach():
    def lookups(ids):
        return [op.Gather(parameter(50, 2), ids), op.Gather(parameter(9), op.Transpose(ids) + 2)]

    ids = draw_inputs(trace(lookups, (20, 20), dtype=np.int64))["x0"]
    assert set(ids.flat) == set(range(7))


def test_lengths_masks_and_switches():
    def model(ids, lengths, mask, rate):
        steps = op.Range(0, ids.shape[1], 1)
        return [steps < op.Unsqueeze(lengths, [1]), op.Equal(mask, 0), op.Equal(rate, 16000)]

    graph = trace(model, ("n", "t"), ("n",), ("n", "t"), (), dtype=np.int64)
    _, lengths, mask, rate = draw_inputs(graph, sizes={"n": 30, "t": 8}).values()
    assert (lengths.min(), lengths.max(), rate) == (1, 8, 16000)
    assert set(mask.flat) == {0, 1}
    assert mask[:, 0].all() and (np.diff(mask) <= 0).all()


def test_the_seed_decides_the_values():
    graph = trace(op.Log, (5, 5))
    first, again, other = (draw_inputs(graph, seed)["x0"] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any() and (first > 0).all()
