"""Cutting and padding along axes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.rules import check_choice, fresh_shape, item_count, moved, partial_dims
from graphwright.ir.registry import primitive
from graphwright.ir.types import Array, Shape

ENDLESS = 2**31 - 1
"""Exporters write this or more for "to the end"; a symbolic size is taken to be below it."""

PAD_MODES = ("constant", "reflect", "edge", "wrap")


class Span(NamedTuple):
    """The items ``start + i * step`` for ``i`` in ``range(length)``, all within the axis."""

    start: Dim
    step: int
    length: Dim


def _clamp(position: Dim, size: Dim, low: Dim, high: Dim) -> Dim:
    """A slice bound counted from the front and clamped."""
    if isinstance(position, int) and not isinstance(size, int) and abs(position) >= ENDLESS:
        return high if position > 0 else low
    return dims.minimum(dims.maximum(from_front(position, size), low), high)


def from_front(position: Dim, size: Dim) -> Dim:
    """Where ``position`` lies on an axis of ``size``, of which a negative one counts back."""
    if dims.at_least(-1, position):
        return position + size
    if dims.at_least(position, 0):
        return position
    # -1 where the position is negative and 0 elsewhere, without a branch.
    return position - size * dims.maximum(dims.minimum(position, 0), -1)


def _span(size: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> Span | None:
    if step == 0:
        raise ShapeError("a step is zero")
    if start is None or end is None or not isinstance(step, int):
        return None
    high = size if step > 0 else size - 1
    first, last = _clamp(start, size, 0, high), _clamp(end, size, 0 if step > 0 else -1, high)
    distance = dims.maximum(last - first if step > 0 else first - last, 0)
    return Span(first, step, dims.ceildiv(distance, abs(step)))


def slice_spans(
    x: Value, starts: Value, ends: Value, axes: Value | None, steps: Value | None
) -> dict[int, Span | None] | None:
    """What a Slice takes from each axis that it names; None for whatever depends on data."""
    count = item_count(starts)
    named = list(range(count)) if axes is None else axes.ints
    if named is None:
        return None
    strides = [1] * count if steps is None else partial_dims(steps)
    if not count == item_count(ends) == len(named) == len(strides):
        raise ShapeError("starts, ends, axes and steps differ in length")
    bounds = zip(
        guards.axis_indices(named, x.rank), partial_dims(starts), partial_dims(ends), strides
    )
    return {axis: _span(x.shape[axis], start, end, step) for axis, start, end, step in bounds}


def resized_axes(node: Node, _: int) -> list[int]:
    """The axes whose sizes differ between the first operand and the result."""
    x, y = node.inputs[0], node.output
    return [axis for axis in range(x.rank) if x.shape[axis] != y.shape[axis]]


def _shifted_axes(node: Node, index: int) -> list[int] | None:
    """The axes that a Slice or a Pad resizes, or else reverses or shifts."""
    amounts, still = (node.inputs[4], 1) if node.kind == "Slice" else (node.inputs[1], 0)
    resized = resized_axes(node, index)
    if amounts is None:
        return resized
    axes = range(node.inputs[0].rank) if node.inputs[3] is None else node.inputs[3].ints
    if axes is None or amounts.dims is None:
        return None
    return resized + [axis for axis, amount in zip(axes, amounts.dims) if amount != still]


def _slice_shape(x: Value, *bounds: Value) -> Shape:
    spans = slice_spans(x, *bounds)
    if spans is None:
        return fresh_shape(x.rank)
    sizes = {axis: dims.fresh() if span is None else span.length for axis, span in spans.items()}
    return tuple(sizes.get(axis, size) for axis, size in enumerate(x.shape))


@primitive(
    "Slice", shape=_slice_shape, contents=moved(), selects=True, sizes=(1, 2), axes=_shifted_axes
)
def strided_slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    """As Python's slices, except that a backward slice from before the front takes item 0."""
    index = [slice(None)] * x.ndim
    for i, (start, end) in enumerate(zip(starts.ravel().tolist(), ends.ravel().tolist())):
        axis = i if axes is None else int(axes.flat[i])
        step = 1 if steps is None else int(steps.flat[i])
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


def pad_amounts(
    x: Value, pads: Value, axes: Value | None
) -> list[tuple[Dim | None, Dim | None]] | None:
    """What a Pad adds before and after every axis of ``x``; None for whatever depends on data."""
    named = list(range(x.rank)) if axes is None else axes.ints
    if named is None or not pads.has_rank or not isinstance(dims.product(pads.shape), int):
        return None
    given = partial_dims(pads)
    guards.same(len(given), 2 * len(named), "the number of pads")
    amounts = dict(zip(guards.axis_indices(named, x.rank), zip(given, given[len(named) :])))
    return [amounts.get(axis, (0, 0)) for axis in range(x.rank)]


def _pad_shape(x: Value, pads: Value, _: Value | None, axes: Value | None, *, mode: str) -> Shape:
    check_choice("mode", mode, PAD_MODES)
    amounts = pad_amounts(x, pads, axes)
    if amounts is None:
        return fresh_shape(x.rank)
    return tuple(
        dims.fresh()
        if before is None or after is None
        else guards.no_less(size + before + after, 0, "a padded size")
        for size, (before, after) in zip(x.shape, amounts)
    )


@primitive(
    "Pad", shape=_pad_shape, alike=(0, 2), moves_items=True, untrained=(1, 2, 3), axes=_shifted_axes
)
def pad(
    x: Array,
    pads: Array,
    value: Array | None = None,
    axes: Array | None = None,
    *,
    mode: str = "constant",
) -> Array:
    """Negative amounts crop first, and the border modes then repeat only what is left."""
    named = range(x.ndim) if axes is None else axes.ravel().tolist()
    widths = [(0, 0)] * x.ndim
    for axis, (before, after) in zip(named, pads.reshape(2, -1).T.tolist(), strict=True):
        widths[axis] = (before, after)
    shape = [size + before + after for size, (before, after) in zip(x.shape, widths)]
    x = x[tuple(slice(max(-b, 0), max(n + min(a, 0), 0)) for n, (b, a) in zip(x.shape, widths))]
    if mode == "constant":
        fill = np.zeros((), x.dtype) if value is None or value.size == 0 else value.reshape(())
        result = np.full(shape, "" if value is None and x.dtype == object else fill, x.dtype)
        result[tuple(slice(max(b, 0), max(b, 0) + n) for n, (b, _) in zip(x.shape, widths))] = x
        return result
    return np.pad(x, np.maximum(widths, 0), mode) if x.ndim else x  # type: ignore[call-overload]
