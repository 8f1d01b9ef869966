"""Judging an output item by item, so that no large neighbour excuses an error.

An item passes at once if it is within ``TOLERANCE`` of its own size. The others stay *open* until
rounding noise that was measured at that very item explains them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from graphwright.ir.types import STRING, Array, DType, is_float
from graphwright.runtime.data import flatten
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.verification.comparison import Difference, Limits, compare

NOISE_FACTOR = 4
"""An item may differ by this many times the largest change that the noisy runs make in it."""
MOST_NOISE = 0.01
"""An item that noise moves by more than this share of the output's scale proves nothing."""
_SMALL_SHARE = 0.1
_FAR_FACTOR = 1000


class Items:
    """One tensor from each side. ``open`` has the flat indices of the items that are in doubt."""

    def __init__(self, name: str, got: Array, wanted: Array, limits: Limits | None) -> None:
        self.name, self.total, self.shape = name, wanted.size, wanted.shape
        self.nan = self.noisy = 0
        """How many items prove nothing: NaN in the reference, or swamped by noise."""
        self.explained = 0
        self._is_float = is_float(wanted.dtype) or wanted.dtype.kind == "c"
        if self._is_float and (blank := np.isnan(wanted)).any():
            self.nan = int(blank.sum())
            if limits is None and (got.shape, got.dtype) == (wanted.shape, wanted.dtype):
                got = np.where(blank, wanted, got)
        self.difference = compare(name, got, wanted, limits)
        self.is_unlike = got.shape != wanted.shape or "dtype" in self.difference.fault
        self.open: Array = np.zeros(0, np.int64)
        self._got, self._wanted = got.reshape(-1), wanted.reshape(-1)
        if limits is not None:
            self.is_unlike = not self.difference.within(0)
        elif not self.is_unlike and self.difference.absolute:
            self.open = self._suspects()
            self.open = self.open[self.open_gaps > self._allowance()]
        self._noise = np.zeros(self.open.size)

    @property
    def is_open(self) -> bool:
        return self.is_unlike or bool(self.open.size)

    @property
    def proved(self) -> int:
        return self.total - self.nan - self.noisy

    @property
    def open_gaps(self) -> Array:
        return gaps(self._got[self.open], self._wanted[self.open])

    @property
    def is_far_off(self) -> bool:
        """Whether more runs are no use. It takes many items: one may lack noise by chance."""
        found = self.open_gaps if self.open.size else self._noise
        return bool(
            np.sum(np.isfinite(found) & (found > _FAR_FACTOR * self._noise)) > self.total / 100
        )

    def _suspects(self) -> Array:
        """The items that are not plainly close, found without widening a large output."""
        if self._wanted.dtype != np.float32:
            return np.arange(self.total)
        with np.errstate(all="ignore"):
            is_close = np.abs(self._got - self._wanted) < TOLERANCE / 2 * np.abs(self._wanted)
        return np.flatnonzero(~is_close & (self._got != self._wanted))

    def _sizes(self) -> Array:
        """The magnitudes of the finite items that are not zero."""
        sizes = np.abs(self._wanted if self._wanted.dtype == np.float32 else _wide(self._wanted))
        return sizes[np.isfinite(sizes) & (sizes > 0)]

    def _allowance(self) -> Any:
        """An item near zero is a difference of larger terms, and gets the size of the small items.

        That size is at most 1, so that even an output made mostly of mask values hides nothing.
        """
        if not (self._is_float and self.open.size):
            return 0
        sizes, own = self._sizes(), np.nan_to_num(np.abs(_wide(self._wanted[self.open])), posinf=0)
        small = min(float(np.quantile(sizes, _SMALL_SHARE, method="lower")), 1) if sizes.size else 0
        underflow = float(ml_dtypes.finfo(np.float32).smallest_normal)
        return TOLERANCE * np.maximum(own, small) + underflow

    def explain(self, plain: Array, noisy: Array, most: float | None) -> None:
        """Close the items that moved far enough between two runs which differ only by rounding.

        One that is then off by more than ``most`` of the scale counts as noisy, not as proved.
        If ``most`` is None, it stays open.
        """
        if plain.shape != noisy.shape:
            if (
                most is not None
                and plain.ndim == noisy.ndim
                and "dtype" not in self.difference.fault
            ):
                self.give_up()
            return
        if not self.open.size or plain.shape != self.shape:
            return
        moved = gaps(noisy.reshape(-1)[self.open], plain.reshape(-1)[self.open])
        self._noise = np.maximum(self._noise, moved)
        found = self.open_gaps
        is_explained = found <= NOISE_FACTOR * self._noise
        is_small = np.zeros(found.shape, bool)
        if self._is_float:
            sizes = self._sizes()
            own = np.nan_to_num(np.abs(_wide(self._wanted[self.open])), posinf=0)
            scale = np.maximum(own, np.quantile(sizes, 0.75) if sizes.size else 0)
            is_small = found <= (most or MOST_NOISE) * scale
            # Next to a pole, as of atanh at 1, a single rounding step leads to infinity.
            is_infinite = np.isinf(self._got[self.open]) != np.isinf(self._wanted[self.open])
            is_infinite &= ~np.isnan(self._got[self.open])
            is_explained |= is_infinite & (self._noise > (most or MOST_NOISE) * scale)
        closed = is_explained & (is_small | (most is not None))
        self.noisy += int(np.sum(closed & ~is_small))
        self.explained += int(np.sum(closed & is_small))
        self.open, self._noise = self.open[~closed], self._noise[~closed]

    def give_up(self) -> None:
        """Count all that is open as noisy."""
        self.noisy = self.total - self.nan if self.is_unlike else self.noisy + self.open.size
        self.difference = Difference(self.name) if self.is_unlike else self.difference
        self.is_unlike, self.open = False, self.open[:0]

    def worst(self) -> str:
        """The open item that is furthest off, in words."""
        place = int(self.open[np.argmax(self.open_gaps)])
        index = ", ".join(map(str, np.unravel_index(place, self.shape)))
        got, wanted = (_shown(x[place]) for x in (self._got, self._wanted))
        return (
            f"{self.open.size:,} of the {self.total:,} items of {self.name!r} differ by more than "
            f"rounding can explain: at [{index}] it is {got}, not {wanted}"
        )


def tensors_of(names: Sequence[str], outputs: Sequence[Any]) -> list[tuple[str, Array]]:
    """The arrays in the outputs, with a name for each item of a sequence."""
    pairs = (pair for name, output in zip(names, outputs) for pair in flatten(name, output))
    return [(name, x.astype(STRING) if x.dtype.kind == "U" else x) for name, x in pairs]


def gaps(a: Array, b: Array) -> Array:
    """How far each item is off: infinitely, if one is not finite or not a number at all."""
    if a.dtype.kind in "iu":
        return np.maximum(np.abs(a.astype(float) - b.astype(float)), a != b)
    if not (is_float(a.dtype) or a.dtype.kind == "c"):
        return np.where(a == b, 0, np.inf)
    a, b = _wide(a), _wide(b)
    with np.errstate(all="ignore"):
        is_same = (a == b) | (np.isnan(a) & np.isnan(b))
        return np.where(is_same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


def step_of(dtype: DType) -> float:
    """The relative size of one rounding step."""
    return float(ml_dtypes.finfo(dtype).eps)


def _wide(x: Array) -> Array:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def _shown(item: Any) -> str:
    is_number = isinstance(item, np.generic) and is_float(item.dtype)
    return f"{float(item):.7g}" if is_number else repr(np.asarray(item).item())
