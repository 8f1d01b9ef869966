"""``nn.MultiheadAttention``."""

from __future__ import annotations

import math
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.ops.cells import equal_parts
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, DType
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.creation import filled
from graphwright.runtime.tensors.nn import init
from graphwright.runtime.tensors.nn.layers.dense import Linear
from graphwright.runtime.tensors.nn.module import Module
from graphwright.runtime.tensors.nn.parameter import Parameter
from graphwright.runtime.tensors.recurrent import refuse_dropout

__all__ = ["MultiheadAttention"]


def _additive(mask: Value, dtype: DType) -> Value:
    """A mask to add to the scores. A bool one is true where attention is barred."""
    if mask.dtype != BOOL:
        return cast(mask, dtype)
    return op.Where(mask, scalar(-math.inf, dtype), scalar(0, dtype))


def _merged_mask(q: Value, mask: Value | None, padding: Value | None, extra: int) -> Value | None:
    """Both masks as one that broadcasts to the scores, with ``extra`` keys that all may see."""
    batch, heads = q.shape[:2]
    if mask is not None:
        mask = _additive(mask, q.dtype)
        mask = op.Reshape(mask, [batch, heads, *mask.shape[1:]]) if mask.rank == 3 else mask
    if padding is not None:
        padding = op.Reshape(_additive(padding, q.dtype), [batch, 1, 1, padding.shape[-1]])
        mask = padding if mask is None else mask + padding
    if mask is None or not extra:
        return mask
    return op.Pad(mask, [0] * (2 * mask.rank - 1) + [extra])


@lowered
def _attend(
    inputs: list[Value],
    weights: list[Value],
    bias: Value | None,
    extras: list[tuple[Value, Value]],
    masks: tuple[Value | None, Value | None],
    heads: int,
    batch_first: bool,
    average: bool | None,
    dropout: float,
) -> tuple[Value, Value | None]:
    """Attention up to the output projection, and its weights unless ``average`` is None.

    ``extras`` are further positions, each a key and a value that the whole batch shares.
    """
    weights = weights if len(weights) == 3 else equal_parts(weights[0], 3, axis=0)
    biases: list[Any] = [None] * 3 if bias is None else equal_parts(bias, 3)
    width: Any = weights[0].shape[0]
    size = width // heads

    def by_heads(x: Value) -> Value:
        order = (0, 2, 1, 3) if batch_first else (1, 2, 0, 3)
        return op.Transpose(op.Reshape(x, [*x.shape[:2], heads, size]), perm=order)

    q, k, v = (by_heads(op.Linear(*parts)) for parts in zip(inputs, weights, biases))
    for pair in extras:
        k, v = (
            op.Concat(x, op.Expand(by_heads(extra), [q.shape[0], heads, 1, size]), axis=2)
            for x, extra in zip((k, v), pair)
        )
    mask = _merged_mask(q, *masks, len(extras))
    y = op.ScaledDotProductAttention(q, k, v, mask, dropout=float(dropout))
    y = op.Transpose(y, perm=(0, 2, 1, 3) if batch_first else (2, 0, 1, 3))
    y = op.Reshape(y, [*y.shape[:2], width])
    if average is None:
        return y, None
    scores = q @ op.Transpose(k, perm=(0, 1, 3, 2)) * size**-0.5
    shares = op.Softmax(scores if mask is None else scores + mask)
    return y, op.ReduceMean(shares, [1], keepdims=False) if average else shares


class MultiheadAttention(Module):
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim % num_heads:
            raise TorchError(f"embed_dim {embed_dim} is not divisible by num_heads {num_heads}")
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def weight(*shape: int) -> Any:
            return Parameter(init.xavier_uniform_(filled.empty(shape, dtype=dtype)))

        is_joint = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = weight(3 * embed_dim, embed_dim) if is_joint else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_joint else weight(embed_dim, width)
            for width in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = Parameter(filled.zeros(3 * embed_dim, dtype=dtype)) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias=bias, dtype=dtype)
        self.bias_k, self.bias_v = (weight(1, 1, embed_dim) if add_bias_kv else None for _ in "kv")

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Any, Any]:
        """As in torch, ``is_causal`` is only a hint that ``attn_mask`` is the causal mask."""
        refuse_dropout(self.dropout, self.training)
        if is_causal and attn_mask is None:
            raise TorchError("is_causal is a hint about attn_mask, which must be given too")
        is_batched = query.ndim == 3
        apart = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        extras = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        if self.add_zero_attn:
            zeros = filled.zeros(1, 1, self.embed_dim, dtype=query.dtype)
            extras.append((zeros, zeros))
        y, shares = _attend(
            [x if is_batched else x.unsqueeze(0) for x in (query, key, value)],
            apart if self.in_proj_weight is None else [self.in_proj_weight],
            self.in_proj_bias,
            extras,
            (attn_mask, key_padding_mask),
            self.num_heads,
            self.batch_first or not is_batched,
            average_attn_weights if need_weights else None,
            self.dropout,
        )
        if not is_batched:
            y, shares = y.squeeze(0), None if shares is None else shares.squeeze(0)
        return self.out_proj(y), shares
