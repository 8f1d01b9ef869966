"""MultiHeadAttention, GroupQueryAttention, Attention and AdditiveAttention.

A query that may see no key, as a padded one, gets what Keras gives it: equal weights, or in some
of Keras 3's paths zeros.
"""

from __future__ import annotations

import math
from functools import reduce

import numpy as np
from ml_dtypes import finfo

from graphwright.frontends.keras.layers.activations import masked_score
from graphwright.frontends.keras.layers.dense import with_dropout
from graphwright.frontends.keras.layers.releases import (
    ATTENTION_ZEROES_MASKED,
    SOFTMAX_ZEROES_MASKED,
)
from graphwright.frontends.keras.layers.support import as_list, layer
from graphwright.frontends.keras.registry import Call, Masked
from graphwright.ir import Value, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.attention import merge_heads, repeat_heads, split_heads, window_mask
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, Array

_PROJECTIONS = ("query", "key", "value", "gate", "output")


def _project(call: Call, name: str, x: Value) -> Value:
    """Keras keeps the heads on an axis of their own; here they are part of the features."""

    def matrix(kernel: Array) -> Array:
        return kernel.reshape(math.prod(kernel.shape[: 2 if name == "output" else 1]), -1).T

    biased = bool(call.config.get("use_bias", True))
    present = [key for key in _PROJECTIONS if key != "gate" or call.config.get("use_gate")]
    index = present.index(name) * (1 + biased)
    bias = call.weight(index + 1, f"{name}.bias", lambda b: b.ravel()) if biased else None
    return op.Linear(cast(x, call.dtype), call.weight(index, f"{name}.weight", matrix), bias)


def _allowed(*masks: Value | None) -> Value | None:
    given = [cast(mask, BOOL) for mask in masks if mask is not None]
    return reduce(op.And, given) if given else None


def _spread(mask: Value | None, axis: int) -> Value | None:
    return mask and op.Unsqueeze(mask, [axis])


def _causal(call: Call, query: Value, key: Value) -> Value | None:
    """Keras 2 once had ``causal`` as a setting of the layer."""
    wanted = call.kwargs.get("use_causal_mask") or call.config.get("causal")
    return window_mask(query.shape[-2], key.shape[-2], 0, None, 0) if wanted else None


def _distribution(scores: Value, mask: Value | None, zeroes: bool) -> Value:
    if mask is None:
        return op.Softmax(scores)
    weights = op.Softmax(op.Where(mask, scores, masked_score(scores)))
    return op.Where(mask, weights, 0) if zeroes else weights


def _head_mask(call: Call, query: Value, key: Value, value: Value) -> Value | None:
    """What each query may see, apart from causality, shaped to broadcast over the heads."""
    masks = [
        _spread(call.kwargs.get(f"{name}_mask") or call.mask_of(x), axis)
        for name, x, axis in (("query", query, -1), ("key", key, -2), ("value", value, -2))
    ]
    given = call.kwargs.get("attention_mask")
    masks.append(None if given is None else as_value(given))
    if window := call.config.get("sliding_window"):
        masks.append(window_mask(query.shape[1], key.shape[1], 0, window - 1, window - 1))
    return _allowed(*(_spread(mask, 1) if mask and mask.rank == 3 else mask for mask in masks))


@layer(
    *("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention"),
    reads="num_heads key_dim value_dim dropout use_bias output_shape attention_axes "
    "flash_attention query_shape key_shape value_shape softmax_robust_masking use_gate "
    "sliding_window head_dim num_query_heads num_key_value_heads",
    takes="value key query_mask value_mask key_mask attention_mask",
)
def multi_head_attention(call: Call) -> list[Masked]:
    query, value = call.kwargs.get("query") or call.input, call.kwargs["value"]
    key, dropout = call.kwargs.get("key") or value, float(call.config.get("dropout") or 0)
    if query.rank != 3 or as_list(call.config.get("attention_axes") or 1) not in ([1], [-2]):
        call.refuse("attention over other axes than that of a sequence")
    heads = call.config.get("num_heads") or call.config["num_query_heads"]
    groups = call.config.get("num_key_value_heads", heads)
    q, k, v = (
        repeat_heads(split_heads(_project(call, name, x), count), heads)
        for name, x, count in zip(_PROJECTIONS, (query, key, value), (heads, groups, groups))
    )
    mask, scores = _head_mask(call, query, key, value), []
    zeroes = call.release >= SOFTMAX_ZEROES_MASKED
    if call.kwargs.get("return_attention_scores"):
        products = (
            q @ swap_last_axes(k) / math.sqrt(call.config.get("key_dim") or call.config["head_dim"])
        )
        scores = [_distribution(products, _allowed(mask, _causal(call, q, k)), zeroes)]
        y = with_dropout(scores[0], call.config) @ v
    elif mask is None:
        y = op.ScaledDotProductAttention(
            q, k, v, is_causal=bool(call.kwargs.get("use_causal_mask")), dropout=dropout
        )
    else:
        mask = _allowed(mask, _causal(call, q, k))
        if not (zeroes and dropout):
            # So large a term swallows the scores, which leaves a blind query equal weights.
            mask = op.Where(mask, np.zeros((), q.dtype), max(-1e30, float(finfo(q.dtype).min) / 2))
        y = op.ScaledDotProductAttention(q, k, v, mask, dropout=dropout)
    y = merge_heads(y)
    if call.config.get("use_gate"):
        y = y * op.Sigmoid(_project(call, "gate", query))
    y = _project(call, "output", y)
    if len(features := as_list(call.config.get("output_shape"))) > 1:
        y = op.Reshape(y, [*y.shape[:2], *features])
    return [Masked(y, call.mask_of(query)), *map(Masked, scores)]


def _scores(call: Call, query: Value, key: Value) -> Value:
    scale = call.weight(0, "scale") if call.config.get("use_scale") else None
    mode = call.config.get("score_mode", "dot")
    if call.kind == "Attention" and mode == "dot":
        products = query @ swap_last_axes(key)
        return products * scale if scale else products
    sums = op.Unsqueeze(query, [-2]) + op.Unsqueeze(key, [-3])
    if call.kind == "AdditiveAttention":
        return op.ReduceSum(op.Tanh(sums) * scale if scale else op.Tanh(sums), [-1], keepdims=False)
    total = op.ReduceSum(op.Tanh(sums * scale if scale else sums), [-1], keepdims=False)
    return total * call.weight(1 if scale else 0, "score_weight")


@layer("Attention", "AdditiveAttention", reads="use_scale score_mode dropout causal", takes="mask")
def attention(call: Call) -> list[Masked]:
    """The inputs are the query, the value, and the key if it is not the value."""
    query, value, key = call.inputs[0], call.inputs[1], call.inputs[-1]
    query_mask, value_mask = (call.kwargs.get("mask") or call.masks)[:2]
    mask = _allowed(_spread(value_mask, -2), _causal(call, query, key))
    weights = _distribution(
        _scores(call, query, key), mask, call.release >= ATTENTION_ZEROES_MASKED
    )
    y = with_dropout(weights, call.config) @ value
    if query_mask is not None:
        y = op.Where(_allowed(_spread(query_mask, -1)), y, 0)
    scores = [Masked(weights)] if call.kwargs.get("return_attention_scores") else []
    return [Masked(y, query_mask), *scores]
