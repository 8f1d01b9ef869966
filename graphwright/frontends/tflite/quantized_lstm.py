"""The fused LSTM with quantised weights, as a cell that rounds where LiteRT's kernels do.

The integer kernel keeps an 8-bit output and a 16-bit cell. The dynamic-range kernel has float
states, and quantises what it multiplies by a weight.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tflite.codes import dequantize, dequantized, is_quantized, quantize
from graphwright.frontends.tflite.model import Operator, Quantization
from graphwright.ir import Role, Value, constant, op
from graphwright.ir.ops.control import loop

KINDS = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")

_OPERANDS = 24
_INPUT_WEIGHTS, _STATE_WEIGHTS, _BIASES, _NORMS = (range(i, i + 4) for i in (1, 5, 12, 20))
_PEEPHOLES = (9, 10, None, 11)
_PROJECTION, _PROJECTION_BIAS, _OUTPUT, _CELL = range(16, 20)
_GATE_RANGE = (-8.0, 8 - 2**-12)
"""The integer kernel sums a gate in 16 bits, 12 of them after the point, and saturates."""
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "NONE": lambda x: x,
    "TANH": lambda x: op.Tanh(x),
    "RELU": lambda x: op.Relu(x),
    "RELU6": lambda x: op.Clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: op.Clip(x, -1, 1),
}


def convert(operator: Operator, operands: Sequence[Value | None]) -> list[Value]:
    """The outputs of all steps, and the new output state and cell state."""
    cell = _Cell(operator, operands)
    x = cell.floats(0)
    states = [cell.values[_OUTPUT], cell.values[_CELL]]
    if operator.kind == "LSTM":
        states = cell.step(cell.from_input(x), *states)
        return [states[0], *states]
    time = 0 if operator.options.get("time_major") else 1
    projected = cell.from_input(x)
    if x.shape[time] == 1:
        states = cell.step(op.Squeeze(projected, [time]), *states)
        rows = op.Unsqueeze(cell.read(states[0], _OUTPUT), [time])
    else:

        def turn(index: Value, going: Value, *old: Value) -> list[Value]:
            new = cell.step(op.Gather(projected, index, axis=time), *old)
            return [going, *new, cell.read(new[0], _OUTPUT)]

        *states, rows = loop(x.shape[time], None, states, turn)
        rows = op.Transpose(rows, perm=[1, 0, 2]) if time else rows
    return [cell.write(rows, _OUTPUT), *states]


class _Cell:
    """The gates are input, forget, cell and output. The first may be left out."""

    def __init__(self, operator: Operator, operands: Sequence[Value | None]) -> None:
        absent = [None] * (_OPERANDS - len(operands))
        self.values: list[Any] = [*operands, *absent]
        self._tensors: list[Any] = [*operator.inputs, *absent]
        self._options, self._intermediates = operator.options, operator.intermediates
        self._is_integer = is_quantized(self._tensors[0])
        self._gates = range(self.values[1] is None, 4)
        self._is_normed = self.values[_NORMS[1]] is not None
        self._check()
        self._state_weight = self._stacked(_STATE_WEIGHTS)

    def _check(self) -> None:
        options = self._options
        if options.get("kernel_type", "FULL") != "FULL" or options.get(
            "diagonal_recurrent_tensors"
        ):
            raise UnsupportedError("it is quantised, and has the basic kernel or diagonal weights")
        if options.get("fused_activation_function", "NONE") not in _ACTIVATIONS:
            raise UnsupportedError("its fused activation is not supported")
        if self._is_integer and (self._is_normed or len(self._intermediates) != 5):
            raise UnsupportedError("an integer LSTM must have 16-bit gates and no layer norm")
        states = [self._tensors[_OUTPUT], self._tensors[_CELL], *self._intermediates[4:]]
        if self._is_integer and not all(map(is_quantized, states)):
            raise ModelError("its input is quantised, and its state is not")

    def floats(self, place: int) -> Value:
        return self.read(self.values[place], place)

    def read(self, x: Value, place: int) -> Value:
        return dequantize(x, self._tensors[place])

    def write(self, x: Value, place: int) -> Value:
        return quantize(x, self._tensors[place]) if self._is_integer else x

    def _stacked(self, places: range, scales: Sequence[Any] = ()) -> Value:
        """The gates' constants as one, in which each row keeps its gate's scale."""
        parts = [self._tensors[places[gate]] for gate in self._gates]
        if any(part is None or part.data is None for part in parts):
            raise UnsupportedError("its weights and biases must be constants")
        data = np.concatenate([part.data for part in parts])
        if data.dtype == np.float32:
            return constant(data, Role.PARAMETER, parts[0].name)
        # Old dynamic-range files declare their signed weights as unsigned.
        data = data.view(np.int8) if data.dtype == np.uint8 else data
        scales = scales or [part.quantization.scale for part in parts]
        scale = np.concatenate([np.broadcast_to(x, len(parts[0].data)) for x in scales])
        codes = constant(data, Role.BUFFER, parts[0].name)
        return dequantized(codes, Quantization(scale, np.zeros(scale.shape, np.int64)))

    def _product(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        if not self._is_integer:
            symmetric = not self._options.get("asymmetric_quantize_inputs")
            x = op.DynamicFakeQuantize(x, symmetric=symmetric)
        return op.Linear(x, weight, bias)

    def _sum_scale(self, source: Any, weight: int) -> Any:
        return source.quantization.scale * self._tensors[weight].quantization.scale

    def _saturated(self, x: Value) -> Value:
        return op.Clip(x, *_GATE_RANGE) if self._is_integer else x

    def from_input(self, x: Value) -> Value:
        """What the input adds to the gates, for all steps at once."""
        gates = self._gates if self._is_integer else ()
        scales = [self._sum_scale(self._tensors[0], _INPUT_WEIGHTS[gate]) for gate in gates]
        bias = None if self._is_normed else self._stacked(_BIASES, scales)
        return self._saturated(self._product(x, self._stacked(_INPUT_WEIGHTS), bias))

    def step(self, projected: Value, output: Value, cell: Value) -> list[Value]:
        """The next output state and cell state, in the dtypes of the file."""
        old = self.read(cell, _CELL)
        from_state = self._product(self.read(output, _OUTPUT), self._state_weight)
        total = self._saturated(projected + from_state)
        sums = dict(zip(self._gates, op.Split(total, [old.shape[-1]] * len(self._gates), axis=-1)))
        name = (
            "TANH" if self._is_integer else self._options.get("fused_activation_function", "NONE")
        )
        activate = _ACTIVATIONS[name]
        forget = op.Sigmoid(self._gate(sums, 1, old))
        admit = op.Sigmoid(self._gate(sums, 0, old)) if 0 in sums else 1 - forget
        new = forget * old + admit * activate(self._gate(sums, 2, old))
        cell = self.write(self._clipped(new, "cell_clip"), _CELL)
        new = self.read(cell, _CELL)
        return [self._output(op.Sigmoid(self._gate(sums, 3, new)) * activate(new)), cell]

    def _gate(self, sums: dict[int, Value], gate: int, cell: Value) -> Value:
        x, peephole = sums[gate], _PEEPHOLES[gate]
        if peephole is not None and self.values[peephole] is not None:
            x = self._saturated(x + self.floats(peephole) * cell)
        if self._is_normed:
            gain, bias = self.floats(_NORMS[gate]), self.floats(_BIASES[gate])
            x = op.LayerNormalization(x, gain, bias, epsilon=1e-8)
        return x

    def _clipped(self, x: Value, option: str) -> Value:
        bound = self._options.get(option, 0)
        return op.Clip(x, -bound, bound) if bound > 0 else x

    def _output(self, hidden: Value) -> Value:
        if self.values[_PROJECTION] is None:
            return quantize(hidden, self._intermediates[4]) if self._is_integer else hidden
        bias, weight = self.values[_PROJECTION_BIAS], self.floats(_PROJECTION)
        if not self._is_integer:
            return self._clipped(self._product(hidden, weight, bias), "proj_clip")
        inner = self._intermediates[4]
        if bias is not None:
            scale = self._sum_scale(inner, _PROJECTION)
            bias = dequantized(bias, Quantization(scale, np.zeros(scale.shape, np.int64)))
        y = op.Linear(dequantize(quantize(hidden, inner), inner), weight, bias)
        if (bound := self._options.get("proj_clip", 0)) > 0:
            # The kernel clips the codes, with no regard to their zero point.
            steps = self._tensors[_OUTPUT].quantization
            scale, zero_point = float(steps.scale[0]), int(steps.zero_point[0])
            most = min(int(bound / scale), 127)
            y = op.Clip(y, (-most - zero_point) * scale, (most - zero_point) * scale)
        return self.write(y, _OUTPUT)
