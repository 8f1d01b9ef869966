"""Changes of dtype."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.narrow import bit_width, is_narrow
from graphwright.ir.ops.rules import mapped, same_shape
from graphwright.ir.registry import primitive
from graphwright.ir.types import BOOL, STRING, Array, DType, is_float, is_integer


def _cast_dim(item: Dim, to: DType, **_: Any) -> Dim | None:
    if isinstance(item, int):
        return bool(item) if to == BOOL else int(item)
    return item if to.itemsize >= 4 else None


@primitive(
    "Cast",
    shape=same_shape,
    dtype=lambda _, to, **__: to,
    contents=mapped(_cast_dim),
    elementwise=True,
    exact=True,
)
def cast(x: Array, *, to: DType) -> Array:
    """Floats are truncated towards zero, and integers wrap.

    Only the types of under a byte saturate a float that is out of their range.
    """
    if x.dtype == to:
        return x
    if is_narrow(x.dtype):
        x = x.astype(np.float32 if is_float(x.dtype) else np.int8)
    if to == STRING:
        return np.array([_text(item) for item in x.ravel().tolist()], STRING).reshape(x.shape)
    if x.dtype == STRING:
        if is_integer(to):
            x = np.array([_whole(text) % 2**64 for text in x.flat], np.uint64).reshape(x.shape)
        else:
            x = np.array([float(text) for text in x.flat], np.float64).reshape(x.shape)
    if is_narrow(to):
        x = x.astype(np.float64 if is_float(to) or is_float(x.dtype) else np.int64)
    return x.astype(to)


def _text(number: float) -> str:
    """As ONNX Runtime writes it."""
    if isinstance(number, int):
        return str(int(number))
    if math.isnan(number):
        return "NaN"
    return f"{number:.8g}".replace("inf", "INF")


def _whole(text: str) -> int:
    """The integer part of a decimal, with no digit lost to a float."""
    whole, _, fraction = text.strip().partition(".")
    if fraction and not fraction.isdigit():
        raise ValueError(f"{text!r} is not an integer")
    return int(whole)


def _same_width(x: Value, *, to: DType) -> DType:
    if STRING in (x.dtype, to) or bit_width(x.dtype) != bit_width(to):
        raise ShapeError(f"{to} does not have as many bits as {x.dtype}")
    return to


@primitive("BitCast", shape=same_shape, dtype=_same_width, exact=True, axes=())
def bit_cast(x: Array, *, to: DType) -> Array:
    if to == BOOL:
        return x.view(np.uint8) != 0
    if bit_width(to) < 8:
        x = x.view(np.uint8) & np.uint8((1 << bit_width(to)) - 1)
    return x.view(to)
