"""Tensor lists and TensorFlow 1's tensor arrays, both held as one tensor with a row for each item.

An array's items go with its *flow*, which each write passes on to the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops.operands import int64
from graphwright.frontends.common.tf_ops.reductions import reduce_all
from graphwright.frontends.tensorflow import registry
from graphwright.frontends.tensorflow.registry import Opaque
from graphwright.frontends.tensorflow.tensors import Sizes
from graphwright.ir import Dim, Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.control import branch
from graphwright.ir.ops.positions import as_dim, as_scalar
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT32, INT64, DType

converter = partial(registry.converter, tensors_only=False)


@dataclass(frozen=True)
class TensorList:
    """Until the shape of its items is known, ``items`` is a vector that only tells the length.

    An item that was never written is zeros. An array that ``grows`` may be written past its end.
    """

    items: Value
    has_shape: bool = True
    grows: bool = False
    description = "a tensor list"

    @property
    def length(self) -> Dim:
        return self.items.shape[0]

    def shaped(self, shape: Sequence[Dim] | None) -> TensorList:
        """This list, whose items have ``shape`` if they had none."""
        if self.has_shape or shape is None:
            return self
        return replace(self, items=self._blank(shape), has_shape=True)

    def _blank(self, shape: Sequence[Dim]) -> Value:
        return op.ConstantOfShape([self.length, *shape], value=self.items.dtype.type(0))

    def stacked(self, shape: Sequence[Dim] | None = None) -> Value:
        if not (whole := self.shaped(shape)).has_shape:
            raise UnsupportedError("the list is read before the shape of its items is known")
        return whole.items

    def ready_for(self, shape: Sequence[Dim]) -> Value:
        """The items, which take on ``shape`` if they hold nothing yet, and must else have it."""
        items = self.shaped(shape).items
        if list(items.shape[1:]) == list(shape):
            return items
        is_empty = as_value(dims.product(items.shape)) <= 0

        def checked() -> list[Value]:
            fits = reduce_all(op.Equal(op.Shape(items, start=1), list(shape)), [0])
            op.Check(fits, message="the items of a tensor list must all have one shape")
            return [op.Reshape(items, [self.length, *shape])]

        return branch(is_empty, lambda: [self._blank(shape)], checked)[0]

    def holding(self, items: Value) -> TensorList:
        return replace(self, items=items, has_shape=True)

    def written(self, indices: Value, rows: Value, grows: bool = False) -> TensorList:
        items, indices = self.ready_for(rows.shape[1:]), int64(indices)
        if grows or self.grows:
            last = op.ReduceMax(op.Concat([-1], indices, axis=0), keepdims=False)
            items = _lengthened(items, as_dim(op.Max(last + 1, as_value(self.length))))
        return self.holding(op.ScatterND(items, op.Unsqueeze(indices, [1]), rows))


def _lengthened(items: Value, length: Dim) -> Value:
    extra = op.Unsqueeze(op.Sub(as_value(length), as_value(items.shape[0])), [0])
    blank = op.Concat(extra, op.Shape(items, start=1), axis=0)
    longer = op.Concat(items, op.ConstantOfShape(blank, value=items.dtype.type(0)), axis=0)
    return op.Reshape(longer, [length, *items.shape[1:]])


def _known(shape: Value) -> list[Dim] | None:
    """An ``element_shape`` operand, if it leaves nothing open."""
    sizes = shape.dims if shape.rank == 1 else None
    return sizes if sizes is not None and all(dims.at_least(n, 0) for n in sizes) else None


def _new(length: Dim, dtype: DType, shape: Sequence[Dim] | None) -> TensorList:
    return TensorList(op.ConstantOfShape([length], value=dtype.type(0)), False).shaped(shape)


def _fixed(sizes: Sizes) -> list[int] | None:
    known = [size for size in sizes or () if size is not None]
    return known if sizes is not None and len(known) == len(sizes) else None


def _wide(index: Value) -> Value:
    """A loop's counter was int64 to begin with."""
    node = index.made_by("Cast")
    return node.inputs[0] if node and node.inputs[0].dtype == INT64 else int64(index)


def _row(x: Value) -> Value:
    return op.Unsqueeze(x, [0])


def _joined(items: Value) -> list[Value]:
    count, rows, *rest = items.shape
    return [op.Reshape(items, [count * rows, *rest]), op.Expand(as_value(rows), [count])]


