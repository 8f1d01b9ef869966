"""Reading sizes, making tensors from them, and reshaping, joining and splitting."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.errors import ShapeError
from graphwright.frontends.common.tf_ops import complex_numbers
from graphwright.frontends.common.tf_ops.operands import fixed_int, fixed_ints, int64, items, vector
from graphwright.ir import Value, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.axes import transposed
from graphwright.ir.ops.positions import as_scalar
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT32, DType


def shape(x: Value, dtype: DType = INT32) -> Value:
    if x.dtype.kind == "c":
        return cast(op.Shape(complex_numbers.parts(x), end=-1), dtype)
    return cast(op.Shape(x), dtype)


def reshape(x: Value, new_shape: Value) -> Value:
    return op.Reshape(x, int64(new_shape))


def transpose(x: Value, perm: Value) -> Value:
    order = guards.axis_indices(fixed_ints(perm, "the permutation"), x.rank)
    guards.same(len(order), x.rank, "the length of the permutation")
    return transposed(x, order)


def expand_dims(x: Value, axis: Value | int) -> Value:
    return op.Unsqueeze(x, [fixed_int(axis, "the axis")])


def squeeze(x: Value, axes: Sequence[int] = ()) -> Value:
    """With no ``axes``, every axis of size 1 goes."""
    if not axes:
        return op.Squeeze(x)
    return op.Squeeze(x, sorted({guards.axis_index(axis, x.rank) for axis in axes}))


def fill(sizes: Value, value: Value) -> Value:
    return op.Expand(as_scalar(value), int64(sizes))


def broadcast_to(x: Value, sizes: Value) -> Value:
    return op.Expand(x, int64(sizes))


def broadcast_args(a: Value, b: Value) -> Value:
    """The shape that tensors of the shapes ``a`` and ``b`` broadcast to."""
    first, second = items(a), items(b)
    rank = max(len(first), len(second))
    left, right = (vector([1] * (rank - len(sizes)) + sizes) for sizes in (first, second))
    return cast(op.Where(op.Equal(left, 1), right, left), a.dtype)


def tile(x: Value, multiples: Value) -> Value:
    return op.Tile(x, int64(multiples))


def arange(start: Value, limit: Value, delta: Value) -> Value:
    return op.Range(*map(as_scalar, (start, limit, delta)))


def concat(parts: Sequence[Value], axis: Value | int) -> Value:
    return parts[0] if len(parts) == 1 else op.Concat(*parts, axis=fixed_int(axis, "the axis"))


def pack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat([op.Unsqueeze(part, [axis]) for part in parts], axis)


def unpack(x: Value, count: int, axis: int = 0) -> list[Value]:
    guards.same(x.shape[guards.axis_index(axis, x.rank)], count, "the size of the unpacked axis")
    return [op.Squeeze(part, [axis]) for part in split(x, count, axis)]


def split(x: Value, count: int, axis: Value | int) -> list[Value]:
    """``count`` parts of one size."""
    along = guards.axis_index(fixed_int(axis, "the axis"), x.rank)
    guards.no_less(count, 1, "the number of parts")
    return [x] if count == 1 else op.Split(x, [x.shape[along] // count] * count, axis=along)


def split_by_sizes(x: Value, sizes: Value, axis: Value | int) -> list[Value]:
    """A size of -1 stands for what the others leave."""
    along, sizes = guards.axis_index(fixed_int(axis, "the axis"), x.rank), int64(sizes)
    if (lengths := sizes.dims) is None:
        rest = as_value([x.shape[along] - 1]) - op.ReduceSum(sizes, [0])
        return op.Split(x, op.Where(sizes < 0, rest, sizes), axis=along)
    if lengths.count(-1) > 1:
        raise ShapeError("more than one size is -1")
    left = x.shape[along] - sum((length for length in lengths if length != -1), start=0)
    return op.Split(x, [left if length == -1 else length for length in lengths], axis=along)
