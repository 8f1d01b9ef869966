"""Ops that pick items by their positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.matrices import matrix_shape
from graphwright.ir.ops.positions import as_scalar
from graphwright.ir.ops.rules import cast, per_channel, positions_along, positive_axis, same_shape
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, DType, Shape


@composite("Hardmax", shape=same_shape, normalize=positive_axis)
def hardmax(x: Value, *, axis: int = -1) -> Value:
    if x.shape[axis] == 0:
        return x
    return cast(op.Equal(op.ArgMax(x, axis=axis), positions_along(x, axis)), x.dtype)


@composite("OneHot", untrained=(0, 1, 2))
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    """``values`` is off, then on. An index that is out of range turns nothing on."""
    guards.same(dims.product(values.shape), 2, "the number of values")
    axis = guards.axis_index(axis, indices.rank + 1)
    count = cast(as_scalar(depth), INT64)
    classes = per_channel(op.Range(0, count, 1), indices.rank - axis + 2)
    wanted = op.Unsqueeze(cast(indices, INT64), [axis])
    hot = op.Equal(op.Where(wanted < 0, wanted + count, wanted), classes)
    return op.Where(hot, op.Gather(values, 1), op.Gather(values, 0))


def _diagonal_numbers(x: Value) -> Value:
    """For each place in the last two axes, how far it lies above the main diagonal."""
    return positions_along(x, -1) - positions_along(x, -2)


@composite("Trilu", shape=matrix_shape)
def trilu(x: Value, k: Value | None = None, *, upper: bool = True) -> Value:
    numbers, last = _diagonal_numbers(x), 0 if k is None else cast(as_scalar(k), INT64)
    zero = np.array("", object) if x.dtype == object else 0
    return op.Where(numbers >= last if upper else numbers <= last, x, zero)


def _matrix_shape(x: Value, **_: Any) -> Shape:
    guards.same(x.rank, 2, "the rank of the input")
    return x.shape


@composite("EyeLike", shape=_matrix_shape, dtype=lambda _, dtype, **__: dtype)
def eye_like(x: Value, *, dtype: DType | None = None, k: int = 0) -> Value:
    return cast(op.Equal(_diagonal_numbers(x), k), x.dtype if dtype is None else dtype)
