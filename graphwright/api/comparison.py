"""How far one set of outputs lies from another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.api.data import flatten
from graphwright.ir.types import STRING, Array, is_float, is_integer

_MASK_FILL = -1e9
"""Values from here down mark masked items, and must not set the scale for the others."""


@dataclass(frozen=True)
class Difference:
    """The largest difference in one output.

    ``relative`` is its share of the largest expected value. ``exact`` says that the dtype allows
    no difference. ``fault`` describes one that has no size, such as another shape.
    """

    output: str
    absolute: float = 0.0
    relative: float = 0.0
    exact: bool = False
    fault: str = ""

    def within(self, tolerance: float) -> bool:
        return self.absolute == 0 if self.exact else self.relative <= tolerance

    def __str__(self) -> str:
        if self.fault:
            return f"{self.output!r} {self.fault}"
        share = f", {self.relative:.1e} of its largest value" if self.absolute else ""
        return f"{self.absolute:.3g} in {self.output!r}{share}"


def compare(name: str, actual: Any, expected: Any) -> Difference:
    """Compare two tensors, sequences or optionals."""
    got, wanted = dict(flatten(name, actual)), dict(flatten(name, expected))
    if got.keys() != wanted.keys():
        return _fault(name, f"holds the tensors {list(got)}, not {list(wanted)}")
    differences = (_compare_arrays(key, got[key], wanted[key]) for key in wanted)
    return max(differences, key=lambda d: d.relative, default=Difference(name))


def _fault(name: str, text: str) -> Difference:
    return Difference(name, math.inf, math.inf, fault=text)


def _compare_arrays(name: str, got: Array, wanted: Array) -> Difference:
    got, wanted = (x.astype(STRING) if x.dtype.kind == "U" else x for x in (got, wanted))
    if got.dtype != wanted.dtype:
        return _fault(name, f"has dtype {got.dtype}, not {wanted.dtype}")
    if got.shape != wanted.shape:
        return _fault(name, f"has shape {got.shape}, not {wanted.shape}")
    if np.array_equal(got, wanted):
        return Difference(name)
    if is_float(wanted.dtype) or wanted.dtype.kind == "c":
        wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
        return _compare_floats(name, got.astype(wide), wanted.astype(wide))
    if not is_integer(wanted.dtype):
        return _fault(name, f"differs in {np.sum(got != wanted)} of {wanted.size} items")
    # Two large integers can be equal as floats, but are known to differ.
    gap = max(1.0, float(np.abs(got.astype(float) - wanted.astype(float)).max()))
    largest = max(1.0, float(np.abs(wanted.astype(float)).max()))
    return Difference(name, gap, gap / largest, exact=True)


def _compare_floats(name: str, got: Array, wanted: Array) -> Difference:
    finite = np.isfinite(got) & np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return _fault(name, "has NaN or infinity in other places")
    got, wanted = got[finite], wanted[finite]
    with np.errstate(all="ignore"):
        gaps, sizes = np.abs(got - wanted), np.abs(wanted)
        scales = np.maximum(sizes, sizes[wanted.real > _MASK_FILL].max(initial=0))
        shares = np.where(gaps == 0, 0, gaps / scales)
    return Difference(name, float(gaps.max(initial=0)), float(shares.max(initial=0)))
