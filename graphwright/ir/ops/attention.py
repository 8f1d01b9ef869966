"""The parts that attention layers are made of, and the op that writes to their caches.

Queries, keys and values are (batch, heads, positions, features) unless a docstring says otherwise.
A mask is a bool tensor that keeps scores, or a float one that is added to them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import (
    cast,
    check_choice,
    positive_axis,
    widened,
    with_rank,
    with_size,
)
from graphwright.ir.registry import composite
from graphwright.ir.types import BOOL, INT64, DType, Shape


def unfold_heads(x: Value, heads: Dim) -> Value:
    """(batch, positions, heads * features) as (batch, positions, heads, features)."""
    guards.same(x.rank, 3, "the rank of an operand whose heads are merged")
    guards.no_less(heads, 1, "the number of heads")
    batch, length, hidden = x.shape
    return op.Reshape(x, [batch, length, heads, hidden // heads])


def swap_heads(x: Value) -> Value:
    """Exchange the axes of the heads and the positions."""
    return op.Transpose(x, perm=(0, 2, 1, 3))


def split_heads(x: Value, heads: Dim) -> Value:
    return swap_heads(unfold_heads(x, heads))


def merge_heads(x: Value) -> Value:
    batch, heads, length, features = x.shape
    return op.Reshape(swap_heads(x), [batch, length, heads * features])


def repeat_heads(x: Value, heads: Dim) -> Value:
    """Give each of ``heads`` query heads the key or value head that its group shares."""
    *batch, groups, length, features = x.shape
    if groups == heads:
        return x
    shape = [*batch, groups, heads // groups, length, features]
    copies = op.Expand(op.Unsqueeze(x, [x.rank - 2]), shape)
    return op.Reshape(copies, [*batch, heads, length, features])


def extend_cache(past: Value | None, new: Value) -> Value:
    return new if past is None else op.Concat(past, new, axis=2)


def per_sample(vector: Value) -> Value:
    """An integer for each sample of the batch, shaped to broadcast against scores."""
    return op.Reshape(cast(vector, INT64), [-1, 1, 1, 1])


def window_mask(
    queries: Dim, keys: Dim, offset: Dim | Value, left: int | None, right: int | None
) -> Value | None:
    """Keep the keys from ``left`` before a query to ``right`` after; None leaves a side open.

    The first query stands at the position ``offset``.
    """
    if left is None and right is None:
        return None
    rows = op.Unsqueeze(counting(queries), [1])
    rows = rows if offset == 0 else op.Add(rows, offset)
    columns = counting(keys)
    return combine_masks(
        None if left is None else columns >= rows - left,
        None if right is None else columns <= (rows + right if right else rows),
    )


def combine_masks(*masks: Value | None) -> Value | None:
    """One mask that does what all of those given do."""
    keeps = [mask for mask in masks if mask is not None and mask.dtype == BOOL]
    terms = [widened(mask) for mask in masks if mask is not None and mask.dtype != BOOL]
    keep = reduce(op.And, keeps) if keeps else None
    if not terms:
        return keep
    total = reduce(op.Add, terms)
    return total if keep is None else op.Where(keep, total, -math.inf)


@dataclass(frozen=True)
class Scoring:
    """How queries and keys turn into weights.

    ``causal`` is aligned at the top left. ``sink`` holds, for each head, the score of one more key
    whose value is zero. ``precision`` is the dtype of the softmax.
    """

    mask: Value | None = None
    causal: bool = False
    scale: float | None = None
    softcap: float = 0.0
    sink: Value | None = None
    precision: DType | None = None

    def attend(self, query: Value, key: Value, value: Value) -> Value:
        """The weighted values. Halves are computed in float32."""
        heads, dtype = query.shape[1], query.dtype
        query = widened(query)
        value = repeat_heads(cast(value, query.dtype), heads)
        if self.softcap or self.sink or self.precision not in (None, dtype, query.dtype):
            return cast(self.stages(query, key)[-1] @ value, dtype)
        key = repeat_heads(cast(key, query.dtype), heads)
        causal = self.causal and self.mask is None
        mask = None if causal else self._whole_mask(query, key)
        y = op.ScaledDotProductAttention(
            query, key, value, mask, scale=self.scale, is_causal=causal
        )
        return cast(y, dtype)

    def stages(self, query: Value, key: Value) -> list[Value]:
        """The scores as scaled, then capped, then masked, and last the weights."""
        query = widened(query)
        products = query @ swap_last_axes(repeat_heads(cast(key, query.dtype), query.shape[1]))
        if self.scale is None:
            scaled = products / op.Sqrt(op.Cast(query.shape[-1], to=query.dtype))
        else:
            scaled = products * self.scale
        capped = op.Tanh(scaled / self.softcap) * self.softcap if self.softcap else scaled
        mask = self._whole_mask(query, key)
        if mask is None:
            return [scaled, capped, capped, self._weights(capped)]
        masked = op.Where(mask, capped, -math.inf) if mask.dtype == BOOL else capped + mask
        blind = op.Equal(op.ReduceMax(masked, [-1]), -math.inf)
        return [scaled, capped, masked, op.Where(blind, 0, self._weights(masked))]

    def _whole_mask(self, query: Value, key: Value) -> Value | None:
        triangle = window_mask(query.shape[2], key.shape[2], 0, None, 0) if self.causal else None
        mask = combine_masks(self.mask, triangle)
        if mask is None:
            return None
        guards.broadcasts_to(mask.shape, (*query.shape[:3], key.shape[2]), "the mask")
        mask = with_rank(mask, 2)
        return mask if mask.dtype == BOOL else cast(mask, query.dtype)

    def _weights(self, scores: Value) -> Value:
        if self.sink is None:
            return cast(op.Softmax(cast(scores, self.precision or scores.dtype)), scores.dtype)
        sink = op.Reshape(cast(self.sink, scores.dtype), [-1, 1, 1])
        longer = op.Concat(scores, op.Expand(sink, [*scores.shape[:3], 1]), axis=3)
        return op.Slice(op.Softmax(longer), [0], [-1], [3])


def _cache_shape(cache: Value, update: Value, *_: Any, axis: int, mode: str) -> Shape:
    check_choice("mode", mode, ("linear", "circular"))
    guards.no_less(axis, 1, "the axis")
    guards.same(update.rank, cache.rank, "the rank of the update")
    guards.no_less(cache.shape[axis], update.shape[axis], "the length of the cache")
    for size, wanted in zip(with_size(update.shape, axis), with_size(cache.shape, axis)):
        guards.same(size, wanted, "an axis of the update")
    return cache.shape


@composite("TensorScatter", shape=_cache_shape, normalize=positive_axis, alike=(0, 1))
def tensor_scatter(
    cache: Value,
    update: Value,
    write_indices: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    """Write ``update`` into ``cache`` along ``axis``, each sample from its own index on."""
    length, ones = update.shape[axis], (1,) * cache.rank
    places = op.Reshape(counting(length), list(with_size(ones, axis, length)))
    if write_indices is not None:
        places = places + op.Reshape(cast(write_indices, INT64), [cache.shape[0], *ones[1:]])
    if mode == "circular":
        places = places % cache.shape[axis]
    return op.ScatterElements(cache, op.Expand(places, list(update.shape)), update, axis=axis)
