"""The optimisers of the domain ai.onnx.preview.training, as arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast

_DOMAIN = "ai.onnx.preview.training"


def _update_each(
    update: Callable[..., Sequence[Value]],
    rate: Value,
    step: Value,
    tensors: Sequence[Value],
    kinds: int,
) -> list[Value]:
    """Inputs and outputs are grouped by kind: all weights, then all gradients, and so on."""
    count, extra = divmod(len(tensors), kinds)
    if extra or not count:
        raise ModelError(f"it needs {kinds} tensors for each one that it optimises")
    rows = [
        update(cast(rate, x.dtype), cast(step, x.dtype), *tensors[index::count])
        for index, x in enumerate(tensors[:count])
    ]
    return [value for kind in zip(*rows) for value in kind]


@converter("Adagrad", domain=_DOMAIN)
def adagrad(
    _: Call,
    rate: Value,
    step: Value,
    *tensors: Value,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Value]:
    def update(r: Value, t: Value, x: Value, gradient: Value, squares: Value) -> list[Value]:
        gradient = norm_coefficient * x + gradient
        squares = squares + gradient * gradient
        return [x - r / (1 + t * decay_factor) * gradient / (op.Sqrt(squares) + epsilon), squares]

    return _update_each(update, rate, step, tensors, 3)


@converter("Momentum", domain=_DOMAIN)
def momentum(
    _: Call,
    rate: Value,
    step: Value,
    *tensors: Value,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> list[Value]:
    if mode not in ("standard", "nesterov"):
        raise ModelError(f"there is no mode {mode!r}")

    def update(r: Value, t: Value, x: Value, gradient: Value, velocity: Value) -> list[Value]:
        gradient = norm_coefficient * x + gradient
        velocity = alpha * velocity + op.Where(t > 0, beta * gradient, gradient)
        return [x - r * (gradient + alpha * velocity if mode == "nesterov" else velocity), velocity]

    return _update_each(update, rate, step, tensors, 3)


@converter("Adam", domain=_DOMAIN)
def adam(
    _: Call,
    rate: Value,
    step: Value,
    *tensors: Value,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Value]:
    def update(
        r: Value, t: Value, x: Value, gradient: Value, mean: Value, squares: Value
    ) -> list[Value]:
        gradient = norm_coefficient * x + gradient
        mean = alpha * mean + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        first, second = (1 - op.Pow(t.dtype.type(decay), t) for decay in (alpha, beta))
        r = op.Where(t > 0, r * op.Sqrt(second) / first, r)
        x = x - r * mean / (op.Sqrt(squares) + epsilon)
        return [(1 - norm_coefficient_post) * x, mean, squares]

    return _update_each(update, rate, step, tensors, 4)
