"""Sequences, which are lists of tensors, and optionals, which are a value or None."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import with_size
from graphwright.ir.registry import primitive
from graphwright.ir.types import (
    BOOL,
    FLOAT32,
    INT64,
    Array,
    DType,
    OptionalType,
    SequenceType,
    Shape,
    TensorType,
    Type,
    join,
    map_dims,
)


def _taken_out(type_: Type) -> Type:
    """The type of one read. Items may differ in a fresh size, so each read gets its own."""
    return map_dims(type_, lambda n: dims.fresh() if dims.depends_on_data(n) else n)


def _sequence(value: Value) -> SequenceType:
    if not isinstance(value.type, SequenceType):
        raise ShapeError(f"a sequence is needed, not {value.type}")
    return value.type


def _holding(item: Value | None) -> Type:
    if item is None or not isinstance(item.type, TensorType):
        raise ShapeError("the items of a sequence must be tensors")
    return SequenceType(item.type)


def index_of(position: int, length: int, *, between: bool = False) -> int:
    """``position`` counted from the front. A place ``between`` items may be the end."""
    if not -length <= position < length + between:
        raise ValueError(f"position {position} is out of range for a sequence of {length}")
    return position + length if position < 0 else position


@primitive("SequenceEmpty", types=lambda dtype: [SequenceType(TensorType(dtype, None), empty=True)])
def sequence_empty(*, dtype: DType = FLOAT32) -> list[Array]:
    return []


@primitive(
    "SequenceConstruct", types=lambda *items: [reduce(join, map(_holding, items))], exact=True
)
def sequence_construct(first: Array, *others: Array) -> list[Array]:
    return [first, *others]


@primitive(
    "SequenceInsert", types=lambda items, x, _: [join(_sequence(items), _holding(x))], exact=True
)
def sequence_insert(items: list[Array], x: Array, position: Array | None = None) -> list[Array]:
    index = len(items) if position is None else index_of(position.item(), len(items), between=True)
    return [*items[:index], x, *items[index:]]


@primitive("SequenceErase", types=lambda items, _: [_sequence(items)])
def sequence_erase(items: list[Array], position: Array | None = None) -> list[Array]:
    index = index_of(-1 if position is None else position.item(), len(items))
    return items[:index] + items[index + 1 :]


@primitive("SequenceAt", types=lambda items, _: [_taken_out(_sequence(items).element)])
def sequence_at(items: list[Array], position: Array) -> Array:
    return items[index_of(position.item(), len(items))]


def _length_shape(items: Value) -> Shape:
    _sequence(items)
    return ()


@primitive("SequenceLength", shape=_length_shape, dtype=INT64)
def sequence_length(items: list[Array]) -> int:
    return len(items)


def _split_types(x: Value, split: Value | None, *, axis: int, keepdims: bool) -> list[Type]:
    if not x.has_rank:
        return [_holding(x)]
    sizes = [dims.fresh()] if split is not None else [1] * keepdims
    return [SequenceType(TensorType(x.dtype, with_size(x.shape, axis, *sizes)))]


def chunk_sizes(total: int, size: int) -> list[int]:
    """Parts of ``size``, and a shorter last one for what is left of ``total``."""
    if size <= 0:
        raise ValueError(f"the size of the parts must be positive, not {size}")
    return [min(size, total - start) for start in range(0, total, size)]


@primitive("SplitToSequence", types=_split_types, exact=True)
def split_to_sequence(
    x: Array, split: Array | None = None, *, axis: int = 0, keepdims: bool = True
) -> list[Array]:
    """``split`` is one size for every part, or a size for each. Without it, they are 1."""
    total = x.shape[axis]
    if split is None:
        rows = np.split(x, total, axis) if total else []
        return rows if keepdims else [row.squeeze(axis) for row in rows]
    sizes = split.tolist() if split.ndim else chunk_sizes(total, split.item())
    if sum(sizes) != total or any(size < 0 for size in sizes):
        raise ValueError(f"{total} items cannot be split into {sizes}")
    return np.split(x, np.cumsum(sizes)[:-1], axis) if sizes else []


def _joined_shape(items: Value, *, axis: int, new_axis: bool) -> Shape:
    shape = Value(_taken_out(_sequence(items).element)).shape
    if not new_axis:
        return with_size(shape, axis, dims.fresh())
    axis = guards.axis_index(axis, len(shape) + 1)
    return (*shape[:axis], dims.fresh(), *shape[axis:])


@primitive("ConcatFromSequence", shape=_joined_shape)
def concat_from_sequence(items: list[Array], *, axis: int, new_axis: bool = False) -> Array:
    return np.stack(items, axis) if new_axis else np.concatenate(items, axis)


def _optional_types(x: Value | None, *, type: Type | None) -> list[Type]:
    element = type if x is None else x.type
    if element is None or isinstance(element, OptionalType):
        raise ShapeError("a tensor or a sequence is needed, or the type of one")
    return [OptionalType(element)]


@primitive("Optional", types=_optional_types, exact=True)
def optional(x: Any = None, *, type: Type | None = None) -> Any:
    return x


@primitive("OptionalHasElement", shape=lambda _: (), dtype=BOOL, exact=True)
def optional_has_element(x: Any) -> bool:
    return x is not None


def _element_types(x: Value) -> list[Type]:
    return [_taken_out(x.type.element) if isinstance(x.type, OptionalType) else x.type]


@primitive("OptionalGetElement", types=_element_types, exact=True)
def optional_get_element(x: Any) -> Any:
    if x is None:
        raise ValueError("the optional is empty")
    return x
