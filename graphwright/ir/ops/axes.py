"""Moving and reversing axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.slicing import ENDLESS


def transposed(x: Value, perm: Sequence[int]) -> Value:
    return x if list(perm) == sorted(perm) else op.Transpose(x, perm=list(perm))


def inverse_perm(order: Sequence[int]) -> list[int]:
    """The perm that sorts ``order``, which need not hold every number."""
    return np.argsort(order).tolist()


def move_axis(x: Value, source: int, target: int) -> Value:
    perm = list(range(x.rank))
    perm.insert(target % x.rank, perm.pop(source))
    return transposed(x, perm)


def flipped(x: Value, axis: int) -> Value:
    return op.Slice(x, [-1], [-ENDLESS], [axis], [-1])
