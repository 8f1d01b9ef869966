"""The fixed-point numbers, tables and weight orders of the integer kernels."""

from __future__ import annotations

import math

import numpy as np

from graphwright.emitters.integer_form.operands import Quantiser
from graphwright.ir.types import FLOAT32, INT32, INT64, Array

LARGEST_SCALE = 2.0**20
"""Larger multipliers are clipped: one unit saturates a byte long before."""

_SMALLEST_SCALE = 2.0**-33
"""Below it, no int32 comes to half a step."""


def fixed_point(scales: Array | float) -> Array:
    """Each scale as a ``gw_scale``: the mantissa of a float32, over 7 bits of shift."""
    numbers = np.clip(scales, -LARGEST_SCALE, LARGEST_SCALE).astype(FLOAT32)
    mantissas, exponents = np.frexp(np.where(np.abs(numbers) < _SMALLEST_SCALE, 0, numbers))
    shifts = np.where(mantissas == 0, 63, 31 - exponents)
    return ((mantissas * 2.0**31).astype(INT64) + shifts).astype(INT32)


def sum_scales(first: float, second: float) -> tuple[int, int, int]:
    """Two 31-bit multipliers and a unit, whose products are these scales times 2^32."""
    exponent = max(math.frexp(max(abs(first), abs(second)))[1], -1)
    a, b = (int(math.ldexp(scale, 31 - exponent)) for scale in (first, second))
    return a, b, 2 ** (exponent + 1)


def softmax_powers(source: Quantiser) -> Array:
    """2^30 times the exponential of each distance below the largest code, until that is 0."""
    powers = np.rint(2.0**30 * np.exp(-source.scale * np.arange(256))).astype(INT32)
    return powers[powers > 0]


def signed(codes: Array) -> Array:
    """Codes or zero points moved into the range of int8, which keeps their differences."""
    return codes if codes.dtype == np.int8 else (codes ^ np.uint8(0x80)).view(np.int8)


def paired_filters(filters: Array, groups: int) -> Array:
    """Rows of int8 as the words that ``conv.c`` reads."""
    rows = filters.reshape(groups, len(filters) // groups, -1)
    rows = np.pad(rows, [(0, 0), (0, rows.shape[1] % 2), (0, -rows.shape[2] % 4)])
    words = np.ascontiguousarray(rows).view("<u4").astype(np.uint32)
    return words.reshape(-1, 2, words.shape[-1]).transpose(0, 2, 1).ravel()
