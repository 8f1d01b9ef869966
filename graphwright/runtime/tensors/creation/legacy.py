"""torch's class constructors, such as ``torch.Tensor(3, 4)`` and ``torch.LongTensor([1, 2])``."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir.types import FLOAT32
from graphwright.runtime.tensors.core.dtypes import DTYPES
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.tensors.core.tensor import Size, Tensor, method
from graphwright.runtime.tensors.creation.filled import empty
from graphwright.runtime.tensors.creation.given import as_tensor

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor",
    "LongTensor",
]  # fmt: skip


def _construct(dtype: Any, first: Any = 0, *more: Any, device: Any = None) -> Tensor:
    """Numbers and a ``Size`` give a shape; anything else gives the items."""
    if isinstance(first, int | np.integer | Symbolic | Size) or more:
        return empty(first, *more, dtype=dtype, device=device)
    return as_tensor(first, dtype, device)


@method("__init__")
def _initialise(self: Tensor, *arguments: Any, **options: Any) -> None:
    self.become(_construct(DTYPES[FLOAT32], *arguments, **options))


@method("new")
def _new(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
    return _construct(self.dtype, *arguments, **options)


class _TensorType(type):
    """Calling one makes a plain tensor, and ``isinstance`` asks for its dtype."""

    dtype: Any

    def __call__(cls, *arguments: Any, **options: Any) -> Tensor:
        return _construct(cls.dtype, *arguments, **options)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.dtype == cls.dtype


def _tensor_type(name: str, dtype: str) -> _TensorType:
    return _TensorType(name, (), {"dtype": DTYPES[np.dtype(dtype)]})


BoolTensor = _tensor_type("BoolTensor", "bool")
ByteTensor = _tensor_type("ByteTensor", "uint8")
IntTensor = _tensor_type("IntTensor", "int32")
LongTensor = _tensor_type("LongTensor", "int64")
HalfTensor = _tensor_type("HalfTensor", "float16")
FloatTensor = _tensor_type("FloatTensor", "float32")
DoubleTensor = _tensor_type("DoubleTensor", "float64")
