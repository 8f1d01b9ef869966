"""What the special functions share: float64 arithmetic, polynomials and Chebyshev fits.

Their formulas use only the ops that every target has in float64, which leaves out Erf and Tan.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import broadcast_shape, cast
from graphwright.ir.registry import composite
from graphwright.ir.types import FLOAT64

Formula = Callable[..., Any]


def in_float64(formula: Formula) -> Formula:
    """Work out ``formula`` in float64, and round its float results to the first operand's dtype."""

    @functools.wraps(formula)
    def decompose(*operands: Value, **attrs: Any) -> Any:
        def rounded(y: Value) -> Value:
            return cast(y, operands[0].dtype) if y.dtype == FLOAT64 else y

        results = formula(*(cast(x, FLOAT64) for x in operands), **attrs)
        return list(map(rounded, results)) if isinstance(results, list) else rounded(results)

    return decompose


def special_function(name: str, **rules: Any) -> Callable[[Formula], Formula]:
    """Define an elementwise composite by its formula in float64."""
    define = composite(name, shape=broadcast_shape, elementwise=True, **rules)
    return lambda formula: define(in_float64(formula))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, for coefficients from the constant term on."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def fitted(
    x: Value, function: Callable[[float], float], low: float, high: float, degree: int
) -> Value:
    """The polynomial in ``x`` that meets ``function`` at the Chebyshev points of an interval."""
    middle, radius = (high + low) / 2, (high - low) / 2
    chebyshev = np.polynomial.chebyshev
    series = chebyshev.chebinterpolate(
        np.vectorize(lambda t: function(middle + radius * t)), degree
    )
    return polynomial((x - middle) * (1 / radius), chebyshev.cheb2poly(series).tolist())


@functools.cache
def bernoulli(n: int) -> Fraction:
    """The Bernoulli number of index ``n``."""
    earlier = sum((math.comb(n + 1, k) * bernoulli(k) for k in range(n)), Fraction(0))
    return -earlier / (n + 1) if n else Fraction(1)


def is_whole(x: Value) -> Value:
    return op.Equal(x, op.Floor(x))
