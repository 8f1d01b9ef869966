"""The fused operators that torch's transformer layers call when no gradient is needed."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from graphwright.frontends.torch.aten.registry import Lowering
from graphwright.frontends.torch.script.operators.tensors import OPERATORS as _DENSE
from graphwright.frontends.torch.tracer.branches import truth
from graphwright.runtime import torch as api
from graphwright.runtime.torch.nn import functional as F

_BY_KEY = 1
"""The ``mask_type`` of a mask with a row for each item of the batch."""


class Nested(NamedTuple):
    """A nested tensor, as rows that are padded at their ends."""

    padded: Any
    is_padding: Any


def _beyond_count(is_kept: Any) -> Any:
    return api.arange(is_kept.shape[1]) >= is_kept.sum(1, keepdim=True)


def _is_left_aligned(x: Any, is_kept: Any) -> Any:
    return truth((_beyond_count(is_kept) != is_kept).all())


def _nest(x: Any, is_kept: Any, mask_check: bool = True) -> Nested:
    return Nested(x, _beyond_count(is_kept))


def _to_padded(x: Nested, padding: float, size: Any) -> Any:
    return x.padded.masked_fill(x.is_padding.unsqueeze(-1), padding).reshape(size)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    weight: Any,
    bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    """Any item of a mask that is not zero bars attention, even in a mask of floats."""
    if isinstance(query, Nested):
        x, mask = query
        y, _ = _attention(
            x, x, x, width, heads, qkv_weight, qkv_bias, weight, bias, mask, False, True, _BY_KEY
        )
        return query._replace(padded=y), None
    if query is key is value:
        parts = F.linear(query, qkv_weight, qkv_bias).chunk(3, -1)
    else:
        parts = map(F.linear, (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3))
    q, k, v = (x.unflatten(-1, (heads, width // heads)).transpose(1, 2) for x in parts)
    if mask is not None:
        mask = mask.bool()
        mask = mask[:, None, None] if mask_type == _BY_KEY and mask.ndim == 2 else mask
    shares = None
    if need_weights or mask is not None:
        scores = q @ k.transpose(-1, -2) / math.sqrt(width // heads)
        shares = (scores if mask is None else scores.masked_fill(mask, -math.inf)).softmax(-1)
    y = F.scaled_dot_product_attention(q, k, v) if shares is None else shares @ v
    y = F.linear(y.transpose(1, 2).flatten(2), weight, bias)
    return y, (
        shares.mean(1) if average else shares
    ) if need_weights and shares is not None else None


def _encoder_layer(x: Any, width: int, heads: int, *operands: Any) -> Any:
    if isinstance(x, Nested):
        y = _encoder_layer(x.padded, width, heads, *operands[:15], x.is_padding, _BY_KEY)
        return x._replace(padded=y)
    projections, (use_gelu, norm_first, eps) = operands[:4], operands[4:7]
    norm1, norm2, linear1, linear2 = (operands[at : at + 2] for at in range(7, 15, 2))
    mask, mask_type = (*operands[15:], None, None)[:2]
    options: Any = mask, False, True, mask_type

    def attend(x: Any) -> Any:
        return _attention(x, x, x, width, heads, *projections, *options)[0]

    def feed_forward(x: Any) -> Any:
        hidden = F.linear(x, *linear1)
        return F.linear(F.gelu(hidden) if use_gelu else F.relu(hidden), *linear2)

    for block, (weight, bias) in ((attend, norm1), (feed_forward, norm2)):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), [width], weight, bias, eps)
    return x


def _of_padded(lowering: Lowering) -> Lowering:
    return lambda x: lowering(x.padded if isinstance(x, Nested) else x)


OPERATORS: dict[str, Lowering] = {
    **{name: _of_padded(_DENSE[name]) for name in ("dim", "prim::dtype")},
    "_native_multi_head_attention": _attention,
    "_nested_tensor_from_mask": _nest,
    "_nested_tensor_from_mask_left_aligned": _is_left_aligned,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "prim::is_nested": lambda x: isinstance(x, Nested),
    "to_padded_tensor": _to_padded,
}
