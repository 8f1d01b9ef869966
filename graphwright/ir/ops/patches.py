"""Ops that find the taps of each window by index: Col2Im, and convolution with displaced taps."""

from __future__ import annotations

import itertools
import math
from typing import Any

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops import windows
from graphwright.ir.ops.convolution import conv_cost, conv_shape
from graphwright.ir.ops.positions import (
    as_dims,
    flat_positions,
    on_axis,
    tap_positions,
    zeros,
)
from graphwright.ir.ops.rules import cast, per_channel, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Ints, Shape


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
    taps = guards.no_less(attrs["offset_group"], 1, "offset_group") * dims.product(weight.shape[2:])
    for name, value, channels in ("offset", offset, taps * (x.rank - 2)), ("mask", mask, taps):
        if value is not None:
            guards.same_sizes(value.shape, (shape[0], channels, *shape[2:]), f"the {name}")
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
    weights=(1, 2, 3, 4),
    cost=conv_cost,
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
