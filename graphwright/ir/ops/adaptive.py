"""PyTorch's adaptive pools, which fit their windows to a wanted size, channels first.

Of ``count`` windows on ``size`` items, window ``i`` reaches from ``floor(i * size / count)`` up to
``ceil((i + 1) * size / count)``. So windows overlap, and differ in width, unless the count divides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graphwright.ir import dims, guards
from graphwright.ir.builder import as_value, op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, partial_dims, per_channel, widened, with_size
from graphwright.ir.registry import composite
from graphwright.ir.types import INT32, INT64, Shape


def _adaptive_shape(x: Value, sizes: Value) -> Shape:
    counts = [dims.fresh() if count is None else count for count in partial_dims(sizes)]
    guards.same(x.rank, len(counts) + 2, "the rank of the input")
    for size in (*x.shape[2:], *counts):
        guards.no_less(size, 1, "a spatial size")
    return (*x.shape[:2], *counts)


def _regular_pool(kind: str, x: Value, sizes: Value) -> Value | None:
    """The same result from a global or a sliding pool, if the windows are known to be alike."""
    pairs: list[Any] = list(zip(x.shape[2:], partial_dims(sizes)))
    if all(count == 1 for _, count in pairs):
        return getattr(op, f"Global{kind}")(x)
    widths = [None if count is None else dims.exact_quotient(size, count) for size, count in pairs]
    if all(isinstance(width, int) for width in widths):
        return getattr(op, kind)(x, kernel_shape=widths, strides=widths)
    return None


def _windows(x: Value, sizes: Value) -> Iterator[tuple[int, Value, Value]]:
    """Each axis that changes, the taps of its windows, and which of those are no repeats."""
    for axis, known in enumerate(partial_dims(sizes), start=2):
        size = x.shape[axis]
        if known == size:
            continue
        steps = op.Range(0, op.Gather(sizes, axis - 2) if known is None else known, 1)
        count: Dim = steps.shape[0]
        scaled = op.Unsqueeze(steps, [1]) * size
        starts, ends = scaled / count, (scaled + (size + count - 1)) / count
        taps = starts + op.Range(0, dims.minimum(dims.ceildiv(size, count) + 1, size), 1)
        yield axis, op.Min(taps, ends - 1), taps < ends


def _pool_each_axis(x: Value, sizes: Value, combine: Callable[..., Value]) -> Value:
    """``combine`` gets every window's items along a new axis, with the last repeated to fill it."""
    for axis, taps, inside in _windows(x, sizes):
        x = combine(op.Gather(x, taps, axis=axis), axis + 1, inside)
    return x


def _mean(items: Value, axis: int, inside: Value) -> Value:
    later = items.rank - 1 - axis
    counts = per_channel(op.ReduceSum(cast(inside, items.dtype), [1], keepdims=False), later + 2)
    kept = op.Unsqueeze(inside, list(range(2, 2 + later))) if later else inside
    return op.ReduceSum(op.Where(kept, items, 0), [axis], keepdims=False) / counts


def _maximum(items: Value, axis: int, _: Value) -> Value:
    return op.ReduceMax(items, [axis], keepdims=False)


@composite("AdaptiveAveragePool", shape=_adaptive_shape)
def adaptive_average_pool(x: Value, sizes: Value) -> Value:
    """``sizes`` has an item for each spatial axis."""
    regular = _regular_pool("AveragePool", x, sizes)
    return regular or cast(_pool_each_axis(widened(x), sizes, _mean), x.dtype)


@composite("AdaptiveMaxPool", shape=_adaptive_shape)
def adaptive_max_pool(x: Value, sizes: Value) -> Value:
    """The maxima only, without their indices."""
    return _regular_pool("MaxPool", x, sizes) or _pool_each_axis(x, sizes, _maximum)


def _places_in_plane(x: Value) -> Value:
    plane = list(x.shape[2:])
    return op.Expand(op.Reshape(op.Range(0, dims.product(plane), 1), plane), list(x.shape))


def _winners(windows: Sequence[Value], axis: int) -> list[Value]:
    """What each of ``windows`` holds at the first one's last NaN, or else its first maximum."""
    is_nan = op.IsNaN(windows[0])
    last_nan = op.ArgMax(cast(is_nan, INT32), axis=axis, select_last_index=True)
    has_nan = op.GatherElements(is_nan, last_nan, axis=axis)
    best = op.Where(has_nan, last_nan, op.ArgMax(windows[0], axis=axis))
    return [op.Squeeze(op.GatherElements(y, best, axis=axis), [axis]) for y in windows]


@composite(
    "AdaptiveMaxPoolWithIndices",
    shape=lambda x, sizes: [_adaptive_shape(x, sizes)] * 2,
    dtype=lambda x, _: [x.dtype, INT64],
    outputs=2,
)
def adaptive_max_pool_with_indices(x: Value, sizes: Value) -> list[Value]:
    """The maxima, and the place of each in its own flattened plane."""
    parts = [x, _places_in_plane(x)]
    # From the last axis back, so that of equal items the first in the plane wins.
    for axis, taps, _ in reversed(list(_windows(x, sizes))):
        parts = _winners([op.Gather(part, taps, axis=axis) for part in parts], axis + 1)
    return parts


def fractional_max_pool(
    x: Value, kernel: Sequence[int], sizes: Sequence[Dim], shifts: Sequence[Value]
) -> tuple[Value, ...]:
    """The maxima and their places. On each axis, ``shifts`` moves the windows of each plane."""
    parts = [x, _places_in_plane(x)]
    for axis in reversed(range(2, x.rank)):
        width, count, shift = kernel[axis - 2], sizes[axis - 2], op.Unsqueeze(shifts[axis - 2], [2])
        last, steps = x.shape[axis] - width, op.Range(0, count, 1)
        guards.no_less(last + 1, count, "the number of places for a window")
        stride = as_value(last, shift.dtype) / as_value(dims.maximum(count - 1, 1), shift.dtype)
        reached = cast((cast(steps, shift.dtype) + shift) * stride, INT64)
        starts = op.Where(steps < count - 1, reached - cast(shift * stride, INT64), last)
        taps = op.Unsqueeze(starts, [3]) + op.Range(0, width, 1)
        shape = parts[0].shape
        lined_up = [*x.shape[:2], *with_size((1,) * (x.rank - 2), axis - 2, count * width)]
        taps = op.Expand(op.Reshape(taps, lined_up), list(with_size(shape, axis, count * width)))
        items = (op.GatherElements(part, taps, axis=axis) for part in parts)
        windows = [op.Reshape(y, list(with_size(shape, axis, count, width))) for y in items]
        parts = _winners(windows, axis + 1)
    return tuple(parts)
