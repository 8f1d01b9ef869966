"""Resampling one axis: where each new item lies among the old ones, and how those are blended.

Coordinates are float32 and computed in the order of the standard's formulas, as in ONNX Runtime:
the nearest item to a point that lies on a boundary depends on it. They are arrays as far as they
are known, so that a resize of fixed sizes comes down to tables, and values from there on.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.registry import lookup
from graphwright.ir.types import FLOAT32, INT64, DType

TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "ceil_if_shrinking")
"""The last is the rule of opset 10, which has no name in ONNX."""

_TIE = np.float32(1e-6)
"""How far from a half a coordinate may be and still count as a tie."""


def compute(kind: str, *operands: Any, **attrs: Any) -> Any:
    """A primitive's result: an array if no operand is a value, or else a new node's output."""
    if any(isinstance(operand, Value) for operand in operands):
        return bind(kind, *operands, **attrs)
    kernel = lookup(kind).kernel
    assert kernel is not None
    return kernel(*operands, **attrs)


def converted(x: Any, dtype: DType) -> Any:
    """A value, an array, a number or a dim in ``dtype``."""
    if isinstance(x, int | float | np.ndarray | np.generic):
        return np.asarray(x).astype(dtype)[()]
    return x if isinstance(x, Value) and x.dtype == dtype else op.Cast(x, to=dtype)


def whole_numbers(start: Any, limit: Any, dtype: DType = FLOAT32) -> Any:
    """The whole numbers from ``start`` up to ``limit``."""
    if isinstance(limit, int | np.integer):
        return np.arange(start, limit).astype(dtype)
    return converted(op.Range(start, limit, 1), dtype)


def from_zero_to(x: Any, high: Any) -> Any:
    """``x`` kept between zero and ``high``."""
    return compute("Min", compute("Max", x, 0), high)


def cubic_weights(fraction: Any, a: float) -> list[Any]:
    """Keys' weights for the four items around a point that is ``fraction`` past the second."""
    return [
        _cubic_tail(fraction + 1, a),
        _cubic_core(fraction, a),
        _cubic_core(1 - fraction, a),
        _cubic_tail(2 - fraction, a),
    ]


def _cubic_core(distance: Any, a: float) -> Any:
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _cubic_tail(distance: Any, a: float) -> Any:
    return a * (distance - 1) * (distance - 2) * (distance - 2)


@dataclass
class Axis:
    """An axis of ``old`` items that gets ``count``. ``old``, ``scale`` and ``crop`` are float32."""

    index: int
    old: Any
    count: Any
    scale: Any
    crop: tuple[Any, Any] | None = None

    def coordinates(self, transform: str) -> Any:
        """The place of each new item among the old."""
        places, scale = whole_numbers(0, self.count), self.scale
        if transform == "asymmetric":
            return places / scale
        if transform == "half_pixel":
            return (places + 0.5) / scale - 0.5
        if transform == "tf_half_pixel_for_nn":
            return compute("Where", compute("Equal", scale, 1), places, (places + 0.5) / scale)
        new = converted(self.count, FLOAT32)
        if transform == "pytorch_half_pixel":
            return compute("Where", new > 1, (places + 0.5) / scale - 0.5, 0)
        if transform == "half_pixel_symmetric":
            offset = self.old / 2 * (1 - new / (scale * self.old))
            return offset + (places + 0.5) / scale - 0.5
        last, steps = self.old - 1, compute("Max", new - 1, 1)
        if self.crop is None:
            return places * last / steps
        start, end = self.crop
        spread = start * last + places * (end - start) * last / steps
        return compute("Where", new > 1, spread, (start + end) * 0.5 * last)

    def indices(self, places: Any) -> Any:
        """Whole places as indices, with the border repeated."""
        return converted(from_zero_to(places, self.old - 1), INT64)

    def is_inside(self, places: Any) -> Any:
        return (places >= 0) & (places <= self.old - 1)

    def nearest(self, places: Any, rounding: str) -> Any:
        """The index of the item that each place rounds to."""
        if rounding == "ceil":
            return self.indices(compute("Ceil", places))
        below = compute("Floor", places)
        if rounding == "floor":
            return self.indices(below)
        if rounding == "ceil_if_shrinking":
            return self.indices(compute("Where", self.scale < 1, compute("Ceil", places), below))
        past_half = places - below - 0.5
        goes_up = past_half > _TIE if rounding == "round_prefer_floor" else past_half >= -_TIE
        return self.indices(below + converted(goes_up, FLOAT32))

    def aligned(self, table: Any, x: Value) -> Any:
        """A table with a row for each new item, shaped to broadcast along this axis of ``x``."""
        after = x.rank - 1 - self.index
        return compute("Unsqueeze", table, np.arange(-after, 0)) if after else table

    def _take(self, x: Value, places: Any) -> Value:
        return op.Gather(x, self.indices(places), axis=self.index)

    def _weighted(self, x: Value, places: Any, weights: Any) -> Value:
        return self._take(x, places) * self.aligned(converted(weights, x.dtype), x)

    def linear(self, x: Value, places: Any) -> Value:
        """A step from the item below towards the one above, so that equal items stay exact."""
        below = compute("Floor", places)
        low, high = self._take(x, below), self._take(x, compute("Ceil", places))
        return low + (high - low) * self.aligned(converted(places - below, x.dtype), x)

    def cubic(self, x: Value, places: Any, a: float, exclude_outside: bool) -> Value:
        below = compute("Floor", places)
        taps = [below - 1, below, below + 1, below + 2]
        weights = cubic_weights(places - below, a)
        if exclude_outside:
            weights = [compute("Where", self.is_inside(t), w, 0) for t, w in zip(taps, weights)]
            total = _divisor(reduce(operator.add, weights))
            weights = [weight / total for weight in weights]
        return reduce(operator.add, (self._weighted(x, t, w) for t, w in zip(taps, weights)))

    def filtered(self, x: Value, places: Any, a: float | None, exclude_outside: bool) -> Value:
        """Antialiasing: the cubic kernel with ``a``, or the linear one, widened when shrinking."""
        narrowing = compute("Min", self.scale, 1)
        reach = converted(compute("Ceil", (1 if a is None else 2) / narrowing), INT64)
        centres = compute("Unsqueeze", places, np.array([1]))
        taps = compute("Floor", centres) + whole_numbers(1 - reach, reach + 1)
        distance = compute("Abs", taps - centres) * narrowing
        if a is None:
            weights = compute("Max", 1 - distance, 0)
        else:
            tail = _cubic_tail(compute("Min", distance, 2), a)
            weights = compute("Where", distance < 1, _cubic_core(distance, a), tail)
        if exclude_outside:
            weights = compute("Where", self.is_inside(taps), weights, 0)
        weights = weights / _divisor(compute("ReduceSum", weights, np.array([1]), keepdims=True))
        return op.ReduceSum(self._weighted(x, taps, weights), [self.index + 1], keepdims=False)


def _divisor(total: Any) -> Any:
    return compute("Where", compute("Equal", total, 0), 1, total)
