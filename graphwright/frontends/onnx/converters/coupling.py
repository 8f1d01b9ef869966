"""Class probabilities from those of pairs of classes, by Wu, Lin and Weng's second method.

LIBSVM stops its iteration well short of the solution, so the result is only the same if the steps
and the stopping rule are.
"""

from __future__ import annotations

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT32, INT64

_MOST_SWEEPS = 100
_TOLERANCE = 0.005
"""A row is done once its residuals are below this, divided by the number of classes."""


def pair_matrix(wins: Value, count: int) -> Value:
    """For each row, the square matrix of how far class ``i`` beats class ``j``.

    ``wins`` has the items above the diagonal. Those below are their complements.
    """
    first, second = np.triu_indices(count, 1)
    places = np.zeros((count, count), INT64)
    places[first, second] = np.arange(len(first))
    places[second, first] = np.arange(len(first)) + len(first)
    both = op.Gather(op.Concat(wins, 1 - wins, axis=1), places, axis=1)
    return both * (1 - np.eye(count, dtype=wins.dtype))


def coupled(wins: Value, count: int) -> Value:
    """The ``p`` that sums to one and nearly minimises ``p @ Q @ p``, for each row of ``wins``."""
    beats, identity = pair_matrix(wins, count), np.eye(count, dtype=FLOAT32)
    diagonal = op.ReduceSum(beats * beats, [1], keepdims=False)
    q = op.Unsqueeze(diagonal, [1]) * identity - beats * op.Transpose(beats, perm=(0, 2, 1))

    def residuals(p: Value, qp: Value) -> Value:
        return op.ReduceSum(p * qp, [1]) - qp

    def update(index: Value, going: Value, p: Value, qp: Value) -> list[Value]:
        steps = residuals(p, qp) / diagonal
        step = op.Unsqueeze(op.Gather(steps, index, axis=1), [1])
        p, qp = p + step * op.Gather(identity, index), qp + step * op.Gather(q, index, axis=1)
        total = step + 1
        return [going, p / total, qp / total]

    def sweep(_index: Value, _going: Value, p: Value) -> list[Value]:
        qp = op.ReduceSum(q * op.Unsqueeze(p, [1]), [2], keepdims=False)
        is_off = op.Abs(residuals(p, qp)) >= _TOLERANCE / count
        unsettled = op.ReduceSum(cast(is_off, INT32), [1])
        better, _ = control.loop(count, True, [p, qp], update)
        return [op.ReduceSum(unsettled, keepdims=False) > 0, op.Where(unsettled > 0, better, p)]

    uniform = op.ConstantOfShape([wins.shape[0], count], value=np.float32(1 / count))
    return control.loop(_MOST_SWEEPS, True, [uniform], sweep)[0]
