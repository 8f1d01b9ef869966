"""Singular values, and what follows from them.

There are no singular vectors or eigenvectors, since each library gives them other signs.
"""

from __future__ import annotations

import math

from graphwright.ir import dims, guards
from graphwright.ir.builder import as_value, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.matrices import (
    identity,
    matrix_shape,
    row_numbers,
    square_shape,
    total,
)
from graphwright.ir.ops.positions import counting, zeros
from graphwright.ir.ops.rules import anywhere
from graphwright.ir.ops.series import in_float64
from graphwright.ir.registry import composite
from graphwright.ir.types import Shape

_MOST_SWEEPS = 60
_ORTHOGONAL = 1e-15
"""The cosine between two rows that need no rotation."""
_NEGLIGIBLE = 1e-60
"""The squared length of a row that is only rounding error, in a matrix whose items sum to 1."""


def _scale(x: Value) -> Value:
    """A bound on the singular values, which is not zero."""
    size = total(op.Abs(x), -2, -1)
    op.Check(~anywhere(~(size < math.inf)), message="the matrix has items that are not finite")
    return op.Where(op.Equal(size, 0), 1, size)


def _with_orthogonal_rows(x: Value, *others: Value) -> list[Value]:
    """One-sided Jacobi: rotate pairs of rows of ``x``, and the same rows of ``others``.

    Turn ``t`` pairs the rows whose numbers sum to ``t``, so a sweep has a turn for each row.
    """
    count, axis = x.shape[-2], x.rank - 2

    def rotate(turn: Value, _: Value, calm: Value, a: Value, *rest: Value) -> list[Value]:
        partners = (turn + count - counting(count)) % count

        def across(y: Value) -> Value:
            return op.Gather(y, partners, axis=axis)

        own, product = total(a * a, -1), total(a * across(a), -1)
        # Both rows of a pair must see the same sum, in whatever order a target adds.
        other, product = across(own), (product + across(product)) / 2
        order = op.Cast(op.Unsqueeze(partners, [1]) - row_numbers(count), to=a.dtype)
        turns = op.Abs(product) > op.Sqrt(own * other) * _ORTHOGONAL
        turns = turns & (op.Min(own, other) > _NEGLIGIBLE) & ~op.Equal(order, 0)
        cotangent = (other - own) / (2 * product)
        sign = op.Sign(op.Where(op.Equal(cotangent, 0), order, cotangent))
        tangent = sign / (op.Abs(cotangent) + op.Sqrt(1 + cotangent * cotangent))
        tangent = op.Where(turns, tangent, 0)
        secant = op.Sqrt(1 + tangent * tangent)
        calm = op.Where(anywhere(turns), 0, calm + 1)
        return [calm < count, calm, *((y - tangent * across(y)) / secant for y in (a, *rest))]

    return loop(count * _MOST_SWEEPS, True, [0, x, *others], rotate)[1:]


def _is_tall(x: Value) -> bool:
    return dims.at_least(x.shape[-2], x.shape[-1])


def _values_shape(x: Value) -> Shape:
    *batch, height, width = matrix_shape(x)
    return (*batch, dims.minimum(height, width))


@composite("SingularValues", shape=_values_shape)
@in_float64
def singular_values(x: Value) -> Value:
    """From the largest down."""
    if 0 in x.shape:
        return zeros(_values_shape(x), x)
    scale = _scale(x)
    (rows,) = _with_orthogonal_rows((swap_last_axes(x) if _is_tall(x) else x) / scale)
    lengths = op.Squeeze(op.Sqrt(total(rows * rows, -1)) * scale, [x.rank - 1])
    return op.TopK(lengths, as_value([_values_shape(x)[-1]], near=[x]), axis=x.rank - 2)[0]


def symmetric(x: Value) -> Value:
    """The symmetric matrix that has the lower triangle of ``x``."""
    size = square_shape(x)[-1]
    return op.Where(row_numbers(size) >= counting(size), x, swap_last_axes(x))


@composite("SymmetricEigenvalues", shape=lambda x: square_shape(x)[:-1])
@in_float64
def symmetric_eigenvalues(x: Value) -> Value:
    """From the lower triangle, in rising order. A shift makes them singular values."""
    x, size = symmetric(x), x.shape[-1]
    scale = _scale(x)
    shift = op.Sqrt(total((x / scale) * (x / scale), -2, -1)) * scale
    values = op.SingularValues(identity(size, size, x) * shift - x)
    return op.Squeeze(shift, [x.rank - 1]) - values


def _inverse_shape(x: Value, atol: Value, rtol: Value) -> Shape:
    *batch, height, width = matrix_shape(x)
    for tolerance in (atol, rtol):
        guards.broadcasts_to(tolerance.shape, batch, "a tolerance")
    return (*batch, width, height)


@composite("PseudoInverse", shape=_inverse_shape)
@in_float64
def pseudo_inverse(x: Value, atol: Value, rtol: Value) -> Value:
    """Singular values up to ``atol``, or up to ``rtol`` times the largest, count as zero."""
    if 0 in x.shape:
        return swap_last_axes(x)
    scale = _scale(x)
    wide = (swap_last_axes(x) if _is_tall(x) else x) / scale
    count = wide.shape[-2]
    rows, rotation = _with_orthogonal_rows(wide, identity(count, count, x))
    squares = total(rows * rows, -1)
    values = op.Sqrt(squares) * scale
    atol, rtol = (op.Unsqueeze(each, [each.rank, each.rank + 1]) for each in (atol, rtol))
    least = op.Max(atol, rtol * op.ReduceMax(values, [x.rank - 2]))
    kept = op.Where((values > least) & (squares > _NEGLIGIBLE), rows / squares, 0)
    y = swap_last_axes(kept) @ rotation / scale
    return swap_last_axes(y) if _is_tall(x) else y
