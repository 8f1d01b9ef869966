"""Ops that rearrange, repeat, join or split whole tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import UnknownRank, Value
from graphwright.ir.ops.rules import (
    along_axis,
    fresh_shape,
    item_count,
    moved,
    partial_dims,
    with_size,
)
from graphwright.ir.ops.sizes import requested_shape
from graphwright.ir.ops.slicing import resized_axes
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import Array, Ints, Shape


@composite("Identity", types=lambda x: [x.type], reshapes=True)
def identity(x: Value) -> Value:
    return x


def _reshape_shape(x: Value, shape: Value, *, allowzero: bool) -> Shape:
    wanted = partial_dims(shape)
    if wanted.count(-1) > 1:
        raise ShapeError("more than one size is -1")
    for axis, size in enumerate(wanted):
        if size == 0 and not allowzero:
            wanted[axis] = x.shape[guards.axis_index(axis, x.rank)] if x.has_rank else None
        elif size is not None and size != -1:
            guards.no_less(size, 0, "a size")
    if not x.has_rank or None in wanted:
        return tuple(dims.fresh() if size is None or size == -1 else size for size in wanted)
    given = [size for size in wanted if size is not None and size != -1]
    total = dims.product(x.shape)
    if len(given) < len(wanted):
        wanted[wanted.index(-1)] = _missing_size(list(x.shape), given)
    result = tuple(size for size in wanted if size is not None)
    guards.same(dims.product(result), total, "the number of items")
    return result


def _missing_size(have: list[Dim], given: list[Dim]) -> Dim:
    """Cancelling equal sizes first keeps the answer plain, and right for empty tensors."""
    rest = []
    for size in given:
        if size in have:
            have.remove(size)
        else:
            rest.append(size)
    return dims.product(have) // dims.product(rest)


@primitive("Reshape", shape=_reshape_shape, contents=moved(), reshapes=True, sizes=(1,))
def reshape(x: Array, shape: Array, *, allowzero: bool = True) -> Array:
    """Unlike in ONNX, a size of 0 means 0 by default, and -1 may stand beside it."""
    sizes = shape.ravel().tolist()
    if not allowzero:
        sizes = [x.shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if 0 in sizes and -1 in sizes:
        # Each 0 that is asked for cancels one of those that ``x`` has.
        spare = x.shape.count(0) > sizes.count(0)
        total = 0 if spare else math.prod(size for size in x.shape if size)
        sizes[sizes.index(-1)] = total // math.prod(size for size in sizes if size > 0)
    return x.reshape(sizes)


@composite("Flatten", reshapes=True)
def flatten(x: Value, *, axis: int = 1) -> Value:
    if not x.has_rank:
        halves = op.Shape(x, end=axis), op.Shape(x, start=axis)
        return op.Reshape(x, op.Concat(*map(op.ReduceProd, halves), axis=0))
    if abs(axis) > x.rank:
        raise ShapeError(f"axis {axis} is out of range for {x.rank} axes")
    return op.Reshape(x, [dims.product(x.shape[:axis]), dims.product(x.shape[axis:])])


def _transpose_shape(x: Value, *, perm: Ints | None) -> Shape:
    if perm is not None and not x.has_rank:
        return fresh_shape(len(perm))
    if perm is None or sorted(perm) != list(range(x.rank)):
        raise ShapeError(f"{perm} is not an order of {x.rank} axes")
    return tuple(x.shape[axis] for axis in perm)


def _explicit_perm(x: Value, *, perm: Ints | None) -> dict[str, Ints]:
    order = range(x.rank)[::-1] if perm is None else guards.axis_indices(perm, len(perm))
    return {"perm": tuple(order)}


@primitive(
    "Transpose", shape=_transpose_shape, normalize=_explicit_perm, contents=moved(), rearranges=True
)
def transpose(x: Array, *, perm: Ints | None = None) -> Array:
    return x.transpose(perm)


def _squeeze_shape(x: Value, axes: Value | None) -> Shape:
    if axes is None:
        if not all(isinstance(size, int) or dims.at_least(size, 2) for size in x.shape):
            raise UnknownRank(x.name)
        return tuple(size for size in x.shape if size != 1)
    if axes.ints is None:
        return fresh_shape(x.rank - item_count(axes))
    dropped = guards.axis_indices(axes.ints, x.rank)
    for axis in dropped:
        guards.same(x.shape[axis], 1, f"the size of the squeezed axis {axis}")
    return tuple(size for axis, size in enumerate(x.shape) if axis not in dropped)


@primitive("Squeeze", shape=_squeeze_shape, contents=moved(), reshapes=True)
def squeeze(x: Array, axes: Array | None = None) -> Array:
    return x.squeeze(None if axes is None else tuple(axes.ravel().tolist()))


def _unsqueeze_shape(x: Value, axes: Value) -> Shape:
    rank = x.rank + item_count(axes)
    if axes.ints is None:
        return fresh_shape(rank)
    added, sizes = guards.axis_indices(axes.ints, rank), iter(x.shape)
    return tuple(1 if axis in added else next(sizes) for axis in range(rank))


@primitive("Unsqueeze", shape=_unsqueeze_shape, contents=moved(), reshapes=True)
def unsqueeze(x: Array, axes: Array) -> Array:
    return np.expand_dims(x, tuple(axes.ravel().tolist()))


def _expand_shape(x: Value, shape: Value) -> Shape:
    if shape.dims is not None:
        return guards.broadcast_shapes(x.shape, requested_shape(shape))
    wanted = partial_dims(shape)
    rank = max(x.rank, len(wanted))
    pairs = zip([1] * (rank - x.rank) + list(x.shape), [1] * (rank - len(wanted)) + wanted)
    return tuple(
        guards.broadcast_shapes([have], [want])[0]
        if want is not None
        else (have if dims.at_least(have, 2) else dims.fresh())
        for have, want in pairs
    )


@primitive("Expand", shape=_expand_shape, contents=moved(), selects=True, sizes=(1,), axes=())
def expand(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.ravel().tolist())))


def _tile_shape(x: Value, repeats: Value) -> Shape:
    counts = partial_dims(repeats)
    guards.same(len(counts), x.rank, "the number of repeats")
    return tuple(
        dims.fresh() if count is None else size * guards.no_less(count, 0, "a repeat")
        for size, count in zip(x.shape, counts)
    )


@primitive("Tile", shape=_tile_shape, contents=moved(), selects=True, sizes=(1,), axes=resized_axes)
def tile(x: Array, repeats: Array) -> Array:
    return np.tile(x, repeats.ravel().tolist())


def _concat_shape(first: Value, *others: Value, axis: int) -> Shape:
    parts = [first, *others]
    if any(part is None or part.dtype != first.dtype for part in others):
        raise ShapeError("the operands must have one dtype")
    ranked = [part.shape for part in parts if part.has_rank] or [first.shape]
    shape, axis = list(ranked[0]), guards.axis_index(axis, len(ranked[0]))
    for other in ranked[1:]:
        guards.same(len(other), len(shape), "the number of axes")
        shape = [
            a if index == axis else guards.same(b, a, f"axis {index}")
            for index, (a, b) in enumerate(zip(shape, other))
        ]
    is_known = len(ranked) == len(parts)
    shape[axis] = dims.total(other[axis] for other in ranked) if is_known else dims.fresh()
    return tuple(shape)


@along_axis("Concat", shape=_concat_shape, contents=moved(None), moves_items=True)
def concat(first: Array, *others: Array, axis: int) -> Array:
    return np.concatenate([first, *others], axis)


def _split_shapes(x: Value, sizes: Value, *, axis: int) -> list[Shape]:
    if (lengths := sizes.dims) is None:
        lengths = list(fresh_shape(_part_count(x, sizes)))
    else:
        total = sum((guards.no_less(length, 0, "a part") for length in lengths), start=0)
        guards.same(total, x.shape[guards.axis_index(axis, x.rank)], "the sum of the parts")
    return [with_size(x.shape, axis, length) for length in lengths]


def _part_count(_: Value, sizes: Value, **__: Any) -> int:
    if not sizes.has_rank or sizes.rank != 1 or not isinstance(sizes.shape[0], int):
        raise ShapeError("the number of parts must be fixed")
    return sizes.shape[0]


def _split_by_slices(x: Value, sizes: Value, *, axis: int) -> list[Value]:
    start: Any
    parts, start = [], 0
    if sizes.dims is not None:
        for length in sizes.dims:
            parts.append(op.Slice(x, [start], [start + length], [axis]))
            start += length
        return parts
    start = np.zeros(1, sizes.dtype)
    for index in range(_part_count(x, sizes)):
        end = start + op.Gather(sizes, [index])
        parts.append(op.Slice(x, start, end, [axis]))
        start = end
    return parts


@along_axis(
    "Split",
    shape=_split_shapes,
    outputs=_part_count,
    contents=moved(),
    decompose=_split_by_slices,
    selects=True,
    sizes=(1,),
)
def split(x: Array, sizes: Array, *, axis: int = 0) -> list[Array]:
    """The sizes of the parts are always given."""
    if sizes.sum() != x.shape[axis] or (sizes < 0).any():
        raise ValueError(f"{x.shape[axis]} items cannot be split into {sizes.tolist()}")
    return np.split(x, np.cumsum(sizes)[:-1], axis)
