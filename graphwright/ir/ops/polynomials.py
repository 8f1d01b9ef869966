"""The classical orthogonal polynomials, by their three-term recurrences."""

from __future__ import annotations

import math
from collections.abc import Callable

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.rules import anywhere, broadcast_shape, cast, check_choice, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import FLOAT64

Recurrence = Callable[[Value, Value, Value, Value], Value]


def _chebyshev(x: Value, k: Value, p: Value, q: Value) -> Value:
    return (x + x) * q - p


FAMILIES: dict[str, tuple[Callable[[Value], Value], Recurrence]] = {
    "chebyshev_t": (lambda x: x, _chebyshev),
    "chebyshev_u": (lambda x: x + x, _chebyshev),
    "chebyshev_v": (lambda x: x + x - 1, _chebyshev),
    "chebyshev_w": (lambda x: x + x + 1, _chebyshev),
    "hermite_h": (lambda x: x + x, lambda x, k, p, q: (x + x) * q - (k + k) * p),
    "hermite_he": (lambda x: x, lambda x, k, p, q: x * q - k * p),
    "laguerre_l": (lambda x: 1 - x, lambda x, k, p, q: ((k + k + (1 - x)) * q - k * p) / (k + 1)),
    "legendre_p": (lambda x: x, lambda x, k, p, q: ((k + k + 1) * x * q - k * p) / (k + 1)),
}
"""The polynomial of degree 1, and that of degree ``k + 1`` from the two before it."""


@composite("OrthogonalPolynomial", shape=broadcast_shape, alike=(0, 1), elementwise=True)
def orthogonal_polynomial(x: Value, n: Value, *, family: str) -> Value:
    """As in PyTorch, ``n`` is truncated, a negative one gives 0, and an overflow may give NaN."""
    check_choice("family", family, FAMILIES)
    linear, following = FAMILIES[family]
    point, degree = widened(x), widened(n)
    is_valid = (degree > -1) & (degree < 2.0**63)
    degree = op.Where(is_valid, degree, 0)
    ones = op.Where(point < degree, point.dtype.type(1), 1)  # In the shape of the result.
    first = linear(point) * ones
    if family.startswith("hermite"):
        first = op.Where(degree >= (513 if x.dtype == FLOAT64 else 129), math.nan, first)

    def advance(turn: Value, _: Value, p: Value, q: Value) -> list[Value]:
        k = op.Cast(turn + 1, to=point.dtype)
        rises = (degree >= k + 1) & ~op.IsNaN(q)
        return [anywhere(rises), q, op.Where(rises, following(point, k, p, q), q)]

    y = loop(None, True, [ones, first], advance)[1]
    return cast(op.Where(degree < 1, cast(is_valid, point.dtype), y), x.dtype)
