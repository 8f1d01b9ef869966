"""The determinant."""

from __future__ import annotations

import numpy as np

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast
from graphwright.ir.registry import primitive
from graphwright.ir.types import FLOAT64, Array, Shape


def _det_shape(x: Value) -> Shape:
    guards.no_less(x.rank, 2, "the rank of the input")
    guards.same(x.shape[-1], x.shape[-2], "the number of columns")
    return x.shape[:-2]


def _by_elimination(x: Value) -> Value:
    """Gaussian elimination with partial pivoting. The rows above the pivot's are left unread."""
    batch, size = dims.product(x.shape[:-2]), x.shape[-1]
    rows = op.Unsqueeze(counting(size), [1])

    def eliminate(turn: Value, going: Value, matrix: Value, product: Value) -> list[Value]:
        here = op.Unsqueeze(turn, [0])
        candidates = op.Where(rows >= turn, op.Abs(op.Gather(matrix, here, axis=2)), -1)
        best = op.ArgMax(candidates, axis=1)
        pivot_row = op.GatherElements(matrix, op.Expand(best, [batch, 1, size]), axis=1)
        pivot = op.Gather(pivot_row, here, axis=2)
        matrix = op.Where(op.Equal(rows, best), op.Gather(matrix, here, axis=1), matrix)
        factors = op.Gather(matrix, here, axis=2) / op.Where(op.Equal(pivot, 0), 1, pivot)
        signed = op.Where(op.Equal(best, turn), pivot, -pivot)
        return [going, matrix - factors * pivot_row, product * signed]

    matrices = op.Reshape(cast(x, FLOAT64), [batch, size, size])
    ones = op.ConstantOfShape([batch, 1, 1], value=np.float64(1))
    _, product = loop(size, None, [matrices, ones], eliminate)
    return cast(op.Reshape(product, list(x.shape[:-2])), x.dtype)


@primitive("Det", shape=_det_shape, decompose=_by_elimination, axes=(-2, -1))
def determinant(x: Array) -> Array:
    return np.linalg.det(x)
