"""Extremes, sorting, and distinct items. Of equal items, the first one wins."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import is_float
from graphwright.runtime.tensors.core.errors import TorchIndexError
from graphwright.runtime.tensors.core.lowering import flat
from graphwright.runtime.tensors.core.numbers import integers
from graphwright.runtime.tensors.core.squeezed import axiswise
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.pointwise.arithmetic import maximum, minimum
from graphwright.runtime.tensors.pointwise.support import numeric, ordered_like, refuse_bool
from graphwright.runtime.tensors.reductions.support import (
    along_axes,
    axes_of,
    on_axis,
    one_axis,
    reduce,
    reduction,
)

__all__ = [
    "amax", "amin", "aminmax", "argmax", "argmin", "argsort", "kthvalue", "max",
    "median", "min", "sort", "topk", "unique",
]  # fmt: skip


class Found(NamedTuple):
    values: Any
    indices: Any


class Extremes(NamedTuple):
    min: Any
    max: Any


def _extreme(function: Callable[..., Value], x: Value, dim: Any, keepdim: bool) -> Value:
    if any(x.shape[axis] == 0 for axis in axes_of(dim, x.rank)):
        raise TorchIndexError("an empty dimension has no largest or smallest item")
    return reduce(function, x, dim, keepdim)


@reduction
def amax(input: Value, dim: Any = (), keepdim: bool = False) -> Value:
    return _extreme(op.ReduceMax, input, dim, keepdim)


@reduction
def amin(input: Value, dim: Any = (), keepdim: bool = False) -> Value:
    return _extreme(op.ReduceMin, input, dim, keepdim)


@method()
def aminmax(input: Tensor, **keywords: Any) -> Extremes:
    return Extremes(amin(input, **keywords), amax(input, **keywords))


def _search(function: Callable[..., Value], x: Value, dim: Any, keepdim: bool) -> Value:
    if dim is not None:
        return on_axis(lambda x, axis: function(x, axis=axis, keepdims=bool(keepdim)), x, dim)
    place = function(flat(x), axis=0, keepdims=False)
    return op.Reshape(place, [1] * x.rank) if keepdim else place


@method()
@axiswise
@along_axes
def argmax(input: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _search(op.ArgMax, refuse_bool(input, "argmax"), dim, keepdim)


@method()
@axiswise
@along_axes
def argmin(input: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _search(op.ArgMin, refuse_bool(input, "argmin"), dim, keepdim)


def _max_or_min(name: str, pairwise: Callable[..., Any]) -> Callable[..., Any]:
    """torch's three forms: of everything, along an axis, and of two tensors."""

    def along(input: Value, dim: int | None = None, keepdim: bool = False) -> Any:
        values = _extreme(getattr(op, f"Reduce{name}"), input, dim, keepdim)
        if dim is None:
            return values
        return Found(values, _search(getattr(op, f"Arg{name}"), numeric(input), dim, keepdim))

    along.__name__ = name.lower()
    single = along_axes(along)

    def call(input: Tensor, *arguments: Any, **keywords: Any) -> Any:
        is_pair = "other" in keywords or (arguments and isinstance(arguments[0], Tensor))
        return (pairwise if is_pair else single)(input, *arguments, **keywords)

    return method(name.lower())(call)


max = _max_or_min("Max", maximum)
min = _max_or_min("Min", minimum)


def _top(x: Value, count: Any, dim: int, largest: bool) -> Found:
    def along(x: Value, axis: int) -> Found:
        wanted = integers([x.shape[axis] if count is None else count])
        values, indices = op.TopK(numeric(x), wanted, axis=axis, largest=bool(largest))
        return Found(cast(values, x.dtype), indices)

    return on_axis(along, x, dim)


@reduction
def topk(input: Value, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Found:
    return _top(input, k, dim, largest)


@along_axes
def _sorted(input: Value, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Found:
    return _top(input, None, dim, descending)


@method()
def sort(input: Tensor, *arguments: Any, **keywords: Any) -> Found:
    """Always stable."""
    return Found(*(ordered_like(y, [input]) for y in _sorted(input, *arguments, **keywords)))


@method()
def argsort(input: Tensor, *arguments: Any, **keywords: Any) -> Any:
    return sort(input, *arguments, **keywords).indices


@method()
def kthvalue(input: Tensor, k: Any, dim: int = -1, keepdim: bool = False) -> Found:
    if not input.ndim:
        return topk(input, k, dim)
    found = (y.narrow(dim, k - 1, 1) for y in topk(input, k, dim, largest=False))
    return Found(*((y if keepdim else y.squeeze(dim)).contiguous() for y in found))


@method()
def median(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle items, or NaN if there is one."""
    if dim is None:
        return median(input.flatten(), 0).values
    middle = kthvalue(input, (input.shape[dim] + 1) // 2 if input.ndim else 1, dim, keepdim)
    peak = max(input, dim, keepdim)
    return Found(*(a.where(peak.values.isnan(), b) for a, b in zip(peak, middle)))


@reduction
def unique(
    input: Value,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Always sorted, as torch's is on the CPU."""
    axis = None if dim is None or not input.rank else one_axis(dim, input.rank)
    distinct = op.UniqueBySorting if is_float(input.dtype) else op.Unique
    values, _, inverse, counts = distinct(input, axis=axis)
    if axis is None and input.rank != 1:
        inverse = op.Reshape(inverse, list(input.shape))
    extras = [inverse] * return_inverse + [counts] * return_counts
    return (values, *extras) if extras else values
