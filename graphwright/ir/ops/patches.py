"""The rarer ops on sliding windows: pooling indices, norms, unpooling and deformed kernels."""

from __future__ import annotations

import itertools
import math
from typing import Any

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops import windows
from graphwright.ir.ops.convolution import conv_shape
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
from graphwright.ir.ops.rules import cast, per_channel, same_shape, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Ints, Shape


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


def _powers(x: Value, p: float) -> Value:
    guards.no_less(math.ceil(p), 1, "p")
    wide = widened(x)
    return wide * wide if p == 2 else op.Abs(wide) ** wide.dtype.type(p)


def _root(total: Value, p: float) -> Value:
    return op.Sqrt(total) if p == 2 else total ** total.dtype.type(1 / p)


@composite("LpPool", shape=pool_shape, normalize=normalize_pool)
def lp_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    ceil_mode: bool = False,
    auto_pad: str = "NOTSET",
    p: int = 2,
) -> Value:
    attrs: dict[str, Any] = {"kernel_shape": kernel_shape, "strides": strides, "pads": pads}
    attrs |= {"dilations": dilations, "auto_pad": auto_pad}
    if ceil_mode:
        # Padding that reaches as far as a last window can overhang gives the same windows.
        count = len(kernel_shape)
        ends = zip(pads[count:], strides, kernel_shape, dilations)
        reach = [min(after + stride - 1, (k - 1) * d) for after, stride, k, d in ends]
        attrs["pads"] = (*pads[:count], *reach)
    mean = op.AveragePool(_powers(x, p), count_include_pad=True, **attrs)
    return cast(_root(mean * math.prod(kernel_shape), p), x.dtype)


@composite("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return cast(_root(op.ReduceSum(_powers(x, p), list(range(2, x.rank))), p), x.dtype)


@composite("LRN", shape=same_shape)
def local_response_norm(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    guards.no_less(size, 1, "the size")
    guards.no_less(x.rank, 2, "the rank of the input")
    wide, shape = widened(x), list(x.shape)
    squares = op.Reshape(wide * wide, [shape[0], 1, shape[1], dims.product(shape[2:])])
    pads = ((size - 1) // 2, 0, size // 2, 0)
    mean = op.AveragePool(squares, kernel_shape=(size, 1), pads=pads, count_include_pad=True)
    scale = (op.Reshape(mean, shape) * alpha + bias) ** wide.dtype.type(beta)
    return cast(wide / scale, x.dtype)


def _normalize_col2im(_: Value, image_shape: Value, *__: Any, **attrs: Any) -> dict[str, Any]:
    count = image_shape.shape[0]
    return windows.complete_window(count, attrs) if isinstance(count, int) else {}


@composite("Col2Im", normalize=_normalize_col2im)
def col2im(
    x: Value,
    image_shape: Value,
    block_shape: Value,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> Value:
    """Add each column's block to its place in a padded image, and crop that."""
    sizes, kernel = as_dims(image_shape), as_dims(block_shape)
    count = len(sizes)
    guards.same(len(kernel), count, "the length of block_shape")
    given = {"strides": strides, "dilations": dilations, "pads": pads}
    attrs = windows.complete_window(count, given)
    blocks = windows.window_counts(sizes, kernel, attrs | {"auto_pad": "NOTSET"})
    batch, rows, columns = windows.input_shape(x, 1)
    width, before = dims.product(kernel), attrs["pads"][:count]
    padded = [size + sum(attrs["pads"][axis::count]) for axis, size in enumerate(sizes)]
    geometry = zip(blocks, kernel, attrs["strides"], attrs["dilations"])
    taps = [on_axis(tap_positions(*along), axis, count) for axis, along in enumerate(geometry)]
    places = op.Transpose(op.Reshape(flat_positions(taps, padded), [columns, width]))
    shape = [batch, rows // width, width * columns]
    image = op.ScatterElements(
        zeros([*shape[:2], dims.product(padded)], widened(x)),
        op.Expand(op.Reshape(places, shape[2:]), shape),
        op.Reshape(widened(x), shape),
        axis=2,
        reduction="add",
    )
    image = op.Reshape(image, [*shape[:2], *padded])
    ends = [start + size for start, size in zip(before, sizes)]
    return cast(op.Slice(image, list(before), ends, list(range(2, 2 + count))), x.dtype)


def _deformed_shape(
    x: Value, weight: Value, offset: Value, bias: Value | None, mask: Value | None, **attrs: Any
) -> Shape:
    shape = conv_shape(x, weight, bias, auto_pad="NOTSET", **attrs)
    if attrs["offset_group"] < 1:
        raise ShapeError("offset_group must be positive")
    taps = attrs["offset_group"] * dims.product(weight.shape[2:])
    for name, value, channels in ("offset", offset, taps * (x.rank - 2)), ("mask", mask, taps):
        if value is not None:
            guards.same(value.rank, x.rank, f"the rank of the {name}")
            for axis, wanted in enumerate((shape[0], channels, *shape[2:])):
                guards.same(value.shape[axis], wanted, f"axis {axis} of the {name}")
    return shape


def _neighbours(position: Value, size: Dim) -> list[tuple[Value, Value]]:
    """The index and weight of the item on each side of a position. Those outside weigh nothing."""
    below = op.Floor(position)
    pairs = []
    for place, weight in (below, 1 - (position - below)), (below + 1, position - below):
        inside = (place >= 0) & (place < size)
        pairs.append((cast(op.Where(inside, place, 0), INT64), op.Where(inside, weight, 0)))
    return pairs


@composite(
    "DeformConv",
    shape=_deformed_shape,
    normalize=lambda _, weight, *__, **attrs: windows.complete_window(weight.rank - 2, attrs),
    alike=(0, 1, 2, 3, 4),
)
def deform_conv(
    x: Value,
    weight: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
    offset_group: int = 1,
) -> Value:
    """Interpolate the input at each displaced tap, and multiply those columns by the weight."""
    (batch, channels, *sizes), (outputs, per_group, *kernel) = x.shape, weight.shape
    counts, rank = offset.shape[2:], len(sizes)
    width, area = dims.product(kernel), dims.product(counts)
    shifts = op.Reshape(widened(offset), [batch, offset_group, 1, width, rank, area])
    sides = []
    for axis, window in enumerate(zip(counts, kernel, strides, dilations, pads)):
        taps = op.Expand(on_axis(tap_positions(*window), axis, rank), [*counts, *kernel])
        regular = cast(op.Transpose(op.Reshape(taps, [area, width])), shifts.dtype)
        sides.append(_neighbours(regular + op.Gather(shifts, axis, axis=4), sizes[axis]))
    grouped = [batch, offset_group, channels // offset_group]
    planes = op.Reshape(widened(x), [*grouped, dims.product(sizes)])
    terms = []
    for corner in itertools.product(*sides):
        indices, (share, *shares) = zip(*corner)
        places = op.Reshape(flat_positions(indices, sizes), [batch, offset_group, 1, width * area])
        items = op.GatherElements(planes, op.Expand(places, [*grouped, width * area]), axis=3)
        terms.append(op.Reshape(items, [*grouped, width, area]) * math.prod(shares, start=share))
    columns = sum(terms[1:], start=terms[0])
    if mask is not None:
        columns = columns * op.Reshape(widened(mask), [batch, offset_group, 1, width, area])
    matrix = op.Reshape(widened(weight), [group, outputs // group, per_group * width])
    y = matrix @ op.Reshape(columns, [batch, group, per_group * width, area])
    y = op.Reshape(y, [batch, outputs, *counts])
    return cast(y if bias is None else y + per_channel(widened(bias), y.rank), x.dtype)
