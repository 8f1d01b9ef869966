"""Activation functions, all by their formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import as_float, broadcast_shape, cast, same_shape
from graphwright.ir.registry import composite


def activation(name: str) -> Callable[..., Any]:
    return composite(name, shape=same_shape, elementwise=True)


@activation("Relu")
def relu(x: Value) -> Value:
    return op.Max(x, 0)


@activation("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return op.Where(x < 0, x * alpha, x)


@composite("PRelu", shape=broadcast_shape, alike=(0, 1), elementwise=True, weights=(1,))
def prelu(x: Value, slope: Value) -> Value:
    return op.Where(x < 0, x * slope, x)


@activation("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return op.Clip(x * alpha + beta, 0, 1)


@activation("HardSwish")
def hard_swish(x: Value) -> Value:
    return x * op.HardSigmoid(x, alpha=1 / 6, beta=0.5)


@activation("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x * op.Sigmoid(x if alpha == 1 else x * alpha)


@activation("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    if approximate == "tanh":
        return x * 0.5 * (op.Tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (op.Erf(x * math.sqrt(0.5)) + 1)


@composite("Dropout", shape=same_shape, elementwise=True, idle=True)
def dropout(x: Value, *, ratio: float = 0.5) -> Value:
    """Does nothing at inference. It stays in the graph so that emitted source can be trained."""
    return x


@composite("AlphaDropout", shape=same_shape, elementwise=True, idle=True)
def alpha_dropout(x: Value, *, ratio: float = 0.5) -> Value:
    """The dropout that keeps the mean and the variance of SELU's results."""
    return x


@composite("ChannelDropout", shape=same_shape, idle=True)
def channel_dropout(x: Value, *, ratio: float = 0.5) -> Value:
    """The dropout of whole channels, for (batch, channels) and from one to three further axes."""
    return x


@activation("Softsign")
def softsign(x: Value) -> Value:
    return x / (op.Abs(x) + 1)


@activation("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return op.Where(x > alpha, x, 0)


@activation("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    real = as_float(x)
    shrunk = op.Where(real < -lambd, real + bias, op.Where(real > lambd, real - bias, 0))
    return cast(shrunk, x.dtype)
