"""Resize, which resamples one axis after another."""

from __future__ import annotations

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.resampling import ROUNDINGS, TRANSFORMS, Axis, compute, converted
from graphwright.ir.ops.rules import cast, check_choice, symbolic_items
from graphwright.ir.registry import composite
from graphwright.ir.types import FLOAT32, FLOAT64, INT64, DType, Ints, Shape

_FINEST_SCALE = 64
"""Scales that are multiples of one over this multiply the size of any image exactly in float32."""


def _items(vector: Value, count: int, name: str) -> list[Any]:
    """What is known of each item: a float32, a dim or None."""
    if vector.has_rank:
        guards.same(vector.rank, 1, f"the rank of {name}")
        guards.same(vector.shape[0], count, f"the length of {name}")
    if vector.dtype == INT64:
        items = symbolic_items(vector)
        return [None] * count if items is None else list(items.flat)
    if vector.known is not None:
        return list(vector.known.astype(FLOAT32))
    # Exporters join the ones for batch and channels to scales that they compute.
    parts = joined.inputs if (joined := vector.made_by("Concat")) else []
    if parts and all(part.has_rank and isinstance(part.shape[0], int) for part in parts):
        return [item for part in parts for item in _items(part, part.shape[0], name)]
    return [None] * count


def named_axes(x: Value, axes: Ints | None) -> list[int]:
    return guards.axis_indices(axes, x.rank) if axes else list(range(x.rank))


def known_scales(x: Value, scales: Value, axes: Ints | None) -> list[Any]:
    """The scale of every axis of ``x``, or None where it is computed."""
    named = named_axes(x, axes)
    given = dict(zip(named, _items(scales, len(named), "scales")))
    if not all(scale is None or 0 < scale < math.inf for scale in given.values()):
        raise ShapeError("the scales must be positive and finite")
    return [given.get(axis, np.float32(1)) for axis in range(x.rank)]


def scaled_size(size: Dim, scale: Any) -> Dim | None:
    """``size`` times ``scale`` in float32, rounded down, if a dim can say that."""
    if scale is None:
        return None
    numerator, denominator = float(scale).as_integer_ratio()
    if isinstance(size, int) and denominator > 1:
        return int(np.float32(size) * scale)
    return size * numerator // denominator if denominator <= _FINEST_SCALE else None


def _common_scale(wanted: list[Any], old: list[Any], policy: str) -> Any:
    """The one scale that keeps the aspect ratio."""
    ratios = [converted(new, FLOAT32) / converted(size, FLOAT32) for new, size in zip(wanted, old)]
    return reduce(partial(compute, "Min" if policy == "not_larger" else "Max"), ratios)


def _rounded_size(old: Any, scale: Any) -> Any:
    return converted(converted(old, FLOAT32) * scale + 0.5, INT64)


def _known_sizes(
    x: Value, scales: Value | None, sizes: Value | None, axes: Ints | None, policy: str
) -> list[Dim | None]:
    """The size of every axis of the result, or None where no dim can say it."""
    if scales is not None and sizes is None:
        return list(map(scaled_size, x.shape, known_scales(x, scales, axes)))
    if sizes is None or scales is not None:
        raise ShapeError("exactly one of scales and sizes is needed")
    named = named_axes(x, axes)
    wanted, old = _items(sizes, len(named), "sizes"), [x.shape[axis] for axis in named]
    if sizes.dtype != INT64:
        raise ShapeError("the sizes must be int64")
    wanted = [None if size is None else guards.no_less(size, 0, "a size") for size in wanted]
    if policy != "stretch" and all(isinstance(size, int) for size in wanted + old):
        old = [guards.no_less(size, 1, "a size whose ratio is kept") for size in old]
        scale = _common_scale(wanted, old, policy)
        wanted = [int(_rounded_size(size, scale)) for size in old]
    elif policy != "stretch":
        wanted = [None] * len(named)
    given = dict(zip(named, wanted))
    return [given.get(axis, size) for axis, size in enumerate(x.shape)]


def _resize_shape(
    x: Value, roi: Value | None, scales: Value | None, sizes: Value | None, **attrs: Any
) -> Shape:
    transform, policy = attrs["coordinate_transformation_mode"], attrs["keep_aspect_ratio_policy"]
    check_choice("mode", attrs["mode"], ("nearest", "linear", "cubic"))
    check_choice("nearest_mode", attrs["nearest_mode"], ROUNDINGS)
    check_choice("coordinate_transformation_mode", transform, TRANSFORMS)
    check_choice("keep_aspect_ratio_policy", policy, ("stretch", "not_larger", "not_smaller"))
    if (roi is not None) != (transform == "tf_crop_and_resize"):
        raise ShapeError("tf_crop_and_resize needs a roi, and no other mode takes one")
    known = _known_sizes(x, scales, sizes, attrs["axes"], policy)
    for old, new in zip(x.shape, known):
        if old == 0 and new is not None:
            guards.same(new, 0, "the new size of an empty axis")
    return tuple(dims.fresh() if size is None else size for size in known)


