"""The binary exponents of floats, and their neighbours. A table of powers keeps them exact."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import INT32, DType
from graphwright.runtime.tensors.core.lowering import lowered, promote
from graphwright.runtime.tensors.core.tensor import method
from graphwright.runtime.tensors.pointwise.support import pointwise, require_float

__all__ = ["frexp", "nextafter"]


class Parts(NamedTuple):
    mantissa: Any
    exponent: Any


def _exponents(dtype: DType) -> Any:
    """The exponent of each power of two that ``dtype`` holds."""
    limits: Any = ml_dtypes.finfo(dtype)
    return np.arange(limits.minexp - limits.nmant, limits.maxexp)


@method()
@lowered
def frexp(input: Value) -> Parts:
    x, exponents = widened(require_float(input, "frexp")), _exponents(input.dtype)
    powers = np.ldexp(1.0, exponents).astype(x.dtype)
    place = op.SearchSorted(powers, op.Abs(x), right=True) - 1
    is_plain = (place >= 0) & (op.Abs(x) < math.inf)
    mantissa = op.Where(is_plain, x / op.Gather(powers, op.Max(place, 0)) * 0.5, x)
    exponent = op.Where(is_plain, place + int(exponents[0] + 1), 0)
    return Parts(cast(mantissa, input.dtype), cast(exponent, INT32))


@pointwise()
def nextafter(input: Value, other: Value) -> Value:
    start, goal = promote(input, other)
    dtype, exponents = require_float(start, "nextafter").dtype, _exponents(start.dtype)
    limits: Any = ml_dtypes.finfo(dtype)
    x, goal = widened(start), widened(goal)
    powers = np.ldexp(1.0, exponents).astype(x.dtype)
    gaps = np.ldexp(1.0, np.maximum(exponents - limits.nmant, exponents[0])).astype(x.dtype)
    # Just below a power of two, floats lie twice as close as just above it.
    size, shrinks = op.Abs(x), op.Where(x < 0, -goal, goal) < op.Abs(x)
    found = op.Where(shrinks, *(op.SearchSorted(powers, size, right=r) for r in (False, True)))
    gap = op.Gather(gaps, op.Max(found - 1, 0))
    moved = op.Where(goal > x, x + gap, x - gap)
    moved = op.Where(op.IsInf(x), op.Sign(x) * float(limits.max), moved)
    return cast(op.Where((goal > x) | (goal < x), moved, op.Where(op.IsNaN(x), x, goal)), dtype)
