"""Views that may visit the storage in any order: windows, diagonals and bare strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.ir import Value, dims, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.rules import with_size
from graphwright.ir.types import INT64
from graphwright.runtime.tensors.basics.conversions import whole
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.lowering import axis_of
from graphwright.runtime.tensors.core.numbers import number, scalar
from graphwright.runtime.tensors.core.tensor import Step, Tensor, method
from graphwright.runtime.tensors.views.axes import movedim, unsqueeze
from graphwright.runtime.tensors.views.making import also_in_place, layout_dim, listed, make_view
from graphwright.runtime.tensors.views.parts import sliced

__all__ = ["as_strided", "diagonal"]


def _places(sizes: Sequence[Any], strides: Sequence[Any], offset: Any) -> Value:
    """The position of each item of a strided array."""
    places = scalar(offset, INT64)
    for size, stride in zip(sizes, strides):
        steps = op.Range(0, scalar(size, INT64), 1) * scalar(stride, INT64)
        places = op.Unsqueeze(places, [places.rank]) + steps
    return places


@method()
def unfold(self: Tensor, dimension: int, size: Any, step: Any) -> Tensor:
    axis, size, step = axis_of(dimension, self.ndim), whole(size), whole(step)
    old, length = self.layout_, self.dims[axis] if self.ndim else 1
    width, hop = layout_dim(size), layout_dim(step)
    if dims.at_least(width, length + 1) or dims.at_least(-1, width) or dims.at_least(0, hop):
        raise TorchError(f"an axis of size {length} has no windows of {size} with a step of {step}")
    if self.ndim == 0:
        return sliced(unsqueeze(self, 0), 0, 0, size)

    def replay(x: Value) -> Value:
        count = (number(x.shape[axis]) - size) // step + 1
        windows = op.Gather(x, _places([count, size], [step, 1], 0), axis=axis)
        return move_axis(windows, axis + 1, -1)

    shape = (*with_size(old.shape, axis, (length - width) // hop + 1), width)
    strides = (*with_size(old.strides, axis, old.strides[axis] * hop), old.strides[axis])
    return make_view(self, Layout(shape, strides, old.offset), Step(replay))


@method()
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    if axis_of(dim1, input.ndim) == axis_of(dim2, input.ndim):
        raise TorchError("a diagonal needs two different axes")
    matrices = movedim(input, (dim1, dim2), (-2, -1))
    old, row, column = matrices.layout_, max(-offset, 0), max(offset, 0)

    def length(shape: Any) -> Any:
        return dims.maximum(dims.minimum(shape[-2] - row, shape[-1] - column), 0)

    def replay(x: Value) -> Value:
        *batch, rows, columns = x.shape
        places = _places([length(x.shape)], [columns + 1], row * columns + column)
        return op.Gather(op.Reshape(x, [*batch, rows * columns]), places, axis=-1)

    *outer, down, right = old.strides
    start = old.offset + (row * down + column * right if length(old.shape) != 0 else 0)
    layout = Layout((*old.shape[:-2], length(old.shape)), (*outer, down + right), start)
    return make_view(matrices, layout, Step(replay))


@also_in_place
def as_strided(input: Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Tensor:
    sizes, strides = listed(size), listed(stride)
    offset = whole(input.layout_.offset if storage_offset is None else storage_offset)
    if len(sizes) != len(strides):
        raise TorchError("as_strided needs as many strides as sizes")
    if any(isinstance(n, int) and n < 0 for n in (*sizes, *strides, offset)):
        raise TorchError("as_strided takes no negative size, stride or offset")
    layout = Layout(
        tuple(map(layout_dim, sizes)), tuple(map(layout_dim, strides)), layout_dim(offset)
    )
    storage = input._storage
    count = (
        dims.product(storage.value.shape)
        if isinstance(storage, tracing.TracedStorage)
        else storage.size
    )
    last = layout.offset + sum((n - 1) * step for n, step in zip(layout.shape, layout.strides))
    if 0 not in layout.shape and dims.at_least(last, count):
        raise TorchError(f"as_strided reaches item {last} of a storage that has {count}")
    if not isinstance(storage, tracing.TracedStorage):
        if not all(isinstance(n, int) for n in (*sizes, *strides, offset)):
            raise unsupported("as_strided on a weight cannot be traced with symbolic sizes")
        return Tensor.on(storage, layout)
    if storage.stored or storage.value.dtype != input.numpy_dtype:
        raise unsupported("as_strided on a view of a weight, or as another dtype, cannot be traced")

    def replay(x: Value) -> Value:
        memory = x if storage.order is None else op.Transpose(x, perm=storage.order)
        return op.Gather(op.Reshape(memory, [-1]), _places(sizes, strides, offset))

    return make_view(Tensor.on(storage, Layout.dense(storage.value.shape)), layout, Step(replay))
