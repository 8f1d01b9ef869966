"""Losses, as numbers to read: there is nothing to differentiate."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, dims, op
from graphwright.ir.builder import bind
from graphwright.ir.ops.rules import per_channel
from graphwright.ir.types import is_float
from graphwright.runtime.tensors.core.errors import unsupported
from graphwright.runtime.tensors.core.lowering import lowered, promote
from graphwright.runtime.tensors.nn.functional.arguments import choice

__all__ = ["cross_entropy", "l1_loss", "mse_loss", "nll_loss"]


def _reduced(losses: Value, reduction: str) -> Value:
    if choice(reduction, ("none", "mean", "sum"), "reduction") == "none":
        return losses
    return (op.ReduceMean if reduction == "mean" else op.ReduceSum)(losses, keepdims=False)


def _class_loss(kind: str, x: Value, target: Value, weight: Value | None, **attrs: Any) -> Value:
    if x.rank > 1:
        return bind(kind, x, target, weight, **attrs)
    batch = op.Unsqueeze(x, [0]), op.Reshape(target, [dims.product(target.shape)])
    return op.Reshape(bind(kind, *batch, weight, **attrs), [])


@lowered
def nll_loss(
    input: Value,
    target: Value,
    weight: Value | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Value:
    attrs = {"ignore_index": ignore_index, "reduction": reduction}
    return _class_loss("NegativeLogLikelihoodLoss", input, target, weight, **attrs)


@lowered
def cross_entropy(
    input: Value,
    target: Value,
    weight: Value | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Value:
    if label_smoothing != 0:
        raise unsupported("graphwright's runtime has no label_smoothing")
    if not is_float(target.dtype):
        attrs = {"ignore_index": ignore_index, "reduction": reduction}
        return _class_loss("SoftmaxCrossEntropyLoss", input, target, weight, **attrs)
    axis = min(input.rank - 1, 1)
    terms = op.Mul(*promote(op.LogSoftmax(input, axis=axis), target))
    terms = terms if weight is None else terms * per_channel(weight, input.rank)
    return _reduced(-op.ReduceSum(terms, [axis], keepdims=False), reduction)


@lowered
def mse_loss(input: Value, target: Value, *, reduction: str = "mean") -> Value:
    difference = op.Sub(*promote(input, target))
    return _reduced(difference * difference, reduction)


@lowered
def l1_loss(input: Value, target: Value, *, reduction: str = "mean") -> Value:
    return _reduced(op.Abs(op.Sub(*promote(input, target))), reduction)
