"""PyTorch's adaptive pools, which fit their windows to a wanted size, channels first.

Of ``count`` windows on ``size`` items, window ``i`` reaches from ``floor(i * size / count)`` up to
``ceil((i + 1) * size / count)``. So windows overlap, and differ in width, unless the count divides.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, partial_dims, per_channel, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import Shape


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


def _pool_each_axis(x: Value, sizes: Value, combine: Callable[..., Value]) -> Value:
    """``combine`` gets every window's items along a new axis, with the last repeated to fill it."""
    for axis, known in enumerate(partial_dims(sizes), start=2):
        size = x.shape[axis]
        if known == size:
            continue
        steps = op.Range(0, op.Gather(sizes, axis - 2) if known is None else known, 1)
        count: Dim = steps.shape[0]
        scaled = op.Unsqueeze(steps, [1]) * size
        starts, ends = scaled / count, (scaled + (size + count - 1)) / count
        taps = starts + op.Range(0, dims.minimum(dims.ceildiv(size, count) + 1, size), 1)
        items = op.Gather(x, op.Min(taps, ends - 1), axis=axis)
        x = combine(items, axis + 1, taps < ends)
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
