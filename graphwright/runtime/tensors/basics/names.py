"""The names of dtypes, their limits, and the constants."""

from __future__ import annotations

from math import e, inf, nan, pi
from typing import Any

import ml_dtypes
import numpy as np

from graphwright.ir.types import BFLOAT16
from graphwright.runtime.tensors.core.dtypes import DTYPES, dtype, numpy_dtype
from graphwright.runtime.tensors.core.errors import TorchTypeError

__all__ = [
    "bfloat16", "bool", "double", "dtype", "e", "finfo", "float", "float16", "float32", "float64",
    "get_default_dtype", "half", "iinfo", "inf", "int", "int8", "int16", "int32", "int64", "long",
    "nan", "newaxis", "pi", "short", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

bool = DTYPES[np.dtype("bool")]
uint8 = DTYPES[np.dtype("uint8")]
uint16 = DTYPES[np.dtype("uint16")]
uint32 = DTYPES[np.dtype("uint32")]
uint64 = DTYPES[np.dtype("uint64")]
int8 = DTYPES[np.dtype("int8")]
int16 = short = DTYPES[np.dtype("int16")]
int32 = int = DTYPES[np.dtype("int32")]
int64 = long = DTYPES[np.dtype("int64")]
bfloat16 = DTYPES[BFLOAT16]
float16 = half = DTYPES[np.dtype("float16")]
float32 = float = DTYPES[np.dtype("float32")]
float64 = double = DTYPES[np.dtype("float64")]
newaxis = None


def get_default_dtype() -> dtype:
    return float32


class finfo:
    """The limits of a floating-point dtype, as Python numbers."""

    def __init__(self, type: Any = float32) -> None:
        kind = DTYPES[numpy_dtype(type)]
        if not kind.is_floating_point:
            raise TorchTypeError(f"finfo needs a floating-point dtype, not {kind}: use iinfo")
        limits: Any = ml_dtypes.finfo(kind.numpy)
        self.bits, self.dtype = limits.bits, kind.numpy.name
        self.eps, self.min, self.max = limits.eps.item(), limits.min.item(), limits.max.item()
        self.tiny = self.smallest_normal = limits.smallest_normal.item()
        self.resolution = 10.0**-limits.precision


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        kind = numpy_dtype(type)
        if kind.kind not in "iu":
            raise TorchTypeError(f"iinfo needs an integer dtype, not {type}")
        limits = np.iinfo(kind)
        self.bits, self.dtype, self.min, self.max = limits.bits, kind.name, limits.min, limits.max
