"""Cutting, padding and reversing along axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.errors import ShapeError
from graphwright.frontends.common.tf_ops.operands import Item, fixed_ints, items, vector
from graphwright.ir import Value, dims, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.axes import flipped
from graphwright.ir.ops.positions import as_scalar, clamped, counting
from graphwright.ir.ops.rules import check_choice
from graphwright.ir.ops.slicing import ENDLESS


def index(x: Value, key: Sequence[Any]) -> Value:
    """``x[key]`` for integers, slices, None and the ellipsis. Integers may be dims or scalars."""
    named = sum(item is not None and item is not Ellipsis for item in key)
    if named > x.rank or sum(item is Ellipsis for item in key) > 1:
        raise ShapeError(f"the index does not suit a tensor with {x.rank} axes")
    axis, spans = 0, {}
    taken: dict[int, Item] = {}
    added: list[int] = []
    for item in key:
        if item is Ellipsis:
            axis += x.rank - named
        elif item is None:
            added.append(axis - len(taken) + len(added))
        else:
            if isinstance(item, slice):
                spans[axis] = item
            else:
                taken[axis] = item
            axis += 1
    x = _sliced(x, spans)
    for axis in reversed(taken):
        x = op.Gather(x, taken[axis], axis=axis)
    return op.Unsqueeze(x, added) if added else x


def _sliced(x: Value, spans: dict[int, slice]) -> Value:
    rows = []
    for axis, span in spans.items():
        start, stop, step = span.start, span.stop, 1 if span.step is None else span.step
        if step < 0 and start is not None and not _is_within(start, x, axis):
            # Python takes nothing from a start before the front, where Slice would clamp it.
            x, start, stop = flipped(x, axis), -1 - start, None if stop is None else -1 - stop
            step = -step
        if start in (None, 0) and stop in (None, x.shape[axis]) and step == 1:
            continue
        first, last = (0, ENDLESS) if step > 0 else (-1, -ENDLESS)
        rows.append((first if start is None else start, last if stop is None else stop, axis, step))
    return op.Slice(x, *map(vector, zip(*rows))) if rows else x


def _is_within(start: Item, x: Value, axis: int) -> bool:
    """Whether a backward slice is known not to start before the front."""
    if isinstance(start, Value):
        return False
    return dims.at_least(start, -1) or dims.at_least(start + x.shape[axis], 0)


def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """Bit ``i`` of each mask applies to item ``i`` of the bounds. The strides are constants."""
    starts, stops, steps = items(begin), items(end), fixed_ints(strides, "the strides")
    if not len(starts) == len(stops) == len(steps):
        raise ShapeError("begin, end and strides differ in length")
    key: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        bit = 1 << place
        if ellipsis_mask & bit:
            key.append(Ellipsis)
        elif new_axis_mask & bit:
            key.append(None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            ends = None if begin_mask & bit else start, None if end_mask & bit else stop
            key.append(slice(*ends, step))
    return index(x, key)


def slice_by_size(x: Value, begin: Value, size: Value) -> Value:
    """TensorFlow's Slice. A size of -1 reaches to the end."""
    starts, lengths = items(begin), items(size)
    guards.same(len(starts), x.rank, "the length of begin")
    guards.same(len(lengths), x.rank, "the length of size")
    return index(x, list(map(_span, starts, lengths)))


def _span(start: Item, length: Item) -> slice:
    if length == -1:
        return slice(start, None)
    if isinstance(start, Value) or isinstance(length, Value):
        stop = op.Add(as_value(start), as_value(length))
    else:
        stop = start + length
    if isinstance(length, Value):
        stop = op.Where(length < 0, ENDLESS, stop)
    return slice(start, stop)


def pad(x: Value, paddings: Value, value: Value | None = None) -> Value:
    """``paddings`` has a row of two amounts for each axis."""
    return padded(x, items(paddings), value)


def padded(
    x: Value, amounts: Sequence[Item], value: Value | None = None, mode: str = "constant"
) -> Value:
    """``amounts`` holds what goes before and after the first axis, then the second, and so on."""
    guards.same(len(amounts), 2 * x.rank, "the number of paddings")
    if any(isinstance(amount, int) and amount < 0 for amount in amounts):
        raise ShapeError("paddings must not be negative")
    if all(amount == 0 for amount in amounts):
        return x
    pads = vector([*amounts[::2], *amounts[1::2]])
    return op.Pad(x, pads, value and as_scalar(value), mode=mode)


def mirror_pad(x: Value, paddings: Value, mode: str) -> Value:
    """SYMMETRIC repeats the item at the border, and REFLECT does not."""
    check_choice("the mode", mode, ("REFLECT", "SYMMETRIC"))
    amounts = items(paddings)
    if mode == "REFLECT" or all(amount in (0, 1) for amount in amounts):
        return padded(x, amounts, mode="reflect" if mode == "REFLECT" else "edge")
    guards.same(len(amounts), 2 * x.rank, "the number of paddings")
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        if before != 0 or after != 0:
            size = x.shape[axis]
            limit = after + size if isinstance(after, Value) else size + after
            places = op.Range(-before, limit, 1)
            places = op.Min(op.Max(places, -1 - places), op.Sub(2 * size - 1, places))
            x = op.Gather(x, places, axis=axis)
    return x


def reverse(x: Value, axes: Value | Sequence[int]) -> Value:
    named = guards.axis_indices(fixed_ints(axes, "the axes"), x.rank)
    return _sliced(x, {axis: slice(None, None, -1) for axis in named})


def dynamic_update_slice(x: Value, update: Value, starts: Value) -> Value:
    """``x`` with ``update`` written at ``starts``, which move as far as it takes to fit."""
    firsts = items(starts)
    guards.same(len(firsts), x.rank, "the number of start indices")
    guards.same(update.rank, x.rank, "the rank of the update")
    inside = None
    for axis, (first, size, length) in enumerate(zip(firsts, x.shape, update.shape)):
        if size == length:
            continue
        guards.no_less(size, length, "the size of the operand")
        places = counting(size) - clamped(as_value(first), 0, size - length)
        update = op.Gather(update, clamped(places, 0, length - 1), axis=axis)
        within = (places >= 0) & (places < length)
        within = op.Reshape(within, [size, *[1] * (x.rank - 1 - axis)])
        inside = within if inside is None else inside & within
    return update if inside is None else op.Where(inside, update, x)
