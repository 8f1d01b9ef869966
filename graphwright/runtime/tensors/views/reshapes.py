"""Views that give the same items another shape or dtype, and the copies that stand in for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from graphwright.ir import Value, dims, op
from graphwright.ir.dims import Dim
from graphwright.ir.types import DType, Shape
from graphwright.runtime.tensors.basics.copies import clone, contiguous, contiguous_format, detach
from graphwright.runtime.tensors.core import dtypes, tracing
from graphwright.runtime.tensors.core.aliasing import copy_of
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.lowering import axis_of
from graphwright.runtime.tensors.core.numbers import as_dim, integers
from graphwright.runtime.tensors.core.tensor import Step, Tensor, method
from graphwright.runtime.tensors.views.making import layout_dim, listed, make_view, shaped_like

__all__ = ["flatten", "ravel", "reshape", "unflatten"]


def _completed(sizes: Sequence[Any], count: Dim) -> list[Any]:
    """``sizes`` with -1 worked out and checked to hold ``count`` items, if all are known."""
    if not all(isinstance(size, int) for size in (*sizes, count)):
        return list(sizes)
    rest: Any = dims.product(size for size in sizes if size != -1)
    shape = [count // rest if size == -1 and rest else size for size in sizes]
    if sizes.count(-1) > 1 or any(size < 0 for size in shape) or dims.product(shape) != count:
        raise TorchError(f"the shape {list(sizes)} is invalid for {count} items")
    return shape


def _restrided(old: Layout, shape: Shape) -> Layout | None:
    """The items of ``old`` in their order with another shape, if strides can say that.

    The old axes fall into runs that are each evenly spaced, and no new axis may span two runs.
    """
    if 0 in old.shape or not old.shape:
        strides = old.strides if shape == old.shape else Layout.dense(shape).strides
        return Layout(shape, strides, old.offset)
    found: list[Dim] = []
    pending = list(shape)
    spacing = old.strides[-1]
    run: Dim = 1
    for axis in reversed(range(len(old.shape))):
        run *= old.shape[axis]
        if axis and (old.shape[axis - 1] == 1 or old.strides[axis - 1] == run * spacing):
            continue
        covered: Dim = 1
        while pending and (covered != run or pending[-1] == 1 or axis == 0):
            found.append(covered * spacing)
            covered *= pending.pop()
        if axis and covered != run:
            return None
        spacing, run = old.strides[axis - 1], 1
    return Layout(shape, tuple(reversed(found)), old.offset)


def _reshaped(x: Tensor, sizes: Sequence[Any], may_copy: bool) -> Tensor:
    sizes = _completed(sizes, dims.product(x.dims))
    old = Layout(x.dims, x.layout_.strides, x.layout_.offset)
    if tracing.active() is None:
        if (layout := _restrided(old, tuple(sizes))) is not None:
            return Tensor.on(x._storage, layout)
        if may_copy:
            return _reshaped(clone(x, memory_format=contiguous_format), sizes, False)
        raise TorchError(
            f"a tensor of shape {list(old.shape)} and strides {old.strides} has no view of shape "
            f"{sizes}: use reshape"
        )

    def replay(value: Value) -> Value:
        unchanged = value.shape == tuple(map(layout_dim, sizes))
        return value if unchanged else op.Reshape(value, integers(sizes))

    def restride(shape: Shape) -> Layout:
        # torch's strides may differ from ours after arithmetic, so a traced view is never refused.
        return _restrided(old, shape) or Layout(shape, Layout.dense(shape).strides, dims.fresh())

    result = make_view(x, restride, Step(replay, shaped_like))
    if may_copy and _restrided(old, result.dims) is None:
        return copy_of(x, Tensor.from_value(result.value), can_view)
    return result


def can_view(old: Layout, shape: Shape) -> bool:
    return _restrided(old, shape) is not None


@method()
def view(self: Tensor, *sizes: Any, size: Any = None, dtype: Any = None) -> Tensor:
    if sizes and isinstance(sizes[0], dtypes.dtype):
        dtype = sizes[0]
    if dtype is not None:
        return _reinterpreted(self, dtypes.numpy_dtype(dtype))
    return _reshaped(self, listed(sizes, size), may_copy=False)


@method()
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    return _reshaped(input, listed(sizes, shape), may_copy=True)


@method()
def view_as(self: Tensor, other: Tensor) -> Tensor:
    return view(self, other.shape)


@method()
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    return reshape(self, other.shape)


@method()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    first, last = axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim)
    if first > last:
        raise TorchError("flatten's start_dim cannot come after its end_dim")
    if first == last and input.ndim:
        return input
    shape = input.dims
    return reshape(input, *shape[:first], dims.product(shape[first : last + 1]), *shape[last + 1 :])


@method()
def ravel(input: Tensor) -> Tensor:
    return view(contiguous(input), -1)


@method()
def unflatten(input: Tensor, dim: int, sizes: Sequence[Any]) -> Tensor:
    axis, shape = axis_of(dim, input.ndim), input.dims
    if not sizes or not shape:
        raise TorchError("unflatten needs an axis, and at least one size for it")
    parts = _completed(listed(sizes), shape[axis])
    given = [part for part in parts if as_dim(part) != -1]
    if len(given) == len(parts) - 1:
        missing = input.shape[axis] // math.prod(given)
        parts = [missing if as_dim(part) == -1 else part for part in parts]
    return view(input, *shape[:axis], *parts, *shape[axis + 1 :])


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """The same bits as items of ``dtype``. The last axis takes up a change of width."""
    if dtype == x.numpy_dtype:
        return detach(x)
    layout: Any = x.layout_
    old, new = x.numpy_dtype.itemsize, dtype.itemsize
    if tracing.active() is not None:
        if old != new:
            raise unsupported("a view as a dtype of another width cannot be traced")
        step = Step(
            lambda value: op.BitCast(value, to=dtype),
            lambda base, value: op.BitCast(value, to=base.dtype),
        )
        return make_view(x, layout, step)
    if old != new:
        counts = (*layout.shape[-1:], *layout.strides[:-1], layout.offset)
        if layout.strides[-1:] != (1,) or any(count * old % new for count in counts):
            raise TorchError(f"the rows of this tensor are not whole runs of {dtype} items")
        length, *strides, offset = (count * old // new for count in counts)
        layout = Layout((*layout.shape[:-1], length), (*strides, 1), offset)
    memory: Any = x._storage
    return Tensor.on(memory[: memory.nbytes // new * new // old].view(dtype), layout)
