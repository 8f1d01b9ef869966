"""Products, diagonals and bands of the matrices in the last two axes."""

from __future__ import annotations

from graphwright.frontends.common.tf_ops.operands import int64, parameter
from graphwright.ir import Value, dims, guards, op
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.positions import as_scalar, clamped, counting
from graphwright.ir.ops.rules import positions_along
from graphwright.ir.types import is_float


def matmul(a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """With batch axes that broadcast. A product with a constant matrix is a Linear."""
    guards.no_less(min(a.rank, b.rank), 2, "the rank of each operand")
    a = swap_last_axes(a) if transpose_a else a
    if b.data is not None and a.data is None and b.rank == 2 and is_float(b.dtype):
        return op.Linear(a, parameter(b, (0, 1) if transpose_b else (1, 0)))
    return a @ (swap_last_axes(b) if transpose_b else b)


def matrix_diag(diagonal: Value) -> Value:
    guards.no_less(diagonal.rank, 1, "the rank of the diagonal")
    places = counting(diagonal.shape[-1])
    return op.Where(op.Equal(op.Unsqueeze(places, [1]), places), op.Unsqueeze(diagonal, [-1]), 0)


def matrix_diag_part(x: Value) -> Value:
    guards.no_less(x.rank, 2, "the rank of the input")
    *batch, rows, columns = x.shape
    places = counting(dims.minimum(rows, columns)) * (columns + 1)
    return op.Gather(op.Reshape(x, [*batch, rows * columns]), places, axis=-1)


def matrix_set_diag(x: Value, diagonal: Value) -> Value:
    guards.no_less(x.rank, 2, "the rank of the input")
    *batch, rows, columns = x.shape
    guards.same_sizes(diagonal.shape, [*batch, dims.minimum(rows, columns)], "the diagonal")
    if diagonal.shape[-1] != columns:
        diagonal = op.Gather(
            diagonal, clamped(counting(columns), 0, diagonal.shape[-1] - 1), axis=-1
        )
    on_diagonal = op.Equal(positions_along(x, -2), positions_along(x, -1))
    return op.Where(on_diagonal, op.Unsqueeze(diagonal, [-2]), x)


def matrix_band_part(x: Value, lower: Value, upper: Value) -> Value:
    """Keeps that many diagonals below and above the main one, or all for a negative number."""
    for given, is_lower in ((lower, True), (upper, False)):
        count = int64(as_scalar(given))
        if count.scalar is None:
            count = op.Where(count < 0, x.shape[-2] + x.shape[-1], count)
        elif count.scalar < 0:
            continue
        x = op.Trilu(x, -count if is_lower else count, upper=is_lower)
    return x
