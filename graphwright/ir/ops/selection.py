"""Keeping some slices of a tensor: those that a mask picks, or the distinct ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import counting, sorting_order, true_positions
from graphwright.ir.ops.rules import cast, with_size
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import INT64, Array, Shape


def _optional_axis(x: Value, *_: Any, axis: int | None, **__: Any) -> dict[str, int]:
    return {} if axis is None else {"axis": guards.axis_index(axis, x.rank)}


@composite("Compress", normalize=_optional_axis)
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    """As in ONNX Runtime, whatever ``condition`` has beyond the end of the axis is ignored."""
    if axis is None:
        x, axis = op.Reshape(x, [-1]), 0
    guards.same(condition.rank, 1, "the rank of the condition")
    if not dims.at_least(x.shape[axis], condition.shape[0]):
        condition = op.Slice(condition, [0], [x.shape[axis]])
    return op.Gather(x, true_positions(condition), axis=axis)


def _unique_shapes(x: Value, *, axis: int | None, **_: Any) -> list[Shape]:
    count = dims.fresh()
    if axis is None:
        return [(count,), (count,), (dims.product(x.shape),), (count,)]
    return [with_size(x.shape, axis, count), (count,), (x.shape[axis],), (count,)]


def _lexical_order(rows: Value) -> Value:
    """The stable order of a matrix's rows: sorted by each column, from the last to the first."""
    count, width = rows.shape
    if width == 1:
        return sorting_order(op.Squeeze(rows, [1]))

    def refine(turn: Value, going: Value, order: Value) -> list[Value]:
        keys = op.Gather(op.Gather(rows, width - 1 - turn, axis=1), order)
        return [going, op.Gather(order, sorting_order(keys))]

    return loop(width, None, [counting(count)], refine)[0]


def runs(rows: Value) -> tuple[Value, Value, Value]:
    """Where each run of equal rows starts, the run of each row, and the length of each run."""
    count = rows.shape[0]
    ranks = counting(count)
    changes = cast(~op.Equal(rows, op.Gather(rows, op.Max(ranks - 1, 0))), INT64)
    is_new = (op.ReduceSum(changes, [1], keepdims=False) > 0) | op.Equal(ranks, 0)
    starts = true_positions(is_new)
    ends = op.Slice(op.Concat(starts, [count], axis=0), [1], [starts.shape[0] + 1])
    lengths = op.Reshape(ends, [starts.shape[0]]) - starts
    return starts, op.CumSum(cast(is_new, INT64), 0) - 1, lengths


def _unique_by_sorting(x: Value, *, axis: int | None, sorted: bool) -> list[Value]:
    if axis is None:
        x, axis = op.Reshape(x, [-1]), 0
    count, others = x.shape[axis], [index for index in range(x.rank) if index != axis]
    width = dims.product(x.shape[index] for index in others)
    rows = op.Reshape(op.Transpose(x, perm=(axis, *others)), [count, width])
    rows = cast(rows, INT64) if x.dtype == bool else rows
    order = _lexical_order(rows)
    starts, run, counts = runs(op.Gather(rows, order))
    first, inverse = op.Gather(order, starts), op.ScatterElements(counting(count), order, run)
    if not sorted:
        seen = sorting_order(first)
        first, counts = op.Gather(first, seen), op.Gather(counts, seen)
        inverse = op.Gather(sorting_order(seen), inverse)
    return [op.Gather(x, first, axis=axis), first, inverse, counts]


@primitive(
    "Unique",
    shape=_unique_shapes,
    dtype=lambda x, **_: [x.dtype, INT64, INT64, INT64],
    normalize=_optional_axis,
    decompose=_unique_by_sorting,
    outputs=4,
)
def unique(x: Array, *, axis: int | None = None, sorted: bool = True) -> list[Array]:
    """The distinct slices, where each is first, which one each slice is, and their counts."""
    if axis is None:
        x, axis = x.ravel(), 0
    slices = np.moveaxis(x, axis, 0)
    # NumPy compares whole rows only of numbers, so each item is replaced by its rank.
    keys = np.unique(slices.ravel(), return_inverse=True, equal_nan=False)[1]
    keys = keys.reshape(len(slices), math.prod(slices.shape[1:]))
    _, first, inverse, counts = np.unique(keys, True, True, True, None if x.ndim == 1 else 0)
    if not sorted:
        seen = np.argsort(first)
        first, counts, inverse = first[seen], counts[seen], np.argsort(seen)[inverse]
    return [np.take(x, first, axis), first, inverse.ravel(), counts]


@composite(
    "UniqueBySorting",
    shape=_unique_shapes,
    dtype=lambda x, **_: [x.dtype, INT64, INT64, INT64],
    normalize=_optional_axis,
    outputs=4,
)
def unique_by_sorting(x: Value, *, axis: int | None = None) -> list[Value]:
    """A sorted Unique in which each NaN stands alone. ONNX Runtime's takes a NaN for any number."""
    return _unique_by_sorting(x, axis=axis, sorted=True)
