"""``x[...]``: integers, slices and None make a view, which tensors, lists and masks then index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.types import BOOL, INT64, is_float
from graphwright.runtime.containers import leaves
from graphwright.runtime.tensors.basics.copies import copy_, detach, fit, fitted, to
from graphwright.runtime.tensors.core.errors import TorchIndexError, TorchTypeError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.indexing.picking import MASKS, index, index_put_
from graphwright.runtime.tensors.views.axes import squeeze, unsqueeze
from graphwright.runtime.tensors.views.parts import select, sliced

_LONGEST_LIST_AS_TUPLE = 31


def _entries(key: Any) -> list[Any]:
    """The subscript's entries. As in torch, a short list of more than numbers is like a tuple."""
    nested = Tensor | Sequence | np.ndarray | slice
    is_short = isinstance(key, list) and len(key) <= _LONGEST_LIST_AS_TUPLE
    if is_short and any(each is None or each is ... or isinstance(each, nested) for each in key):
        key = tuple(key)
    return [_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]


def _entry(entry: Any) -> Any:
    if isinstance(entry, bool | np.bool_ | np.ndarray):
        return Tensor.from_array(np.array(entry))
    if isinstance(entry, Sequence) and not isinstance(entry, str):
        return _list_index(entry)
    is_integer = isinstance(entry, int | np.integer) or (
        isinstance(entry, Symbolic) and entry.dtype == INT64
    )
    if is_integer or entry is None or entry is ... or isinstance(entry, slice | Tensor):
        return entry
    raise TorchIndexError(f"a tensor cannot be indexed by {type(entry).__name__} {entry!r}")


def _list_index(items: Sequence[Any]) -> Tensor:
    if any(isinstance(item, Tensor | Symbolic) for item in leaves(list(items))):
        return _stacked(items)
    array = np.array(items)
    return Tensor.from_array(array if array.dtype == BOOL else array.astype(INT64))


@lowered
def _stacked(items: Sequence[Any]) -> Value:
    def stack(item: Any) -> Value:
        if isinstance(item, Sequence):
            return op.Concat(*(op.Unsqueeze(stack(each), [0]) for each in item), axis=0)
        return item if isinstance(item, Value) else fit(item, (), INT64)

    return stack(items)


def _width(entry: Any) -> int:
    """How many of the tensor's axes an entry uses up."""
    if isinstance(entry, Tensor) and entry.numpy_dtype in MASKS:
        return entry.ndim
    return 0 if entry is None or entry is ... else 1


def _resolve(x: Tensor, key: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view that the plain entries make, and the tensors that are left to index it."""
    entries = _entries(key)
    spare = x.ndim - sum(map(_width, entries))
    if spare < 0:
        raise TorchIndexError(f"too many indices for a tensor with {x.ndim} axes")
    x, axis = detach(x), 0
    indices: list[Tensor | None] = []
    indexed = 0
    for entry in entries:
        if entry is ...:
            axis, spare = axis + spare, 0
        elif entry is None:
            x, axis = unsqueeze(x, axis), axis + 1
        elif isinstance(entry, slice):
            if any(part is not None for part in (entry.start, entry.stop, entry.step)):
                x = sliced(x, axis, entry.start, entry.stop, entry.step)
            axis += 1
        elif isinstance(entry, Tensor) and is_float(entry.numpy_dtype):
            raise TorchIndexError("a tensor that is used as an index must hold integers or bools")
        elif isinstance(entry, Tensor) and (entry.ndim or entry.numpy_dtype in MASKS):
            if entry.ndim == 0:
                x, entry = unsqueeze(x, axis), unsqueeze(entry, 0)
            indices += [*[None] * (axis - indexed), entry]
            axis = indexed = axis + _width(entry)
        else:
            x = select(x, axis, entry)
    return x, indices


@method("__getitem__")
def _get(self: Tensor, key: Any) -> Tensor:
    view, indices = _resolve(self, key)
    return index(view, indices) if indices else view


@method("__setitem__")
def _set(self: Tensor, key: Any, value: Any) -> None:
    if not isinstance(value, Tensor | int | float | np.generic | Symbolic):
        raise TorchTypeError(f"a {type(value).__name__} cannot be assigned to a tensor")
    view, indices = _resolve(self, key)
    if indices:
        new = to(value, self) if isinstance(value, Tensor) else fitted(value, (), self.numpy_dtype)
        index_put_(view, indices, new)
    elif isinstance(value, Tensor) and value.ndim:
        copy_(view, squeeze(value, range(max(value.ndim - view.ndim, 0))))
    else:
        copy_(view, value)