def _read(vector: Value, count: int, name: str) -> list[Any]:
    """Each item, as far as it is known and otherwise as a value."""
    items = enumerate(_items(vector, count, name))
    return [op.Gather(vector, index) if item is None else item for index, item in items]


def _changed_axes(
    x: Value,
    roi: Value | None,
    scales: Value | None,
    sizes: Value | None,
    axes: Ints | None,
    policy: str,
) -> list[Axis]:
    """The axes that may need resampling."""
    named, known = named_axes(x, axes), _known_sizes(x, scales, sizes, axes, policy)
    bounds = (
        [] if roi is None else [converted(b, FLOAT32) for b in _read(roi, 2 * len(named), "roi")]
    )
    given = _read(scales or sizes, len(named), "scales or sizes")  # type: ignore[arg-type]
    if sizes is not None and policy != "stretch":
        given = [_common_scale(given, [x.shape[axis] for axis in named], policy)] * len(named)
    changed = []
    for place, (index, item) in enumerate(zip(named, given)):
        crop = (bounds[place], bounds[place + len(named)]) if bounds else None
        is_size = sizes is not None and policy == "stretch"
        if item == (x.shape[index] if is_size else 1) and crop in (None, (0, 1)):
            continue
        old = converted(x.shape[index], FLOAT32)
        if is_size:
            count, item = item, converted(item, FLOAT32) / old
        elif (count := known[index]) is None:
            count = _rounded_size(old, item) if scales is None else converted(old * item, INT64)
        changed.append(Axis(index, old, count, item, crop))
    return changed


def _keep_unless_resized(changed: list[Axis]) -> None:
    """Scales too close to one to change any size change no item, as in ONNX Runtime.

    When it antialiases, that holds for each axis alone.
    """
    if not all(isinstance(axis.scale, Value) or 1 < axis.scale < 2 for axis in changed):
        return
    same = [compute("Equal", converted(axis.count, FLOAT32), axis.old) for axis in changed]
    for axis in changed:
        axis.scale = compute("Where", reduce(operator.and_, same), 1, axis.scale)


def _cheapest_first(axis: Axis) -> tuple[bool, int]:
    """Shrink before growing, and leave the most work to the axes that move the longest runs."""
    grows = isinstance(axis.scale, Value) or bool(axis.scale >= 1)
    return grows, -axis.index if grows else axis.index


def _last_first(axis: Axis) -> int:
    return -axis.index


def _saturated(y: Value, dtype: DType) -> Value:
    """A blend of items, within the range of their ``dtype``."""
    if dtype.itemsize < 8 and dtype.kind in "iu":
        return op.Clip(y, float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    return y


@composite("Resize", shape=_resize_shape, untrained=(1, 2, 3))
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    antialias: bool = False,
    axes: Ints | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    """Unused operands are absent, not empty. Integers are truncated.

    Antialiased ones are rounded after each axis, from the last, as in ONNX Runtime and Pillow.
    """
    changed = _changed_axes(x, roi, scales, sizes, axes, keep_aspect_ratio_policy)
    if roi is None and (scales is not None or keep_aspect_ratio_policy != "stretch"):
        for group in [[axis] for axis in changed] if antialias else [changed]:
            _keep_unless_resized(group)
    is_wide = x.dtype == FLOAT64 or (x.dtype.kind in "iu" and x.dtype.itemsize > 2)
    y = x if mode == "nearest" or not changed else cast(x, FLOAT64 if is_wide else FLOAT32)
    rounds = antialias and mode != "nearest" and x.dtype.kind in "iu"
    inside = []
    for axis in sorted(changed, key=_last_first if rounds else _cheapest_first):
        with np.errstate(all="ignore"):
            places = axis.coordinates(coordinate_transformation_mode)
        if axis.crop is not None:
            inside.append(axis.aligned(axis.is_inside(places), y))
        if mode == "nearest":
            y = op.Gather(y, axis.nearest(places, nearest_mode), axis=axis.index)
        elif antialias and axis.count != 0:
            y = axis.filtered(
                y, places, cubic_coeff_a if mode == "cubic" else None, exclude_outside
            )
        elif mode == "linear":
            y = axis.linear(y, places)
        else:
            y = axis.cubic(y, places, cubic_coeff_a, exclude_outside)
        if rounds:
            y = _saturated(op.Sign(y) * op.Floor(op.Abs(y) + 0.5), x.dtype)
    if inside:
        y = op.Where(reduce(operator.and_, inside), y, extrapolation_value)
    return y if y.dtype == x.dtype else cast(_saturated(y, x.dtype), x.dtype)
