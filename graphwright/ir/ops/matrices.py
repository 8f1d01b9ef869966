"""What the decompositions of dense linear algebra share. A matrix is the last two axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import Shape


def matrix_shape(x: Value, *_: Any, **__: Any) -> Shape:
    guards.no_less(x.rank, 2, "the rank of the input")
    return x.shape


def square_shape(x: Value, *_: Any, **__: Any) -> Shape:
    *batch, rows, columns = matrix_shape(x)
    size = guards.same(columns, rows, "the number of columns")
    return (*batch, size, size)


def solution_shape(a: Value, b: Value, **_: Any) -> Shape:
    size = guards.same(matrix_shape(b)[-2], square_shape(a)[-1], "the number of rows on the right")
    return (*guards.broadcast_shapes(a.shape[:-2], b.shape[:-2]), size, b.shape[-1])


def packed_factor_shapes(x: Value) -> list[Shape]:
    """LAPACK's form of LU and QR: a matrix like ``x``, and a number for each step."""
    *batch, height, width = matrix_shape(x)
    return [x.shape, (*batch, dims.minimum(height, width))]


def row_numbers(count: Dim) -> Value:
    return op.Unsqueeze(counting(count), [1])


def identity(rows: Dim, columns: Dim, like: Value) -> Value:
    """An identity matrix for each matrix of ``like``."""
    eye = cast(op.Equal(row_numbers(rows), counting(columns)), like.dtype)
    return op.Expand(eye, [*like.shape[:-2], rows, columns])


def row(x: Value, index: Value) -> Value:
    return op.Gather(x, op.Unsqueeze(index, [0]), axis=x.rank - 2)


def column(x: Value, index: Value) -> Value:
    return op.Gather(x, op.Unsqueeze(index, [0]), axis=x.rank - 1)


def total(x: Value, *axes: int, keepdims: bool = True) -> Value:
    return op.ReduceSum(x, [x.rank + axis for axis in axes], keepdims=keepdims)


def diagonal(x: Value) -> Value:
    """The diagonal of square matrices."""
    on = op.Equal(row_numbers(x.shape[-2]), counting(x.shape[-1]))
    return total(op.Where(on, x, 0), -1, keepdims=False)


def rows_at(x: Value, order: Value) -> Value:
    """The rows that ``order``, a column of indices for each matrix, names."""
    shape = [*x.shape[:-2], order.shape[-2], x.shape[-1]]
    return op.GatherElements(x, op.Expand(order, shape), axis=x.rank - 2)


def for_each(count: Any, initial: Sequence[Value], step: Callable[..., list[Value]]) -> list[Value]:
    """The values that ``step(index, *values)`` leaves after ``count`` turns."""
    if count == 0:
        return list(initial)
    return loop(count, None, initial, lambda index, going, *values: [going, *step(index, *values)])
