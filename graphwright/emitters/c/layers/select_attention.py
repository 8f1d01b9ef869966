"""Give attention its kernel, also where only the run shows that its operands' sizes agree.

An exported decoder slices its mask to the length of the keys, which leaves a size that may
broadcast. The layer of the other targets cannot take that, but the kernel's strides can.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.emitters.c.layers.grouped_heads import shared_heads
from graphwright.ir import guards
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.rules import with_rank
from graphwright.ir.passes.raising.attention import Parts, rules
from graphwright.ir.pattern import first_match
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import BOOL, FLOAT32


def select_attention(
    _: Node | None, query: Value, key: Value, value: Value, mask: Value | None, **attrs: Any
) -> Value | None:
    """The lowering of ScaledDotProductAttention. ``attrs`` are those of the kernel's op."""
    attrs.pop("dropout", None)
    operands = [x for x in (query, key, value, mask) if x is not None]
    rank = max(x.rank for x in operands)
    if query.dtype != FLOAT32 or rank > 4 or min(query.rank, key.rank, value.rank) < 2:
        return None
    query, key, value = (with_rank(x, 4) for x in (query, key, value))
    heads, keys = query.shape[1], value.shape[2]
    if key.shape[1] != value.shape[1] or key.shape[1] not in (1, heads):
        return None
    if mask is not None:
        mask = with_rank(mask, 4)
        if attrs["is_causal"] or mask.shape[1] not in (1, heads):
            scores = (*query.shape[:3], key.shape[2])
            if guards.broadcast_shapes(mask.shape, scores) != scores:
                return None
        if mask.dtype == BOOL:
            mask = op.Where(mask, np.float32(0), np.float32(-math.inf))
        if mask.shape[-1] != keys:  # The kernel needs a float for each key.
            mask = op.Expand(mask, [key.shape[2]])
    y = bind("c.Attention", query, *shared_heads(key, value), mask, **attrs)
    y = op.Transpose(y, perm=(0, 2, 1, 3))
    return y if rank == 4 else op.Squeeze(y, list(range(4 - rank)))


def select_unraised_attention(graph: Graph) -> bool:
    """Find the attention that raising left as products and a softmax."""

    def build(parts: Parts) -> Value | None:
        query, keys, value, mask, scale, zeroes, _ = parts
        if min(query.rank, keys.rank, value.rank) < 3:
            return None
        attrs = {"scale": scale, "is_causal": False, "zero_masked_rows": zeroes}
        return select_attention(None, query, swap_last_axes(keys), value, mask, **attrs)

    return rewrite(graph, first_match(rules(build)))
