"""ONNX Runtime's attention operators, as its CPU kernels compute them."""

from __future__ import annotations

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.converters.support import contrib, plus, refuse
from graphwright.frontends.onnx.registry import Call
from graphwright.ir import guards
from graphwright.ir.builder import op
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
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, Ints

_FILTER = -10000.0


def _between_ends(mask: Value, batch: Dim, keys: Dim) -> Value:
    """A vector holds each sample's end and, if it is just twice as long, each one's start."""
    length, columns = mask.shape[0], counting(keys)
    guards.no_less(length, batch, "the length of the mask")
    if length == batch:
        return columns < per_sample(mask)
    ends = op.Slice(mask, [0], [batch])
    starts = op.Slice(op.Pad(mask, [0, batch]), [batch], [2 * batch])
    starts = op.Where(op.Equal(length, 2 * batch), starts, 0)
    return (columns < per_sample(ends)) & (columns >= per_sample(starts))


def _padding(mask: Value | None, query: Value, keys: Dim, penalty: float) -> Value | None:
    """The terms that a mask adds. They are finite, so a row with no key left still attends."""
    if mask is None or mask.shape[1:] == (1,):
        return None
    batch, _, queries, _ = query.shape
    if mask.rank == 1:
        keep = _between_ends(mask, batch, keys)
    elif mask.rank == 4:
        keep = op.Slice(mask, [keys - queries, 0], [keys, keys], [2, 3]) > 0
    else:
        keep = op.Unsqueeze(mask, [1, 2] if mask.rank == 2 else [1]) > 0
    kind = np.promote_types(query.dtype, np.float32).type
    return op.Where(keep, kind(0), kind(penalty))


def _scoring(
    queries: Dim, keys: Dim, past: Dim, mask: Value | None, unidirectional: bool, scale: float
) -> Scoring:
    if not unidirectional or queries == 1:
        return Scoring(mask, scale=scale or None)
    if past == 0 and keys == queries:
        return Scoring(mask, causal=True, scale=scale or None)
    seen = window_mask(queries, keys, past, None, 0)
    if keys != past + queries:
        # The last query sees every key, even where there are more new keys than queries.
        seen = op.Or(seen, op.Unsqueeze(op.Equal(counting(queries), queries - 1), [1]))
    return Scoring(combine_masks(mask, seen), scale=scale or None)


def _self_attention(
    projected: Value,
    mask: Value | None,
    past: Value | None,
    score_bias: Value | None,
    *,
    wants_present: bool,
    num_heads: int,
    unidirectional: bool,
    scale: float,
    penalty: float,
    widths: Ints = (),
) -> list[Value]:
    """Attention on queries, keys and values side by side. A cache stacks keys on values."""
    guards.same(len(widths) or 3, 3, "the length of qkv_hidden_sizes")
    parts = op.Split(projected, list(widths) or [projected.shape[-1] // 3] * 3, axis=-1)
    query, key, value = (split_heads(part, num_heads) for part in parts)
    if past is not None:
        guards.same(past.rank, 5, "the rank of the past")
        key, value = extend_cache(op.Gather(past, 0), key), extend_cache(op.Gather(past, 1), value)
    queries, keys = query.shape[2], key.shape[2]
    mask = combine_masks(_padding(mask, query, keys, penalty), score_bias)
    scoring = _scoring(queries, keys, keys - queries, mask, unidirectional, scale)
    y = merge_heads(scoring.attend(query, key, value))
    if not wants_present:
        return [y]
    return [y, op.Concat(op.Unsqueeze(key, [0]), op.Unsqueeze(value, [0]), axis=0)]


@contrib("Attention")
def attention(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    past_length: Value | None = None,
    *,
    num_heads: int,
    unidirectional: bool = False,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
    qkv_hidden_sizes: Ints = (),
    past_present_share_buffer: bool = False,
    do_rotary: bool = False,
    rotary_embedding_dim: int = 0,
) -> list[Value]:
    """``past_length`` and ``rotary_embedding_dim`` matter only to the forms that are refused."""
    refuse(past_present_share_buffer=past_present_share_buffer, do_rotary=do_rotary)
    return _self_attention(
        plus(x @ weight, bias),
        mask,
        past,
        score_bias,
        wants_present=call.uses(1),
        num_heads=num_heads,
        unidirectional=unidirectional,
        scale=scale,
        penalty=mask_filter_value,
        widths=qkv_hidden_sizes,
    )


@contrib("QAttention")
def quantized_attention(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
    *,
    num_heads: int,
    unidirectional: bool = False,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
    past_present_share_buffer: bool = False,
    do_rotary: bool = False,
) -> list[Value]:
    """Only the projection is in integers."""
    refuse(past_present_share_buffer=past_present_share_buffer, do_rotary=do_rotary)
    sums = cast(op.MatMulInteger(x, weight, x_zero, weight_zero), FLOAT32)
    projected = sums * (cast(x_scale, FLOAT32) * cast(weight_scale, FLOAT32))
    return _self_attention(
        cast(projected, bias.dtype) + bias,
        mask,
        past,
        None,
        wants_present=call.uses(1),
        num_heads=num_heads,
        unidirectional=unidirectional,
        scale=scale,
        penalty=mask_filter_value,
    )


def _unpacked(x: Value, count: int) -> list[Value]:
    """The parts of (batch, positions, heads, count, features), each with its heads merged."""
    guards.same(x.rank, 5, "the rank of a packed operand")
    guards.same(x.shape[3], count, "the number of packed parts")
    merged = [*x.shape[:2], x.shape[2] * x.shape[4]]
    return [op.Reshape(op.Gather(x, index, axis=3), merged) for index in range(count)]


def _separate_heads(
    query: Value, key: Value | None, value: Value | None, bias: Value | None, heads: int
) -> list[Value]:
    """A key and a value that come split into heads already have their bias."""
    if key is None and value is not None:
        raise ModelError("it has a value but no key")
    if key is None:
        query, key, value = _unpacked(query, 3)
    elif value is None:
        key, value = _unpacked(key, 2)
    assert value is not None
    operands = [query, key, value]
    widths = [x.shape[1] * x.shape[3] if x.rank == 4 else x.shape[-1] for x in operands]
    biases = [None] * 3 if bias is None else op.Split(bias, widths)
    return [x if x.rank == 4 else split_heads(plus(x, b), heads) for x, b in zip(operands, biases)]


@contrib("MultiHeadAttention")
def multi_head_attention(
    _: Call,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_length: Value | None = None,
    cache_indirection: Value | None = None,
    *,
    num_heads: int,
    unidirectional: bool = False,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
) -> list[Value]:
    refuse(past_sequence_length=past_length, cache_indirection=cache_indirection)
    if (past_key is None) != (past_value is None):
        raise ModelError("it takes both past_key and past_value, or neither")
    query, key, value = _separate_heads(query, key, value, bias, num_heads)
    key, value = extend_cache(past_key, key), extend_cache(past_value, value)
    past = 0 if past_key is None else past_key.shape[2]
    mask = combine_masks(_padding(mask, query, key.shape[2], mask_filter_value), score_bias)
    scoring = _scoring(query.shape[2], key.shape[2], past, mask, unidirectional, scale)
    return [merge_heads(scoring.attend(query, key, value)), key, value]
