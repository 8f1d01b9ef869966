"""What a tensor says of itself: sizes, strides, storage and kind."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graphwright.ir import dims
from graphwright.runtime.tensors.basics.devices import CPU
from graphwright.runtime.tensors.core.errors import TorchIndexError, TorchTypeError, unsupported
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.lowering import axis_of
from graphwright.runtime.tensors.core.numbers import number
from graphwright.runtime.tensors.core.tensor import Tensor, method

__all__ = ["is_complex", "is_floating_point", "is_tensor", "numel"]


def _attach(**attributes: Any) -> None:
    for name, attribute in attributes.items():
        setattr(Tensor, name, attribute)


_attach(device=CPU, is_cpu=True, is_cuda=False, is_meta=False, is_sparse=False, is_nested=False)
_attach(requires_grad=False, grad=None, grad_fn=None, is_leaf=True)
_attach(itemsize=property(lambda x: x.element_size()))
_attach(nbytes=property(lambda x: x.numel() * x.element_size()))


def is_tensor(obj: Any) -> bool:
    return isinstance(obj, Tensor)


def existing_axis(x: Tensor, dim: int) -> int:
    """``dim`` counted from the front, for the calls that do not let a scalar pass for a vector."""
    if x.ndim == 0:
        raise TorchIndexError(f"dimension {dim} was asked of a tensor that has none")
    return axis_of(dim, x.ndim)


@method()
def size(self: Tensor, dim: int | None = None) -> Any:
    return self.shape if dim is None else self.shape[existing_axis(self, dim)]


@method("dim", "ndimension")
def _rank(self: Tensor) -> int:
    return self.ndim


@method("numel", "nelement")
def numel(input: Tensor) -> Any:
    return number(dims.product(input.dims))


@method()
def element_size(self: Tensor) -> int:
    return self.numpy_dtype.itemsize


@method()
def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


@method()
def is_complex(input: Tensor) -> bool:
    return False


@method("__len__")
def _length(self: Tensor) -> Any:
    if self.ndim == 0:
        raise TorchTypeError("a tensor with no axes has no length, and no items to go through")
    return self.shape[0]


@method("__iter__")
def _rows(self: Any) -> Iterator[Tensor]:
    return (self.select(0, index) for index in range(_length(self)))


@method()
def stride(self: Tensor, dim: int | None = None) -> Any:
    strides = tuple(map(number, self.layout_.strides))
    return strides if dim is None else strides[existing_axis(self, dim)]


@method()
def storage_offset(self: Tensor) -> Any:
    return number(self.layout_.offset)


@method()
def storage(self: Tensor) -> Tensor:
    """All of the memory that this tensor is a view of, as a vector."""
    if self.is_traced:
        raise unsupported("a traced tensor has no memory to look at")
    memory: Any = self._storage
    return Tensor.on(memory, Layout.dense(memory.shape))


@method()
def data_ptr(self: Tensor) -> int:
    return int(self.array.ctypes.data) if self.array.size else 0
