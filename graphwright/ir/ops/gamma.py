"""The gamma function and its relatives, with PyTorch's values at poles and outside domains."""

from __future__ import annotations

import functools
import math
import operator

from graphwright.errors import ShapeError
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.rules import anywhere
from graphwright.ir.ops.series import bernoulli, is_whole, polynomial, special_function

_SHIFT = 10
"""A recurrence raises the argument by this much, to where the asymptotic series are exact."""
_ORDERS = range(2, 18, 2)
"""The indices of the Bernoulli numbers in those series."""
_LARGEST_FACTORIAL = 170


def _angle(x: Value) -> Value:
    """pi times ``x``, less the nearest multiple of pi, so that poles are hit exactly."""
    return (x - op.Round(x)) * math.pi


@special_function("LogGamma")
def log_gamma(x: Value) -> Value:
    """The logarithm of the magnitude: Stirling's series, reflected for negative arguments."""
    positive = op.Where(x < 0, 1 - x, x)
    is_small = positive < _SHIFT
    z = op.Where(is_small, positive + _SHIFT, positive)
    skipped = functools.reduce(operator.mul, (positive + k for k in range(1, _SHIFT)), positive)
    series = polynomial(1 / (z * z), [float(bernoulli(n) / (n * (n - 1))) for n in _ORDERS]) / z
    y = (z - 0.5) * (op.Log(z) - 1) + (math.log(math.tau) - 1) / 2 + series
    y = y - op.Log(op.Where(is_small, skipped, 1))
    y = op.Where(op.Equal(x, 1) | op.Equal(x, 2), 0, y)
    y = op.Where(x < 0, math.log(math.pi) - op.Log(op.Abs(op.Sin(_angle(x)))) - y, y)
    return op.Where(op.IsInf(x), math.inf, y)


def _digamma(x: Value) -> Value:
    positive = op.Where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = polynomial(1 / (z * z), [0, *(float(bernoulli(n) / n) for n in _ORDERS)])
    y = op.Log(z) - 0.5 / z - series
    for k in range(1, _SHIFT):
        y = y - 1 / (positive + k)
    angle = _angle(x)
    reflected = y - 1 / positive - math.pi * op.Cos(angle) / op.Sin(angle)
    return op.Where(x < 0, op.Where(is_whole(x), math.nan, reflected), y - 1 / x)


@special_function("Polygamma")
def polygamma(x: Value, *, n: int = 0) -> Value:
    """The ``n``-th derivative of the digamma function."""
    if not 0 <= n <= _LARGEST_FACTORIAL:
        raise ShapeError(f"n must be from 0 to {_LARGEST_FACTORIAL}, not {n}")
    if n == 0:
        return _digamma(x)
    return op.Zeta(n + 1, x) * float((-1) ** (n + 1) * math.factorial(n))


def _zeta_of_positive(s: Value, q: Value) -> Value:
    """The Euler-Maclaurin formula."""
    z, power = q + _SHIFT, -s
    term = s / z
    rest = z / (s - 1) + 0.5
    for n in _ORDERS:
        rest = rest + term * float(bernoulli(n) / math.factorial(n))
        term = term * ((s + (n - 1)) / z) * ((s + n) / z)
    last = op.Pow(z, power)
    total = op.Where(op.Equal(last, 0), op.Pow(z, 1 - s) / (s - 1), last * rest)
    for k in reversed(range(_SHIFT)):
        total = total + op.Pow(q + k, power)
    return total


@special_function("Zeta", alike=(0, 1))
def zeta(s: Value, q: Value) -> Value:
    """Hurwitz's function. Its terms with a negative ``q + k`` are a difference of two others."""
    fraction = q - op.Floor(q)
    y = _zeta_of_positive(s, op.Where(q < 0, fraction, q))
    before = _zeta_of_positive(s, op.Ceil(q) - q) - _zeta_of_positive(s, 1 - q)
    whole = op.Where(is_whole(s), y + op.Where(is_whole(s / 2), before, -before), math.nan)
    y = op.Where(q <= 0, op.Where(is_whole(q), math.inf, whole), y)
    return op.Where(op.Equal(s, 1), math.inf, op.Where(s < 1, math.nan, y))


_LARGE = 1e4
"""From this ``a`` on, the first term of Temme's uniform expansion is within 1e-9."""
_MOST_TERMS = 2000


def _series_or_fraction(a: Value, x: Value, by_series: Value) -> Value:
    """The power series of the lower function, or else the continued fraction of the upper one.

    Both lack the factor ``x**a * exp(-x) / gamma(a)``, and both are summed term by term.
    """

    def add(turn: Value, _: Value, total: Value, term: Value, ratio: Value) -> list[Value]:
        k = op.Cast(turn + 1, to=a.dtype)
        denominator = x + (2 * k + 1) - a
        ratio = 1 / (denominator + k * (a - k) * ratio)
        term = term * op.Where(by_series, x / (a + k), denominator * ratio - 1)
        return [anywhere(op.Abs(term) > op.Abs(total) * 1e-16), total + term, term, ratio]

    first = 1 / op.Where(by_series, a, x + 1 - a)
    return loop(_MOST_TERMS, True, [first, first, first], add)[0]


def _uniform_expansion(a: Value, x: Value, sign: int) -> Value:
    excess = (x - a) / a
    exponent = op.Max(excess - op.Log1p(excess), 0)
    eta = op.Sign(excess) * op.Sqrt(2 * exponent)
    near = polynomial(eta, [-1 / 3, 1 / 12, -2 / 135])
    first = op.Where(op.Abs(eta) < 1e-2, near, 1 / excess - 1 / eta)
    correction = first * op.Exp(-a * exponent) / op.Sqrt(a * math.tau)
    return op.Erfc(eta * op.Sqrt(a / 2) * sign) / 2 + correction * sign


@special_function("IncompleteGamma", alike=(0, 1))
def incomplete_gamma(a: Value, x: Value, *, upper: bool = False) -> Value:
    """The regularised function: the share of gamma's integral below ``x``, or above it."""
    is_summed = (a > 0) & (a < _LARGE) & (x > 0) & (x < math.inf)
    shape, point = op.Where(is_summed, a, 1), op.Where(is_summed, x, 1)
    by_series = point < shape + 1
    factor = op.Exp(shape * op.Log(point) - point - op.LogGamma(shape))
    y = factor * _series_or_fraction(shape, point, by_series)
    y = op.Where(by_series, 1 - y, y) if upper else op.Where(by_series, y, 1 - y)
    y = op.Where(is_summed, y, _uniform_expansion(a, x, 1 if upper else -1))
    nothing, everything = op.Equal(x, 0) | op.IsInf(a), op.Equal(a, 0) | op.IsInf(x)
    y = op.Where(nothing, float(upper), op.Where(everything, float(not upper), y))
    return op.Where((a >= 0) & (x >= 0) & ~(nothing & everything), y, math.nan)
