"""Sums, products, quotients, powers and bounds."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import BOOL, is_float
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import promote, result_type
from graphwright.runtime.tensors.core.numbers import floor_quotient, scalar
from graphwright.runtime.tensors.pointwise.support import (
    arithmetic,
    by_dtype,
    is_number,
    pointwise,
    promoting,
    refuse_bool,
    require_float,
)

__all__ = [
    "add", "addcdiv", "addcmul", "clamp", "clamp_max", "clamp_min", "clip", "div", "divide",
    "floor_divide", "fmax", "fmin", "fmod", "lerp", "maximum", "minimum", "mul", "multiply", "neg",
    "negative", "pow", "remainder", "rsub", "square", "sub", "subtract", "true_divide",
]  # fmt: skip


_plus, _times = by_dtype(op.Or, op.Add), by_dtype(op.And, op.Mul)
_larger, _smaller = by_dtype(op.Or, op.Max), by_dtype(op.And, op.Min)


def scaled(x: Value, factor: Any) -> Value:
    """``x`` times an ``alpha``, a ``beta`` or the like, which takes no part in promotion."""
    if not is_float(x.dtype) and is_float(result_type(factor)):
        raise TorchError("an integer tensor cannot be scaled by a floating point factor")
    return x if is_number(factor, 1) else _times(x, scalar(factor, x.dtype))


@pointwise()
def add(input: Any, other: Any, *, alpha: Any = 1) -> Value:
    return arithmetic(lambda a, b: _plus(a, scaled(b, alpha)), input, other)


def _difference(input: Any, other: Any, alpha: Any) -> Value:
    if BOOL in (result_type(input), result_type(other)):
        raise TorchError("bools cannot be subtracted: use ~ or ^")
    return arithmetic(lambda a, b: a - scaled(b, alpha), input, other)


@pointwise("sub", "subtract")
def sub(input: Any, other: Any, *, alpha: Any = 1) -> Value:
    return _difference(input, other, alpha)


@pointwise()
def rsub(input: Any, other: Any, *, alpha: Any = 1) -> Value:
    return _difference(other, input, alpha)


@pointwise("mul", "multiply")
def mul(input: Any, other: Any) -> Value:
    return arithmetic(_times, input, other)


def _require_divisor(input: Any, other: Any) -> None:
    """Integer division by zero has no result. It is caught wherever the divisor is known."""
    known = other.data if isinstance(other, Value) else other
    is_zero = not known.all() if isinstance(known, np.ndarray) else is_number(known, 0)
    if is_zero and not is_float(result_type(input, other)):
        raise TorchError("integer division by zero")


def _floored(a: Value, b: Value) -> Value:
    return floor_quotient(refuse_bool(a, "floor division"), b)


def truncated(x: Value) -> Value:
    return op.Where(x < 0, op.Ceil(x), op.Floor(x)) if is_float(x.dtype) else x


@pointwise("div", "divide", "true_divide")
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return arithmetic(op.Div, input, other, floating=True)
    _require_divisor(input, other)
    if rounding_mode == "floor":
        return arithmetic(_floored, input, other)
    if rounding_mode == "trunc":
        return arithmetic(lambda a, b: truncated(refuse_bool(a, "div") / b), input, other)
    raise TorchError(f"rounding_mode is None, 'trunc' or 'floor', not {rounding_mode!r}")


@pointwise()
def floor_divide(input: Any, other: Any) -> Value:
    _require_divisor(input, other)
    return arithmetic(_floored, input, other)


@pointwise()
def remainder(input: Any, other: Any) -> Value:
    _require_divisor(input, other)
    a, b = promote(input, other)
    return op.Mod(refuse_bool(a, "remainder"), b)


@pointwise()
def fmod(input: Any, other: Any) -> Value:
    _require_divisor(input, other)
    a, b = promote(input, other)
    return op.Mod(refuse_bool(a, "fmod"), b, fmod=True)


@pointwise()
def pow(input: Any, exponent: Any) -> Value:
    a, b = promote(input, exponent)
    if isinstance(exponent, int) and exponent < 0 and not is_float(a.dtype):
        raise TorchError("integers cannot be raised to a negative integer power")
    return op.Pow(refuse_bool(a, "pow"), b)


@pointwise()
def square(input: Value) -> Value:
    x = promote(input, 2)[0]
    return x * x


@pointwise("neg", "negative")
def neg(input: Value) -> Value:
    return op.Neg(refuse_bool(input, "neg"))


def _without_nans(a: Value, b: Value) -> tuple[Value, Value]:
    if not is_float(a.dtype):
        return a, b
    return op.Where(op.IsNaN(a), b, a), op.Where(op.IsNaN(b), a, b)


maximum = promoting(_larger, "maximum")
minimum = promoting(_smaller, "minimum")
fmax = promoting(lambda a, b: _larger(*_without_nans(a, b)), "fmax")
fmin = promoting(lambda a, b: _smaller(*_without_nans(a, b)), "fmin")


@pointwise("clamp", "clip")
def clamp(input: Value, min: Any = None, max: Any = None) -> Value:
    if min is None and max is None:
        raise TorchError("clamp needs min or max")
    x, low, high = promote(input, min, max)
    if x.dtype != BOOL and all(bound is None or bound.rank == 0 for bound in (low, high)):
        return op.Clip(x, low, high)
    x = x if low is None else _larger(x, low)
    return x if high is None else _smaller(x, high)


@pointwise()
def clamp_min(input: Value, min: Any) -> Value:
    return _larger(*promote(input, min))


@pointwise()
def clamp_max(input: Value, max: Any) -> Value:
    return _smaller(*promote(input, max))


@pointwise()
def lerp(input: Value, end: Value, weight: Any) -> Value:
    """Measured from the nearer end, so that both ends are met exactly."""
    a, b, share = map(widened, promote(require_float(input, "lerp"), end, weight))
    y = op.Where(op.Abs(share) < 0.5, a + share * (b - a), b - (b - a) * (1 - share))
    return cast(y, result_type(input, end, weight))


@pointwise()
def addcmul(input: Value, tensor1: Value, tensor2: Value, *, value: Any = 1) -> Value:
    x, a, b = promote(input, tensor1, tensor2)
    return _plus(x, _times(scaled(a, value), b))


@pointwise()
def addcdiv(input: Value, tensor1: Value, tensor2: Value, *, value: Any = 1) -> Value:
    x, a, b = promote(input, tensor1, tensor2)
    return x + scaled(require_float(a, "addcdiv"), value) / b


subtract, multiply, negative, clip = sub, mul, neg, clamp
divide = true_divide = div
