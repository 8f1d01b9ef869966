"""Activations, elementwise arithmetic and reductions."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Literal

from graphwright.errors import ModelError
from graphwright.frontends.caffe.registry import Call, Floats, converter, positive
from graphwright.ir import Value, bind, guards, op
from graphwright.ir.guards import axis_index
from graphwright.ir.ops.axes import flipped
from graphwright.ir.ops.rules import cast

_PLAIN = {"AbsVal": "Abs", "BNLL": "Softplus", "Sigmoid": "Sigmoid", "TanH": "Tanh"}
_NATURAL = -1.0
"""The ``base`` that stands for e."""


@converter("AbsVal BNLL")
@converter("Sigmoid", "sigmoid_param")
@converter("TanH", "tanh_param")
def plain(call: Call, x: Value) -> Value:
    return bind(_PLAIN[call.layer.kind], x)


@converter("ReLU", "relu_param")
def relu(call: Call, x: Value, *, negative_slope: float = 0.0) -> Value:
    return op.LeakyRelu(x, alpha=negative_slope) if negative_slope else op.Relu(x)


@converter("ReLU6", "relu6_param")
def relu6(call: Call, x: Value) -> Value:
    return op.Clip(x, 0.0, 6.0)


@converter("PReLU", "prelu_param")
def prelu(call: Call, x: Value, *, channel_shared: bool = False) -> Value:
    channels = x.shape[axis_index(1, x.rank)]
    if channel_shared:
        return op.PRelu(x, call.weight("weight", [1]))
    return op.PRelu(x, call.weight("weight", [channels], [-1] + [1] * (x.rank - 2)))


@converter("ELU", "elu_param")
def elu(call: Call, x: Value, *, alpha: float = 1.0) -> Value:
    return op.Elu(x, alpha=alpha)


@converter("Swish", "swish_param")
def swish(call: Call, x: Value, *, beta: float = 1.0) -> Value:
    return op.Swish(x, alpha=beta)


@converter("Clip", "clip_param")
def clip(call: Call, x: Value, *, min: float, max: float) -> Value:
    if min > max:
        raise ModelError("its min is above its max")
    return op.Clip(x, min, max)


@converter("Threshold", "threshold_param")
def step(call: Call, x: Value, *, threshold: float = 0.0) -> Value:
    return cast(x > threshold, x.dtype)


@converter("Dropout", "dropout_param")
def dropout(call: Call, x: Value, *, dropout_ratio: float = 0.5, scale_train: bool = True) -> Value:
    """``scale_train`` is Faster R-CNN's: without it the scaling is done at test time."""
    if not 0 <= dropout_ratio < 1:
        raise ModelError(f"dropout_ratio must be at least 0 and below 1, not {dropout_ratio}")
    y = op.Dropout(x, ratio=dropout_ratio)
    return y if scale_train else y * (1 - dropout_ratio)


@converter("Softmax", "softmax_param")
def softmax(call: Call, x: Value, *, axis: int = 1) -> Value:
    return op.Softmax(x, axis=axis_index(axis, x.rank))


def _affine(x: Value, scale: float, shift: float = 0.0) -> Value:
    y = x if scale == 1 else x * scale
    return y + shift if shift else y


def _log_of(base: float) -> float:
    if base != _NATURAL and (not base > 0 or base == 1):
        raise ModelError(f"base must be positive and not 1, or -1 for e, not {base}")
    return 1.0 if base == _NATURAL else math.log(base)


@converter("Power", "power_param")
def raised(
    call: Call, x: Value, *, power: float = 1.0, scale: float = 1.0, shift: float = 0.0
) -> Value:
    y = _affine(x, scale, shift)
    return y if power == 1 else y**power


@converter("Exp", "exp_param")
def exp(
    call: Call, x: Value, *, base: float = _NATURAL, scale: float = 1.0, shift: float = 0.0
) -> Value:
    return op.Exp(_affine(x, scale * _log_of(base), shift * _log_of(base)))


@converter("Log", "log_param")
def log(
    call: Call, x: Value, *, base: float = _NATURAL, scale: float = 1.0, shift: float = 0.0
) -> Value:
    return _affine(op.Log(_affine(x, scale, shift)), 1 / _log_of(base))


@converter("Eltwise", "eltwise_param")
def eltwise(
    call: Call,
    first: Value,
    second: Value,
    *others: Value,
    operation: Literal["PROD", "SUM", "MAX"] = "SUM",
    coeff: Floats = (),
) -> Value:
    terms = [first, second, *others]
    for term in terms[1:]:
        guards.same_sizes(term.shape, first.shape, "its bottoms")
    if coeff and (len(coeff) != len(terms) or operation == "PROD"):
        raise ModelError("coeff is for a sum, and needs one number for each bottom")
    if operation != "SUM":
        return reduce(op.Max if operation == "MAX" else operator.mul, terms)
    factors = coeff or (1.0,) * len(terms)
    total = _affine(first, factors[0])
    for term, factor in zip(terms[1:], factors[1:]):
        total = total - term if factor == -1 else total + _affine(term, factor)
    return total


@converter("Axpy")
def axpy(call: Call, gain: Value, x: Value, y: Value) -> Value:
    """SENet's ``gain * x + y``, with a gain for each image and channel."""
    guards.same_sizes(y.shape, x.shape, "its last two bottoms")
    guards.same_sizes(gain.shape[:2], x.shape[:2], "its first bottom")
    if x.shape[0] != 1:
        call.opencv_differs = "an Axpy of several images"
    shape = (*x.shape[:2], *[1] * (x.rank - 2))
    return (gain if gain.shape == shape else op.Reshape(gain, list(shape))) * x + y


@converter("Reduction", "reduction_param")
def reduction(
    call: Call,
    x: Value,
    *,
    operation: Literal["", "SUM", "ASUM", "SUMSQ", "MEAN"] = "SUM",
    axis: int = 0,
    coeff: float = 1.0,
) -> Value:
    axes = list(range(axis_index(axis, x.rank), x.rank))
    terms = op.Abs(x) if operation == "ASUM" else x * x if operation == "SUMSQ" else x
    kind = "ReduceMean" if operation == "MEAN" else "ReduceSum"
    return _affine(bind(kind, terms, axes, keepdims=False), coeff)


@converter("ArgMax", "argmax_param")
def argmax(
    call: Call, x: Value, *, out_max_val: bool = False, top_k: int = 1, axis: int | None = None
) -> Value:
    """The indices are floats, and of equal items the last comes first."""
    positive(top_k=top_k)
    rows = op.Flatten(x, axis=1) if axis is None else x
    along = 1 if axis is None else axis_index(axis, x.rank)
    if top_k == 1:
        values = op.ReduceMax(rows, [along])
        indices = op.ArgMax(rows, axis=along, select_last_index=True)
    else:
        values, from_end = op.TopK(flipped(rows, along), [top_k], axis=along)
        indices = op.Sub(rows.shape[along] - 1, from_end)
    indices = cast(indices, x.dtype)
    if axis is not None:
        return values if out_max_val else indices
    y = op.Concat(indices, values, axis=1) if out_max_val else indices
    return op.Reshape(y, [x.shape[0], 1 + out_max_val, top_k, *[1] * (x.rank - 3)])
