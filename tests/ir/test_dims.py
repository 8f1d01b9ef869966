"""Symbolic sizes."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards

a, b = dims.symbol("a"), dims.symbol("b")

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (dims.minimum, min),
    (dims.maximum, max),
]
leaves = st.sampled_from(["a", "b"]) | st.integers(-7, 7)
trees = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(st.sampled_from(OPERATIONS), inner, inner)
        | st.tuples(
            st.sampled_from([(dims.floordiv, operator.floordiv), (dims.mod, operator.mod)]),
            inner,
            st.sampled_from([-3, 1, 2, 3, 4, 6]),
        )
    ),
    max_leaves=8,
)


def compute(tree, values, side):
    if isinstance(tree, tuple):
        return tree[0][side](*(compute(part, values, side) for part in tree[1:]))
    return values.get(tree, tree)


@settings(max_examples=400)
@given(trees, trees, st.integers(0, 20), st.integers(0, 20))
def test_symbolic_arithmetic_agrees_with_integers(left, right, x, y):
    values = {"a": x, "b": y}
    dim, other = (compute(tree, {"a": a, "b": b}, 0) for tree in (left, right))
    expected = compute(left, values, 1)
    assert dims.substitute(dim, values) == expected
    assert eval(dims.render(dim), {}, values) == expected
    low, high = dims.bounds(dim)
    assert low <= expected <= high
    if dims.at_least(dim, other):
        assert expected >= compute(right, values, 1)


def test_equal_sizes_have_one_form():
    assert (a + b) * (a - b) == a * a - b * b
    assert ((a - 1) // 2 + 1 - 1) // 2 + 1 == (a + 3) // 4
    assert (12 * a * b) // (3 * b) == 4 * a
    assert ((2 * a - 1) * b) // (2 * a - 1) == b
    assert (4 * a + 6) % 2 == 0
    assert dims.minimum(a, a + 1) == a


def test_a_table_cut_to_a_length_broadcasts_to_that_length():
    assert dims.broadcast(a, dims.minimum(a, 512)) == a


def test_broadcasting_two_symbols_allows_either_to_be_one():
    with guards.recording() as recorded:
        (size,) = guards.broadcast_shapes([a], [b])
    assert [dims.substitute(size, {"a": x, "b": y}) for x, y in [(1, 5), (5, 1), (0, 1)]] == [
        5,
        5,
        0,
    ]
    assert [guard.relation for guard in recorded] == ["fits", "fits"]


def test_sizes_that_cannot_agree_are_refused():
    with pytest.raises(ShapeError, match="must be"):
        guards.same(a + 1, a, "the size")
