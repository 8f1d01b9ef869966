"""Passing Python values through an If or a Loop.

The values that a variable can have share a form. The form takes each of them apart into IR values,
and builds one Python value from the node's results.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphwright.frontends.torch.tracer import lists
from graphwright.frontends.torch.tracer.state import UNBOUND
from graphwright.ir import Value, dims, op
from graphwright.ir.types import BOOL, FLOAT64, INT64, DType, Shape
from graphwright.runtime.tensors.core.dtypes import category
from graphwright.runtime.tensors.core.numbers import Symbolic, number, scalar
from graphwright.runtime.tensors.core.tensor import Size, Tensor

UNUSED: Any = object()
"""Stands for a value on a path where nothing reads it."""


class Mismatch(Exception):
    """The values have no common form."""


class Form:
    def take(self, item: Any) -> list[Value]:
        raise NotImplementedError

    def build(self, values: Iterator[Value]) -> Any:
        raise NotImplementedError


@dataclass
class _Same(Form):
    item: Any = field(compare=False)

    def take(self, item: Any) -> list[Value]:
        return []

    def build(self, values: Iterator[Value]) -> Any:
        return self.item


@dataclass
class _Number(Form):
    dtype: DType

    def take(self, item: Any) -> list[Value]:
        return [scalar(0 if item is UNUSED else item, self.dtype)]

    def build(self, values: Iterator[Value]) -> Any:
        return number(next(values))


@dataclass
class _Tensor(Form):
    """A number among tensors, such as the 0 that starts a sum, fills one of their shape."""

    dtype: DType
    shape: Shape = field(compare=False)
    sources: Sequence[Any] = field(compare=False)

    def take(self, item: Any) -> list[Value]:
        if isinstance(item, Tensor):
            return [item.value]
        shape = [1 if dims.depends_on_data(size) else size for size in self.shape]
        return [op.Expand(scalar(0 if item is UNUSED else item, self.dtype), shape)]

    def build(self, values: Iterator[Value]) -> Any:
        tensor = Tensor.from_value(next(values))
        lists.may_share(tensor, self.sources)
        return tensor


@dataclass
class _OpenList(Form):
    dtype: DType
    sources: Sequence[Any] = field(compare=False)

    def take(self, item: Any) -> list[Value]:
        return [lists.sequence([] if item is UNUSED else item, self.dtype)]

    def build(self, values: Iterator[Value]) -> Any:
        stretch = lists.Stretch.of(next(values))
        lists.may_share(stretch, self.sources)
        return [stretch]


@dataclass
class _Container(Form):
    kind: type[Any]
    parts: dict[Any, Form]

    def take(self, item: Any) -> list[Value]:
        parts = self.parts.items()
        return [x for key, part in parts for x in part.take(item if item is UNUSED else item[key])]

    def build(self, values: Iterator[Value]) -> Any:
        items = {key: part.build(values) for key, part in self.parts.items()}
        make: Any = getattr(self.kind, "_make", self.kind)
        return make(items if issubclass(self.kind, dict) else items.values())


def form_of(options: Sequence[Any]) -> Form:
    """The form that holds each of ``options``. Raises ``Mismatch`` if there is none."""
    used = [option for option in options if option is not UNUSED]
    if not used or (all(_is_same(used[0], x) for x in used) and (used[1:] or _is_plain(used[0]))):
        return _Same(used[0] if used else UNUSED)
    if all(_number_dtype(option) is not None for option in used):
        return _Number(max(map(_number_dtype, used), key=category))
    if tensors := [option for option in used if isinstance(option, Tensor)]:
        first = tensors[0]
        if all(_goes_with(first, option) for option in used):
            return _Tensor(first.numpy_dtype, first.layout_.shape, tensors)
    elif len(kinds := set(map(type, used))) == 1 or kinds == {tuple, Size}:
        keys = [_keys(option) for option in used]
        if keys[0] is not None and all(other == keys[0] for other in keys):
            parts = {key: [x if x is UNUSED else x[key] for x in options] for key in keys[0]}
            return _Container(type(used[0]), {key: form_of(xs) for key, xs in parts.items()})
        if kinds == {list} and (form := _open_list([x for option in used for x in option])):
            return form
    described = " or ".join(dict.fromkeys(map(_describe, used)))
    raise Mismatch(f"depending on the data, it is {described}")


def _open_list(items: list[Any]) -> Form | None:
    if not all(isinstance(item, Tensor | lists.Stretch) for item in items):
        return None
    dtypes = {x.numpy_dtype if isinstance(x, Tensor) else x.storage.value.dtype for x in items}
    return _OpenList(dtypes.pop(), items) if len(dtypes) == 1 else None


def _keys(item: Any) -> list[Any] | None:
    if isinstance(item, dict):
        return list(item)
    is_fixed = isinstance(item, list | tuple) and not lists.is_open(item)
    return list(range(len(item))) if is_fixed else None


def _is_plain(item: Any) -> bool:
    """Whether ``item`` means the same outside the branch that made it."""
    return item is None or item is UNBOUND or isinstance(item, str | bool | int | float)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Symbolic) and isinstance(b, Symbolic) and a.dim is not None:
        return a.dim == b.dim
    return a is b or (_is_plain(a) and type(a) is type(b) and a == b)


def _number_dtype(item: Any) -> Any:
    if isinstance(item, Symbolic):
        return item.dtype
    if isinstance(item, bool | np.bool_):
        return BOOL
    if isinstance(item, int | np.integer):
        return INT64
    return FLOAT64 if isinstance(item, float | np.floating) else None


def _goes_with(tensor: Tensor, other: Any) -> bool:
    if isinstance(other, Tensor):
        return (other.numpy_dtype, other.ndim) == (tensor.numpy_dtype, tensor.ndim)
    dtype = _number_dtype(other)
    return dtype is not None and category(dtype) <= category(tensor.numpy_dtype)


def _describe(item: Any) -> str:
    if isinstance(item, Tensor):
        return f"a {item.ndim}-D {item.numpy_dtype} tensor"
    if isinstance(item, list | tuple | dict):
        return f"a {type(item).__name__} of {len(item)}"
    if item is UNBOUND:
        return "not assigned"
    return repr(item) if _is_plain(item) else f"some {type(item).__name__}"
