"""Activations, by name and as layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.frontends.common.tf_ops.shaping import split
from graphwright.frontends.keras.layers.releases import SOFTMAX_ZEROES_MASKED
from graphwright.frontends.keras.layers.support import as_list, layer, softmax_over
from graphwright.frontends.keras.registry import Call, Masked
from graphwright.ir import Value, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, Array


def glu(x: Value, axis: int = -1) -> Value:
    values, gates = split(x, 2, axis)
    return values * op.Sigmoid(gates)


def hard_shrink(x: Value, threshold: float = 0.5) -> Value:
    return op.Shrink(x, lambd=float(threshold))


def soft_shrink(x: Value, threshold: float = 0.5) -> Value:
    return op.Shrink(x, bias=float(threshold), lambd=float(threshold))


def sparse_plus(x: Value) -> Value:
    shifted = op.Relu(x + 1)
    return op.Where(x < 1, shifted * shifted / 4, x)


def squareplus(x: Value, b: float = 4) -> Value:
    return (x + op.Sqrt(x * x + b)) / 2


def sparsemax(x: Value, axis: int = -1) -> Value:
    """The shift that makes the positive part sum to 1 is the largest of those for the top k."""
    x = move_axis(x, axis, -1)
    ordered, _ = op.TopK(x, [x.shape[-1]])
    counts = cast(op.Range(1, x.shape[-1] + 1, 1), x.dtype)
    shift = op.ReduceMax((op.CumSum(ordered, x.rank - 1) - 1) / counts, [-1])
    return move_axis(op.Relu(x - shift), -1, axis)


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "linear": lambda x: x,
    "celu": op.Celu,
    "elu": op.Elu,
    "exponential": op.Exp,
    "gelu": op.Gelu,
    "glu": glu,
    "hard_shrink": hard_shrink,
    "hard_silu": op.HardSwish,
    "hard_swish": op.HardSwish,
    "hard_tanh": lambda x: op.Clip(x, -1, 1),
    "leaky_relu": lambda x: op.LeakyRelu(x, alpha=0.2),
    "log_sigmoid": lambda x: -op.Softplus(-x),
    "log_softmax": op.LogSoftmax,
    "mish": op.Mish,
    "relu": op.Relu,
    "relu6": lambda x: op.Clip(x, 0, 6),
    "selu": op.Selu,
    "sigmoid": op.Sigmoid,
    "silu": op.Swish,
    "soft_shrink": soft_shrink,
    "softmax": op.Softmax,
    "softplus": op.Softplus,
    "softsign": op.Softsign,
    "sparse_plus": sparse_plus,
    "sparse_sigmoid": lambda x: op.HardSigmoid(x, alpha=0.5),
    "sparsemax": sparsemax,
    "squareplus": squareplus,
    "swish": op.Swish,
    "tanh": op.Tanh,
    "tanh_shrink": lambda x: x - op.Tanh(x),
}

_ADDED = {
    "swish": (2, 3),
    **dict.fromkeys(["gelu", "silu"], (2, 4)),
    "mish": (2, 12),
    **dict.fromkeys(["celu", "hard_silu", "hard_swish", "hard_tanh", "log_sigmoid"], (3, 0)),
    **dict.fromkeys(["glu", "hard_shrink", "soft_shrink", "squareplus", "tanh_shrink"], (3, 7)),
    **dict.fromkeys(["sparse_plus", "sparse_sigmoid", "sparsemax"], (3, 7)),
}
"""Keras 2 saves a user's function by its name alone. Before these releases, it was the user's."""

HARD_SIGMOID_SLOPES = {2: 0.2, 3: 1 / 6}
"""By the version of Keras."""


def activate(call: Call, x: Value) -> Value:
    """Apply the layer's ``activation``."""
    name = call.config.get("activation") or "linear"
    if isinstance(name, dict):
        if name.get("class_name") == "function" or not isinstance(name.get("config"), dict):
            call.refuse(f"the custom activation {name.get('config')!r}")
        return _activation_layer(call, name, x)
    if name == "hard_sigmoid":
        return op.HardSigmoid(x, alpha=HARD_SIGMOID_SLOPES[call.version])
    if call.release < _ADDED.get(name, call.release):
        call.refuse(f"the custom activation {name!r}, which this release of Keras did not have,")
    if name not in ACTIVATIONS:
        call.refuse(f"the activation {name!r}")
    return ACTIVATIONS[name](x)


def _activation_layer(call: Call, spec: dict[str, Any], x: Value) -> Value:
    if spec["class_name"] not in ("ReLU", "LeakyReLU", "ELU", "Softmax", "Activation"):
        call.refuse(f"the activation {spec['class_name']}")
    return call.sublayer(spec, "activation", [Masked(x)], slice(0))[0].value


@layer("Activation", reads="activation", keeps_mask=True)
def activation(call: Call) -> Value:
    return activate(call, call.input)


@layer("ReLU", reads="max_value negative_slope threshold", keeps_mask=True)
def relu(call: Call) -> Value:
    x, top = call.input, call.config.get("max_value")
    slope, threshold = (float(call.config.get(key) or 0) for key in ("negative_slope", "threshold"))
    if threshold:
        y = op.Where(x > threshold, x, (x - threshold) * slope)
    elif slope:
        y = op.LeakyRelu(x, alpha=slope)
    else:
        return op.Relu(x) if top is None else op.Clip(x, 0, top)
    return y if top is None else op.Min(y, top)


@layer("LeakyReLU", reads="alpha negative_slope", keeps_mask=True)
def leaky_relu(call: Call) -> Value:
    slope = call.config.get("negative_slope", call.config.get("alpha", 0.3))
    return op.LeakyRelu(call.input, alpha=float(slope))


@layer("ELU", reads="alpha", keeps_mask=True)
def elu(call: Call) -> Value:
    return op.Elu(call.input, alpha=float(call.config.get("alpha", 1)))


@layer("ThresholdedReLU", reads="theta", keeps_mask=True)
def thresholded_relu(call: Call) -> Value:
    return op.ThresholdedRelu(call.input, alpha=float(call.config.get("theta", 1)))


@layer("PReLU", reads="shared_axes", keeps_mask=True)
def prelu(call: Call) -> Value:
    def without_leading_ones(slope: Array) -> Array:
        return slope.ravel() if slope.size == slope.shape[-1] else np.asarray(slope)

    return op.PRelu(call.input, call.weight(0, "weight", without_leading_ones))


@layer("Softmax", reads="axis robust_masking", takes="mask", keeps_mask=True)
def softmax(call: Call) -> Value:
    x, axes, mask = call.input, as_list(call.config.get("axis", -1)), call.mask
    if mask is not None:
        mask = mask if mask.dtype == BOOL else op.Cast(mask, to=x.dtype) > 0.5
        x = op.Where(mask, x, masked_score(x))
    y = softmax_over(x, axes)
    return y if mask is None or call.release < SOFTMAX_ZEROES_MASKED else op.Where(mask, y, 0)


def masked_score(x: Value) -> float:
    """What Keras puts in place of a score that a softmax must not see."""
    return -3e4 if x.dtype == np.float16 else -1e9
