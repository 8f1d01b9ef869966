"""QR factors by Householder's reflections, with LAPACK's signs."""

from __future__ import annotations

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.matrices import (
    column,
    for_each,
    identity,
    matrix_shape,
    packed_factor_shapes,
    row,
    row_numbers,
    total,
)
from graphwright.ir.ops.positions import counting, zeros
from graphwright.ir.ops.series import in_float64
from graphwright.ir.registry import composite
from graphwright.ir.types import Shape


def _reflected(x: Value, below: Value, k: Value, tau: Value) -> Value:
    """``x`` after reflection ``k``, whose vector is 1 in row ``k`` and ``below`` under it."""
    rows = row_numbers(x.shape[-2])
    vector = op.Where(op.Equal(rows, k), 1, op.Where(rows > k, below, 0))
    return x - tau * vector * total(vector * x, -2)


@composite("Householder", shape=packed_factor_shapes, outputs=2)
@in_float64
def householder(x: Value) -> list[Value]:
    """LAPACK's geqrf: R with the reflections' vectors under it, and their factors."""
    *batch, height, width = x.shape
    count = dims.minimum(height, width)
    rows, columns = row_numbers(height), counting(width)

    def reflect(k: Value, a: Value, taus: Value) -> list[Value]:
        items = column(a, k)
        head, tail = row(items, k), op.Where(rows > k, items, 0)
        spread = total(op.Abs(tail), -2)
        is_done, scale = op.Equal(spread, 0), spread + op.Abs(head)
        scaled = op.Where(rows >= k, items, 0) / scale
        length = scale * op.Sqrt(total(scaled * scaled, -2))
        beta = op.Where(is_done, head, op.Where(1 / head < 0, length, -length))
        tau = op.Where(is_done, 0, (beta - head) / beta)
        below = op.Where(is_done, 0, tail / (head - beta))
        stored = op.Where(rows > k, below, op.Where(op.Equal(rows, k), beta, items))
        a = op.Where(columns > k, _reflected(a, below, k, tau), a)
        return [
            op.Where(op.Equal(columns, k), stored, a),
            op.Where(op.Equal(counting(count), k), tau, taus),
        ]

    packed, taus = for_each(count, [x, zeros([*batch, 1, count], x)], reflect)
    return [packed, op.Squeeze(taus, [x.rank - 2])]


def reflections_of(x: Value, vectors: Value, tau: Value, *, transpose: bool = False) -> Value:
    """Q times ``x``, for the Q that Householder's results stand for, or for its transpose."""
    count, taus = tau.shape[-1], op.Unsqueeze(tau, [tau.rank - 1])

    def reflect(turn: Value, y: Value) -> list[Value]:
        k = turn if transpose else (count - 1) - turn
        return [_reflected(y, column(vectors, k), k, column(taus, k))]

    return for_each(count, [x], reflect)[0]


def _product_shape(x: Value, tau: Value) -> Shape:
    *batch, height, width = matrix_shape(x)
    guards.same(tau.rank, x.rank - 1, "the rank of tau")
    guards.same_sizes(tau.shape[:-1], batch, "tau's batch")
    guards.no_less(height, width, "the number of rows")
    guards.no_less(width, tau.shape[-1], "the number of columns")
    return x.shape


@composite("HouseholderProduct", shape=_product_shape, alike=(0, 1))
@in_float64
def householder_product(x: Value, tau: Value) -> Value:
    """The first columns of the product of reflections."""
    return reflections_of(identity(x.shape[-2], x.shape[-1], x), x, tau)


def _qr_shapes(x: Value, *, complete: bool) -> list[Shape]:
    *batch, height, width = matrix_shape(x)
    inner = height if complete else dims.minimum(height, width)
    return [(*batch, height, inner), (*batch, inner, width)]


@composite("QR", shape=_qr_shapes, outputs=2)
@in_float64
def qr(x: Value, *, complete: bool = False) -> list[Value]:
    height, inner = _qr_shapes(x, complete=complete)[0][-2:]
    packed, tau = op.Householder(x)
    top = op.Gather(packed, counting(inner), axis=x.rank - 2)
    r = op.Where(row_numbers(inner) <= counting(x.shape[-1]), top, 0)
    return [reflections_of(identity(height, inner, x), packed, tau), r]
