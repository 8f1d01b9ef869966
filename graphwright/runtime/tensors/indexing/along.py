"""Gathering and scattering along one axis."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, guards, op
from graphwright.ir.ops.rules import cast, with_size
from graphwright.ir.types import INT64, is_float
from graphwright.runtime.tensors.basics.copies import fit
from graphwright.runtime.tensors.core.errors import TorchError, TorchIndexError
from graphwright.runtime.tensors.core.lowering import axis_of, flat, lowered
from graphwright.runtime.tensors.core.numbers import as_dim, scalar
from graphwright.runtime.tensors.core.tensor import method
from graphwright.runtime.tensors.indexing.picking import also_writing, positions, require_dtype
from graphwright.runtime.tensors.views.making import shaped_like

__all__ = [
    "gather", "index_add", "index_copy", "index_fill", "index_reduce", "index_select", "put",
    "scatter", "scatter_add", "scatter_reduce", "take", "take_along_dim",
]  # fmt: skip

_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


def _with_axis(x: Value) -> Value:
    """torch lets a scalar pass for a vector of one item here."""
    return x if x.rank else op.Reshape(x, [1])


def _vector_index(x: Value, dim: int, index: Value, wraps: bool = False) -> tuple[int, Value]:
    axis = axis_of(dim, x.rank)
    if index.rank > 1:
        raise TorchIndexError(f"the index must be a vector, but has {index.rank} axes")
    return axis, _with_axis(positions(index, _with_axis(x).shape[axis], TorchIndexError, wraps))


@method()
@lowered
def index_select(input: Value, dim: int, index: Value) -> Any:
    axis, index = _vector_index(input, dim, index)
    taken = op.Gather(_with_axis(input), index, axis=axis)
    return taken if input.rank else shaped_like(input, taken)


@method()
@lowered
def take(input: Value, index: Value) -> Any:
    items = op.Reshape(input, [-1])
    return op.Gather(items, positions(index, items.shape[0], TorchIndexError, wraps=True))


@method()
@lowered
def gather(input: Value, dim: int, index: Value, *, sparse_grad: bool = False) -> Value:
    x, axis = _with_axis(input), axis_of(dim, input.rank)
    if 0 in index.shape:
        return fit(0, index.shape, input.dtype)
    places = _with_axis(positions(index, x.shape[axis], TorchError))
    return shaped_like(index, op.GatherElements(x, places, axis=axis))


@method()
@lowered
def take_along_dim(input: Value, indices: Value, dim: int | None = None) -> Any:
    if dim is None:
        input, indices, dim = op.Reshape(input, [-1]), op.Reshape(indices, [-1]), 0
    guards.same(indices.rank, input.rank, "the rank of the indices")
    axis = axis_of(dim, input.rank)
    common = guards.broadcast_shapes(*(with_size(x.shape, axis, 1) for x in (input, indices)))
    x, places = (fit(x, with_size(common, axis, x.shape[axis]), x.dtype) for x in (input, indices))
    return op.GatherElements(x, positions(places, x.shape[axis], TorchError, True), axis=axis)


def _scatter(input: Value, dim: int, index: Value, source: Any, reduction: str) -> Value:
    """``source`` is a number, or a tensor of which the corner that ``index`` covers is used."""
    x, axis = _with_axis(input), axis_of(dim, input.rank)
    if 0 in index.shape:
        return input
    places = _with_axis(positions(index, x.shape[axis], TorchError))
    if not isinstance(source, Value):
        updates = fit(source, places.shape, x.dtype)
    else:
        require_dtype(source, x)
        updates = _with_axis(source)
        guards.same(updates.rank, places.rank, "the rank of the source")
        if updates.shape != places.shape:
            updates = op.Slice(updates, [0] * places.rank, list(places.shape))
    return shaped_like(
        input, op.ScatterElements(x, places, updates, axis=axis, reduction=reduction)
    )


@also_writing
@lowered
def scatter(
    input: Value, dim: int, index: Value, src: Any = None, *, value: Any = None, reduce: Any = None
) -> Value:
    reductions = {None: "none", "add": "add", "multiply": "mul"}
    if reduce not in reductions:
        raise TorchError(f"scatter's reduce must be 'add' or 'multiply', not {reduce!r}")
    return _scatter(input, dim, index, value if src is None else src, reductions[reduce])


@also_writing
@lowered
def scatter_add(input: Value, dim: int, index: Value, src: Value) -> Value:
    return _scatter(input, dim, index, src, "add")


@also_writing
@lowered
def scatter_reduce(
    input: Value, dim: int, index: Value, src: Value, reduce: str, *, include_self: bool = True
) -> Any:
    if reduce not in _REDUCTIONS:
        raise TorchError(f"reduce must be one of {', '.join(_REDUCTIONS)}, not {reduce!r}")
    if not include_self:
        # Any one of a place's own updates is neutral to their maximum and their minimum.
        neutral = src if reduce in ("amax", "amin") else int(reduce == "prod")
        input = _scatter(input, dim, index, neutral, "none")
    result = _scatter(input, dim, index, src, _REDUCTIONS[reduce])
    if reduce != "mean":
        return result
    counts = _scatter(fit(int(include_self), input.shape, INT64), dim, index, 1, "add")
    counts = cast(op.Max(counts, 1), input.dtype)
    return (result if is_float(input.dtype) else result - result % counts) / counts


def _scatter_slices(input: Value, dim: int, index: Value, source: Any, reduction: str) -> Value:
    """Scatter whole slices of an axis. A ``source`` that is a number fills them."""
    is_fill = reduction == "fill"
    axis, index = _vector_index(input, dim, index, wraps=is_fill)
    x = _with_axis(input)
    shape = with_size(x.shape, axis, index.shape[0])
    if not is_fill:
        require_dtype(source, x)
    updates = fit(source, shape, x.dtype) if is_fill else _with_axis(source)
    reduction = "none" if is_fill else reduction
    if axis == 0:
        result = op.ScatterND(x, op.Unsqueeze(index, [1]), updates, reduction=reduction)
    else:
        places = fit(op.Reshape(index, with_size((1,) * x.rank, axis, -1)), shape, INT64)
        result = op.ScatterElements(x, places, updates, axis=axis, reduction=reduction)
    return shaped_like(input, result)


@also_writing
@lowered
def index_add(input: Value, dim: int, index: Value, source: Value, *, alpha: Any = 1) -> Value:
    if as_dim(alpha) != 1:
        source = source * scalar(alpha, source.dtype)
    return _scatter_slices(input, dim, index, source, "add")


@also_writing
def index_reduce(
    input: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
) -> Any:
    if reduce == "sum" or index.ndim > 1:
        raise TorchError("index_reduce needs a vector of indices, and leaves sums to index_add")
    shape = with_size((1,) * max(input.ndim, 1), axis_of(dim, input.ndim), -1)
    places = index.reshape(shape).expand_as(source) if source.ndim else index.reshape(())
    return scatter_reduce(input, dim, places, source, reduce, include_self=include_self)


@also_writing
@lowered
def put(input: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    require_dtype(source, input)
    items = flat(input)
    places = positions(flat(index), items.shape[0], TorchIndexError, wraps=True)
    reduction = "add" if accumulate else "none"
    return shaped_like(input, op.ScatterElements(items, places, flat(source), reduction=reduction))


@also_writing
@lowered
def index_copy(input: Value, dim: int, index: Value, source: Value) -> Value:
    return _scatter_slices(input, dim, index, source, "none")


@also_writing
@lowered
def index_fill(input: Value, dim: int, index: Value, value: Any) -> Value:
    return _scatter_slices(input, dim, index, value, "fill")
