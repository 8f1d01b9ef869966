"""Max pooling that says where each maximum lies, and putting the maxima back there."""

from __future__ import annotations

import math
from typing import Any

from graphwright.ir import dims
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops import windows
from graphwright.ir.ops.pooling import normalize_pool, pool_shape
from graphwright.ir.ops.positions import (
    as_dims,
    clamped,
    counting,
    flat_positions,
    on_axis,
    tap_positions,
    zeros,
)
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Ints


def _taps_inside(taps: Value, size: Dim, dilation: int) -> Value:
    """Each tap in the padding moved to the nearest of its window's taps that is not."""
    if dilation > 1:
        last = size - 1
        taps = clamped(taps, taps % dilation, last - (last - taps) % dilation)
    return clamped(taps, 0, size - 1)


@composite(
    "MaxPoolWithIndices",
    shape=lambda x, **attrs: [pool_shape(x, **attrs)] * 2,
    dtype=lambda x, **_: [x.dtype, INT64],
    normalize=normalize_pool,
    outputs=2,
)
def max_pool_with_indices(
    x: Value,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    ceil_mode: bool = False,
    auto_pad: str = "NOTSET",
    storage_order: int = 0,
) -> list[Value]:
    """The maxima, and where the first of each lies in the whole flattened input.

    A ``storage_order`` of 1 counts the spatial axes in column-major order.
    """
    attrs: dict[str, Any] = {"kernel_shape": kernel_shape, "strides": strides, "pads": pads}
    attrs |= {"dilations": dilations, "ceil_mode": ceil_mode, "auto_pad": auto_pad}
    y = op.MaxPool(x, **attrs)
    batch, channels, *sizes = x.shape
    starts = windows.window_pads(sizes, kernel_shape, attrs)
    taps = []
    for axis, window in enumerate(zip(y.shape[2:], kernel_shape, strides, dilations, starts)):
        inside = _taps_inside(tap_positions(*window), sizes[axis], dilations[axis])
        taps.append(on_axis(inside, axis, len(sizes)))
    count, width, area = dims.product(y.shape[2:]), math.prod(kernel_shape), dims.product(sizes)
    places = op.Reshape(flat_positions(taps, sizes), [count, width])
    items = op.Gather(op.Reshape(x, [batch * channels, area]), places, axis=1)
    best = op.ArgMax(items, axis=2, keepdims=False) + counting(count) * width
    if storage_order:
        places = flat_positions(taps[::-1], sizes[::-1])
    planes = op.Unsqueeze(counting(batch * channels) * area, [1])
    indices = op.Gather(op.Reshape(places, [count * width]), best) + planes
    return [y, op.Reshape(indices, list(y.shape))]


@composite("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
) -> Value:
    """``indices`` count through the whole flattened output."""
    count = len(kernel_shape)
    batch, channels, *sizes = windows.input_shape(x, count)
    window = windows.complete_window(count, {"strides": strides, "pads": pads, "dilations": ()})
    grown = [
        (size - 1) * window["strides"][axis] + width - sum(window["pads"][axis::count])
        for axis, (size, width) in enumerate(zip(sizes, kernel_shape))
    ]
    shape = [batch, channels, *grown] if output_shape is None else as_dims(output_shape)
    blank = zeros([dims.product(shape)], x)
    filled = op.ScatterElements(blank, op.Reshape(indices, [-1]), op.Reshape(x, [-1]))
    return op.Reshape(filled, shape)
