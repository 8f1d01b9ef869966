"""The fused recurrent layers. Each gives the new values of its variable tensors after its results.

Inside, time is the first axis and a state is (batch, units).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.registry import activate, converter
from graphwright.ir import Role, Value, constant, op
from graphwright.ir.ops.cells import equal_parts
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.recurrent import flip_time

_GATE_ORDER = (0, 3, 1, 2)
"""The file's gates are input, forget, cell and output. This is where the IR's are among them."""
_SATURATED = 9.0
"""From here on tanh is 1 in float32, so clipping the cell cannot change the same step's output."""
_NORM_EPSILON = 1e-8
_LAYER_ACTIVATIONS = {"TANH": (), "RELU": ("Relu",)}

Step = Callable[..., list[Value]]


def _activate(x: Value, activation: str) -> Value:
    return op.Tanh(x) if activation == "TANH" else activate(x, activation)


def _clipped(x: Value, limit: float) -> Value:
    return op.Clip(x, -limit, limit) if limit > 0 else x


def _swap(x: Value, time_major: bool) -> Value:
    return x if time_major else op.Transpose(x, perm=(1, 0, 2))


def _scan(step: Step, x: Value, states: Sequence[Value]) -> list[Value]:
    """The first state after each row of ``x``, and the last states."""
    if x.shape[0] == 1:
        states = step(op.Squeeze(x, [0]), *states)
        return [op.Unsqueeze(states[0], [0]), *states]

    def turn(index: Value, going: Value, *old: Value) -> list[Value]:
        new = step(op.Gather(x, index), *old)
        return [going, *new, new[0]]

    *states, y = loop(x.shape[0], None, states, turn)
    return [op.Reshape(y, [x.shape[0], *states[0].shape]), *states]


def _stacked(parts: Sequence[Value], name: str, *, lifted: bool = False) -> Value:
    """The gates' weights as one, under a new first axis if ``lifted``."""
    arrays = [part.data for part in parts if part.data is not None]
    if len(arrays) == len(parts):
        joined = np.concatenate(arrays)
        return constant(joined[None] if lifted else joined, Role.BUFFER, name)
    joined = op.Concat(*parts, axis=0)
    return op.Unsqueeze(joined, [0]) if lifted else joined


def _layer_bias(parts: Sequence[Value], stem: str) -> Value:
    """The IR's layers have a second bias, for the recurrent product."""
    nothing = [constant(np.zeros_like(x.data)) if x.data is not None else x * 0 for x in parts]
    return _stacked([*parts, *nothing], f"{stem}bias", lifted=True)


def _stem(operator: Operator, direction: str = "") -> str:
    """How the names of the layer's weights start."""
    return f"{operator.name.partition(';')[0].rpartition('/')[0] or 'rnn'}/{direction}"


def _on_states(sweep: Step, x: Value, states: Sequence[Value], backwards: bool) -> list[Value]:
    """A variable tensor may have any shape with the right number of items."""
    rows = [state if state.rank == 2 else op.Reshape(state, [x.shape[1], -1]) for state in states]
    y, *new = sweep(flip_time(x) if backwards else x, *rows)
    new = [op.Reshape(state, list(old.shape)) for state, old in zip(new, states)]
    return [flip_time(y) if backwards else y, *new]


