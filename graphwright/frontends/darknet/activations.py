"""Darknet's activations, by their names in a cfg."""

from __future__ import annotations

from collections.abc import Callable

from graphwright.ir import Value, op

_CHANNELS_EPSILON = 1e-4


def _stair(x: Value) -> Value:
    whole, half = op.Floor(x), op.Floor(x / 2)
    return half + (whole - 2 * half) * (x - whole)


def _leaky_clip(x: Value, low: float, high: float, inner: float, outer: float) -> Value:
    """A line with the slope ``inner`` between the bounds, and ``outer`` beyond them."""
    return op.Clip(x, low, high) * (inner - outer) + x * outer


def _share_of_channels(x: Value) -> Value:
    return x / (op.ReduceSum(x, [1], keepdims=True) + _CHANNELS_EPSILON)


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "linear": lambda x: x,
    "logistic": op.Sigmoid,
    "loggy": lambda x: op.Sigmoid(x) * 2 - 1,
    "relu": op.Relu,
    "relu6": lambda x: op.Clip(x, 0.0, 6.0),
    "leaky": lambda x: op.LeakyRelu(x, alpha=0.1),
    "revleaky": lambda x: op.LeakyRelu(x, alpha=0.1),
    "relie": lambda x: op.LeakyRelu(x, alpha=0.01),
    "ramp": lambda x: op.Relu(x) + x * 0.1,
    "elu": op.Elu,
    "selu": op.Selu,
    "gelu": lambda x: op.Gelu(x, approximate="tanh"),
    "swish": op.Swish,
    "mish": op.Mish,
    "hard_mish": lambda x: x * op.Clip(x / 2 + 1, 0.0, 1.0),
    "tanh": op.Tanh,
    "hardtan": lambda x: op.Clip(x, -1.0, 1.0),
    "lhtan": lambda x: _leaky_clip(x, 0.0, 1.0, 1.0, 0.001),
    "plse": lambda x: _leaky_clip(x, -4.0, 4.0, 0.125, 0.01) + 0.5,
    "stair": _stair,
    "normalize_channels": lambda x: _share_of_channels(op.Relu(x)),
    "normalize_channels_softmax": lambda x: _share_of_channels(op.Exp(x)),
    "normalize_channels_softmax_maxval": lambda x: _share_of_channels(
        op.Exp(x - op.ReduceMax(x, [1], keepdims=True))
    ),
}
