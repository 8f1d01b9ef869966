"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from graphwright.ir import Value, guards, op
from graphwright.ir.ops.rules import per_channel
from graphwright.ir.types import FLOAT64
from graphwright.runtime.tensors.core.lowering import axis_of, lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.squeezed import itemwise
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.creation.randomness import rand_like
from graphwright.runtime.tensors.nn.functional.arguments import Function, choice, floating, writable

__all__ = [
    "celu", "elu", "elu_", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
    "hardtanh_", "leaky_relu", "leaky_relu_", "log_softmax", "logsigmoid", "mish", "prelu", "relu",
    "relu6", "relu_", "rrelu", "selu", "sigmoid", "silu", "softmax", "softmin", "softplus",
    "softshrink", "softsign", "tanh", "tanhshrink", "threshold", "threshold_",
]  # fmt: skip

_SOFTPLUS_THRESHOLD = 20.0
"""From here on, float32 cannot tell softplus from the identity."""


@itemwise
@writable
def relu(input: Tensor) -> Any:
    return input.relu()


def sigmoid(input: Tensor) -> Any:
    return input.sigmoid()


def tanh(input: Tensor) -> Any:
    return input.tanh()


@itemwise
@writable
@lowered
def hardtanh(input: Value, min_val: float = -1.0, max_val: float = 1.0) -> Value:
    return op.Clip(input, scalar(min_val, input.dtype), scalar(max_val, input.dtype))


@itemwise
@writable
def relu6(input: Tensor) -> Any:
    return hardtanh(input, 0, 6)


@itemwise
@writable
@lowered
def leaky_relu(input: Value, negative_slope: float = 0.01) -> Value:
    return op.LeakyRelu(floating(input), alpha=float(negative_slope))


@itemwise
@writable
def rrelu(input: Any, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Any:
    if training:
        draws: Any = rand_like(input)
        return input.where(input >= 0, input * (lower + (upper - lower) * draws))
    return leaky_relu(input, (lower + upper) / 2)


@lowered
def prelu(input: Value, weight: Value) -> Value:
    if weight.rank == 0 or weight.shape == (1,):
        return op.PRelu(input, weight if input.rank else op.Reshape(weight, []))
    guards.same(weight.shape[0], input.shape[1] if input.rank > 1 else 1, "the number of slopes")
    return op.PRelu(input, per_channel(weight, input.rank))


@itemwise
@writable
@lowered
def elu(input: Value, alpha: float = 1.0) -> Value:
    return op.Elu(floating(input), alpha=float(alpha))


@itemwise
@writable
@lowered
def celu(input: Value, alpha: float = 1.0) -> Value:
    return op.Celu(floating(input), alpha=float(alpha))


def _of_floats(formula: Callable[[Value], Value], name: str) -> Function:
    """An activation that has no settings."""

    def activation(input: Value) -> Value:
        return formula(floating(input))

    activation.__name__ = name
    return itemwise(lowered(activation))


selu = itemwise(writable(_of_floats(op.Selu, "selu")))
silu = itemwise(writable(_of_floats(op.Swish, "silu")))
mish = itemwise(writable(_of_floats(op.Mish, "mish")))
hardsigmoid = itemwise(
    writable(_of_floats(partial(op.HardSigmoid, alpha=1 / 6, beta=0.5), "hardsigmoid"))
)
hardswish = itemwise(writable(_of_floats(op.HardSwish, "hardswish")))
logsigmoid = _of_floats(lambda x: -op.Softplus(-x), "logsigmoid")
softsign = _of_floats(op.Softsign, "softsign")
tanhshrink = _of_floats(lambda x: x - op.Tanh(x), "tanhshrink")


@itemwise
@lowered
def gelu(input: Value, approximate: str = "none") -> Value:
    return op.Gelu(
        floating(input), approximate=choice(approximate, ("none", "tanh"), "approximate")
    )


@itemwise
@lowered
def softplus(input: Value, beta: float = 1.0, threshold: float = _SOFTPLUS_THRESHOLD) -> Value:
    scaled = floating(input) if beta == 1 else floating(input) * beta
    y = op.Softplus(scaled) if beta == 1 else op.Softplus(scaled) / beta
    if threshold >= _SOFTPLUS_THRESHOLD and input.dtype != FLOAT64:
        return y
    return op.Where(scaled > threshold, input, y)


@itemwise
@lowered
def hardshrink(input: Value, lambd: float = 0.5) -> Value:
    return op.Where(op.Abs(floating(input)) <= lambd, 0, input)


@itemwise
@lowered
def softshrink(input: Value, lambd: float = 0.5) -> Value:
    return input - op.Clip(floating(input), -lambd, lambd)


@itemwise
@writable
@lowered
def threshold(input: Value, threshold: float, value: float) -> Value:
    return op.Where(input <= scalar(threshold, input.dtype), scalar(value, input.dtype), input)


@lowered
def glu(input: Value, dim: int = -1) -> Value:
    axis = axis_of(dim, input.rank)
    size = input.shape[axis]
    guards.same(size % 2, 0, "the size of the halved axis modulo 2")
    kept, gate = (op.Slice(input, [a], [b], [axis]) for a, b in ((0, size // 2), (size // 2, size)))
    return kept * op.Sigmoid(floating(gate))


def _softmax_axis(input: Tensor, dim: int | None) -> int:
    """Without ``dim``, torch still makes its old guess."""
    return int(input.ndim not in (0, 1, 3)) if dim is None else dim


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return input.softmax(_softmax_axis(input, dim), dtype=dtype)


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return softmax(input.neg(), dim, dtype=dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None
) -> Any:
    return input.log_softmax(_softmax_axis(input, dim), dtype=dtype)


relu_, leaky_relu_, elu_, hardtanh_, threshold_ = (
    partial(function, inplace=True) for function in (relu, leaky_relu, elu, hardtanh, threshold)
)
