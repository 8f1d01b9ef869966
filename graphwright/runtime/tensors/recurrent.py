"""The functional forms of LSTM, GRU and RNN, over whole sequences and for one step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.ops.cells import equal_parts
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT32
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.projections import lstm_gates, projected_layers

__all__ = [
    "gru",
    "gru_cell",
    "lstm",
    "lstm_cell",
    "rnn_relu",
    "rnn_relu_cell",
    "rnn_tanh",
    "rnn_tanh_cell",
]

MODES = ("LSTM", "GRU", "RNN_TANH", "RNN_RELU")


def swap_time_and_batch(x: Value) -> Value:
    return op.Transpose(x, perm=(1, 0, *range(2, x.rank)))


def _is_zeros(state: Value) -> bool:
    if state.data is not None:
        return not state.data.any()
    made = state.producer
    return made is not None and made.op.name == "ConstantOfShape" and made.attrs["value"] == 0


@lowered
def run_layers(
    x: Value,
    lengths: Value | None,
    states: Sequence[Value],
    weights: Sequence[Value],
    mode: str,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
    dropout: float,
) -> list[Value]:
    """The output and the last states of a stack of layers. No ``states`` means zeros.

    ``dropout`` acts only in training.
    """
    each = len(weights) // num_layers
    if x.rank != 3:
        raise TorchError(f"{mode} needs an input of 2 or 3 axes")
    if each // (1 + bidirectional) % 2:
        x = swap_time_and_batch(x) if batch_first else x
        y, *last = projected_layers(
            x, lengths, states, weights, num_layers, 1 + bidirectional, dropout
        )
        return [swap_time_and_batch(y) if batch_first else y, *last]
    # An LSTM is given both of its states or neither.
    h, c = [*([] if all(map(_is_zeros, states)) else states), None, None][:2]
    y, *last = op.TorchRecurrent(
        swap_time_and_batch(x) if batch_first else x,
        None if lengths is None else cast(lengths, INT32),
        *(h, c, *weights),
        kind=mode.partition("_")[0],
        hidden_size=weights[1].shape[1],
        bidirectional=bool(bidirectional),
        relu=mode == "RNN_RELU",
        num_layers=num_layers,
        dropout=float(dropout) if num_layers > 1 else 0.0,
    )
    return [swap_time_and_batch(y) if batch_first else y, *last]


def refuse_dropout(dropout: float, train: bool) -> None:
    if dropout and train:
        raise unsupported("dropout is active because the model is in training mode: call .eval()")


def call_layer(
    run: Callable[..., Any], packed: type[Any], layer: Any, weights: list[Any], input: Any, hx: Any
) -> tuple[Any, Any]:
    """``forward`` for our recurrent modules and, under export, for torch's.

    ``run`` is that side's ``run_layers``, and ``packed`` its class of packed sequences.
    """
    refuse_dropout(layer.dropout, layer.training and layer.num_layers > 1)
    has_cell = layer.mode == "LSTM"
    states = [] if hx is None else list(hx) if has_cell else [hx]
    stack = weights, layer.mode, layer.num_layers, layer.bidirectional
    if isinstance(input, packed):
        y, *states = run(input.padded, input.lengths, states, *stack, False, layer.dropout)
        y = packed(padded=y, lengths=input.lengths, is_padding_zero=True)
    elif input.ndim == 2:
        x, *states = (each.unsqueeze(1) for each in (input, *states))
        y, *states = (
            each.squeeze(1) for each in run(x, None, states, *stack, False, layer.dropout)
        )
    else:
        y, *states = run(input, None, states, *stack, layer.batch_first, layer.dropout)
    return y, tuple(states) if has_cell else states[0]


def over_sequences(mode: str, run: Callable[..., Any] = run_layers) -> Callable[..., Any]:
    """``torch.lstm`` or one of its siblings."""

    def function(
        input: Any,
        hx: Any,
        params: Sequence[Any],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Any, ...]:
        refuse_dropout(dropout, train and num_layers > 1)
        states = hx if mode == "LSTM" else [hx]
        stack = params, mode, num_layers, bidirectional
        return tuple(run(input, None, states, *stack, batch_first, dropout))

    return function


lstm, gru, rnn_tanh, rnn_relu = map(over_sequences, MODES)


@lowered
def lstm_cell(
    input: Value,
    hx: Sequence[Value],
    w_ih: Value,
    w_hh: Value,
    b_ih: Value | None = None,
    b_hh: Value | None = None,
) -> tuple[Value, Value]:
    return lstm_gates(op.Linear(input, w_ih, b_ih) + op.Linear(hx[0], w_hh, b_hh), hx[1])


@lowered
def gru_cell(
    input: Value,
    hx: Value,
    w_ih: Value,
    w_hh: Value,
    b_ih: Value | None = None,
    b_hh: Value | None = None,
) -> Value:
    x_reset, x_update, x_new = equal_parts(op.Linear(input, w_ih, b_ih), 3)
    h_reset, h_update, h_new = equal_parts(op.Linear(hx, w_hh, b_hh), 3)
    new = op.Tanh(x_new + op.Sigmoid(x_reset + h_reset) * h_new)
    return (hx - new) * op.Sigmoid(x_update + h_update) + new


def _plain_cell(activate: Callable[[Value], Value]) -> Callable[..., Any]:
    @lowered
    def rnn_cell(
        input: Value,
        hx: Value,
        w_ih: Value,
        w_hh: Value,
        b_ih: Value | None = None,
        b_hh: Value | None = None,
    ) -> Value:
        return activate(op.Linear(input, w_ih, b_ih) + op.Linear(hx, w_hh, b_hh))

    return rnn_cell


rnn_tanh_cell, rnn_relu_cell = _plain_cell(op.Tanh), _plain_cell(op.Relu)
