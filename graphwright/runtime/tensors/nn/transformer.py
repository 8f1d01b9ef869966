"""The layers of ``nn.Transformer``."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.creation import filled
from graphwright.runtime.tensors.nn import functional
from graphwright.runtime.tensors.nn.attention import MultiheadAttention
from graphwright.runtime.tensors.nn.containers import ModuleList
from graphwright.runtime.tensors.nn.layers import stateless
from graphwright.runtime.tensors.nn.layers.dense import Linear
from graphwright.runtime.tensors.nn.layers.normalization import LayerNorm
from graphwright.runtime.tensors.nn.layers.stateless import Dropout
from graphwright.runtime.tensors.nn.module import Module

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


class _Layer(Module):
    """Blocks of attention and then a feed-forward one, each with a norm and a residual."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        shared: dict[str, Any] = {"bias": bias, "dtype": dtype}
        for name in self._attentions:
            layer = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared)
            setattr(self, name, layer)
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        for block in range(1, len(self._attentions) + 2):
            setattr(self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, **shared))
            setattr(self, f"dropout{block}", Dropout(dropout))
        if isinstance(activation, str):
            if activation not in ("relu", "gelu"):
                raise TorchError(f"activation must be relu or gelu, not {activation!r}")
            activation = getattr(functional, activation)
        self.norm_first, self.activation = norm_first, activation

    def _residual(self, norm: Any, block: Callable[..., Any], x: Any, *arguments: Any) -> Any:
        if self.norm_first:
            return x + block(norm(x), *arguments)
        return norm(x + block(x, *arguments))

    def _sa_block(self, x: Any, mask: Any, padding: Any, is_causal: bool = False) -> Any:
        return self.dropout1(self.self_attn(x, x, x, padding, False, mask, is_causal=is_causal)[0])

    def _ff_block(self, x: Any) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Layer):
    _attentions = ("self_attn",)

    def forward(
        self,
        src: Any,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Any:
        masking = src_mask, src_key_padding_mask, is_causal
        x = self._residual(self.norm1, self._sa_block, src, *masking)
        return self._residual(self.norm2, self._ff_block, x)


class TransformerDecoderLayer(_Layer):
    _attentions = ("self_attn", "multihead_attn")

    def _mha_block(self, x: Any, memory: Any, mask: Any, padding: Any, is_causal: bool) -> Any:
        y, _ = self.multihead_attn(x, memory, memory, padding, False, mask, is_causal=is_causal)
        return self.dropout2(y)

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        masking = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        x = self._residual(self.norm1, self._sa_block, tgt, *masking)
        masking = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(self.norm2, self._mha_block, x, memory, *masking)
        return self._residual(self.norm3, self._ff_block, x)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Any) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Any, *arguments: Any, **keywords: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *arguments, **keywords)
        return x if self.norm is None else self.norm(x)


def _can_skip_padding(layer: Any) -> bool:
    """Whether torch would run a stack of such layers on nested tensors."""
    if not isinstance(layer, TransformerEncoderLayer):
        return False
    attention, activation = layer.self_attn, layer.activation
    return bool(
        not layer.norm_first
        and attention.batch_first
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
        and layer.norm1.eps == layer.norm2.eps
        and (
            activation in (functional.relu, functional.gelu)
            or isinstance(activation, stateless.ReLU | stateless.GELU)
        )
    )


def encode_padded(encoder: Any, x: Any, padding: Any) -> Any:
    """What an encoder gives in eval mode without gradients, for our tensors or for torch's.

    If every row has all its padding at the end, torch cuts that off and gives zeros there. Without
    ``mask_check`` it always cuts as many positions from a row's end as the row has padded.
    """
    is_padding = padding.bool()
    counts = (~is_padding).long()
    is_cut = counts.new_ones(1, counts.shape[1]).cumsum(1) > counts.sum(1, keepdim=True)
    hidden = is_cut
    if getattr(encoder, "mask_check", True):
        is_cut = is_cut & (is_cut == is_padding).all()
        hidden = padding.masked_fill(is_cut, -math.inf) if padding.is_floating_point() else padding
    for layer in encoder.layers:
        x = layer(x, src_key_padding_mask=hidden)
    x = x.masked_fill(is_cut.unsqueeze(-1), 0)
    return x if encoder.norm is None else encoder.norm(x)


class TransformerEncoder(_Stack):
    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Any = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _can_skip_padding(encoder_layer)

    def forward(
        self, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
    ) -> Any:
        skips_padding = self.use_nested_tensor and not self.layers[0].training and src.ndim == 3
        if skips_padding and mask is None and src_key_padding_mask is not None:
            return encode_padded(self, src, src_key_padding_mask)
        return self._run(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(_Stack):
    def __init__(self, decoder_layer: Module, num_layers: int, norm: Any = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: Any = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._run(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first

        def stack(kind: Any, layer_kind: Any, depth: int) -> Any:
            sizes = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
            layer = layer_kind(*sizes, batch_first, norm_first, bias, dtype=dtype)
            return kind(layer, depth, LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Any,
        tgt: Any,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        src_is_causal: Any = None,
        tgt_is_causal: Any = None,
        memory_is_causal: bool = False,
    ) -> Any:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: Any, device: Any = None, dtype: Any = None) -> Any:
        return filled.full((sz, sz), -math.inf, dtype=dtype).triu(1)
