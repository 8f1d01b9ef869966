"""The type and range of a tensor, which may come in parts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.ir import TensorType
from graphwright.ir.types import STRING, Array, DType, Ints
from graphwright.runtime.batching.slices import pieces
from graphwright.runtime.data import flatten


@dataclass
class Summary:
    """What is known of a tensor of this type from the parts that were added."""

    dtype: DType
    shape: Ints
    _first: str = ""
    _low: float = math.inf
    _high: float = -math.inf
    _total: float = 0.0
    _finite: int = 0

    def add(self, part: Array) -> Summary:
        if part.dtype == STRING or part.dtype.kind == "c":
            self._first = self._first or (f"first {part.flat[0]!r}" if part.size else "")
            return self
        for piece in pieces(part):
            numbers = piece.astype(np.float64)
            finite = numbers[np.isfinite(numbers)]
            self._low, self._high = finite.min(initial=self._low), finite.max(initial=self._high)
            self._total += finite.sum()
            self._finite += finite.size
        return self

    def __str__(self) -> str:
        return f"{TensorType(self.dtype, self.shape)} {self._first or self._range()}"

    def _range(self) -> str:
        size, parts = math.prod(self.shape), []
        if self._finite:
            mean = self._total / self._finite
            parts = [f"min {self._low:.6g}", f"mean {mean:.6g}", f"max {self._high:.6g}"]
        if self._finite < size:
            parts.append(f"{size - self._finite} NaN or infinite")
        return ", ".join(parts) or "empty"


def summarise(outputs: Mapping[str, Any]) -> dict[str, Summary]:
    """The summary of each tensor in whole outputs."""
    arrays = (pair for name, value in outputs.items() for pair in flatten(name, value))
    return {name: Summary(x.dtype, x.shape).add(x) for name, x in arrays}