@dataclass
class _Lstm:
    """One direction. Without an input gate, that is 1 less the forget gate."""

    operands: Sequence[Any]
    """Four input weights, four recurrent ones, three peepholes, four biases, and a projection."""
    norms: Sequence[Any]
    stem: str
    activation: str
    cell_clip: float
    proj_clip: float
    is_diagonal: bool = False

    def sweep(self, x: Value, h: Value, c: Value) -> list[Value]:
        if self.activation == "NONE":
            raise UnsupportedError("it has no activation, and LiteRT then reads unset memory")
        operands = self.operands
        is_plain = operands[0] and not any([*operands[8:11], *operands[15:], *self.norms])
        is_unclipped = self.cell_clip <= 0 or (
            self.cell_clip >= _SATURATED and self.activation == "TANH"
        )
        fits = self.activation in _LAYER_ACTIVATIONS and not self.is_diagonal
        return (self._as_layer if is_plain and is_unclipped and fits else self._as_gates)(x, h, c)

    def _as_layer(self, x: Value, h: Value, c: Value) -> list[Value]:
        """The IR's LSTM. It has no clip of the cell, so with one it runs a step at a time."""
        w, r, b = ([self.operands[at + gate] for gate in _GATE_ORDER] for at in (0, 4, 11))
        weights = (
            _stacked(w, f"{self.stem}weight_ih", lifted=True),
            _stacked(r, f"{self.stem}weight_hh", lifted=True),
            _layer_bias(b, self.stem),
        )
        names = _LAYER_ACTIVATIONS[self.activation]
        attrs = {"hidden_size": w[0].shape[0], "activations": names and ("Sigmoid", *names * 2)}

        def layer(x: Value, *states: Value) -> list[Value]:
            lifted = (op.Unsqueeze(state, [0]) for state in states)
            y, *last = op.LSTM(x, *weights, None, *lifted, **attrs)
            return [op.Squeeze(y, [1]), *(op.Squeeze(state, [0]) for state in last)]

        def step(row: Value, h: Value, c: Value) -> list[Value]:
            _, h, c = layer(op.Unsqueeze(row, [0]), h, c)
            return [h, _clipped(c, self.cell_clip)]

        return _scan(step, x, [h, c]) if self.cell_clip > 0 else layer(x, h, c)

    def _as_gates(self, x: Value, h: Value, c: Value) -> list[Value]:
        operands, norms = self.operands, self.norms if any(self.norms) else None
        gates = range(0 if operands[0] else 1, 4)
        w, r, b = ([operands[at + gate] for gate in gates] for at in (0, 4, 11))
        peepholes = [operands[8], operands[9], None, operands[10]]
        recurrent = None if self.is_diagonal else _stacked(r, f"{self.stem}weight_hh")
        bias = None if norms else _stacked(b, f"{self.stem}bias")

        def step(row: Value, h: Value, c: Value) -> list[Value]:
            if recurrent is None:
                parts = [part + h * own for part, own in zip(equal_parts(row, len(gates)), r)]
            else:
                parts = equal_parts(row + op.Linear(h, recurrent), len(gates))
            sums = dict(zip(gates, parts))

            def gate(index: int, seen: Value) -> Value:
                total = sums[index] + peepholes[index] * seen if peepholes[index] else sums[index]
                if not norms:
                    return total
                terms = norms[index], operands[11 + index]
                return op.LayerNormalization(total, *terms, epsilon=_NORM_EPSILON)

            keep = op.Sigmoid(gate(1, c))
            admit = op.Sigmoid(gate(0, c)) if 0 in sums else 1 - keep
            c = _clipped(keep * c + admit * _activate(gate(2, c), self.activation), self.cell_clip)
            h = op.Sigmoid(gate(3, c)) * _activate(c, self.activation)
            if operands[15]:
                h = _clipped(op.Linear(h, operands[15], operands[16]), self.proj_clip)
            return [h, c]

        return _scan(step, op.Linear(x, _stacked(w, f"{self.stem}weight_ih"), bias), [h, c])


@converter("UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")
def lstm(
    x: Value,
    *operands: Any,
    operator: Operator,
    fused_activation_function: str = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    time_major: bool = False,
    diagonal_recurrent_tensors: bool = False,
) -> list[Value]:
    if len(operands) not in (19, 23):
        raise ModelError(f"it has {len(operands) + 1} operands, not 20 or 24")
    settings = fused_activation_function, cell_clip, proj_clip, diagonal_recurrent_tensors
    sweep = _Lstm(operands[:17], operands[19:], _stem(operator), *settings).sweep
    return _one_way(sweep, x, operands[17:19], time_major or operator.kind == "LSTM")


def _one_way(sweep: Step, x: Value, states: Sequence[Value], time_major: bool) -> list[Value]:
    """An input of two axes is a single step."""
    if x.rank == 2:
        y, *new = _on_states(sweep, op.Unsqueeze(x, [0]), states, False)
        return [op.Squeeze(y, [0]), *new]
    y, *new = _on_states(sweep, _swap(x, time_major), states, False)
    return [_swap(y, time_major), *new]


def _both_ways(
    sweeps: Sequence[Step],
    inputs: Sequence[Value],
    states: Sequence[Sequence[Value]],
    time_major: bool,
    merge_outputs: bool,
) -> list[Value]:
    passes = [
        _on_states(sweep, _swap(x, time_major), own, backwards)
        for sweep, x, own, backwards in zip(sweeps, inputs, states, (False, True))
    ]
    ys = [_swap(y, time_major) for y, *_ in passes]
    return [*([op.Concat(*ys, axis=2)] if merge_outputs else ys), *passes[0][1:], *passes[1][1:]]


