"""Joining, repeating and reordering items. All of these copy, except ``meshgrid``."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast, with_rank, with_size
from graphwright.ir.types import BOOL, INT64
from graphwright.runtime.tensors.core.dtypes import promote_pair
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import axis_of, flat, lowered
from graphwright.runtime.tensors.core.numbers import as_dim, integers, scalar
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.pointwise.support import (
    elementwise,
    in_order,
    in_place,
)
from graphwright.runtime.tensors.reductions.support import along_axes

__all__ = [
    "cat", "column_stack", "concat", "concatenate", "diag", "diag_embed", "diff", "dstack", "flip",
    "fliplr", "flipud", "hstack", "meshgrid", "repeat_interleave", "roll", "rot90", "stack", "tile",
    "tril", "triu", "vstack",
]  # fmt: skip

_BEFORE_ANY_INDEX = -(2**63) + 1


def _listed(items: Any) -> list[Any]:
    """Numbers that are given one by one, or as one sequence."""
    if not isinstance(items, list | tuple):
        return [items]
    return _listed(items[0]) if len(items) == 1 else list(items)


def _alike(tensors: Sequence[Value]) -> list[Value]:
    if not isinstance(tensors, list | tuple) or {type(x) for x in tensors} != {Value}:
        raise TorchError("joining needs a list or a tuple of at least one tensor")
    dtype = functools.reduce(promote_pair, (x.dtype for x in tensors))
    return [cast(x, dtype) for x in tensors]


@along_axes
def _joined(tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = _alike(tensors)
    if any(x.rank == 0 for x in parts):
        raise TorchError("a tensor with no axes cannot be concatenated")
    # torch lets an empty vector stand beside tensors of any shape.
    parts = [x for x in parts if x.shape != (0,)] or parts[:1]
    axis = 0 if parts[0].shape == (0,) else axis_of(dim, parts[0].rank)
    return op.Concat(*parts, axis=axis) if parts[1:] else parts[0]


def _channels_last(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim), 1]


def _is_channels_last(x: Tensor) -> bool:
    if x.ndim not in (4, 5) or x.layout_.is_contiguous or 0 in x.layout_.strides:
        return False
    return list(x.layout_.order) == _channels_last(x)


def cat(tensors: Sequence[Tensor], *arguments: Any, **keywords: Any) -> Any:
    """The result is contiguous, unless all the parts have their channels last."""
    y = _joined(tensors, *arguments, **keywords)
    return in_order(y, _channels_last(y)) if all(map(_is_channels_last, tensors)) else y


@along_axes
def stack(tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = _alike(tensors)
    axis = axis_of(dim, parts[0].rank + 1)
    return op.Concat(*(op.Unsqueeze(x, [axis]) for x in parts), axis=axis)


def hstack(tensors: Sequence[Tensor]) -> Any:
    return cat([x if x.ndim else x.reshape(1) for x in tensors], int(tensors[0].ndim > 1))


def vstack(tensors: Sequence[Tensor]) -> Any:
    return cat([x if x.ndim > 1 else x.reshape(1, -1) for x in tensors])


def column_stack(tensors: Sequence[Tensor]) -> Any:
    return cat([x if x.ndim > 1 else x.reshape(-1, 1) for x in tensors], 1)


def dstack(tensors: Sequence[Tensor]) -> Any:
    planes = [x if x.ndim > 1 else x.reshape(1, -1) for x in tensors]
    return cat([x if x.ndim > 2 else x.unsqueeze(2) for x in planes], 2)


def _tiled(x: Value, counts: list[Any]) -> Value:
    if any(isinstance(count, int) and count < 0 for count in counts):
        raise TorchError(f"a tensor cannot be repeated {counts} times")
    return op.Tile(with_rank(x, len(counts)), integers(counts)) if counts else x


@method()
@lowered
def repeat(input: Value, *sizes: Any, repeats: Any = None) -> Value:
    counts = _listed(sizes if repeats is None else repeats)
    if len(counts) < input.rank:
        raise TorchError(f"repeat needs a count for each of the {input.rank} axes")
    return _tiled(input, counts)


@method()
@lowered
def tile(input: Value, *sizes: Any, dims: Any = None) -> Value:
    counts = _listed(sizes if dims is None else dims)
    return _tiled(input, [1] * (input.rank - len(counts)) + counts)


def _owners(counts: Value) -> Value:
    """0, 1, 2 and so on, each as often as ``counts`` says."""
    ends = op.CumSum(cast(counts, INT64), 0)
    total = op.ReduceSum(cast(counts, INT64), keepdims=False)
    places = op.Range(0, total + 1, 1)
    ones = op.Expand(1, list(ends.shape))
    starts = op.ScatterElements(places * 0, ends, ones, reduction="add")
    return op.Slice(op.CumSum(starts, 0), [0], [-1])


@method()
@along_axes
def repeat_interleave(
    input: Value, repeats: Any = None, dim: int | None = None, *, output_size: Any = None
) -> Value:
    if repeats is None:
        return _owners(input)
    x, axis = (flat(input), 0) if dim is None else (input, axis_of(dim, input.rank))
    if (count := as_dim(repeats)) is None:
        counts = scalar(repeats, INT64)
        if counts.data is not None and (counts.data < 0).any():
            raise TorchError("an item cannot be repeated a negative number of times")
        return op.Gather(x, _owners(op.Expand(counts, [x.shape[axis]])), axis=axis)
    spread = op.Expand(op.Unsqueeze(x, [axis + 1]), with_size(x.shape, axis, x.shape[axis], count))
    return op.Reshape(spread, with_size(x.shape, axis, x.shape[axis] * count))


@method()
@elementwise
def flip(input: Value, *axes: Any, dims: Any = None) -> Value:
    flipped = [axis_of(dim, input.rank) for dim in _listed(axes if dims is None else dims)]
    if not (flipped and input.rank):
        return input
    backwards = [-1] * len(flipped)
    return op.Slice(input, backwards, [_BEFORE_ANY_INDEX] * len(flipped), flipped, backwards)


@method()
def flipud(input: Tensor) -> Any:
    return flip(input, 0)


@method()
def fliplr(input: Tensor) -> Any:
    return flip(input, 1)


@method()
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Any:
    y = flip(input, ([], dims[1:], dims, dims[:1])[k % 4])
    return y.transpose(*dims) if k % 2 else y


def _rolled(x: Value, shift: Any, axis: int) -> Value:
    size = x.shape[axis]
    if size == 0:
        return x
    if isinstance(shift, int) and isinstance(size, int):
        cut = [-shift % size]
        ends = op.Slice(x, cut, [size], [axis]), op.Slice(x, [0], cut, [axis])
        return op.Concat(*ends, axis=axis)
    return op.Gather(x, op.Mod(op.Range(0, size, 1) - scalar(shift, INT64), size), axis=axis)


@method()
@lowered
def roll(input: Value, shifts: Any, dims: Any = None) -> Value:
    amounts, axes = _listed(shifts), [] if dims is None else _listed(dims)
    if len(amounts) != max(len(axes), 1):
        raise TorchError("roll needs as many shifts as dimensions")
    if not axes:
        return op.Reshape(_rolled(flat(input), amounts[0], 0), list(input.shape))
    for amount, dim in zip(amounts, axes):
        input = _rolled(input, amount, axis_of(dim, input.rank))
    return input


@method()
@lowered
def tril(input: Value, diagonal: Any = 0) -> Value:
    return op.Trilu(input, scalar(diagonal, INT64), upper=False)


@method()
@lowered
def triu(input: Value, diagonal: Any = 0) -> Value:
    return op.Trilu(input, scalar(diagonal, INT64), upper=True)


@lowered
def _on_diagonal(x: Value, offset: int) -> Value:
    size = x.shape[-1] + abs(offset)
    if offset:
        zeros = op.Expand(scalar(0, x.dtype), [*x.shape[:-1], abs(offset)])
        x = op.Concat(*((zeros, x) if offset > 0 else (x, zeros)), axis=-1)
    places = op.Range(0, size, 1)
    return op.Where(op.Equal(op.Unsqueeze(places, [1]) + offset, places), op.Unsqueeze(x, [-2]), 0)


@method()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    return _on_diagonal(input, offset).movedim((-2, -1), (dim1, dim2)).contiguous()


@method()
def diag(input: Tensor, diagonal: int = 0) -> Any:
    if input.ndim not in (1, 2):
        raise TorchError("diag needs a vector or a matrix")
    return _on_diagonal(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Any, ...]:
    vectors = _listed(tensors)
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in vectors):
        raise TorchError("meshgrid needs 1-D tensors, and 'ij' or 'xy' as its indexing")
    order = list(range(len(vectors)))
    if indexing == "xy":
        order[:2] = order[1::-1]
    sizes = [vectors[index].numel() for index in order]
    return tuple(
        x.view([x.numel() if other == index else 1 for other in order]).expand(sizes)
        for index, x in enumerate(vectors)
    )


@method()
def diff(input: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n and (prepend is not None or append is not None):
        input = cat([x for x in (prepend, input, append) if x is not None], dim)
    before = (slice(None),) * axis_of(dim, input.ndim)
    for _ in range(n):
        later, earlier = input[*before, 1:], input[*before, :-1]
        input = later ^ earlier if input.numpy_dtype == BOOL else later - earlier
    return input if n else input.clone()


concat = concatenate = cat
method("tril_")(in_place(tril))
method("triu_")(in_place(triu))
