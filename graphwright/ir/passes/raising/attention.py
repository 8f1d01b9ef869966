"""Scaled dot-product attention, wherever its scale is applied and however it is masked.

One result changes: a query whose every key is masked with minus infinity gives zeros, as in
PyTorch, where a bare softmax gives NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Role, Value
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.passes.raising.inspection import is_close, number, private, unscaled
from graphwright.ir.pattern import P, Rule
from graphwright.ir.types import BOOL


class Parts(NamedTuple):
    """``softmax(scale * query @ keys + mask) @ value``, whose operands may broadcast in any way."""

    query: Value
    keys: Value
    value: Value
    mask: Value | None
    scale: float
    zero_masked_rows: bool
    """The source itself gives zeros for a query that sees no key."""
    dropout: float = 0.0


def _batched_transpose(x: Value, turn: Node, node: Node) -> Value | None:
    """PyTorch's exporter merges the batch axes in order to swap the last two."""
    merged = turn.inputs[0]
    if x.rank < 2 or merged.shape[-2:] != x.shape[-2:]:
        return None
    return swap_last_axes(x) if node.output.shape == (*x.shape[:-2], *x.shape[:-3:-1]) else None


def _product(scores: Value) -> tuple[Node, float] | None:
    """The MatMul that ``scores`` is a multiple of, if nothing else needs either."""
    bare, scale = unscaled(scores)
    product = bare.made_by("MatMul")
    if product is None or not private(product) or scores.only_consumer is None:
        return None
    return product, scale


def _unmasked(scores: Value, uses: int) -> tuple[Value, Value | None]:
    """The scores before their mask, and the mask in the form that the op takes."""
    if (node := scores.made_by("Add")) and len(scores.uses) == uses:
        for bare, mask in (node.inputs, node.inputs[::-1]):
            if _product(bare) is not None:
                return bare, mask
    if (node := scores.made_by("Where")) and len(scores.uses) == uses:
        condition, a, b = node.inputs
        if number(b) == -math.inf:
            return a, condition
        if number(a) == -math.inf:
            return b, ~condition
    return scores, None


def _plain_mask(mask: Value) -> Value | None:
    """A mask as the bools that it was made from, or None if it hides nothing."""
    choice = mask.made_by("Where")
    if choice and number(choice.inputs[1]) == 0 and choice.inputs[0].shape == mask.shape:
        if _plain_mask(choice.inputs[0]) is None:
            return None
        if number(choice.inputs[2]) == -math.inf:
            return choice.inputs[0]
    source = spread.inputs[0] if (spread := mask.made_by("Expand")) else mask
    if source.known is None or source.role is Role.PARAMETER:
        return mask
    return None if (source.known == (mask.dtype == BOOL)).all() else mask


def _parts(softmax: Node, value: Value, uses: int = 1, score_uses: int = 1) -> Parts | None:
    if softmax.attrs["axis"] != softmax.output.rank - 1:
        return None
    if len(softmax.output.uses) != uses:
        return None
    scores, mask = _unmasked(softmax.inputs[0], score_uses)
    if (found := _product(scores)) is None:
        return None
    product, scale = found
    (query, query_scale), (keys, key_scale) = map(unscaled, product.inputs)
    scale *= query_scale * key_scale
    return Parts(query, keys, value, mask, scale, zero_masked_rows=uses + score_uses > 2)


def _guarded_parts(guard: Node, weights: Value, value: Value) -> Parts | None:
    softmax = weights.made_by("Softmax")
    return _parts(softmax, value, uses=2) if softmax and private(guard) else None


def _decomposed_parts(
    guard: Node, largest: Node, softmax: Node, value: Value, scores: Value
) -> Parts | None:
    """The op's own decomposition, which is what our ONNX files hold."""
    is_last = reduced_axes(scores, largest.inputs[1]) == [scores.rank - 1]
    return _parts(softmax, value, score_uses=2) if is_last and private(guard) else None


def _attention(parts: Parts) -> Value | None:
    query, keys, value, mask, scale, _, dropout = parts
    if query.rank < 3 or not query.shape[:-2] == keys.shape[:-2] == value.shape[:-2]:
        return None
    if mask is not None:
        scores = (*query.shape[:-1], keys.shape[-1])
        if guards.broadcast_shapes(mask.shape, scores) != scores:
            return None
        mask = _plain_mask(mask)
        if mask is not None and mask.rank < 2:
            mask = op.Unsqueeze(mask, list(range(2 - mask.rank)))
    features = query.shape[-1]
    usual = isinstance(features, int) and features > 0 and is_close(scale, features**-0.5, query)
    key = swap_last_axes(keys)
    return op.ScaledDotProductAttention(
        query, key, value, mask, scale=None if usual else scale, dropout=dropout
    )


_SEES_NOTHING = P.Equal(P.ReduceMax("scores", name="largest", keepdims=True), -math.inf)

LAYOUT_RULES: list[Rule] = [
    (
        P.Reshape(P.Transpose(P.Reshape("x"), name="turn", perm=(0, 2, 1)), name="node"),
        _batched_transpose,
    )
]

_SPELLINGS: list[tuple[Any, Callable[..., Parts | None]]] = [
    (P.Softmax(name="softmax"), _parts),
    (P.Where(P.IsNaN("weights"), 0, "weights", name="guard"), _guarded_parts),
    (
        P.Where(_SEES_NOTHING, 0, P.Softmax("scores", name="softmax"), name="guard"),
        _decomposed_parts,
    ),
]
"""The ways in which the weights are written."""


def rules(build: Callable[[Parts], Value | None]) -> list[Rule]:
    """Rules that replace attention by what ``build`` makes of its parts, unless that is None."""

    def apply(
        find: Callable[..., Parts | None], drop: Node | None = None, **bound: Any
    ) -> Value | None:
        if (drop and not private(drop)) or (parts := find(**bound)) is None:
            return None
        return build(parts._replace(dropout=drop.attrs["ratio"]) if drop else parts)

    return [
        (P.MatMul(pattern, "value"), partial(apply, find))
        for weights, find in _SPELLINGS
        for pattern in (weights, P.Dropout(weights, name="drop"))
    ]


RULES = rules(_attention)
