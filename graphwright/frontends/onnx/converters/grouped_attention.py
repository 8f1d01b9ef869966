"""ONNX Runtime's operators for decoders: rotary positions, and attention on a padded cache."""

from __future__ import annotations

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.converters.support import contrib, refuse
from graphwright.frontends.onnx.registry import Call
from graphwright.ir import guards
from graphwright.ir.builder import as_value, op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.attention import (
    Scoring,
    combine_masks,
    extend_cache,
    merge_heads,
    per_sample,
    split_heads,
    window_mask,
)
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rotary import rotate
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64, Ints


@contrib("RotaryEmbedding")
def rotary_embedding(
    _: Call,
    x: Value,
    position_ids: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: bool = False,
    scale: float = 1.0,
) -> Value:
    """A single id is the position of the first token of every sample."""
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    guards.same(cos.rank, 2, "the rank of the table of angles")
    if position_ids.rank < 2:
        places = op.Reshape(position_ids, [1, 1]) + counting(x.shape[-2])
        position_ids = op.Expand(places, [x.shape[0], x.shape[-2]])
    heads = _head_count(x, cos.shape[1], num_heads)
    attrs = {"num_heads": heads, "rotary_embedding_dim": rotary_embedding_dim}
    return op.RotaryEmbedding(x, cos, sin, position_ids, interleaved=interleaved, **attrs)


def _separate_heads(
    query: Value, key: Value | None, value: Value | None, heads: int, groups: int
) -> list[Value]:
    """Without a key and a value, the query holds all three side by side."""
    if key is not None and value is not None:
        return [split_heads(query, heads), split_heads(key, groups), split_heads(value, groups)]
    if key or value:
        raise ModelError("it takes both a key and a value, or neither")
    return op.Split(split_heads(query, heads + 2 * groups), [heads, groups, groups], axis=1)


def _written(past: Value | None, new: Value, kept: Value, columns: Value) -> Value:
    """A cache that holds the first ``kept`` rows of each sample's past, ``new``, and then zeros."""
    rows = op.Pad(extend_cache(past, new), [0, 0, 0, 0, 0, 0, 1, 0])
    zero_row, columns = rows.shape[2] - 1, op.Unsqueeze(columns, [1])
    moved = op.Min(columns - kept + (zero_row - new.shape[2]), zero_row)
    sources = op.Where(columns < kept, columns, moved)
    return op.GatherND(rows, op.Expand(sources, [*new.shape[:2], 1, 1]), batch_dims=2)


def _fitted(score_bias: Value | None, keys: Dim) -> Value | None:
    """A bias covers the tokens so far, and the cache may have room for more."""
    if score_bias is None or score_bias.shape[-1] == keys:
        return score_bias
    return op.Pad(score_bias, [0, keys - score_bias.shape[-1]], None, [-1])


@contrib("GroupQueryAttention")
def group_query_attention(
    _: Call,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    last_positions: Value | None = None,
    total_length: Value | None = None,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    score_bias: Value | None = None,
    sink: Value | None = None,
    key_scale: Value | None = None,
    value_scale: Value | None = None,
    query_norm: Value | None = None,
    key_norm: Value | None = None,
    query_counts: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: bool = True,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
    smooth_softmax: int = -1,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    qk_output: int = 0,
    sliding_window_cache: bool = False,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
) -> list[Value]:
    """Samples are padded at the end, and the results for padding mean nothing.

    A step is a prompt if its tokens number ``total_length``. A prompt ignores the past, and counts
    on from the first of the ``position_ids``.
    """
    refuse(qk_output=qk_output, sliding_window_cache=sliding_window_cache)
    refuse(k_quant_type=k_quant_type != "NONE", v_quant_type=v_quant_type != "NONE")
    refuse(k_scale=key_scale, v_scale=value_scale, query_seqlens=query_counts)
    if last_positions is None or total_length is None:
        raise ModelError("it needs seqlens_k and total_sequence_length")
    query, key, value = _separate_heads(query, key, value, num_heads, kv_num_heads)
    queries = guards.same(key.shape[2], query.shape[2], "the number of new keys")
    if query_norm is not None:
        query = op.RMSNormalization(query, query_norm, epsilon=q_norm_epsilon or qk_norm_epsilon)
    if key_norm is not None:
        key = op.RMSNormalization(key, key_norm, epsilon=k_norm_epsilon or qk_norm_epsilon)

    total, counts = op.Reshape(cast(total_length, INT64), []), per_sample(last_positions) + 1
    prompt = op.Equal(total, queries)
    kept = op.Where(prompt, 0, counts - queries)
    if do_rotary:
        if cos is None or sin is None:
            raise ModelError("do_rotary needs cos_cache and sin_cache")
        if position_ids is None:
            places = op.Squeeze(kept, [2, 3]) + counting(queries)
        else:
            first = op.Gather(op.Reshape(position_ids, [-1]), 0)
            places = op.Where(prompt, first + counting(queries), position_ids)
        angles = [op.Unsqueeze(op.Gather(table, places), [1]) for table in (cos, sin)]
        query, key = (rotate(x, angles[0], angles[1], rotary_interleaved) for x in (query, key))

    columns = op.Range(0, total if past_key is None else op.Max(total, past_key.shape[2]), 1)
    key, value = _written(past_key, key, kept, columns), _written(past_value, value, kept, columns)
    keys = key.shape[2]
    left = local_window_size - 1 if local_window_size >= 0 else None
    window = window_mask(queries, keys, kept, left, 0 if causal else None)
    mask = combine_masks(window, columns < counts, _fitted(score_bias, keys))
    if sink is None and smooth_softmax == 1:
        sink = as_value(np.zeros(1, np.float32))
    scoring = Scoring(mask, scale=scale or None, softcap=max(softcap, 0), sink=sink)
    return [merge_heads(scoring.attend(query, key, value)), key, value]


@contrib("MRotaryEmbedding")
def multimodal_rotary_embedding(
    _: Call,
    x: Value,
    position_ids: Value,
    cos: Value,
    sin: Value,
    *,
    mrope_section: Ints,
    mrope_layout: bool = False,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: bool = False,
    scale: float = 1.0,
) -> Value:
    """A token has a time, a row and a column, and each angle follows one of the three."""
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    if len(mrope_section) != 3 or min(mrope_section) < 0:
        raise ModelError("mrope_section must be three sizes")
    guards.same(cos.rank, 2, "the rank of the table of angles")
    guards.same(position_ids.rank, 3, "the rank of the positions")
    width = guards.same(sum(mrope_section), cos.shape[1], "the sum of mrope_section")
    columns = counting(width)
    if mrope_layout:
        followed = columns % 3
        followed = op.Where(columns / 3 < op.Gather(list(mrope_section), followed), followed, 0)
    else:
        followed = cast(columns >= mrope_section[0], INT64)
        followed = followed + cast(columns >= sum(mrope_section[:2]), INT64)
    rows = op.Gather(op.Transpose(position_ids, perm=(1, 2, 0)), followed, axis=2)
    cos, sin = (op.Gather(op.Reshape(table, [-1]), rows * width + columns) for table in (cos, sin))
    attrs = {"num_heads": _head_count(x, width, num_heads), "interleaved": interleaved}
    return op.RotaryEmbedding(x, cos, sin, rotary_embedding_dim=rotary_embedding_dim, **attrs)


def _head_count(x: Value, angles: Dim, num_heads: int) -> int:
    heads = num_heads or (x.shape[2] // (2 * angles) if x.rank == 3 else 0)
    if not isinstance(heads, int):
        raise UnsupportedError("it needs num_heads, or a fixed number of features")
    return heads
