"""torch's dtypes, and the table by which it promotes two of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.ir.types import BFLOAT16, BOOL, FLOAT32, HALVES, DType, is_float
from graphwright.runtime.tensors.core.errors import TorchError


@dataclass(frozen=True)
class dtype:
    """One of torch's dtypes, which stands for NumPy's of the same name."""

    numpy: DType
    is_complex = False

    @property
    def is_floating_point(self) -> bool:
        return is_float(self.numpy)

    @property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    def __repr__(self) -> str:
        return f"torch.{self.numpy.name}"


_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
DTYPES = {each: dtype(each) for each in (*map(np.dtype, _NAMES.split()), BFLOAT16)}
"""Each NumPy dtype that a tensor can have, with torch's name for it."""

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64"}


def numpy_dtype(given: Any, default: Any = None) -> Any:
    """The NumPy dtype for a ``dtype=`` argument; ``default`` for None."""
    if given is None:
        return default
    if isinstance(given, dtype):
        return given.numpy
    if given in _PYTHON_TYPES:
        return np.dtype(_PYTHON_TYPES[given])
    raise TorchError(f"{given!r} is not a dtype")


def category(kind: DType) -> int:
    """0 for bool, 1 for integers and 2 for floats."""
    return 0 if kind == BOOL else 1 + is_float(kind)


def promote_pair(a: DType, b: DType) -> DType:
    """The dtype of an operation on two tensors of equal standing."""
    if a == b or category(a) != category(b):
        return max(a, b, key=category)
    if a in HALVES and b in HALVES:
        return FLOAT32
    return max(a, b, key=lambda kind: kind.itemsize) if is_float(a) else np.promote_types(a, b)
