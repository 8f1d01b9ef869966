"""Recurrent ops, and the stand-ins for torch's recurrent functions while it exports a module.

Export fixes the length of a recurrent layer's input, and refuses packed sequences. The stand-ins
record one opaque op instead, and carry a packed sequence as padded data and lengths.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn
from unittest.mock import patch

import torch
from torch import nn
from torch.nn.utils import rnn

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import around_export, lowers, redirected
from graphwright.frontends.torch.aten.rerouting import STAND_INS
from graphwright.runtime.tensors import recurrent
from graphwright.runtime.tensors.nn.packing import unpack

lowers("graphwright::run_layers")(recurrent.run_layers)
lowers("graphwright::unpack")(unpack)
for _name in recurrent.__all__:
    lowers(_name if _name.endswith("_cell") else f"{_name}.input")(getattr(recurrent, _name))

torch.library.define(
    "graphwright::run_layers",
    "(Tensor x, Tensor? lengths, Tensor[] states, Tensor[] weights, str mode, int num_layers,"
    " bool bidirectional, bool batch_first, float dropout) -> Tensor[]",
)
torch.library.define(
    "graphwright::unpack",
    "(Tensor x, Tensor lengths, bool is_padding_zero, bool batch_first, Scalar padding_value,"
    " SymInt? total_length) -> Tensor",
)


@torch.library.register_fake("graphwright::run_layers")
def _layer_shapes(
    x: Any,
    lengths: Any,
    states: Any,
    weights: Any,
    mode: str,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
    dropout: float,
) -> list[Any]:
    passes, (gates, width) = 1 + bidirectional, weights[1].shape
    rows = num_layers * passes, x.shape[0 if batch_first else 1]
    shapes = [
        (*x.shape[:2], passes * width),
        (*rows, width),
        *[(*rows, gates // 4)] * (mode == "LSTM"),
    ]
    return [x.new_empty(shape) for shape in shapes]


@torch.library.register_fake("graphwright::unpack")
def _unpacked_shape(
    x: Any,
    lengths: Any,
    is_padding_zero: bool,
    batch_first: bool,
    padding_value: float,
    total_length: Any,
) -> Any:
    steps = total_length
    if steps is None:
        steps = torch.library.get_ctx().new_dynamic_size(min=1)
    leading = (x.shape[1], steps) if batch_first else (steps, x.shape[1])
    return x.new_empty((*leading, *x.shape[2:]))


@dataclass(frozen=True, eq=False)
class _Packed:
    padded: Any
    lengths: Any
    is_padding_zero: bool = False

    @property
    def data(self) -> NoReturn:
        raise UnsupportedError("a packed sequence can only go to a recurrent layer, or be padded")

    batch_sizes = sorted_indices = unsorted_indices = data

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """A model that asks ``isinstance`` must take its branch for packed sequences."""
        return rnn.PackedSequence


def _pack(input: Any, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True) -> Any:
    if not isinstance(lengths, torch.Tensor):
        lengths = torch.stack([torch.full((), count, dtype=torch.int64) for count in lengths])
    return _Packed(input.transpose(0, 1) if batch_first else input, lengths.long())


def _pad(
    sequence: _Packed,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: Any = None,
) -> tuple[Any, Any]:
    settings = sequence.is_padding_zero, batch_first, padding_value, total_length
    padded = torch.ops.graphwright.unpack(sequence.padded, sequence.lengths, *settings)
    return padded, sequence.lengths


def _forward(layer: Any, input: Any, hx: Any = None) -> tuple[Any, Any]:
    weights = [getattr(layer, name) for name in layer._flat_weights_names]
    return recurrent.call_layer(
        torch.ops.graphwright.run_layers, _Packed, layer, weights, input, hx
    )


for _mode in recurrent.MODES:
    STAND_INS[getattr(torch, _mode.lower())] = recurrent.over_sequences(
        _mode, torch.ops.graphwright.run_layers
    )


@around_export
@contextmanager
def _standing_in(module: Any) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(redirected(rnn.pack_padded_sequence, _pack))
        stack.enter_context(redirected(rnn.pad_packed_sequence, _pad))
        for kind in (nn.LSTM, nn.GRU, nn.RNN):
            stack.enter_context(patch.object(kind, "forward", _forward))
        yield
