"""The tails and inverses of the error function and of the normal distribution."""

from __future__ import annotations

import math
from statistics import NormalDist

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.activations import activation
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.ops.series import fitted, special_function
from graphwright.ir.types import FLOAT64

_KNEE = 4
"""``_KNEE / (x + _KNEE)`` maps all of the positive axis onto the interval of one fit."""
_CENTRE, _FARTHEST = 6.25, 700
"""The values of ``-log(1 - x * x)`` at which the two fits of the inverse end."""


def _flattened_tail(t: float) -> float:
    """``erfcx(x) / t``, which is smooth in ``t``. Far out it is Laplace's continued fraction."""
    x = tail = _KNEE / t - _KNEE
    if x < 2:
        return math.erfc(x) * math.exp(x * x) / t
    for depth in range(200, 0, -1):
        tail = x + depth / 2 / tail
    return 1 / (tail * math.sqrt(math.pi) * t)


def _scaled_tail(x: Value) -> Value:
    """``exp(x * x) * erfc(abs(x))``."""
    t = _KNEE / (op.Abs(x) + _KNEE)
    return t * fitted(t, _flattened_tail, 0, 1, 24 if x.dtype == FLOAT64 else 11)


@activation("Erfc")
def erfc(x: Value) -> Value:
    wide = widened(x)
    tail = _scaled_tail(wide) * op.Exp(-wide * wide)
    return cast(op.Where(op.Equal(wide, 0), 1, op.Where(wide < 0, 2 - tail, tail)), x.dtype)


@special_function("Erfcx")
def erfcx(x: Value) -> Value:
    tail = _scaled_tail(x)
    return op.Where(x < 0, 2 * op.Exp(x * x) - tail, tail)


@special_function("LogNdtr")
def log_ndtr(x: Value) -> Value:
    """The logarithm of the standard normal distribution function."""
    half, exponent = _scaled_tail(x * math.sqrt(0.5)) / 2, x * x * -0.5
    return op.Where(x < 0, op.Log(half) + exponent, op.Log1p(-half * op.Exp(exponent)))


def _inverse_ratio(w: float) -> float:
    """``erfinv(x) / x``, where ``w`` is ``-log(1 - x * x)``."""
    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (2 + 2 * x)) / (x * math.sqrt(2))


def _far_ratio(log_w: float) -> float:
    return _inverse_ratio(math.exp(log_w)) / math.exp(log_w / 2)


def _inverse(x: Value, gap: Value) -> Value:
    """``erfinv(x)``, given ``1 - x * x`` without cancellation."""
    w = -op.Log(gap)
    near = fitted(w, _inverse_ratio, 0, _CENTRE, 26)
    far = op.Sqrt(w) * fitted(op.Log(w), _far_ratio, math.log(_CENTRE), math.log(_FARTHEST), 30)
    return x * op.Where(w < _CENTRE, near, op.Where(op.Equal(gap, 0), math.inf, far))


@special_function("ErfInv")
def erf_inverse(x: Value) -> Value:
    return _inverse(x, (1 - x) * (1 + x))


@special_function("Ndtri")
def ndtri(p: Value) -> Value:
    """The quantile of the standard normal distribution."""
    return _inverse(2 * p - 1, 4 * p * (1 - p)) * math.sqrt(2)
