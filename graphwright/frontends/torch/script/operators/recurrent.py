"""Recurrent layers, and the packed sequences that they may take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.frontends.torch.aten.registry import Lowering
from graphwright.runtime import torch as api
from graphwright.runtime.tensors import recurrent
from graphwright.runtime.torch import Tensor


def _pack(x: Any, lengths: Any, batch_first: bool) -> tuple[Tensor, Tensor]:
    """The rows of each step in turn, and how many each step has. Lengths do not increase."""
    x = x.transpose(0, 1) if batch_first else x
    is_kept = api.arange(x.shape[0]).unsqueeze(1) < lengths
    counts = is_kept.sum(1)
    return x[is_kept], counts[counts > 0]


def _unpacked(data: Any, batch_sizes: Any, padding: Any = 0) -> tuple[Any, Any]:
    """The padded steps, and which of their rows are real."""
    rows = api.arange(batch_sizes[0].item())
    is_kept = rows < batch_sizes.unsqueeze(1)
    places = (batch_sizes.cumsum(0) - batch_sizes).unsqueeze(1) + rows
    steps = data[places * is_kept]
    is_padding = ~is_kept.reshape([*is_kept.shape, *[1] * (data.ndim - 1)])
    return steps.masked_fill(is_padding, padding), is_kept


def _pad(
    data: Any, batch_sizes: Any, batch_first: bool, padding: Any, total_length: Any
) -> tuple[Tensor, Tensor]:
    extra = batch_sizes.new_zeros([total_length])[batch_sizes.shape[0] :]
    steps, is_kept = _unpacked(data, api.cat([batch_sizes, extra]), padding)
    return steps.transpose(0, 1) if batch_first else steps, is_kept.sum(0)


def _layers(mode: str) -> Lowering:
    padded = recurrent.over_sequences(mode)

    def packed(
        data: Any,
        batch_sizes: Any,
        hx: Any,
        weights: Sequence[Any],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
    ) -> tuple[Any, ...]:
        recurrent.refuse_dropout(dropout, train and num_layers > 1)
        x, is_kept = _unpacked(data, batch_sizes)
        states = hx if mode == "LSTM" else [hx]
        stack = weights, mode, num_layers, bidirectional
        y, *last = recurrent.run_layers(x, is_kept.sum(0), states, *stack, False, dropout)
        return y[is_kept], *last

    return lambda *operands: (packed if isinstance(operands[3], list) else padded)(*operands)


OPERATORS: dict[str, Lowering] = {
    **{mode.lower(): _layers(mode) for mode in recurrent.MODES},
    **{name: getattr(recurrent, name) for name in recurrent.__all__ if name.endswith("_cell")},
    "_pack_padded_sequence": _pack,
    "_pad_packed_sequence": _pad,
}