def _with_auxiliary(x: Value, aux: Value | None, has_weights: bool) -> list[Value]:
    """What each direction reads. Without weights of its own, ``aux`` is the backward input."""
    if aux is None or not has_weights:
        return [x, aux or x]
    return [op.Concat(x, aux, axis=2)] * 2


def _widened(weight: Value | None, aux_weight: Value | None) -> Any:
    return op.Concat(weight, aux_weight, axis=1) if weight and aux_weight else weight


@converter("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    x: Value,
    *operands: Any,
    operator: Operator,
    fused_activation_function: str = "NONE",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    merge_outputs: bool = False,
    time_major: bool = True,
) -> list[Value]:
    if len(operands) != 47:
        raise ModelError(f"it has {len(operands) + 1} operands, not 48")
    sweeps, aux = [], operands[38]
    for index, direction in enumerate(("forward_", "backward_")):
        own = list(operands[17 * index :][:17])
        if aux is not None:
            own[:4] = map(_widened, own[:4], operands[39 + 4 * index :])
        settings = fused_activation_function, cell_clip, proj_clip
        sweeps.append(_Lstm(own, (), _stem(operator, direction), *settings).sweep)
    inputs = _with_auxiliary(x, aux, operands[40] is not None)
    states = operands[34:36], operands[36:38]
    return _both_ways(sweeps, inputs, states, time_major, merge_outputs)


def _rnn(w: Value, r: Value, b: Value, activation: str, stem: str) -> Step:
    def sweep(x: Value, h: Value) -> list[Value]:
        if activation not in _LAYER_ACTIVATIONS:
            projected = op.Linear(x, w, b)
            return _scan(lambda x, h: [_activate(x + op.Linear(h, r), activation)], projected, [h])
        y, h = op.RNN(
            x,
            _stacked([w], f"{stem}weight_ih", lifted=True),
            _stacked([r], f"{stem}weight_hh", lifted=True),
            _layer_bias([b], stem),
            None,
            op.Unsqueeze(h, [0]),
            hidden_size=w.shape[0],
            activations=_LAYER_ACTIVATIONS[activation],
        )
        return [op.Squeeze(y, [1]), op.Squeeze(h, [0])]

    return sweep


@converter("UNIDIRECTIONAL_SEQUENCE_RNN", "RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    b: Value,
    h: Value,
    *,
    operator: Operator,
    fused_activation_function: str = "NONE",
    time_major: bool = False,
) -> list[Value]:
    return _one_way(_rnn(w, r, b, fused_activation_function, _stem(operator)), x, [h], time_major)


@converter("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    x: Value,
    *operands: Any,
    operator: Operator,
    fused_activation_function: str = "NONE",
    merge_outputs: bool = False,
    time_major: bool = False,
) -> list[Value]:
    if len(operands) != 11:
        raise ModelError(f"it has {len(operands) + 1} operands, not 12")
    sweeps, aux = [], operands[8]
    if aux is not None and operands[9] is None and not time_major:
        raise UnsupportedError("it has a backward input, which LiteRT ignores if it is batch-major")
    for index, direction in enumerate(("forward_", "backward_")):
        w, r, b = operands[4 * index :][:3]
        w = _widened(w, aux and operands[9 + index])
        sweeps.append(_rnn(w, r, b, fused_activation_function, _stem(operator, direction)))
    inputs = _with_auxiliary(x, aux, operands[9] is not None)
    return _both_ways(sweeps, inputs, [operands[3:4], operands[7:8]], time_major, merge_outputs)


@converter("SVDF")
def svdf(
    x: Value,
    feature_weight: Value,
    time_weight: Value,
    bias: Value | None,
    state: Value,
    *,
    rank: int = 0,
    fused_activation_function: str = "NONE",
) -> list[Value]:
    """Each filter weighs its latest projections of the input, and a unit sums ``rank`` filters."""
    (filters, memory), batch = time_weight.shape, x.shape[0]
    if rank < 1:
        raise UnsupportedError(f"its rank is {rank}")
    past = op.Slice(op.Reshape(state, [batch, filters, memory]), [1], [memory], [2])
    window = op.Concat(past, op.Unsqueeze(op.Linear(x, feature_weight), [2]), axis=2)
    terms = op.Reshape(window * time_weight, [batch, filters // rank, rank * memory])
    y = op.ReduceSum(terms, [2], keepdims=False)
    y = _activate(y if bias is None else y + bias, fused_activation_function)
    return [y, op.Reshape(window, list(state.shape))]
