"""Triangular factors of dense matrices, and the linear systems that they solve.

With ``check``, a matrix that has no inverse or no factor stops the run.
"""

from __future__ import annotations

import math

from graphwright.ir import dims
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.matrices import (
    column,
    diagonal,
    for_each,
    identity,
    packed_factor_shapes,
    row,
    row_numbers,
    rows_at,
    solution_shape,
    square_shape,
    total,
)
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import anywhere, cast
from graphwright.ir.ops.series import in_float64
from graphwright.ir.registry import composite
from graphwright.ir.types import INT32, INT64, Shape


def _unmoved(count: Dim, batch: Shape) -> Value:
    return op.Expand(row_numbers(count), [*batch, count, 1])


def _exchange(count: Dim, index: Value, other: Value) -> Value:
    """The order of rows in which ``index`` and ``other`` have changed places."""
    rows = row_numbers(count)
    return op.Where(op.Equal(rows, index), other, op.Where(op.Equal(rows, other), index, rows))


def row_order(pivots: Value, count: Dim) -> Value:
    """The order of ``count`` rows, as a column, after the exchanges that LU's ``pivots`` list."""
    others = op.Unsqueeze(cast(pivots, INT64) - 1, [pivots.rank])
    op.Check(~anywhere((others < 0) | (others >= count)), message="a pivot is out of range")

    def exchange(k: Value, order: Value) -> list[Value]:
        return [rows_at(order, _exchange(count, k, row(others, k)))]

    return for_each(pivots.shape[-1], [_unmoved(count, pivots.shape[:-1])], exchange)[0]


@composite("LU", shape=packed_factor_shapes, dtype=lambda x: [x.dtype, INT32], outputs=2)
@in_float64
def lu(x: Value) -> list[Value]:
    """LAPACK's form: both factors in one matrix, and the row, from 1, that each step moved up."""
    *batch, height, width = x.shape
    count = dims.minimum(height, width)
    rows, columns = row_numbers(height), counting(width)

    def eliminate(k: Value, a: Value, pivots: Value) -> list[Value]:
        sizes = op.Abs(column(a, k))
        sizes = op.Where(rows < k, -1, op.Where(op.IsNaN(sizes), math.inf, sizes))
        best = op.ArgMax(sizes, axis=a.rank - 2)
        a = rows_at(a, _exchange(height, k, best))
        top = row(a, k)
        pivot = column(top, k)
        factors = column(a, k) / op.Where(op.Equal(pivot, 0), 1, pivot)
        reduced = op.Where(columns > k, a - factors * top, factors)
        return [
            op.Where((rows > k) & (columns >= k), reduced, a),
            op.Where(op.Equal(row_numbers(count), k), best, pivots),
        ]

    factors, pivots = for_each(count, [x, _unmoved(count, tuple(batch))], eliminate)
    return [factors, cast(op.Squeeze(pivots, [x.rank - 1]) + 1, INT32)]


@composite("SolveTriangular", shape=solution_shape, alike=(0, 1))
@in_float64
def solve_triangular(a: Value, b: Value, *, upper: bool, unitriangular: bool = False) -> Value:
    """Substitution. The other triangle of ``a`` is not read."""
    size = a.shape[-1]
    rows = row_numbers(size)

    def substitute(turn: Value, x: Value) -> list[Value]:
        k = (size - 1) - turn if upper else turn
        factors = column(a, k)
        known = row(x, k) if unitriangular else row(x, k) / row(factors, k)
        x = op.Where(rows < k if upper else rows > k, x - factors * known, x)
        return [op.Where(op.Equal(rows, k), known, x)]

    return for_each(size, [op.Expand(b, list(solution_shape(a, b)))], substitute)[0]


@composite("Solve", shape=solution_shape, alike=(0, 1))
@in_float64
def solve(a: Value, b: Value, *, check: bool = True) -> Value:
    factors, pivots = op.LU(a)
    if check:
        op.Check(~anywhere(op.Equal(diagonal(factors), 0)), message="the matrix is singular")
    b = rows_at(op.Expand(b, list(solution_shape(a, b))), row_order(pivots, a.shape[-1]))
    y = op.SolveTriangular(factors, b, upper=False, unitriangular=True)
    return op.SolveTriangular(factors, y, upper=True)


@composite("Inverse", shape=square_shape)
def inverse(x: Value, *, check: bool = True) -> Value:
    return op.Solve(x, identity(x.shape[-1], x.shape[-1], x), check=check)


@composite("SignedLogDet", shape=lambda x: [square_shape(x)[:-2]] * 2, outputs=2)
@in_float64
def signed_log_det(x: Value) -> list[Value]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    factors, pivots = op.LU(x)
    items = diagonal(factors)
    signs = op.Where(op.IsNaN(items), 0, op.Sign(items))
    signs = op.Where(op.Equal(cast(pivots, INT64) - 1, counting(x.shape[-1])), signs, -signs)
    sign = op.ReduceProd(signs, [signs.rank - 1], keepdims=False)
    return [sign, total(op.Log(op.Abs(items)), -1, keepdims=False)]


@composite("Cholesky", shape=square_shape)
@in_float64
def cholesky(x: Value, *, check: bool = True) -> Value:
    """The lower factor, from the lower triangle. Where it fails, its diagonal is not positive."""
    size = x.shape[-1]
    rows, columns = row_numbers(size), counting(size)

    def eliminate(k: Value, a: Value) -> list[Value]:
        items = column(a, k)
        items = items / op.Sqrt(row(items, k))
        a = op.Where(columns > k, a - items * swap_last_axes(items), a)
        return [op.Where(op.Equal(columns, k), items, a)]

    factor = op.Where(rows >= columns, for_each(size, [x], eliminate)[0], 0)
    if check:
        op.Check(~anywhere(~(diagonal(factor) > 0)), message="the matrix is not positive-definite")
    return factor
