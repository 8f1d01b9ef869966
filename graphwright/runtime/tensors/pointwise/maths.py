"""Rounding, and the functions of analysis, which turn integers into float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import BOOL, is_float
from graphwright.runtime.tensors.core.lowering import promote
from graphwright.runtime.tensors.pointwise.arithmetic import truncated
from graphwright.runtime.tensors.pointwise.support import (
    Function,
    in_place,
    pointwise,
    real,
    refuse_bool,
    require_float,
)

__all__ = [
    "abs", "absolute", "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "copysign", "cos",
    "cosh", "deg2rad", "erf", "erfc", "exp", "exp2", "expm1", "fix", "floor", "frac", "hypot",
    "log", "log1p", "log2", "log10", "logaddexp", "logit", "nan_to_num", "rad2deg", "reciprocal",
    "relu", "relu_", "round", "rsqrt", "sgn", "sigmoid", "sigmoid_", "sign", "signbit", "sin",
    "sinc", "sinh", "sqrt", "tan", "tanh", "tanh_", "trunc", "xlogy",
]  # fmt: skip


def _of_reals(function: Callable[[Value], Value], *names: str) -> Function:
    return pointwise(*names)(lambda input: function(real(input)))


def _formula(function: Callable[[Value], Value], name: str) -> Function:
    """A function of several steps, which is rounded to half precision only once."""
    return _of_reals(lambda x: cast(function(widened(x)), x.dtype), name)


def _rounding(function: Callable[[Value], Value], *names: str) -> Function:
    def rounded(input: Value) -> Value:
        return function(input) if is_float(input.dtype) else refuse_bool(input, names[0])

    return pointwise(*names)(rounded)


sqrt = _of_reals(op.Sqrt, "sqrt")
reciprocal = _of_reals(op.Reciprocal, "reciprocal")
exp = _of_reals(op.Exp, "exp")
expm1 = _of_reals(op.Expm1, "expm1")
log = _of_reals(op.Log, "log")
log1p = _of_reals(op.Log1p, "log1p")
erf = _of_reals(op.Erf, "erf")
erfc = _of_reals(op.Erfc, "erfc")
sigmoid = _of_reals(op.Sigmoid, "sigmoid")
sin = _of_reals(op.Sin, "sin")
cos = _of_reals(op.Cos, "cos")
tan = _of_reals(op.Tan, "tan")
sinh = _of_reals(op.Sinh, "sinh")
cosh = _of_reals(op.Cosh, "cosh")
tanh = _of_reals(op.Tanh, "tanh")
asin = arcsin = _of_reals(op.Asin, "asin", "arcsin")
acos = arccos = _of_reals(op.Acos, "acos", "arccos")
atan = arctan = _of_reals(op.Atan, "atan", "arctan")
asinh = arcsinh = _of_reals(op.Asinh, "asinh", "arcsinh")
acosh = arccosh = _of_reals(op.Acosh, "acosh", "arccosh")
atanh = arctanh = _of_reals(op.Atanh, "atanh", "arctanh")

rsqrt = _formula(lambda x: op.Reciprocal(op.Sqrt(x)), "rsqrt")
exp2 = _formula(lambda x: op.Pow(promote(x, 2)[1], x), "exp2")
deg2rad = _formula(lambda x: x * (math.pi / 180), "deg2rad")
rad2deg = _formula(lambda x: x * (180 / math.pi), "rad2deg")
sinc = _formula(lambda x: op.Where(op.Equal(x, 0), 1, op.Sin(x * math.pi) / (x * math.pi)), "sinc")

floor = _rounding(op.Floor, "floor")
ceil = _rounding(op.Ceil, "ceil")
trunc = fix = _rounding(truncated, "trunc", "fix")


def logarithm(x: Value, base: int) -> Value:
    """Exact at the powers of ``base``, since ``floor`` or ``ceil`` often follows."""
    y = op.Log(x) / math.log(base)
    whole = op.Round(y)
    return op.Where(op.Equal(op.Pow(promote(x, base)[1], whole), x), whole, y)


log2 = _formula(lambda x: logarithm(x, 2), "log2")
log10 = _formula(lambda x: logarithm(x, 10), "log10")


@pointwise()
def round(input: Value, *, decimals: int = 0) -> Value:
    if not decimals:
        return op.Round(input) if is_float(input.dtype) else refuse_bool(input, "round")
    x, scale = widened(require_float(input, "round")), 10.0 ** max(decimals, -decimals)
    y = op.Round(x * scale) / scale if decimals > 0 else op.Round(x / scale) * scale
    return cast(y, input.dtype)


@pointwise()
def frac(input: Value) -> Value:
    return input - truncated(require_float(input, "frac"))


pointwise("abs", "absolute")(lambda input: op.Abs(refuse_bool(input, "abs")))


def abs(input: Any) -> Any:
    """Through the method, which complex tensors have too."""
    return input.abs()


@pointwise("sign", "sgn")
def sign(input: Value) -> Value:
    if is_float(input.dtype):
        return op.Where(op.IsNaN(input), 0, op.Sign(input))
    return input if input.dtype == BOOL else op.Sign(input)


def _is_negative(x: Value) -> Value:
    """Also true of -0.0."""
    return op.Or(x < 0, op.Reciprocal(x) < 0)


@pointwise()
def signbit(input: Value) -> Value:
    return _is_negative(real(input))


@pointwise()
def copysign(input: Value, other: Any) -> Value:
    a, b = promote(input, other, floating=True)
    return op.Where(_is_negative(b), -op.Abs(a), op.Abs(a))


@pointwise()
def relu(input: Value) -> Value:
    return op.Relu(refuse_bool(input, "relu"))


@pointwise("atan2", "arctan2")
def atan2(input: Value, other: Value) -> Value:
    operands = promote(input, other, floating=True)
    y, x = map(widened, operands)
    rise, run = op.Abs(y), op.Abs(x)
    slope = op.Where(op.Equal(rise, run), op.Sign(rise), rise / run)
    angle = op.Where(_is_negative(x), math.pi - op.Atan(slope), op.Atan(slope))
    return cast(op.Where(_is_negative(y), -angle, angle), operands[0].dtype)


@pointwise()
def hypot(input: Value, other: Value) -> Value:
    a, b = (op.Abs(require_float(x, "hypot")) for x in promote(input, other))
    larger = op.Max(a, b)
    ratio = op.Where(op.Equal(a, b), 1, op.Min(a, b) / larger)
    return op.Where(op.IsInf(a) | op.IsInf(b), math.inf, larger * op.Sqrt(1 + ratio * ratio))


@pointwise()
def logaddexp(input: Value, other: Value) -> Value:
    a, b = (require_float(x, "logaddexp") for x in promote(input, other))
    gap = op.Where(op.Equal(a, b), 0, op.Abs(a - b))
    return op.Max(a, b) + op.Log1p(op.Exp(-gap))


@pointwise()
def xlogy(input: Any, other: Any) -> Value:
    a, b = promote(input, other, floating=True)
    return op.Where(op.And(op.Equal(a, 0), op.Not(op.IsNaN(b))), 0, a * op.Log(b))


@pointwise()
def logit(input: Value, eps: float | None = None) -> Value:
    x = real(input) if eps is None else op.Clip(real(input), eps, 1 - eps)
    if eps is not None and eps > 0.5:  # The bounds cross, and torch tests the lower one first.
        x = op.Where(real(input) < eps, eps, x)
    return op.Log(x / (1 - x))


@pointwise()
def nan_to_num(
    input: Value, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    if not is_float(input.dtype):
        return input
    largest = float(ml_dtypes.finfo(input.dtype).max)
    y = op.Where(op.IsNaN(input), nan or 0.0, input)
    y = op.Where(op.Equal(input, math.inf), largest if posinf is None else posinf, y)
    return op.Where(op.Equal(input, -math.inf), -largest if neginf is None else neginf, y)


absolute, sgn, arctan2 = abs, sign, atan2
relu_, sigmoid_, tanh_ = in_place(relu), in_place(sigmoid), in_place(tanh)
