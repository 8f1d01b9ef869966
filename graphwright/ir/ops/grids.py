"""Sampling images at given points, and making the points. A point lists the last axis first."""

from __future__ import annotations

import itertools
import operator
from functools import reduce
from typing import Any, NamedTuple

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.resampling import (
    compute,
    converted,
    cubic_weights,
    from_zero_to,
    whole_numbers,
)
from graphwright.ir.ops.rules import cast, check_choice, partial_dims, widened
from graphwright.ir.ops.sizes import requested_shape
from graphwright.ir.registry import composite
from graphwright.ir.types import FLOAT32, FLOAT64, INT64, Shape

_CUBIC_A = -0.75


class _Tap(NamedTuple):
    """One neighbour of every point along one axis."""

    offset: Value
    inside: Value
    weight: Value | None


def _sample_shape(x: Value, grid: Value, *, mode: str, padding_mode: str, **_: Any) -> Shape:
    check_choice("mode", mode, ("linear", "nearest", "cubic"))
    check_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    guards.same(grid.rank, guards.no_less(x.rank, 3, "the rank"), "the rank of the grid")
    guards.same(grid.shape[-1], x.rank - 2, "the number of coordinates")
    batch = guards.same(grid.shape[0], x.shape[0], "the batch of the grid")
    return batch, x.shape[1], *grid.shape[1:-1]


def _neighbours(places: Value, mode: str) -> list[tuple[Value, Value | None]]:
    """The whole places around each point, with their weights."""
    if mode == "nearest":
        return [(op.Round(places), None)]
    below = op.Floor(places)
    fraction = places - below
    if mode == "linear":
        return [(below, 1 - fraction), (below + 1, fraction)]
    return list(zip([below - 1, below, below + 1, below + 2], cubic_weights(fraction, _CUBIC_A)))


def _reflected(places: Value, size: Any, align_corners: bool) -> Value:
    """Whole places folded about the outer items' centres, or else about their edges."""
    period = compute("Max", 2 * size - 2, 1) if align_corners else 2 * size
    folded = places - op.Floor(places / period) * period
    return op.Min(folded, (period if align_corners else period - 1) - folded)


def _taps(
    x: Value, axis: int, points: Value, mode: str, padding_mode: str, align_corners: bool
) -> list[_Tap]:
    size, stride = converted(x.shape[axis], points.dtype), dims.product(x.shape[axis + 1 :])
    places = (points + 1) / 2 * (size - 1) if align_corners else ((points + 1) * size - 1) / 2
    taps = []
    for whole, weight in _neighbours(places, mode):
        if padding_mode == "border":
            whole = from_zero_to(whole, size - 1)
        elif padding_mode == "reflection":
            whole = _reflected(whole, size, align_corners)
        # A point that is not a number is outside in every mode, and so reads a valid index.
        inside = (whole >= 0) & (whole < size)
        index = cast(op.Where(inside, whole, 0), INT64)
        taps.append(_Tap(index if stride == 1 else index * stride, inside, weight))
    return taps


@composite("GridSample", shape=_sample_shape)
def grid_sample(
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Value:
    """Each neighbour is one row of a table that has the channels of every pixel side by side."""
    batch, channels, *spatial = x.shape
    source = x if mode == "nearest" or x.dtype == FLOAT64 else cast(x, FLOAT32)
    pixels = op.Transpose(source, perm=[0, *range(2, x.rank), 1])
    table = op.Reshape(pixels, [batch * dims.product(spatial), channels])
    first_rows = op.Range(0, batch, 1) * dims.product(spatial)
    first_rows = op.Unsqueeze(first_rows, list(range(1, x.rank - 1)))
    options, grid = (mode, padding_mode, align_corners), widened(grid)
    per_axis = [
        _taps(x, axis, op.Gather(grid, x.rank - 1 - axis, axis=-1), *options)
        for axis in range(2, x.rank)
    ]
    terms = []
    for corner in itertools.product(*per_axis):
        offsets, insides, weights = zip(*corner)
        term = op.Gather(table, reduce(operator.add, offsets, first_rows))
        if mode != "nearest":
            term = term * op.Unsqueeze(cast(reduce(operator.mul, weights), term.dtype), [-1])
        if padding_mode == "zeros":
            term = op.Where(op.Unsqueeze(reduce(operator.and_, insides), [-1]), term, 0)
        terms.append(term)
    y = cast(reduce(operator.add, terms), x.dtype)
    return op.Transpose(y, perm=[0, x.rank - 1, *range(1, x.rank - 1)])


def _affine_shape(theta: Value, size: Value, **_: Any) -> Shape:
    spatial = requested_shape(size)[2:]
    guards.no_less(len(spatial), 2, "the number of spatial axes")
    guards.same(theta.rank, 3, "the rank of theta")
    guards.same(theta.shape[1], len(spatial), "the number of rows in theta")
    guards.same(theta.shape[2], len(spatial) + 1, "the number of columns in theta")
    return theta.shape[0], *spatial, len(spatial)


@composite("AffineGrid", shape=_affine_shape)
def affine_grid(theta: Value, size: Value, *, align_corners: bool = False) -> Value:
    """The last column of ``theta``, plus each other column times the places along its axis."""
    counts = partial_dims(size)[2:]
    matrix = op.Unsqueeze(widened(theta), list(range(1, len(counts) + 1)))
    y = op.Gather(matrix, len(counts), axis=-1)
    for axis, known in enumerate(counts):
        count = op.Gather(size, axis + 2) if known is None else known
        steps, length = whole_numbers(0, count, y.dtype), converted(count, y.dtype)
        if align_corners:
            places = 1 - 2 * (length - 1 - steps) / compute("Max", length - 1, 1)
        else:
            places = (2 * steps + 1) / length - 1
        column = op.Gather(matrix, len(counts) - 1 - axis, axis=-1)
        y = y + column * op.Unsqueeze(places, list(range(1, len(counts) - axis + 1)))
    return cast(y, theta.dtype)
