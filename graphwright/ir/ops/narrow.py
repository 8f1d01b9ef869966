"""The dtypes that NumPy lacks and that take a byte or less: float8, float6, float4, int4, int2.

The IR's Cast never saturates and always rounds to the nearest, so ``convert`` prepares its operand.
"""

from __future__ import annotations

import math

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, check_choice
from graphwright.ir.types import FLOAT16, FLOAT32, FLOAT64, DType, finfo, iinfo, is_float


def is_e8m0(dtype: DType) -> bool:
    """Whether ``dtype`` is the one that holds only powers of two, and NaN."""
    return dtype.name == "float8_e8m0fnu"


def is_narrow(dtype: DType) -> bool:
    return dtype.itemsize == 1 and dtype.name not in ("bool", "int8", "uint8")


def is_float8(dtype: DType) -> bool:
    """Whether ``dtype`` is a narrow float with a code for overflow. The others always saturate."""
    return dtype.name.startswith("float8")


def bit_width(dtype: DType) -> int:
    if not is_narrow(dtype):
        return 8 * dtype.itemsize
    return int((finfo(dtype) if is_float(dtype) else iinfo(dtype)).bits)


def carrier(dtype: DType) -> DType:
    """An ordinary dtype that has every value of a narrow one."""
    if is_float(dtype):
        return FLOAT32 if is_e8m0(dtype) else FLOAT16
    return np.dtype(np.int8)


def within_range(x: Value, dtype: DType) -> Value:
    """A float, clipped to what the narrow integer ``dtype`` holds."""
    limits = iinfo(dtype)
    return op.Clip(cast(x, FLOAT32), int(limits.min), int(limits.max))


def convert(x: Value, to: DType, *, saturate: bool = True, round_mode: str = "up") -> Value:
    """ONNX's Cast, whose two settings have a meaning only for float8."""
    if x.dtype == to or not is_float8(to):
        return op.Cast(x, to=to)
    largest = float(finfo(to).max)
    if is_e8m0(to):
        size = op.Abs(cast(x, FLOAT64))
        size = op.Clip(size, 1 / largest, largest) if saturate else size
        power = _power_of_two(size, round_mode)
        return op.Cast(op.Where((size < 1 / largest) | (power > largest), math.nan, power), to=to)
    if saturate:
        x = op.Clip(x if x.dtype == FLOAT64 else cast(x, FLOAT32), -largest, largest)
    return op.Cast(x, to=to)


def power_below(size: Value) -> Value:
    """The largest power of two that is no more than a positive float64."""
    near = op.Pow(np.float64(2), op.Round(op.Log(size) / math.log(2)))
    return op.Where(near > size, near / 2, near)


def _power_of_two(size: Value, round_mode: str) -> Value:
    check_choice("round_mode", round_mode, ("up", "down", "nearest"))
    below = power_below(size)
    if round_mode == "down":
        return below
    return op.Where(size > below if round_mode == "up" else size >= below * 1.5, below * 2, below)
