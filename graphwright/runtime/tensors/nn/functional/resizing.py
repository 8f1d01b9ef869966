"""``interpolate``, with torch's coordinates.

It becomes a Resize wherever that is known to give torch's numbers. Elsewhere it resamples axis by
axis: torch sizes its output in float64 and multiplies by a float32 step, where Resize divides.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.ir import Dim, Value, dims, guards, op
from graphwright.ir.ops.resampling import Axis, compute, converted, whole_numbers
from graphwright.ir.ops.resizing import scaled_size
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import FLOAT32, FLOAT64, INT64
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import as_dim, integers, number, scalar
from graphwright.runtime.tensors.nn.functional.arguments import choice, floating, per_axis
from graphwright.runtime.tensors.nn.functional.pooling import adaptive_pool

__all__ = ["interpolate", "upsample"]

_BLENDING_RANKS = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}
_ROUNDINGS = {
    "nearest": ("asymmetric", "floor"),
    "nearest-exact": ("half_pixel", "round_prefer_ceil"),
}
_PROBED_SIZE = 1 << 12
"""The size on which roundings are compared, for an axis whose size varies."""
_SMALL_IMAGE = 128
"""Up to this height plus width of its output, torch takes nearest items by another kernel."""


@dataclass
class _Stretch:
    """An axis and its new size. ``factor`` is None unless the coordinates follow from it."""

    index: int
    old: Dim
    new: Any
    factor: Any

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.old, int) and isinstance(self.new, int)

    def axis(self) -> Axis:
        old = converted(self.old, FLOAT32)
        scale = converted(self.new, FLOAT32) / old if self.factor is None else self.factor
        return Axis(self.index, old, self.new, converted(scale, FLOAT32))

    def suits_resize(self) -> bool:
        """Whether Resize gets this size too, and agrees on whether the axis changes at all."""
        if self.factor is None:
            return True
        if isinstance(self.factor, Value):
            return False
        may_keep = self.new == self.old if self.is_fixed else self.factor < 1.5
        is_same = scaled_size(self.old, np.float32(self.factor)) == self.new
        return is_same and not (may_keep and self.factor > 1)

    def picked(self, mode: str, is_small: Any) -> Any:
        """The indices of the items that torch takes as nearest."""
        axis, new = self.axis(), converted(self.new, FLOAT32)
        step = axis.old / new
        if self.factor is not None:
            step, plain_step = converted(1 / self.factor, FLOAT32), step
            if mode == "nearest":
                is_plain = compute("Equal", new, axis.old) | compute("Equal", new, axis.old * 2)
                step = compute("Where", compute("And", is_plain, is_small), plain_step, step)
        if mode == "nearest":
            return axis.indices(whole_numbers(0, self.new) * step)
        # The general kernel takes a half off in one fused step, and adds it again after rounding.
        centres = (whole_numbers(0, self.new, FLOAT64) + 0.5) * converted(step, FLOAT64)
        general = converted(centres - 0.5, FLOAT32) + 0.5
        return axis.indices(compute("Where", is_small, converted(centres, FLOAT32), general))

    def rounds_as_resize(self, mode: str) -> bool:
        if self.is_fixed:
            axis, (transform, rounding) = self.axis(), _ROUNDINGS[mode]
            wanted = axis.nearest(axis.coordinates(transform), rounding)
            return all(np.array_equal(self.picked(mode, s), wanted) for s in (np.False_, np.True_))
        ratio = self.factor
        if ratio is None and not isinstance(self.new, Value):
            ratio = dims.exact_quotient(self.new, self.old)
        if not isinstance(ratio, int | float) or min(float(ratio).as_integer_ratio()) > 1:
            return False
        probe = _Stretch(self.index, _PROBED_SIZE, int(_PROBED_SIZE * ratio), self.factor)
        return probe.rounds_as_resize(mode)


def _scaled(size: Dim, factor: Any) -> Any:
    if isinstance(factor, Value):
        return cast(op.Floor(scalar(size, FLOAT64) * factor), INT64)
    if isinstance(size, int):
        return math.floor(size * factor)
    exact = scaled_size(size, factor)
    return _scaled(size, scalar(factor, FLOAT64)) if exact is None else exact


def _stretches(x: Value, size: Any, scale_factor: Any, keeps_factors: bool) -> list[_Stretch]:
    if (size is None) == (scale_factor is None):
        raise TorchError("exactly one of size and scale_factor is needed")
    stretches = []
    items = per_axis(scale_factor if size is None else size, x.rank - 2, "size or scale_factor")
    for index, item in enumerate(items, start=2):
        old, factor = x.shape[index], None
        if size is None:
            is_known = isinstance(item, int | float | np.number)
            factor = float(item) if is_known else scalar(item, FLOAT64)
            item = _scaled(old, factor)
        if (new := as_dim(number(item))) is not None:
            guards.no_less(new, 1, "a new size")
        count = scalar(item, INT64) if new is None else new
        stretches.append(_Stretch(index, old, count, factor if keeps_factors else None))
    return stretches


def _resize(x: Value, stretches: list[_Stretch], **attrs: Any) -> Value:
    if stretches[0].factor is None:
        sizes = integers([*x.shape[:2], *(stretch.new for stretch in stretches)])
        return op.Resize(x, None, None, sizes, **attrs)
    return op.Resize(x, None, [1.0, 1.0, *(stretch.factor for stretch in stretches)], **attrs)


def _nearest(x: Value, stretches: list[_Stretch], mode: str) -> Value:
    if all(stretch.suits_resize() and stretch.rounds_as_resize(mode) for stretch in stretches):
        transform, rounding = _ROUNDINGS[mode]
        attrs = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
        return _resize(x, stretches, mode="nearest", **attrs)
    is_small: Any = np.False_
    if x.rank == 4:
        height, width = (converted(stretch.new, FLOAT32) for stretch in stretches)
        is_small = compute("Add", height, width) <= _SMALL_IMAGE
    for stretch in stretches:
        x = op.Gather(x, stretch.picked(mode, is_small), axis=stretch.index)
    return x


def _filter_aligned(x: Value, stretch: _Stretch, a: float | None) -> Value:
    """Antialiasing with aligned corners: torch takes the step from them, but not the origin."""
    axis, new = stretch.axis(), converted(stretch.new, FLOAT32)
    step = compute("Where", new > 1, (axis.old - 1) / compute("Max", new - 1, 1), np.float32(0))
    step = compute("Where", compute("Equal", new, axis.old), np.float32(1), step)
    axis.scale = 1 / compute("Max", step, 1)
    places = (whole_numbers(0, stretch.new) + 0.5) * step - 0.5
    return axis.filtered(x, places, a, exclude_outside=True)


def _blend(
    x: Value, stretches: list[_Stretch], is_cubic: bool, aligned: bool, antialias: bool
) -> Value:
    a = -0.5 if antialias else -0.75
    if not (aligned and antialias) and all(stretch.suits_resize() for stretch in stretches):
        return _resize(
            x,
            stretches,
            mode="cubic" if is_cubic else "linear",
            coordinate_transformation_mode="align_corners" if aligned else "half_pixel",
            cubic_coeff_a=a if is_cubic else -0.75,
            exclude_outside=antialias,
            antialias=antialias,
        )
    y = widened(x)
    for stretch in stretches:
        axis = stretch.axis()
        if aligned:
            y = _filter_aligned(y, stretch, a if is_cubic else None)
            continue
        if antialias or not is_cubic:
            is_kept = compute("Equal", converted(stretch.new, FLOAT32), axis.old)
            axis.scale = compute("Where", is_kept, np.float32(1), axis.scale)
        places = axis.coordinates("half_pixel")
        if antialias:
            y = axis.filtered(y, places, a if is_cubic else None, exclude_outside=True)
        else:
            y = axis.cubic(y, places, a, False) if is_cubic else axis.linear(y, places)
    return cast(y, x.dtype)


@lowered
def interpolate(
    input: Value,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    choice(mode, (*_ROUNDINGS, *_BLENDING_RANKS, "area"), "mode")
    if input.rank not in (3, 4, 5) or input.rank != _BLENDING_RANKS.get(mode, input.rank):
        raise TorchError(f"the mode {mode} cannot resize an input with {input.rank} axes")
    if align_corners is not None and mode not in _BLENDING_RANKS:
        raise TorchError(f"the mode {mode} takes no align_corners")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise TorchError("antialias needs the mode bilinear or bicubic")
    stretches = _stretches(input, size, scale_factor, not (recompute_scale_factor or align_corners))
    if mode == "area":
        sizes = [stretch.new for stretch in stretches]
        return adaptive_pool("AveragePool", len(sizes), floating(input), sizes)
    if mode in _ROUNDINGS:
        return _nearest(input, stretches, mode)
    options = mode == "bicubic", bool(align_corners), bool(antialias)
    return _blend(floating(input), stretches, *options)


upsample = interpolate
