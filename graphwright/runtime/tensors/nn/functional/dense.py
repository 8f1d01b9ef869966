"""Layers that work on the last axis: products, attention and look-ups."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import Value, guards, op
from graphwright.ir.ops.attention import combine_masks, repeat_heads, window_mask
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, INT32, INT64
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.dtypes import numpy_dtype
from graphwright.runtime.tensors.core.errors import (
    TorchError,
    TorchIndexError,
    TorchValueError,
    unsupported,
)
from graphwright.runtime.tensors.core.lowering import flat, lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.squeezed import rowwise
from graphwright.runtime.tensors.training_rates import Zero, rate_in_training

__all__ = [
    "bilinear", "embedding", "embedding_bag", "grouped_mm", "linear", "one_hot",
    "scaled_dot_product_attention",
]  # fmt: skip


@rowwise
@lowered
def linear(input: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.rank == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return op.Linear(input, weight, bias)
    y = input @ weight if weight.rank == 1 else op.Linear(input, weight)
    return y if bias is None else y + bias


@lowered
def bilinear(input1: Value, input2: Value, weight: Value, bias: Value | None = None) -> Value:
    return op.Bilinear(input1, input2, weight, bias)


@lowered
def grouped_mm(
    mat_a: Value,
    mat_b: Value,
    *,
    offs: Value | None = None,
    bias: Any = None,
    out_dtype: Any = None,
) -> Value:
    """Rows after the last offset, which torch leaves unset, are zeros."""
    if bias is not None or numpy_dtype(out_dtype, mat_a.dtype) != mat_a.dtype:
        raise unsupported("graphwright's runtime has no bias and no out_dtype for grouped_mm")
    if (mat_a.rank, mat_b.rank) != (3 if offs is None else 2, 3):
        raise unsupported("grouped_mm needs a stack of matrices on the right, and offsets of rows")
    if offs is None:
        return mat_a @ mat_b
    if (swap := mat_b.made_by("Transpose")) and swap.attrs["perm"] == (0, 2, 1):
        return op.RaggedMatMul(mat_a, swap.inputs[0], offs, transposed=True)
    return op.RaggedMatMul(mat_a, mat_b, offs)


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
def embedding_bag(
    input: Value,
    weight: Value,
    offsets: Value | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    """Each row of a matrix of indices is a bag. A vector of them needs ``offsets``."""
    if max_norm is not None:
        raise unsupported("graphwright's runtime has no max_norm, which rewrites the weights")
    if input.rank != (2 if offsets is None else 1):
        raise TorchValueError("embedding_bag needs a matrix of indices, or a vector and offsets")
    _check_indices(input, weight.shape[0])
    if offsets is None:
        offsets, include_last_offset = counting(input.shape[0]) * input.shape[1], False
    if padding_idx is not None and padding_idx < 0:
        padding_idx += weight.shape[0]  # type: ignore[assignment]
    if not isinstance(padding_idx, int | None):
        raise unsupported("a negative padding_idx needs a table with a fixed number of rows")
    return op.EmbeddingBag(
        weight,
        flat(input),
        offsets,
        per_sample_weights and flat(per_sample_weights),
        mode=mode,
        include_last_offset=bool(include_last_offset),
        padding_idx=padding_idx,
    )


@lowered
def one_hot(tensor: Value, num_classes: Any = -1) -> Value:
    is_counted = isinstance(num_classes, int) and num_classes == -1
    _check_indices(
        tensor, num_classes if isinstance(num_classes, int) and not is_counted else np.inf
    )
    depth = op.ReduceMax(tensor, keepdims=False) + 1 if is_counted else scalar(num_classes, INT64)
    return op.OneHot(tensor, depth, [0, 1])


def attention_dropout() -> float:
    """The ``dropout_p`` that the current call of attention would have in training."""
    return rate_in_training("scaled_dot_product_attention", 4, "dropout_p")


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
    if isinstance(dropout_p, Zero):
        rate = dropout_p.rate
    else:
        rate = attention_dropout() if tracing.active() else 0.0
    return attend(query, key, value, attn_mask, rate, is_causal, scale, enable_gqa)


def attend(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: Any,
    enable_gqa: bool,
) -> Value:
    """Attention whose ``dropout`` acts only in training."""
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
        query,
        key,
        value,
        mask,
        scale=scale and float(scale),
        is_causal=bool(is_causal),
        dropout=float(dropout),
    )
