"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.ir.types import FLOAT32
from graphwright.runtime.tensors.core.dtypes import numpy_dtype
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.creation.support import dense

__all__ = ["Buffer", "Parameter"]


def blank(shape: Sequence[int], dtype: Any = None) -> Tensor:
    """Stored zeros, also inside a trace. The system commits no memory until they are written."""
    return dense(np.zeros(shape, numpy_dtype(dtype, FLOAT32)))


class _Registered(Tensor):
    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return object.__new__(cls)

    def __init__(self, data: Tensor | None) -> None:
        self.become(blank([0]) if data is None else data)


class Parameter(_Registered):
    """A weight, on the storage of ``data``. Without autograd, ``requires_grad`` is ignored."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        super().__init__(data)


class Buffer(_Registered):
    """State that is not a weight, on the storage of ``data``."""

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        super().__init__(data)
        self.persistent = persistent
