"""Pooling runs of rows of an embedding table."""

from __future__ import annotations

import math
from typing import Any

from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.binning import bin_totals
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast, check_choice, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Shape


def _bags_shape(
    weight: Value, indices: Value, offsets: Value, scales: Value | None, **attrs: Any
) -> Shape:
    check_choice("mode", attrs["mode"], ("sum", "mean", "max") if scales is None else ("sum",))
    guards.same(weight.rank, 2, "the rank of the weight")
    guards.same(indices.rank, 1, "the rank of the indices")
    guards.same(offsets.rank, 1, "the rank of the offsets")
    if scales is not None:
        guards.same_sizes(scales.shape, indices.shape, "the weights of the samples")
    count = guards.no_less(offsets.shape[0] - attrs["include_last_offset"], 0, "the number of bags")
    return count, weight.shape[1]


def _pooled(rows: Value, slots: Value, count: Dim, reduction: str, start: float) -> Value:
    blank = op.ConstantOfShape([count, rows.shape[1]], value=rows.dtype.type(start))
    places = op.Expand(op.Unsqueeze(slots, [1]), list(rows.shape))
    return op.ScatterElements(blank, places, rows, reduction=reduction)


def _maxima(rows: Value, slots: Value, count: Dim) -> Value:
    """As in torch, a NaN counts only in the first row of a bag."""
    total = rows.shape[0]
    first = op.ScatterElements(op.Expand(total, [count]), slots, counting(total), reduction="min")
    leading = op.Gather(op.Pad(rows, [0, 0, 1, 0]), first)
    largest = _pooled(op.Where(op.IsNaN(rows), -math.inf, rows), slots, count, "max", -math.inf)
    return op.Where(op.IsNaN(leading), leading, largest)


@composite("EmbeddingBag", shape=_bags_shape, weights=(0,), alike=(0, 3))
def embedding_bag(
    weight: Value,
    indices: Value,
    offsets: Value,
    scales: Value | None = None,
    *,
    mode: str = "mean",
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Value:
    """For each bag of ``indices``, which starts at its offset, the sum, mean or max of its rows.

    ``scales`` multiply the rows of a sum. ``padding_idx`` is left out. An empty bag gives zeros.
    """
    rows = widened(op.Gather(weight, indices))
    if scales is not None:
        rows = rows * op.Unsqueeze(widened(scales), [1])
    # Slot 0 takes the rows that are in no bag.
    slots = op.SearchSorted(cast(offsets, INT64), counting(indices.shape[0]), right=True)
    if padding_idx is not None:
        slots = op.Where(op.Equal(indices, padding_idx), 0, slots)
    count, bags = offsets.shape[0] + 1, counting(offsets.shape[0] - include_last_offset)
    if include_last_offset:
        # With any other last offset, torch's result depends on the dtype and the mode.
        is_whole = op.Equal(cast(op.Gather(offsets, -1), INT64), indices.shape[0])
        has_no_bags = op.Equal(offsets.shape[0], 1)
        op.Check(is_whole | has_no_bags, message="the last offset must be the number of indices")
    pooled = _maxima(rows, slots, count) if mode == "max" else _pooled(rows, slots, count, "add", 0)
    if mode != "sum":
        sizes = op.Unsqueeze(bin_totals(slots, 1, count), [1])
        pooled = op.Where(
            sizes > 0, pooled if mode == "max" else pooled / cast(sizes, rows.dtype), 0
        )
    return cast(op.Gather(pooled, bags + 1), weight.dtype)
