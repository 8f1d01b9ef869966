"""How far one result lies from another, as a whole. ``items`` judges them item by item."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.types import STRING, Array, is_float, is_integer
from graphwright.runtime.data import flatten
from graphwright.runtime.tolerances import MASK_FILL


@dataclass(frozen=True)
class Limits:
    """The tolerances of ``numpy.allclose``, with its defaults."""

    rtol: float = 1e-5
    atol: float = 1e-8

    @classmethod
    def given(cls, rtol: float | None, atol: float | None) -> Limits | None:
        """The limits that a user asked for, if any."""
        given = {name: x for name, x in (("rtol", rtol), ("atol", atol)) if x is not None}
        for name, x in given.items():
            if not (isinstance(x, Real) and 0 <= x < math.inf):
                raise InputError(f"{name} must be a finite number of at least 0, not {x!r}")
        return cls(**given) if given else None

    def __str__(self) -> str:
        return f"rtol={self.rtol:g}, atol={self.atol:g}"


@dataclass(frozen=True)
class Difference:
    """The largest difference in one output.

    ``relative`` is its share of the largest expected value. ``exact`` says that the dtype allows
    no difference. ``fault`` describes one that has no size, such as another shape.
    ``outside`` counts the items past the limits, where there are any to go by.
    """

    output: str
    absolute: float = 0.0
    relative: float = 0.0
    exact: bool = False
    fault: str = ""
    outside: int | None = None

    def within(self, tolerance: float) -> bool:
        if self.outside is not None:
            return not self.outside
        return self.absolute == 0 if self.exact else self.relative <= tolerance

    @property
    def size(self) -> str:
        """The difference in words, for a result that has been named already."""
        return f"the second {self.fault}" if self.fault else f"by {self.absolute:.3g}{self._share}"

    @property
    def _share(self) -> str:
        if math.isinf(self.relative):
            return ", where only zeros are expected"
        return f", {self.relative:.1e} of its largest value" if self.absolute else ""

    def __str__(self) -> str:
        if self.fault:
            return f"{self.output!r} {self.fault}"
        count = f"; items past the tolerance: {self.outside}" if self.outside else ""
        return f"{self.absolute:.3g} in {self.output!r}{self._share}{count}"


def compare(name: str, actual: Any, expected: Any, limits: Limits | None = None) -> Difference:
    """Compare two tensors, sequences or optionals."""
    got, wanted = dict(flatten(name, actual)), dict(flatten(name, expected))
    if got.keys() != wanted.keys():
        return _fault(name, f"holds the tensors {list(got)}, not {list(wanted)}")
    differences = (_compare_arrays(key, got[key], wanted[key], limits) for key in wanted)
    return max(
        differences,
        key=lambda d: (not d.within(math.inf) or bool(d.fault), d.relative),
        default=Difference(name),
    )


def _fault(name: str, text: str) -> Difference:
    return Difference(name, math.inf, math.inf, fault=text)


def _compare_arrays(name: str, got: Array, wanted: Array, limits: Limits | None) -> Difference:
    got, wanted = (x.astype(STRING) if x.dtype.kind == "U" else x for x in (got, wanted))
    may_differ_in_width = limits is not None and is_float(got.dtype) and is_float(wanted.dtype)
    if got.dtype != wanted.dtype and not may_differ_in_width:
        return _fault(name, f"has dtype {got.dtype}, not {wanted.dtype}")
    if got.shape != wanted.shape:
        return _fault(name, f"has shape {got.shape}, not {wanted.shape}")
    if np.array_equal(got, wanted):
        return Difference(name)
    if is_float(wanted.dtype) or wanted.dtype.kind == "c":
        wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
        return _compare_floats(name, got.astype(wide), wanted.astype(wide), limits)
    if not is_integer(wanted.dtype):
        return _fault(name, f"differs in {np.sum(got != wanted)} of {wanted.size} items")
    # Two large integers can be equal as floats, but are known to differ.
    gaps = np.maximum(np.abs(got.astype(float) - wanted.astype(float)), got != wanted)
    largest = max(1.0, float(np.abs(wanted.astype(float)).max()))
    outside = None if limits is None else int(np.sum(gaps > limits.atol))
    return Difference(
        name, float(gaps.max()), float(gaps.max()) / largest, exact=True, outside=outside
    )


def _compare_floats(name: str, got: Array, wanted: Array, limits: Limits | None) -> Difference:
    finite = np.isfinite(got) & np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return _fault(name, "has NaN or infinity in other places")
    got, wanted = got[finite], wanted[finite]
    with np.errstate(all="ignore"):
        gaps, sizes = np.abs(got - wanted), np.abs(wanted)
        scales = np.maximum(sizes, sizes[wanted.real > MASK_FILL].max(initial=0))
        shares = np.where(gaps == 0, 0, gaps / scales)
        outside = None if limits is None else int(np.sum(gaps > limits.atol + limits.rtol * sizes))
    return Difference(
        name, float(gaps.max(initial=0)), float(shares.max(initial=0)), outside=outside
    )
