"""Reading and writing items at given indices. A negative index counts from the end."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.graph import Node, UnknownRank, Value
from graphwright.ir.ops.rules import along_axis, check_choice, moved, with_size
from graphwright.ir.registry import primitive
from graphwright.ir.types import INT64, Array, Shape


def _check_indices(indices: Value) -> None:
    if indices.dtype.kind not in "iu":
        raise ShapeError("the indices must be integers")


def _gather_shape(x: Value, indices: Value, *, axis: int) -> Shape:
    _check_indices(indices)
    return with_size(x.shape, axis, *indices.shape)


@along_axis("Gather", shape=_gather_shape, contents=moved(), selects=True)
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return np.take(x, indices, axis)


def _elements_shape(x: Value, indices: Value, *, axis: int) -> Shape:
    _check_indices(indices)
    if x.has_rank:
        guards.same(indices.rank, x.rank, "the rank of the indices")
        for index, (size, taken) in enumerate(zip(x.shape, indices.shape)):
            if index != axis % x.rank:
                guards.no_less(size, taken, f"axis {index} of the data")
    return indices.shape


def element_index(indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that takes ``indices`` along ``axis`` and each item's own place along the rest."""
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


@along_axis("GatherElements", shape=_elements_shape, selects=True)
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[element_index(indices, axis)]


def _nd_shape(x: Value, indices: Value, *, batch_dims: int = 0) -> Shape:
    _check_indices(indices)
    guards.no_less(indices.rank, batch_dims + 1, "the rank of the indices")
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise UnknownRank(indices.name)
    guards.no_less(depth, 1, "the length of an index")
    guards.no_less(x.rank, batch_dims + depth, "the rank of the data")
    for size, taken in zip(x.shape[:batch_dims], indices.shape):
        guards.same(taken, size, "a batch axis of the indices")
    return (*indices.shape[:-1], *x.shape[batch_dims + depth :])


def _nd_axes(node: Node, index: int) -> range | None:
    if index:
        return range(0)
    first, depth = node.attrs.get("batch_dims", 0), node.inputs[1].shape[-1]
    return range(first, first + depth) if isinstance(depth, int) else None


@primitive("GatherND", shape=_nd_shape, selects=True, axes=_nd_axes)
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[(*batch, *np.moveaxis(indices, -1, 0))]


def scatter(x: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    """A copy of ``x`` with ``updates`` written, or combined with what is there, at ``index``."""
    result = x.copy()
    if reduction == "none":
        result[index] = updates
    else:
        combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
        combine[reduction].at(result, index, updates)
    return result


def _scattered_shape(x: Value, updates: Value, expected: Shape, reduction: str) -> Shape:
    check_choice("reduction", reduction, ("none", "add", "mul", "max", "min"))
    guards.same_sizes(updates.shape, expected, "the updates")
    return x.shape


def _scatter_elements_shape(
    x: Value, indices: Value, updates: Value, *, axis: int, reduction: str
) -> Shape:
    return _scattered_shape(x, updates, _elements_shape(x, indices, axis=axis), reduction)


@along_axis("ScatterElements", shape=_scatter_elements_shape, alike=(0, 2))
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    return scatter(x, element_index(indices, axis), updates, reduction)


def _scatter_nd_shape(x: Value, indices: Value, updates: Value, *, reduction: str) -> Shape:
    return _scattered_shape(x, updates, _nd_shape(x, indices), reduction)


@primitive("ScatterND", shape=_scatter_nd_shape, alike=(0, 2), axes=_nd_axes)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return scatter(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


def _nonzero_shape(x: Value) -> Shape:
    return (max(x.rank, 1) if x.has_rank else dims.fresh(), dims.fresh())


@primitive("NonZero", shape=_nonzero_shape, dtype=INT64)
def nonzero(x: Array) -> Array:
    """A scalar counts as a vector of one item, as in ONNX Runtime."""
    return np.array(np.nonzero(np.atleast_1d(x)), np.int64)


def _top_k_shapes(x: Value, k: Value, *, axis: int, **_: Any) -> list[Shape]:
    if not k.dims:
        return [with_size(x.shape, axis, dims.fresh())] * 2
    count = guards.no_less(k.dims[0], 0, "k")
    guards.no_less(x.shape[axis], count, "the size of the axis")
    return [with_size(x.shape, axis, count)] * 2


@along_axis("TopK", shape=_top_k_shapes, dtype=lambda x, *_, **__: [x.dtype, INT64], outputs=2)
def top_k(x: Array, k: Array, *, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    """Always sorted; of equal items, the one with the lower index comes first."""
    if not 0 <= k.item() <= x.shape[axis]:
        raise ValueError(f"cannot take {k.item()} of {x.shape[axis]} items")
    if largest:
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    indices = np.take(order, np.arange(k.item()), axis)
    return np.take_along_axis(x, indices, axis), indices
