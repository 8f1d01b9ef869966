"""Tensors to and from Python's numbers, NumPy, DLPack and pickles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.ir import dims, op
from graphwright.ir.types import Array, is_float
from graphwright.runtime.tensors.core.errors import (
    TorchError,
    TorchTypeError,
    TorchValueError,
    unsupported,
)
from graphwright.runtime.tensors.core.numbers import Symbolic, number
from graphwright.runtime.tensors.core.tensor import Tensor, method

__all__ = ["from_dlpack", "from_numpy"]

_DLPACK_CPU = (1, 0)


def from_numpy(ndarray: Array) -> Tensor:
    if not isinstance(ndarray, np.ndarray):
        raise TorchTypeError(f"from_numpy needs an array, not {type(ndarray).__name__}")
    return Tensor.from_array(ndarray)


def from_dlpack(ext_tensor: Any) -> Tensor:
    return Tensor.from_array(np.from_dlpack(ext_tensor))


@method("__dlpack__")
def _to_dlpack(self: Tensor, **options: Any) -> Any:
    return self.array.__dlpack__(**options)


@method("__dlpack_device__")
def _dlpack_device(self: Tensor) -> tuple[int, int]:
    return _DLPACK_CPU


@method()
def numpy(self: Tensor, *, force: bool = False) -> Array:
    return self.array


@method("__array__")
def _to_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    return np.array(self.array, dtype, copy=copy)


@method()
def item(self: Tensor) -> Any:
    """Under tracing, a ``Symbolic`` unless the item is a constant."""
    count = dims.product(self.dims)
    if isinstance(count, int) and count != 1:
        raise TorchError(f"a tensor with {count} items cannot be taken for one number")
    return number(self.value) if self.is_traced else self.array.item()


@method()
def tolist(self: Any) -> Any:
    if not self.is_traced:
        return self.array.tolist()
    if self.value.data is not None:
        return self.value.data.tolist()
    if self.ndim == 0:
        return item(self)
    rows = (op.Gather(self.value, index) for index in range(len(self)))
    return [tolist(Tensor.from_value(row)) for row in rows]


def _python_number(kind: Callable[[Any], Any]) -> Callable[[Tensor], Any]:
    def convert(self: Tensor) -> Any:
        try:
            return kind(item(self))
        except TorchError as error:
            raise (error if kind is bool else TorchValueError(str(error))) from None

    return convert


for _kind in (bool, int, float):
    method(f"__{_kind.__name__}__")(_python_number(_kind))


@method("__index__")
def _to_index(self: Tensor) -> int:
    return operator.index(whole(self))


def whole(x: Any) -> Any:
    """A size, a bound or a position of any kind, as an int or a ``Symbolic``."""
    if isinstance(x, Tensor):
        count = dims.product(x.dims)
        if is_float(x.numpy_dtype) or (isinstance(count, int) and count != 1):
            raise TorchTypeError("only a tensor of one integer can stand for an integer")
        x = item(x)
    if isinstance(x, dims.Sym):
        return number(x)
    if isinstance(x, Symbolic) and not is_float(x.dtype):
        return x
    if not isinstance(x, int | np.integer):
        raise TorchTypeError(f"an integer is needed, not {type(x).__name__} {x!r}")
    return int(x)


@method("__format__")
def _format(self: Tensor, spec: str) -> str:
    if self.ndim == 0 and not self.is_traced:
        return format(item(self), spec)
    return repr(self)


@method("__reduce__")
def _reduce(self: Tensor) -> tuple[Any, ...]:
    """Tensors that share a storage still do after they are pickled or deep-copied together."""
    if self.is_traced:
        raise unsupported("a traced tensor cannot be pickled or copied by Python: use clone()")
    return type(self).on, (self._storage, self.layout_), vars(self)
