"""Copying to and from mapped files without keeping their pages in memory."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphwright.ir.mapped import drop_around
from graphwright.ir.types import Array

_SPAN = 1 << 19
"""How many bytes of a file are touched before its pages are dropped."""


def take(array: Array, axis: int, rows: Array) -> Array:
    """A dense copy of these ``rows`` of an axis."""
    source = np.moveaxis(array, axis, 0)
    result = np.empty((*array.shape[:axis], len(rows), *array.shape[axis + 1 :]), array.dtype)
    target = np.moveaxis(result, axis, 0)
    if len(rows) and (np.diff(rows) == 1).all():
        copy(target, source[rows[0] : rows[-1] + 1])
    elif _mapping(array) is None:
        target[...] = source[rows]
    else:
        for place, row in enumerate(rows):
            copy(target[place : place + 1], source[row : row + 1])
    return result


def copy(target: Array, source: Array) -> None:
    """``target[...] = source``, for arrays of one shape, of which one may be in a file."""
    mapped = source if _mapping(source) is not None else target
    if _mapping(mapped) is None:
        target[...] = source
        return
    for index in _pieces(mapped):
        target[index] = source[index]
        _drop(mapped[index])


def pieces(array: Array) -> Iterator[Array]:
    """Small views that cover ``array`` in the order of its memory. Each is dropped once passed."""
    for index in _pieces(array):
        yield array[index]
        _drop(array[index])


def _pieces(array: Array) -> Iterator[tuple[Any, ...]]:
    """Indices that cut ``array`` along its longest strides, until each part spans little."""

    def cut(index: tuple[Any, ...], axes: list[int]) -> Iterator[tuple[Any, ...]]:
        spans = [abs(array.strides[axis]) * (array.shape[axis] - 1) for axis in axes]
        if sum(spans) <= _SPAN:
            yield index
            return
        axis, *inner = axes
        is_small = sum(spans[1:]) <= _SPAN
        step = max(1, _SPAN // abs(array.strides[axis])) if is_small else 1
        for start in range(0, array.shape[axis], step):
            part = (*index[:axis], slice(start, start + step), *index[axis + 1 :])
            yield from cut(part, [] if is_small else inner)

    if array.size:
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        yield from cut((*[slice(None)] * array.ndim, ...), order)


def _mapping(array: Array) -> mmap.mmap | None:
    """The mapping behind ``array``, unless it may hold changes that its file lacks."""
    owner: Any = array
    is_shared = False
    while isinstance(owner, np.ndarray | memoryview):
        is_shared |= isinstance(owner, np.memmap) and owner.mode in ("r+", "w+")
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if isinstance(owner, mmap.mmap) and (is_shared or memoryview(owner).readonly):
        return owner
    return None


def _drop(part: Array) -> None:
    if (mapping := _mapping(part)) is not None:
        drop_around(mapping, part)
