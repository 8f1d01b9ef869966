"""The scale and zero point of each 8-bit tensor, from its histogram and the nodes around it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from graphwright.ir import Graph, Node, Value
from graphwright.ir.types import Array
from graphwright.quantization.static.histograms import Histogram
from graphwright.quantization.static.layers import LAYERS
from graphwright.quantization.static.placement import MAXIMA, Plan, clip_bounds, moves_codes

Bounds = tuple[float, float]

_UNBOUNDED = (-math.inf, math.inf)
_SMALLEST, _LARGEST = 1e-12, 1e8
"""A tensor outside these magnitudes is unused in the data or holds a mask, and stays in float."""
_MANY_ITEMS = 20_000
"""Fewer items than these are unlikely to include the extremes that other data will have."""


class Quantizer(NamedTuple):
    """The parameters of an int8 tensor."""

    scale: np.float32
    zero_point: int

    @classmethod
    def spanning(cls, low: float, high: float) -> Quantizer:
        """The finest one that holds both ends of a range around zero."""
        if low == 0 or high == 0:
            scale = max(high - low, _SMALLEST) / 255
            return cls(np.float32(scale), -128 if low == 0 else 127)
        exact = np.clip(-255 * low / (high - low), 1, 254)
        counts = math.floor(exact), math.ceil(exact)
        scale, below = min((max(-low / n, high / (255 - n), _SMALLEST), n) for n in counts)
        return cls(np.float32(scale), below - 128)

    def narrowed(self, fraction: float) -> Quantizer:
        """One whose ends are within this fraction of the further end."""
        if fraction == 1:
            return self
        low, high = ((code - self.zero_point) * float(self.scale) for code in (-128, 127))
        limit = fraction * max(-low, high)
        return self.spanning(max(low, -limit), min(high, limit))

    def steps(self, x: Array) -> Array:
        """The codes less the zero point, as floats."""
        steps = np.asarray(x / self.scale)
        np.rint(steps, out=steps)
        return np.clip(steps, -128 - self.zero_point, 127 - self.zero_point, out=steps)

    def rounded(self, x: Array) -> Array:
        steps = self.steps(x)
        steps *= self.scale
        return steps


_FIXED = {
    "Sigmoid": Quantizer(np.float32(1 / 256), -128),
    "Tanh": Quantizer(np.float32(1 / 128), 0),
}
"""TFLite's integer kernels for these ops take no other parameters."""

_FLAT_BEYOND = {
    "HardSwish": (-3.0, math.inf),
    "Gelu": (-4.5, math.inf),
    "Sigmoid": (-12.0, 12.0),
    "Tanh": (-6.0, 6.0),
}


def is_usable(value: Value, histogram: Histogram) -> bool:
    """Whether the data show a range that int8 can hold."""
    largest = np.maximum(-histogram.low, histogram.high)
    return bool(largest < _LARGEST and (value.data is not None or largest > _SMALLEST))


def may_be_narrowed(group: list[Value], histograms: Mapping[Value, Histogram]) -> bool:
    """Whether the data show enough of these tensors, and neither a format nor an output objects."""
    if any(x.made_by(*_FIXED) or _needs_extremes(x, ()) for x in group):
        return False
    return max(histograms[x].total for x in group) >= _MANY_ITEMS


def choose_quantizers(
    plan: Plan, histograms: Mapping[Value, Histogram], clip_weight: float | None
) -> dict[Value, Quantizer]:
    """A quantiser for each tensor of the plan. Without ``clip_weight``, no range is clipped."""
    chosen: dict[Value, Quantizer] = {}
    for group in plan.groups:
        chosen |= dict.fromkeys(group, _choose(plan, group, histograms, clip_weight))
    return chosen


def _choose(
    plan: Plan, group: list[Value], histograms: Mapping[Value, Histogram], clip_weight: float | None
) -> Quantizer:
    makers = [x.producer if x.producer in plan.nodes else None for x in group]
    sources = [x for x, maker in zip(group, makers) if maker is None or not moves_codes(maker)]
    kinds = {x.producer.kind if x.producer else "" for x in sources}
    if len(kinds) == 1 and (fixed := _FIXED.get(kinds.pop())):
        return fixed

    # What a slice or a maximum drops need not be held.
    uses = [(x, user) for x in group for user in x.uses if _reads_codes(plan, x, user)]
    uses = uses or [(x, user) for x in group for user in x.uses]
    histogram = Histogram.merged(histograms[x] for x in dict.fromkeys(x for x, _ in uses))
    floor, ceiling = _hull(_flat_beyond(user) for _, user in uses)
    low, high = min(max(histogram.low, floor), 0), max(min(histogram.high, ceiling), 0)
    if all(x.data is not None for x in sources):
        return Quantizer.spanning(low, high)
    if histogram.total < _MANY_ITEMS:
        least, most = _hull(map(_possible_values, sources))
        lowest, highest = histogram.likely_range()
        low, high = min(low, max(lowest, least, floor)), max(high, min(highest, most, ceiling))
    elif clip_weight is not None and not any(_needs_extremes(x, MAXIMA[1:]) for x, _ in uses):
        low, high = histogram.best_range(low, high, clip_weight)
    return Quantizer.spanning(low, high)


def _reads_codes(plan: Plan, x: Value, user: Node | Graph) -> bool:
    """Whether ``user`` gets ``x`` rounded, and does more than hand it on."""
    if isinstance(user, Node) and user in plan.nodes:
        return not moves_codes(user)
    return x.producer in plan.nodes and not (isinstance(user, Node) and user.kind == "Dims")


def _hull(bounds: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*bounds)
    return min(lows), max(highs)


def _flat_beyond(user: Node | Graph) -> Bounds:
    """The bounds beyond which the operand makes no difference to an activation."""
    if not isinstance(user, Node):
        return _UNBOUNDED
    if user.op.rearranges and (later := [x for y in user.outputs for x in y.uses]):
        return _hull(map(_flat_beyond, later))
    if user.kind in ("Relu", "Clip"):
        return clip_bounds(user) or _UNBOUNDED
    if user.kind == "HardSigmoid" and (alpha := user.attrs["alpha"]) > 0:
        return -user.attrs["beta"] / alpha, (1 - user.attrs["beta"]) / alpha
    return _FLAT_BEYOND.get(user.kind, _UNBOUNDED)


def _possible_values(x: Value) -> Bounds:
    if node := x.made_by("Relu", "Clip"):
        return clip_bounds(node) or _UNBOUNDED
    return (0, 1) if x.made_by("HardSigmoid", "Sigmoid", "Softmax") else _UNBOUNDED


def _needs_extremes(x: Value, maxima: tuple[str, ...]) -> bool:
    """Whether ``x`` reaches an output or one of ``maxima`` before any layer or sum blurs it."""
    pending, seen = [x], {x}
    while pending:
        for user in pending.pop().uses:
            if not isinstance(user, Node) or user.kind in maxima:
                return True
            passes_on = user.op.elementwise or moves_codes(user) or "Softmax" in user.kind
            if passes_on and user.kind not in LAYERS:
                pending += [y for y in user.outputs if y not in seen]
                seen.update(user.outputs)
    return False
