"""The standard's Attention."""

from __future__ import annotations

import math

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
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
from graphwright.ir.types import BOOL, DType, is_float


@converter("Attention")
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    key_counts: Value | None = None,
    *,
    is_causal: bool = False,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: DType | None = None,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Value]:
    """``key_counts`` says how many of each sample's keys are not padding."""
    if (past_key is None) != (past_value is None) or (past_key and key_counts):
        raise ModelError("it takes both past_key and past_value, or nonpad_kv_seqlen, or neither")
    if qk_matmul_output_mode not in range(4):
        raise ModelError(f"there is no qk_matmul_output_mode {qk_matmul_output_mode}")
    guards.no_less(min(left_window_size, right_window_size), -1, "the size of a window")
    merged = query.rank == 3
    if merged:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    for operand in (query, key, value):
        guards.same(operand.rank, 4, "the rank of the query, the key and the value")
    key, value = extend_cache(past_key, key), extend_cache(past_value, value)
    queries, keys = query.shape[2], key.shape[2]

    if mask is not None:
        mask = mask if mask.dtype == BOOL or is_float(mask.dtype) else cast(mask, query.dtype)
        mask = _lengthened(mask, keys, call.opset)
    offset: Dim | Value = 0 if past_key is None else past_key.shape[2]
    if key_counts is not None:
        counts = per_sample(key_counts)
        offset, mask = counts - queries, combine_masks(mask, counting(keys) < counts)
    left, right = (None if size < 0 else size for size in (left_window_size, right_window_size))
    top_left = is_causal and offset == 0
    if is_causal and not top_left:
        right = 0
    mask = combine_masks(mask, window_mask(queries, keys, offset, left, right))

    scoring = Scoring(mask, top_left, scale, max(softcap, 0), precision=softmax_precision)
    y = scoring.attend(query, key, value)
    results = [merge_heads(y) if merged else y, key, value]
    if call.uses(3):
        results.append(cast(scoring.stages(query, key)[qk_matmul_output_mode], query.dtype))
    return results


def _lengthened(mask: Value, keys: Dim, opset: int) -> Value:
    """From opset 24 on, a mask that stops short of the last keys shuts them out."""
    if opset < 24 or mask.rank == 0 or mask.shape[-1] == keys:
        return mask
    missing = guards.no_less(keys - mask.shape[-1], 0, "the number of keys past the mask's end")
    return op.Pad(mask, [0, missing], False if mask.dtype == BOOL else -math.inf, [-1])
