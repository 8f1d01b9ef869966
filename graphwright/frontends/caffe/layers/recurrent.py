"""LSTM and RNN. Their second bottom is 0 where a sequence starts, which resets the state."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphwright.errors import ModelError
from graphwright.frontends.caffe.layers.linear import flattened_from
from graphwright.frontends.caffe.registry import Call, converter, positive
from graphwright.ir import Value, guards, op
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import zeros

_Cell = Callable[..., list[Value]]
"""From a step's gates and the states after the hidden one, to all the new states."""


def _lstm_cell(gates: Value, cell: Value) -> list[Value]:
    input_, forget, output, candidate = op.Split(gates, [cell.shape[1]] * 4, axis=1)
    cell = op.Sigmoid(forget) * cell + op.Sigmoid(input_) * op.Tanh(candidate)
    return [op.Sigmoid(output) * op.Tanh(cell), cell]


def _rnn_cell(gates: Value) -> list[Value]:
    return [op.Tanh(gates)]


def _gates(call: Call, x: Value, static: Sequence[Value], width: int) -> Value:
    """What the inputs add to the gates, for all steps at once."""
    rows = op.Unsqueeze(x, [2]) if x.rank == 2 else flattened_from(x, 2)
    weight = call.weight("weight_ih", [width, rows.shape[2]])
    gates = op.Linear(rows, weight, call.weight("bias", [width]))
    for value in static:
        flat = op.Flatten(value, axis=1)
        gates = gates + op.Linear(flat, call.weight("weight_static", [width, flat.shape[1]]))
    return gates


@converter("LSTM RNN", "recurrent_param")
def recurrent(
    call: Call,
    x: Value,
    continues: Value,
    *others: Value,
    num_output: int,
    expose_hidden: bool = False,
) -> list[Value]:
    positive(num_output=num_output)
    is_lstm = call.layer.kind == "LSTM"
    cell: _Cell = _lstm_cell if is_lstm else _rnn_cell
    count, width = (2, 4 * num_output) if is_lstm else (1, num_output)
    statics = len(others) - count * expose_hidden
    if statics not in (0, 1) or x.rank < 2:
        raise ModelError("its bottoms must be a sequence, its markers, and perhaps a static input")
    guards.same_sizes(continues.shape, x.shape[:2], "its second bottom")
    steps, batch = x.shape[:2]
    gates = _gates(call, x, others[:statics], width)
    weight = call.weight("weight_hh", [width, num_output])
    if expose_hidden:
        first = [op.Reshape(state, [batch, num_output]) for state in others[statics:]]
    else:
        first = [zeros([batch, num_output], x)] * count
        call.notes.append(f"{call.layer.name!r} starts each call from a state of zeros")
    kept = op.Unsqueeze(continues, [2])

    def step(turn: Value, going: Value, *states: Value) -> list[Value]:
        hidden, *rest = (state * op.Gather(kept, turn) for state in states)
        new = cell(op.Gather(gates, turn) + op.Linear(hidden, weight), *rest)
        return [going, *new, new[0]]

    *last, y = loop(steps, None, first, step)
    y = op.Reshape(y, [steps, batch, num_output])
    if not is_lstm:
        projection = call.weight("weight_ho", [num_output, num_output])
        y = op.Tanh(op.Linear(y, projection, call.weight("bias_o", [num_output])))
    return [y, *(op.Unsqueeze(state, [0]) for state in last if expose_hidden)]
