"""The image layers that adjust contrast, in ``predict`` as in training."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.frontends.common.tf_ops.slicing import mirror_pad
from graphwright.frontends.keras.layers.support import channels_first, keras_layout, layer
from graphwright.frontends.keras.registry import Call
from graphwright.ir import Dim, Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT64

_BYTES = (0, 255)
_LEVELS = 256


def _rescaled(x: Value, old: Sequence[float], new: Sequence[float]) -> Value:
    if tuple(old) == tuple(new):
        return x
    return (x - old[0]) / (old[1] - old[0]) * (new[1] - new[0]) + new[0]


@layer("AutoContrast", reads="value_range data_format bounding_box_format")
def auto_contrast(call: Call) -> Value:
    """Keras takes the extremes over axes 1 and 2 whatever the layout, and keeps a flat channel."""
    if len(call.inputs) > 1 or call.input.rank != 4:
        call.refuse("an input other than a batch of images")
    original, span = cast(call.input, call.dtype), call.config["value_range"]
    x = _rescaled(original, span, _BYTES)
    low, high = op.ReduceMin(x, [1, 2]), op.ReduceMax(x, [1, 2])
    scale = 255 / (high - low)
    stretched = op.Clip(x * scale - low * scale, *_BYTES)
    return op.Where(high > low, _rescaled(stretched, _BYTES, span), original)


def _tables(levels: Value, grid: Sequence[int], tile: Sequence[Dim], limit: float) -> Value:
    """Each tile's new value for each level, as (batch, channels, tiles * levels)."""
    leading, area = levels.shape[:2], dims.product(tile)
    tiles = op.Reshape(levels, [*leading, grid[0], tile[0], grid[1], tile[1]])
    tiles = op.Reshape(
        op.Transpose(tiles, perm=[0, 1, 2, 4, 3, 5]), [*leading, grid[0] * grid[1], area]
    )
    blank = op.Expand(np.float32(0), [*tiles.shape[:3], _LEVELS])
    ones = op.Expand(np.float32(1), list(tiles.shape))
    counts = op.ScatterElements(blank, tiles, ones, axis=-1, reduction="add")
    pixels = cast(as_value(area), FLOAT32)
    if limit > 0:
        clipped = op.Min(counts, pixels * (limit / _LEVELS))
        counts = clipped + op.ReduceSum(counts - clipped, [-1]) / _LEVELS
    totals = op.CumSum(counts, 3)
    first = op.ReduceMin(totals, [-1])
    rest = pixels - first
    tables = op.Clip((totals - first) * 255 / op.Where(op.Equal(rest, 0), 1, rest), *_BYTES)
    return op.Reshape(tables, [*leading, grid[0] * grid[1] * _LEVELS])


def _neighbours(size: Dim, tile: Dim, count: int) -> list[tuple[Value, Value]]:
    """For each pixel along an axis, the two nearest tiles and their shares."""
    places = cast(op.Range(0, size, 1), FLOAT32) / cast(as_value(tile), FLOAT32) - 0.5
    before = op.Floor(places)
    share, index = places - before, cast(before, INT64)
    return [(op.Max(index, 0), 1 - share), (op.Min(index + 1, count - 1), share)]


@layer(
    "ContrastLimitedAdaptiveHistogramEqualization",
    reads="value_range clip_limit tile_grid_size data_format bounding_box_format",
)
def adaptive_equalization(call: Call) -> Value:
    if len(call.inputs) > 1 or call.input.rank != 4:
        call.refuse("an input other than a batch of images")
    span, grid = call.config["value_range"], call.config["tile_grid_size"]
    x = _rescaled(cast(channels_first(call), FLOAT32), span, _BYTES)
    levels, (batch, channels, height, width) = cast(op.Clip(x, *_BYTES), INT64), x.shape
    tile = [dims.ceildiv(height, grid[0]), dims.ceildiv(width, grid[1])]
    margins = [0, 0, 0, 0, 0, tile[0] * grid[0] - height, 0, tile[1] * grid[1] - width]
    padded = mirror_pad(levels, as_value(margins), "SYMMETRIC")
    tables = _tables(padded, grid, tile, call.config["clip_limit"])
    terms = []
    for row, row_share in _neighbours(height, tile[0], grid[0]):
        for column, column_share in _neighbours(width, tile[1], grid[1]):
            places = (op.Unsqueeze(row, [1]) * grid[1] + column) * _LEVELS + levels
            places = op.Reshape(places, [batch, channels, height * width])
            found = op.Reshape(op.GatherElements(tables, places, axis=2), list(x.shape))
            terms.append(found * (op.Unsqueeze(row_share, [1]) * column_share))
    y = _rescaled(sum(terms[1:], terms[0]), _BYTES, span)
    return keras_layout(call, cast(y, call.input.dtype))
