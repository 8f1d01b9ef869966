"""The operations of ``keras.ops`` that split, pick, sort, accumulate and multiply arrays.

``operations`` says how they are declared. An ``axis`` of None stands for the flattened array.
"""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import indexing, reductions, shaping, slicing
from graphwright.frontends.keras.layers.categorical import hot_vectors
from graphwright.frontends.keras.layers.operations import (
    as_dtype,
    operation,
    promoted,
    reduced_axes,
    widened_integers,
)
from graphwright.frontends.keras.layers.support import as_list
from graphwright.ir import Value, bind, dims, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.axes import move_axis, transposed
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, INT32, INT64


def _along(x: Any, axis: int | None) -> tuple[Value, int]:
    x = promoted(x)[0]
    return (ravel(x), 0) if axis is None else (x, guards.axis_index(axis, x.rank))


@operation("Ravel")
def ravel(x: Value) -> Value:
    return op.Reshape(x, [dims.product(x.shape)])


@operation("Swapaxes")
def swap_axes(x: Value, axis1: int, axis2: int) -> Value:
    perm = list(range(x.rank))
    perm[axis1], perm[axis2] = perm[axis2], perm[axis1]
    return transposed(x, perm)


@operation("Moveaxis")
def move_axes(x: Value, source: Any, destination: Any) -> Value:
    moved, places = (guards.axis_indices(as_list(axes), x.rank) for axes in (source, destination))
    perm = [axis for axis in range(x.rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        perm.insert(place, axis)
    return transposed(x, perm)


@operation("Flip")
def flip(x: Value, axis: Any = None) -> Value:
    return slicing.reverse(x, reduced_axes(x, axis))


def _part(x: Value, axis: int, start: Any, stop: Any) -> Value:
    return slicing.index(x, [*[slice(None)] * axis, slice(start, stop)])


@operation("Split")
def split(x: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    x, axis = _along(x, axis)
    if isinstance(indices_or_sections, int):
        return shaping.split(x, indices_or_sections, axis)
    cuts = [None, *map(int, indices_or_sections), None]
    return [_part(x, axis, *span) for span in itertools.pairwise(cuts)]


@operation("Unstack")
def unstack(x: Value, num: int | None = None, axis: int = 0) -> list[Value]:
    count = x.shape[axis] if num is None else num
    if not isinstance(count, int):
        raise UnsupportedError("unstacking an axis of unknown size is not supported")
    return shaping.unpack(x, count, axis)


@operation("Roll")
def roll(x: Value, shift: Any, axis: Any) -> Value:
    axes = as_list(axis)
    for amount, along in zip(as_list(shift, len(axes)), axes, strict=True):
        size = x.shape[along]
        x = op.Gather(x, (op.Range(0, size, 1) - amount) % size, axis=along)
    return x


@operation("Tile")
def tile(x: Value, repeats: Any) -> Value:
    counts = as_list(repeats)
    if len(counts) > x.rank:
        x = op.Unsqueeze(x, list(range(len(counts) - x.rank)))
    return op.Tile(x, [1] * (x.rank - len(counts)) + counts)


@operation("Repeat")
def repeat(x: Value, repeats: Any, axis: int | None = None) -> Value:
    x, axis = _along(x, axis)
    if not isinstance(repeats, int):
        guards.same(x.shape[axis], len(repeats), "the size of the repeated axis")
        return op.Gather(x, np.repeat(np.arange(len(repeats)), repeats), axis=axis)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = op.Expand(op.Unsqueeze(x, [axis + 1]), [*before, size, repeats, *after])
    return op.Reshape(copies, [*before, size * repeats, *after])


@operation("Pad")
def pad(x: Value, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Value:
    amounts = np.broadcast_to(pad_width, (x.rank, 2)).astype(INT64).ravel()
    if mode in ("reflect", "symmetric"):
        return slicing.mirror_pad(x, as_value(amounts), mode.upper())
    if mode != "constant":
        raise UnsupportedError(f"the padding mode {mode!r} is not supported")
    return slicing.padded(x, amounts.tolist(), cast(promoted(x, constant_values)[1], x.dtype))


@operation("Take")
def take(x: Any, indices: Any, axis: int | None = None) -> Value:
    x, axis = _along(x, axis)
    return indexing.gather(x, promoted(indices)[0], axis)


@operation("TakeAlongAxis")
def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Value:
    (x, axis), places = _along(x, axis), cast(promoted(indices)[0], INT64)
    others = guards.broadcast_shapes(
        *([1 if i == axis else size for i, size in enumerate(v.shape)] for v in (x, places))
    )
    return op.GatherElements(*(op.Expand(v, list(others)) for v in (x, places)), axis=axis)


@operation("OneHot")
def one_hot(
    x: Value, num_classes: int, axis: int = -1, dtype: Any = "float32", sparse: bool = False
) -> Value:
    if sparse:
        raise UnsupportedError("a sparse result is not supported")
    return hot_vectors(x, num_classes, as_dtype(dtype), axis)


@operation("Tril")
def lower_triangle(x: Value, k: int = 0) -> Value:
    return op.Trilu(x, k, upper=False)


@operation("Triu")
def upper_triangle(x: Value, k: int = 0) -> Value:
    return op.Trilu(x, k)


@operation("Diff")
def difference(x: Value, n: int = 1, axis: int = -1) -> Value:
    x, axis = _along(x, axis)
    if n > 64:
        raise UnsupportedError("a difference of an order above 64 is not supported")
    for _ in range(n):
        x = _part(x, axis, 1, None) - _part(x, axis, None, -1)
    return x


def _arg_extreme(kind: str, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    flat, along = _along(x, axis)
    y = reductions.arg_extreme(kind, flat, along, INT32)
    return op.Unsqueeze(y, reduced_axes(x, axis)) if keepdims else y


def _cumulative(kind: str, x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    x, axis = _along(x, axis)
    x = cast(x, as_dtype(dtype)) if dtype else x
    return bind(kind, widened_integers(x) if x.dtype == BOOL else x, axis)


def _sorted(which: int, x: Value, axis: int | None = None) -> Value:
    x, axis = _along(x, axis)
    y = op.TopK(x, [x.shape[axis]], axis=axis, largest=False)[which]
    return cast(y, INT32) if which else y


for _name, _function in {
    "Argmax": partial(_arg_extreme, "ArgMax"),
    "Argmin": partial(_arg_extreme, "ArgMin"),
    "Cumsum": partial(_cumulative, "CumSum"),
    "Cumprod": partial(_cumulative, "CumProd"),
    "Sort": partial(_sorted, 0),
    "Argsort": partial(_sorted, 1),
}.items():
    operation(_name)(_function)


@operation("TopK")
def top_k(x: Value, k: int, sorted: bool = True, is_stable: bool = True) -> list[Value]:
    """A sorted and stable result also serves a caller who asks for neither."""
    return indexing.top_k(x, as_value(k))


@operation("Moments")
def moments(x: Value, perm: Any, keepdims: bool = False, synchronized: bool = False) -> list[Value]:
    """``perm`` is Keras's ``axes``."""
    x, axes = promoted(x, real=True)[0], reduced_axes(x, perm)
    centred = x - op.ReduceMean(x, axes)
    return [op.ReduceMean(y, axes, keepdims=keepdims) for y in (x, centred * centred)]


@operation("Var")
def variance(x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return moments(x, axis, keepdims)[1]


@operation("Std")
def deviation(x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return op.Sqrt(variance(x, axis, keepdims))


@operation("Logsumexp")
def log_sum_exp(x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return op.ReduceLogSumExp(*promoted(x, real=True), reduced_axes(x, axis), keepdims=keepdims)


@operation("Norm")
def norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    """The norms of vectors, and Frobenius's of matrices."""
    x, axes = promoted(x, real=True)[0], reduced_axes(x, axis)
    if ord in (None, "fro") or (len(axes) == 1 and ord == 2):
        return op.ReduceL2(x, axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str) or ord <= 0:
        raise UnsupportedError(f"the norm of order {ord!r} over {len(axes)} axes is not supported")
    if ord in (1, np.inf):
        return bind("ReduceSum" if ord == 1 else "ReduceMax", op.Abs(x), axes, keepdims=keepdims)
    return op.ReduceSum(op.Abs(x) ** ord, axes, keepdims=keepdims) ** (1 / ord)


@operation("Einsum")
def einsum(*operands: Any, subscripts: str) -> Value:
    return op.Einsum(*promoted(*operands), equation=subscripts.replace(" ", ""))


@operation("Tensordot")
def tensordot(x: Any, y: Any, perm: Any = 2) -> Value:
    """``perm`` is Keras's ``axes``."""
    a, b = promoted(x, y)
    pairs = (range(-perm, 0), range(perm)) if isinstance(perm, int) else map(as_list, perm)
    left, right = (guards.axis_indices(list(axes), v.rank) for axes, v in zip(pairs, (a, b)))
    free_a = [axis for axis in range(a.rank) if axis not in left]
    free_b = [axis for axis in range(b.rank) if axis not in right]
    rows, columns = [a.shape[axis] for axis in free_a], [b.shape[axis] for axis in free_b]
    guards.same_sizes([a.shape[i] for i in left], [b.shape[i] for i in right], "the summed axes")
    inner = dims.product(a.shape[axis] for axis in left)
    a = op.Reshape(transposed(a, free_a + left), [*rows, inner])
    b = op.Reshape(transposed(b, right + free_b), [inner, dims.product(columns)])
    return op.Reshape(a @ b, rows + columns)


@operation("Dot")
def dot(x: Any, y: Any) -> Value:
    a, b = promoted(x, y)
    if not a.rank or not b.rank:
        return a * b
    return a @ b if b.rank <= 2 else tensordot(a, move_axis(b, -2, 0), 1)


@operation("Hstack")
def stack_horizontally(parts: list[Any]) -> Value:
    values = promoted(*parts)
    return op.Concat(*values, axis=min(values[0].rank - 1, 1))


@operation("Append")
def append(x: Any, y: Any, axis: int | None = None) -> Value:
    (a, along), (b, _) = (_along(v, axis) for v in promoted(x, y))
    return op.Concat(a, b, axis=along)
