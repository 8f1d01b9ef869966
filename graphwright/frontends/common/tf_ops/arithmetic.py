"""The elementwise operators that are not one op of the IR."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from graphwright.frontends.common.tf_ops import complex_numbers, shaping
from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast, per_channel
from graphwright.ir.types import BOOL, DType, is_float


def convert(x: Value, dtype: DType) -> Value:
    """TensorFlow's Cast, which keeps the real part of a complex number."""
    if x.dtype.kind != "c" and dtype.kind != "c":
        return cast(x, dtype)
    if dtype.kind != "c":
        return cast(complex_numbers.real(x), dtype)
    part = np.finfo(dtype).dtype
    if x.dtype.kind == "c":
        return op.ViewAsComplex(cast(complex_numbers.parts(x), part))
    return complex_numbers.from_parts(cast(x, part), op.Expand(part.type(0), op.Shape(x)))


def bitcast(x: Value, dtype: DType) -> Value:
    """A wide item is a last axis of narrow ones, the lowest bits first."""
    old, new = x.dtype.itemsize, dtype.itemsize
    if old == new:
        return op.BitCast(x, to=dtype)
    wide, step = np.dtype(f"u{max(old, new)}"), min(old, new)
    shifts = np.arange(0, 8 * wide.itemsize, 8 * step).astype(wide)
    bits = op.BitCast(x, to=np.dtype(f"u{old}"))
    if old > new:
        pieces = op.BitShift(op.Unsqueeze(bits, [-1]), shifts, direction="RIGHT")
        return op.BitCast(cast(pieces, np.dtype(f"u{new}")), to=dtype)
    pieces = op.BitShift(cast(bits, wide), shifts, direction="LEFT")
    return op.BitCast(reduce(op.BitwiseOr, shaping.unpack(pieces, len(shifts), -1)), to=dtype)


def floor_div(a: Value, b: Value) -> Value:
    return op.Floor(a / b) if is_float(a.dtype) else (a - a % b) / b


def floor_mod(a: Value, b: Value) -> Value:
    return a % b


def rsqrt(x: Value) -> Value:
    return op.Reciprocal(op.Sqrt(x))


def squared_difference(a: Value, b: Value) -> Value:
    difference = a - b
    return difference * difference


def _has_sign_bit(x: Value) -> Value:
    return (x < 0) | (1 / x < 0)


def atan2(y: Value, x: Value) -> Value:
    rise, run = op.Abs(y), op.Abs(x)
    angle = op.Atan(op.Where(op.Equal(rise, run), op.Sign(rise), rise / run))
    angle = op.Where(_has_sign_bit(x), math.pi - angle, angle)
    return op.Where(_has_sign_bit(y), -angle, angle)


def right_shift(x: Value, amount: Value) -> Value:
    """The sign is kept, and the amount is held within the width of the dtype."""
    amount = op.Clip(amount, 0, 8 * x.dtype.itemsize - 1)
    if x.dtype.kind == "u":
        return op.BitShift(x, amount, direction="RIGHT")
    # ONNX shifts only unsigned integers, and the complement of a negative number has no sign.
    unsigned, is_negative = np.dtype(f"u{x.dtype.itemsize}"), x < 0
    bits = cast(op.Where(is_negative, -1 - x, x), unsigned)
    y = cast(op.BitShift(bits, cast(amount, unsigned), direction="RIGHT"), x.dtype)
    return op.Where(is_negative, -1 - y, y)


def select(condition: Value, a: Value, b: Value) -> Value:
    """The first Select, where a vector picks whole rows. SelectV2 is just Where."""
    if condition.rank == 1:
        condition = per_channel(condition, a.rank + 1)
    return op.Where(cast(condition, BOOL), a, b)
