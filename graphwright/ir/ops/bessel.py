"""Bessel functions of orders 0 and 1, and Airy's function.

Each is a power series near zero. Further out it is its leading asymptotic term, times a polynomial
in ``1 / x``.
"""

from __future__ import annotations

import math

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import check_choice
from graphwright.ir.ops.series import fitted, polynomial, special_function

_FAR, _NEAR_TERMS, _DEGREE = 4, 18, 22
_FAR_FOR_I, _TERMS_FOR_I = 20, 36
"""The series of I has no cancellation, so it serves until the asymptotic series is exact."""


def _hankel_integral(order: float, z: complex) -> complex:
    """The ratio of K(1 / z) to its leading term, by the trapezoid rule on a logarithmic scale."""
    u = np.exp(np.arange(-640, 32) / 8)
    weights = np.exp(-u) * u ** (order + 0.5)
    return complex((weights * (1 + u * z / 2) ** (order - 0.5)).sum() / weights.sum())


def _decaying(x: Value, order: float) -> Value:
    """``sqrt(2 * x / pi) * exp(x) * K(x)``."""
    return fitted(1 / x, lambda z: _hankel_integral(order, z).real, 0, 1 / _FAR, _DEGREE)


def _oscillating(x: Value, order: float, phase: float) -> Value:
    """``P * cos(x - phase) - Q * sin(x - phase)``, in which ``x - phase`` is never rounded."""
    turn = complex(math.cos(phase), -math.sin(phase))

    def amplitude(z: float) -> complex:
        return _hankel_integral(order, 1j * z) * turn

    inverse = 1 / x
    p = fitted(inverse, lambda z: amplitude(z).real, 0, 1 / _FAR, _DEGREE)
    q = fitted(inverse, lambda z: amplitude(z).imag, 0, 1 / _FAR, _DEGREE)
    return p * op.Cos(x) - q * op.Sin(x)


def _series(x: Value, order: int, sign: int, weights: list[float]) -> Value:
    """The series of I, or of J for a negative ``sign``, with a weight on each term."""
    terms = [w / (math.factorial(k) * math.factorial(k + order)) for k, w in enumerate(weights)]
    total = polynomial(x * x * (sign / 4), terms)
    return total * (x / 2) if order else total


def _logarithmic_series(x: Value, order: int, sign: int) -> Value:
    """``pi / 2 * Y`` for a negative ``sign``, and else K, negated for order 0."""

    def digamma(n: int) -> float:
        return sum(1 / k for k in range(1, n)) - np.euler_gamma

    weights = [(digamma(k + 1) + digamma(k + order + 1)) / 2 for k in range(_NEAR_TERMS)]
    y = op.Log(x / 2) * _series(x, order, sign, [1] * _NEAR_TERMS)
    y = y - _series(x, order, sign, weights)
    return op.Where(op.Equal(x, 0), sign * math.inf, y + sign / x) if order else y


def _i(x: Value, order: int, scaled: bool) -> Value:
    size, terms = op.Abs(x), [1.0]
    for k in range(1, _DEGREE):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    near = _series(x, order, 1, [1] * _TERMS_FOR_I)
    far = polynomial(1 / size, terms) / (op.Sqrt(size) * math.sqrt(math.tau))
    far = far * op.Sign(x) if order else far
    if scaled:
        return op.Where(size < _FAR_FOR_I, near * op.Exp(-size), far)
    return op.Where(size < _FAR_FOR_I, near, far * op.Exp(size))


def _k(x: Value, order: int, scaled: bool) -> Value:
    near = _logarithmic_series(x, order, 1)
    near = near if order else -near
    far = _decaying(x, order) * op.Sqrt(math.pi / 2 / x)
    if scaled:
        return op.Where(x < _FAR, near * op.Exp(x), far)
    return op.Where(x < _FAR, near, far * op.Exp(-x))


def _wave(x: Value, order: int, quarter_turns: int) -> Value:
    phase = (order + quarter_turns + 0.5) * math.pi / 2
    return _oscillating(x, order, phase) * op.Sqrt(2 / math.pi / x)


@special_function("Bessel")
def bessel(x: Value, *, kind: str, order: int, scaled: bool = False) -> Value:
    """``scaled`` takes the exponential growth out of I, and the decay out of K."""
    check_choice("kind", kind, ("I", "K") if scaled else ("I", "J", "K", "Y"))
    if order not in (0, 1):
        raise ShapeError(f"the order must be 0 or 1, not {order}")
    if kind in "IK":
        return (_i if kind == "I" else _k)(x, order, scaled)
    if kind == "Y":
        near = _logarithmic_series(x, order, -1) * (2 / math.pi)
        return op.Where(x < _FAR, near, _wave(x, order, 1))
    far = _wave(op.Abs(x), order, 0)
    near = _series(x, order, -1, [1] * _NEAR_TERMS)
    return op.Where(op.Abs(x) < _FAR, near, far * op.Sign(x) if order else far)


@special_function("AiryAi")
def airy_ai(x: Value) -> Value:
    even, odd = [3 ** (-2 / 3) / math.gamma(2 / 3)], [-(3 ** (-1 / 3)) / math.gamma(1 / 3)]
    for n in range(3, 3 * _NEAR_TERMS, 3):
        even.append(even[-1] / (n * (n - 1)))
        odd.append(odd[-1] / (n * (n + 1)))
    cube, root = x * x * x, op.Sqrt(op.Abs(x))
    near = polynomial(cube, even) + x * polynomial(cube, odd)
    z = op.Abs(x) * root * (2 / 3)
    falling = _decaying(z, 1 / 3) * op.Exp(-z) / 2
    far = op.Where(x < 0, _oscillating(z, 1 / 3, math.pi / 4), falling) / op.Sqrt(root * math.pi)
    return op.Where(z < _FAR, near, op.Where(op.IsInf(x), math.nan, far))
