"""One time step of each kind of recurrent layer, and the activations that it may use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphwright.errors import ShapeError
from graphwright.ir.builder import op
from graphwright.ir.graph import Value

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
USUAL_ACTIVATIONS = {
    "RNN": ("Tanh",),
    "GRU": ("Sigmoid", "Tanh"),
    "LSTM": ("Sigmoid", "Tanh", "Tanh"),
}

_FORMULAS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "Relu": (op.Relu, ()),
    "Tanh": (op.Tanh, ()),
    "Sigmoid": (op.Sigmoid, ()),
    "Softsign": (op.Softsign, ()),
    "Softplus": (op.Softplus, ()),
    "Affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "ScaledTanh": (lambda x, alpha, beta: op.Tanh(x * beta) * alpha, (1.0, 1.0)),
    "HardSigmoid": (lambda x, alpha, beta: op.HardSigmoid(x, alpha=alpha, beta=beta), (0.2, 0.5)),
    "LeakyRelu": (lambda x, alpha: op.LeakyRelu(x, alpha=alpha), (0.01,)),
    "ThresholdedRelu": (lambda x, alpha: op.ThresholdedRelu(x, alpha=alpha), (1.0,)),
    "Elu": (lambda x, alpha: op.Elu(x, alpha=alpha), (1.0,)),
}
"""Each activation, with the defaults of its alpha and its beta as far as it has them."""

_SPELLINGS = {name.lower(): name for name in _FORMULAS}


class Activation(NamedTuple):
    """An activation with its settings: none, alpha, or alpha and beta."""

    name: str
    settings: tuple[float, ...]

    def __call__(self, x: Value) -> Value:
        return _FORMULAS[self.name][0](x, *self.settings)


def read_activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Each activation takes the next alpha, and the next beta, only if it has one."""
    pools = iter(alphas), iter(betas)
    found = []
    for given in names:
        if (name := _SPELLINGS.get(given.lower())) is None:
            raise ShapeError(f"there is no activation {given!r}")
        settings = (next(pool, default) for pool, default in zip(pools, _FORMULAS[name][1]))
        found.append(Activation(name, tuple(settings)))
    return found


def equal_parts(x: Value, count: int, axis: int = -1) -> list[Value]:
    return op.Split(x, [x.shape[axis] // count] * count, axis=axis)


@dataclass
class Cell:
    """The recurrent weights and the settings of one direction.

    A step takes the projected input and the states, and gives the new states. ``bias`` is what
    could not be added to the projection beforehand.
    """

    weight: Value
    bias: Value | None
    peepholes: Value | None
    activations: Sequence[Activation]
    clip: float | None
    linear: Callable[..., Value]

    def _activate(self, index: int, x: Value) -> Value:
        bounded = x if self.clip is None else op.Clip(x, -self.clip, self.clip)
        return self.activations[index](bounded)

    def rnn(self) -> Callable[..., list[Value]]:
        return lambda x, h: [self._activate(0, x + op.Linear(h, self.weight))]

    def gru(self, linear_before_reset: bool) -> Callable[..., list[Value]]:
        hidden = self.weight.shape[1]

        def split(x: Value, axis: int = 1) -> list[Value]:
            return op.Split(x, [2 * hidden, hidden], axis=axis)

        weights = [] if linear_before_reset else split(self.weight, axis=0)

        def step(x: Value, h: Value) -> list[Value]:
            x_gates, x_new = split(x)
            if linear_before_reset:
                h_gates, h_new = split(op.Linear(h, self.weight, self.bias))
            else:
                h_gates = op.Linear(h, weights[0])
            update, reset = equal_parts(self._activate(0, x_gates + h_gates), 2)
            h_new = reset * h_new if linear_before_reset else op.Linear(reset * h, weights[1])
            return [(1 - update) * self._activate(1, x_new + h_new) + update * h]

        return step

    def lstm(self, input_forget: bool) -> Callable[..., list[Value]]:
        peepholes = None if self.peepholes is None else equal_parts(self.peepholes, 3)

        def step(x: Value, h: Value, c: Value) -> list[Value]:
            sums = equal_parts(x + self.linear(h, self.weight), 4)

            def gate(index: int, seen: Value) -> Value:
                total = sums[index] if peepholes is None else sums[index] + peepholes[index] * seen
                return self._activate(0, total)

            admit = gate(0, c)
            keep = 1 - admit if input_forget else gate(2, c)
            c = keep * c + admit * self._activate(1, sums[3])
            return [gate(1, c) * self.activations[2](c), c]

        return step
