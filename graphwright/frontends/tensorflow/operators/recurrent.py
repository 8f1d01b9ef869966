"""The fused cells of TensorFlow 1's recurrent layers."""

from __future__ import annotations

from graphwright.frontends.common.tf_ops import matrices, shaping
from graphwright.frontends.tensorflow.registry import converter
from graphwright.ir import Value, op


@converter("LSTMBlockCell")
def lstm_cell(
    x: Value,
    cell: Value,
    hidden: Value,
    weight: Value,
    peep_in: Value,
    peep_forget: Value,
    peep_out: Value,
    bias: Value,
    *,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[Value]:
    gates = matrices.matmul(op.Concat(x, hidden, axis=1), weight) + bias
    enter, new, forget, leave = shaping.split(gates, 4, 1)
    if use_peephole:
        enter, forget = enter + cell * peep_in, forget + cell * peep_forget
    enter, new, forget = op.Sigmoid(enter), op.Tanh(new), op.Sigmoid(forget + forget_bias)
    cell = new * enter + cell * forget
    cell = op.Clip(cell, -cell_clip, cell_clip) if cell_clip > 0 else cell
    leave, squashed = op.Sigmoid(leave + cell * peep_out if use_peephole else leave), op.Tanh(cell)
    return [enter, cell, forget, leave, new, squashed, squashed * leave]


@converter("GRUBlockCell")
def gru_cell(
    x: Value, hidden: Value, gate_weight: Value, weight: Value, gate_bias: Value, bias: Value
) -> list[Value]:
    gates = matrices.matmul(op.Concat(x, hidden, axis=1), gate_weight) + gate_bias
    reset, update = shaping.split(op.Sigmoid(gates), 2, 1)
    new = op.Tanh(matrices.matmul(op.Concat(x, hidden * reset, axis=1), weight) + bias)
    return [reset, update, new, update * (hidden - new) + new]
