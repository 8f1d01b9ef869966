"""Reading and writing items at given indices, and finding indices."""

from __future__ import annotations

import numpy as np

from graphwright.frontends.common.tf_ops.operands import fixed_int, int64
from graphwright.ir import Value, dims, guards, op
from graphwright.ir.ops.axes import inverse_perm, move_axis, transposed
from graphwright.ir.ops.positions import as_dim, as_scalar, counting, zeros
from graphwright.ir.ops.rules import cast, per_channel
from graphwright.ir.types import BOOL, INT32, INT64, DType, is_float


def gather(x: Value, indices: Value, axis: Value | int = 0, batch_dims: int = 0) -> Value:
    along = guards.axis_index(fixed_int(axis, "the axis"), x.rank)
    shared = batch_dims + indices.rank * (batch_dims < 0)
    if shared == 0:
        is_usual = indices.dtype in (INT32, INT64)
        return op.Gather(x, indices if is_usual else int64(indices), axis=along)
    guards.no_less(shared, 0, "batch_dims")
    guards.no_less(along, shared, "the axis, which follows the batch axes,")
    places = op.Unsqueeze(int64(indices), [-1])
    y = op.GatherND(move_axis(x, along, shared), places, batch_dims=shared)
    # The indices' own axes now stand before the axes that were passed over, not after them.
    own, passed = range(shared, indices.rank), range(indices.rank, indices.rank + along - shared)
    return transposed(y, [*range(shared), *passed, *own, *range(passed.stop, y.rank)])


def gather_nd(x: Value, indices: Value) -> Value:
    return op.GatherND(x, int64(indices))


def scatter_nd(indices: Value, updates: Value, shape: Value) -> Value:
    """Updates at one index add up."""
    if updates.dtype == BOOL:
        return scatter_nd(indices, cast(updates, INT32), shape) > 0
    blank = op.ConstantOfShape(int64(shape), value=updates.dtype.type(0))
    return op.ScatterND(blank, int64(indices), updates, reduction="add")


def sparse_to_dense(indices: Value, shape: Value, values: Value, default: Value) -> Value:
    """``indices`` is a matrix with a row for each value, or for a vector just the positions."""
    rows = int64(indices if indices.rank == 2 else op.Reshape(indices, [-1, 1]))
    blank = op.Expand(as_scalar(default), int64(shape))
    return op.ScatterND(blank, rows, op.Expand(values, [rows.shape[0]]))


def one_hot(indices: Value, depth: Value, on: Value, off: Value, axis: int = -1) -> Value:
    """A negative index turns nothing on, where the IR's OneHot would count from the end."""
    axis = guards.axis_index(axis, indices.rank + 1)
    classes = per_channel(counting(int64(as_scalar(depth))), indices.rank - axis + 2)
    is_hot = op.Equal(op.Unsqueeze(int64(indices), [axis]), classes)
    return op.Where(is_hot, as_scalar(on), as_scalar(off))


def where(condition: Value) -> Value:
    """A row of int64 coordinates for each item that is not zero."""
    guards.no_less(condition.rank, 1, "the rank of the condition")
    return transposed(op.NonZero(condition), [1, 0])


def top_k(x: Value, k: Value, dtype: DType = INT32) -> list[Value]:
    values, indices = op.TopK(x, int64(op.Reshape(k, [1])))
    return [values, cast(indices, dtype)]


def unique(x: Value, dtype: DType = INT32) -> list[Value]:
    """The distinct items in order of appearance, which of them each item is, and their counts."""
    values, _, inverse, counts = op.Unique(x, sorted=False)
    return [values, cast(inverse, dtype), cast(counts, dtype)]


def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int) -> Value:
    front = guards.axis_indices([batch_dim, seq_dim], x.rank)
    order = [*front, *(axis for axis in range(x.rank) if axis not in front)]
    y = op.ReverseSequence(transposed(x, order), int64(lengths), batch_axis=0, time_axis=1)
    return transposed(y, inverse_perm(order))


def segment_sum(x: Value, ids: Value) -> Value:
    """The ids are sorted, so the last tells the number of segments."""
    count = op.ReduceMax(op.Concat([-1], int64(ids), axis=0), keepdims=False) + 1
    blank = zeros([as_dim(count), *x.shape[1:]], x)
    return op.ScatterND(blank, op.Unsqueeze(int64(ids), [1]), x, reduction="add")


def unsorted_segments(reduction: str, x: Value, ids: Value, count: Value) -> Value:
    """``reduction`` is "add", "mul", "max" or "min". Rows with a negative id are left out."""
    limits = np.finfo(x.dtype) if is_float(x.dtype) else np.iinfo(x.dtype)
    start = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    segments, rows, rest = as_dim(count), dims.product(ids.shape), x.shape[ids.rank :]
    places = op.Reshape(int64(ids), [rows, 1])
    y = op.ScatterND(
        op.ConstantOfShape([segments + 1, *rest], value=x.dtype.type(start)),
        op.Where(places < 0, segments, places),
        op.Reshape(x, [rows, *rest]),
        reduction=reduction,
    )
    return op.Slice(y, [0], [segments], [0])