@converter("TensorListReserve")
def reserve(shape: Value, length: Value, *, element_dtype: DType) -> TensorList:
    return _new(as_dim(int64(as_scalar(length))), element_dtype, _known(shape))


@converter("EmptyTensorList")
def empty(shape: Value, _: Value, *, element_dtype: DType) -> TensorList:
    return _new(0, element_dtype, _known(shape))


@converter("TensorListFromTensor")
def from_tensor(x: Value, _: Value) -> TensorList:
    return TensorList(x)


@converter("TensorListStack")
def stack(items: TensorList, shape: Value) -> Value:
    return items.stacked(_known(shape))


@converter("TensorListGetItem", "TensorListGather")
def get_item(items: TensorList, index: Value, shape: Value) -> Value:
    return op.Gather(items.stacked(_known(shape)), _wide(index))


@converter("TensorListSetItem")
def set_item(
    items: TensorList, index: Value, x: Value, *, resize_if_index_out_of_bounds: bool = False
) -> TensorList:
    return items.written(op.Reshape(index, [1]), _row(x), resize_if_index_out_of_bounds)


@converter("TensorListScatterIntoExistingList")
def scatter_into(items: TensorList, rows: Value, indices: Value) -> TensorList:
    return items.written(indices, rows, grows=True)


@converter("TensorListScatter", "TensorListScatterV2")
def scatter(rows: Value, indices: Value, _: Value, length: Value | None = None) -> TensorList:
    count = 0 if length is None else as_dim(op.Max(int64(length), 0))
    return scatter_into(_new(count, rows.dtype, None), rows, indices)


@converter("TensorListPushBack")
def push_back(items: TensorList, x: Value) -> TensorList:
    return items.holding(op.Concat(items.ready_for(x.shape), _row(x), axis=0))


@converter("TensorListPopBack")
def pop_back(items: TensorList, shape: Value) -> list[Any]:
    rows = items.stacked(_known(shape))
    return [items.holding(op.Slice(rows, [0], [-1], [0])), op.Gather(rows, -1)]


@converter("TensorListLength")
def list_length(items: TensorList) -> Value:
    return cast(as_value(items.length, INT64), INT32)


@converter("TensorListElementShape")
def element_shape(items: TensorList, *, shape_type: DType) -> Value:
    return cast(op.Shape(items.stacked(), start=1), shape_type)


@converter("TensorListResize")
def resize(items: TensorList, size: Value) -> TensorList:
    length = as_dim(int64(size))
    kept = op.Slice(items.items, [0], [length], [0])
    return replace(items, items=_lengthened(kept, length))


@converter("TensorListConcatV2")
def concat(items: TensorList, shape: Value, _: Value) -> list[Value]:
    return _joined(items.stacked(_known(shape)))


@converter("TensorArrayV3")
def array(
    size: Value, *, dtype: DType, element_shape: Sizes = None, dynamic_size: bool = False
) -> list[Any]:
    items = _new(as_dim(int64(size)), dtype, _fixed(element_shape))
    return [Opaque("the handle of a tensor array"), replace(items, grows=dynamic_size)]


@converter("TensorArrayWriteV3")
def array_write(_: Opaque, index: Value, x: Value, flow: TensorList) -> TensorList:
    return set_item(flow, index, x)


@converter("TensorArrayScatterV3")
def array_scatter(_: Opaque, indices: Value, rows: Value, flow: TensorList) -> TensorList:
    if _counts_to(indices, flow.length) and rows.shape[0] == flow.length:
        return flow.holding(rows)
    return flow.written(indices, rows)


@converter("TensorArrayReadV3", "TensorArrayGatherV3")
def array_read(_: Opaque, index: Value, flow: TensorList) -> Value:
    items = flow.stacked()
    return items if _counts_to(index, flow.length) else op.Gather(items, _wide(index))


@converter("TensorArraySizeV3")
def array_size(_: Opaque, flow: TensorList) -> Value:
    return list_length(flow)


@converter("TensorArrayConcatV3")
def array_concat(_: Opaque, flow: TensorList) -> list[Value]:
    return _joined(flow.stacked())


def _counts_to(indices: Value, length: Dim) -> bool:
    """Whether ``indices`` are all those of a list in order, as in stacking and unstacking."""
    node = indices.made_by("Range")
    return node is not None and [x.dims for x in node.inputs] == [[0], [length], [1]]
