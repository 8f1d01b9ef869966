"""Histograms that need no range beforehand, and the range that quantises one with least error."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from graphwright.ir.types import FLOAT32, Array

_SHIFT = 17
"""A number's bin is its float32 bits without these last ones, so bins are under 1.6% wide."""
_BINS = 1 << 32 - _SHIFT
_CHUNK = 1 << 16
_FRACTIONS = np.geomspace(1, 1 / 32, 48)
"""The shares of each end of the range that the search tries."""
_TAIL = 8
"""The numbers at each end that show how fast its tail falls."""


class Histogram:
    """Counts of the numbers seen so far. Its size is fixed, and their order does not matter."""

    def __init__(self) -> None:
        self.counts = np.zeros(_BINS, np.int64)
        self.low, self.high = np.inf, -np.inf

    def add(self, x: Array) -> None:
        if not x.size:
            return
        items = x.ravel("K")
        self.low = float(np.minimum(self.low, items.min()))
        self.high = float(np.maximum(self.high, items.max()))
        bits = items.view(np.uint32)
        for start in range(0, len(bits), _CHUNK):
            self.counts += np.bincount(bits[start : start + _CHUNK] >> _SHIFT, minlength=_BINS)

    @classmethod
    def merged(cls, parts: Iterable[Histogram]) -> Histogram:
        whole = cls()
        for part in parts:
            whole.counts += part.counts
            whole.low, whole.high = min(whole.low, part.low), max(whole.high, part.high)
        return whole

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def likely_range(self) -> tuple[float, float]:
        """The range seen, widened for the numbers that other data will have.

        Each tail is taken to be exponential. Its end moves out until the error that rounding gains
        equals the error that clipping loses.
        """
        x, counts = self._bins()
        span, total = max(self.high, 0) - min(self.low, 0), self.total
        if not total or not span:
            return self.low, self.high

        def margin(x: Array, counts: Array) -> float:
            tail = np.repeat(x, np.minimum(counts, _TAIL + 1))[: _TAIL + 1]
            decay = float(np.abs(tail[:-1] - tail[-1]).mean()) if total > 1 else span
            return min(decay * math.log(max(12 * 255**2 * decay / (span * total), 1)), 2 * span)

        return self.low - margin(x, counts), self.high + margin(x[::-1], counts[::-1])

    def best_range(self, low: float, high: float, clip_weight: float) -> tuple[float, float]:
        """The part of a range around zero whose 256 codes give the least squared error.

        The error of clipping counts ``clip_weight`` times. Numbers outside the range count as
        its ends.
        """
        x, counts = self._bins()
        x = np.clip(x, low, high)
        lows, highs = low * _FRACTIONS[:, None], high * _FRACTIONS[:, None]
        below = np.square(np.minimum(x - lows, 0)) @ counts
        above = np.square(np.maximum(x - highs, 0)) @ counts
        # Zero has a code of its own, so what a ReLU cut off is not rounded.
        rounded = counts[np.abs(x) > (high - low) * 1e-6].sum()
        rounding = rounded * np.square((highs.T - lows) / 255) / 12
        errors = rounding + clip_weight * (below[:, None] + above)
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[row, 0]), float(highs[column, 0])

    def _bins(self) -> tuple[Array, Array]:
        """The centres of the bins in use, in rising order, and their counts."""
        bins = np.flatnonzero(self.counts)
        centres = (bins << _SHIFT | 1 << _SHIFT - 1).astype(np.uint32).view(FLOAT32)
        order = centres.argsort()
        return centres[order].astype(np.float64), self.counts[bins[order]]
