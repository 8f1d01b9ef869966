"""Layers that work on the last axis: products, attention and look-ups."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import Value, guards, op
from graphwright.ir.ops.attention import combine_masks, repeat_heads, window_mask
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, INT32, INT64
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import TorchError, TorchIndexError, unsupported
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.squeezed import rowwise

__all__ = ["bilinear", "embedding", "linear", "one_hot", "scaled_dot_product_attention"]


@rowwise
@lowered
def linear(input: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.rank == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return op.Linear(input, weight, bias)
    y = input @ weight if weight.rank == 1 else op.Linear(input, weight)
    return y if bias is None else y + bias


@lowered
def bilinear(input1: Value, input2: Value, weight: Value, bias: Value | None = None) -> Value:
    outputs, first, second = weight.shape
    pairs = op.Unsqueeze(input1, [-1]) * op.Unsqueeze(input2, [-2])
    flat = op.Reshape(pairs, [*pairs.shape[:-2], first * second])
    return op.Linear(flat, op.Reshape(weight, [outputs, first * second]), bias)


def _check_indices(indices: Value, count: Any) -> None:
    """torch counts no index from the end here, as the IR would."""
    if indices.dtype not in (INT32, INT64):
        raise TorchError(f"the indices must be int64 or int32, not {indices.dtype}")
    known = indices.known if tracing.active() is None else None
    if known is not None and ((known < 0) | (known >= count)).any():
        raise TorchIndexError(f"an index is out of the range [0, {count - 1}]")


@lowered
def embedding(
    input: Value,
    weight: Value,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Value:
    """The other arguments concern only gradients."""
    if max_norm is not None:
        raise unsupported("graphwright's runtime has no max_norm, which rewrites the weights")
    guards.same(weight.rank, 2, "the rank of the weight")
    _check_indices(input, weight.shape[0])
    return op.Gather(weight, input)


@lowered
def one_hot(tensor: Value, num_classes: Any = -1) -> Value:
    is_counted = isinstance(num_classes, int) and num_classes == -1
    _check_indices(
        tensor, num_classes if isinstance(num_classes, int) and not is_counted else np.inf
    )
    depth = op.ReduceMax(tensor, keepdims=False) + 1 if is_counted else scalar(num_classes, INT64)
    return op.OneHot(tensor, depth, [0, 1])


@lowered
def scaled_dot_product_attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Value:
    if dropout_p != 0:
        raise unsupported("graphwright's runtime has no dropout inside attention: pass dropout_p=0")
    if enable_gqa:
        key, value = (repeat_heads(x, query.shape[-3]) for x in (key, value))
    if scale is not None and not isinstance(scale, int | float):
        query, scale = query * scalar(scale, query.dtype), 1.0
    mask = attn_mask
    if mask is not None and is_causal:
        triangle = window_mask(query.shape[-2], key.shape[-2], 0, None, 0)
        mask, is_causal = combine_masks(mask, triangle), False
    if mask is not None and mask.dtype != BOOL:
        mask = cast(mask, query.dtype)
    return op.ScaledDotProductAttention(
        query, key, value, mask, scale=scale and float(scale), is_causal=bool(is_causal)
    )
