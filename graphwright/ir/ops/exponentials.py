"""Functions built on exp and log, in forms that neither overflow nor cancel."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.activations import activation
from graphwright.ir.ops.rules import cast, positive_axis, same_shape, widened
from graphwright.ir.ops.scans import prefix_scan
from graphwright.ir.registry import composite


def _rounded_once(formula: Callable[..., Value]) -> Callable[..., Value]:
    """Work out ``formula`` in float32 where its operand is of half precision."""

    @wraps(formula)
    def decompose(x: Value, **attrs: Any) -> Value:
        return cast(formula(widened(x), **attrs), x.dtype)

    return decompose


@activation("Log1p")
@_rounded_once
def log1p(x: Value) -> Value:
    """Kahan's way: the quotient undoes the rounding of 1 + x."""
    total = x + 1
    logarithm = op.Log(total)
    corrected = op.Where(op.Equal(total, 1), x, logarithm * (x / (total - 1)))
    return op.Where(x > 1, logarithm, corrected)


@activation("Expm1")
@_rounded_once
def expm1(x: Value) -> Value:
    """Kahan's way: the quotient undoes the rounding of exp(x)."""
    power = op.Exp(x)
    plain = power - 1
    corrected = op.Where(op.Equal(power, 1), x, plain * (x / op.Log(power)))
    return op.Where(op.Abs(x) > 0.5, plain, corrected)


@activation("Softplus")
@_rounded_once
def softplus(x: Value) -> Value:
    return op.Max(x, 0) + op.Log1p(op.Exp(-op.Abs(x)))


@activation("Mish")
@_rounded_once
def mish(x: Value) -> Value:
    return x * op.Tanh(op.Softplus(x))


@activation("Elu")
@_rounded_once
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return op.Where(x < 0, op.Expm1(x) * alpha, x)


SELU_ALPHA, SELU_GAMMA = 1.6732632423543772, 1.0507009873554805


@activation("Selu")
@_rounded_once
def selu(x: Value, *, alpha: float = SELU_ALPHA, gamma: float = SELU_GAMMA) -> Value:
    return op.Elu(x, alpha=alpha) * gamma


@activation("Celu")
@_rounded_once
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return op.Where(x < 0, op.Expm1(x / alpha) * alpha, x)


def _log_add_exp(a: Value, b: Value) -> Value:
    larger = op.Max(a, b)
    total = larger + op.Log1p(op.Exp(op.Min(a, b) - larger))
    return op.Where(op.Equal(op.Abs(larger), math.inf), larger, total)


@composite("LogCumSumExp", shape=same_shape, normalize=positive_axis)
@_rounded_once
def log_cum_sum_exp(x: Value, *, axis: int = 0) -> Value:
    return prefix_scan(lambda a, b: [_log_add_exp(b[0], a[0])], [x], axis)[0]
