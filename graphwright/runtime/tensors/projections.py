"""An LSTM with ``proj_size``. The IR's LSTM has no projection, so each pass is a Loop."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.ir import Value, op
from graphwright.ir.ops.axes import flipped
from graphwright.ir.ops.cells import equal_parts
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import zeros
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64


def lstm_gates(sums: Value, cell: Value) -> tuple[Value, Value]:
    """The next hidden state and cell, from the sums of the gates in torch's order."""
    admit, keep, new, show = equal_parts(sums, 4)
    cell = op.Sigmoid(keep) * cell + op.Sigmoid(admit) * op.Tanh(new)
    return op.Sigmoid(show) * op.Tanh(cell), cell


def _one_pass(
    x: Value, lengths: Value | None, states: list[Value], weights: Sequence[Value], reverse: bool
) -> list[Value]:
    """The outputs and the last states. Past its length, a row keeps its states and gives zeros."""
    w_ih, w_hh, *biases, w_hr = weights
    b_ih, b_hh = biases or (None, None)
    steps, batch, _ = x.shape
    width, hidden = w_hr.shape
    sums = op.Linear(x, w_ih, b_ih)

    def turn(index: Value, going: Value, h: Value, c: Value) -> list[Value]:
        step = steps - 1 - index if reverse else index
        y, cell = lstm_gates(op.Gather(sums, step) + op.Linear(h, w_hh, b_hh), c)
        y = op.Linear(y, w_hr)
        if lengths is None:
            return [going, y, cell, y]
        is_inside = op.Unsqueeze(step < cast(lengths, INT64), [1])
        return [going, *(op.Where(is_inside, *pair) for pair in ((y, h), (cell, c), (y, 0)))]

    initial = states or [zeros([batch, width], x), zeros([batch, hidden], x)]
    *last, y = loop(steps, None, initial, turn)
    y = op.Reshape(y, [steps, batch, width])
    return [flipped(y, 0) if reverse else y, *last]


def projected_layers(
    x: Value,
    lengths: Value | None,
    states: Sequence[Value],
    weights: Sequence[Value],
    num_layers: int,
    directions: int,
    dropout: float,
) -> list[Value]:
    """The output and the last states of a stack of layers, with time as the first axis."""
    each, passes = len(weights) // (num_layers * directions), list[list[Value]]()
    for index in range(num_layers * directions):
        if dropout and index and index % directions == 0:
            x = op.Dropout(x, ratio=float(dropout))
        initial = [op.Gather(state, index) for state in states]
        own = weights[index * each : (index + 1) * each]
        passes.append(_one_pass(x, lengths, initial, own, reverse=index % directions == 1))
        if len(passes) % directions == 0:
            x = op.Concat(*(results[0] for results in passes[-directions:]), axis=2)
    stacks = ([op.Unsqueeze(results[slot], [0]) for results in passes] for slot in (1, 2))
    return [x, *(op.Concat(*stack, axis=0) for stack in stacks)]
