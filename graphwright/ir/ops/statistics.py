"""Norms and other reductions of mapped items, and the normalisations and losses made of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from graphwright.errors import ShapeError
from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.reductions import reduce_shape
from graphwright.ir.ops.rules import as_float, cast, check_choice, positive_axis, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import INT64, Ints, Shape


def _reduction(name: str) -> Callable[..., Any]:
    return composite(name, shape=reduce_shape)


@_reduction("ReduceL1")
def reduce_l1(x: Value, axes: Value | None = None, *, keepdims: bool = True) -> Value:
    return op.ReduceSum(op.Abs(x), axes, keepdims=keepdims)


@_reduction("ReduceSumSquare")
def reduce_sum_square(x: Value, axes: Value | None = None, *, keepdims: bool = True) -> Value:
    wide = widened(x)
    return cast(op.ReduceSum(wide * wide, axes, keepdims=keepdims), x.dtype)


@_reduction("ReduceL2")
def reduce_l2(x: Value, axes: Value | None = None, *, keepdims: bool = True) -> Value:
    return cast(op.Sqrt(op.ReduceSumSquare(as_float(x), axes, keepdims=keepdims)), x.dtype)


@_reduction("ReduceLogSum")
def reduce_log_sum(x: Value, axes: Value | None = None, *, keepdims: bool = True) -> Value:
    return cast(op.Log(op.ReduceSum(as_float(x), axes, keepdims=keepdims)), x.dtype)


@_reduction("ReduceLogSumExp")
def reduce_log_sum_exp(x: Value, axes: Value | None = None, *, keepdims: bool = True) -> Value:
    real = as_float(x)
    peak = op.ReduceMax(real, axes)
    shift = op.Where(op.Abs(peak) < math.inf, peak, 0)
    y = op.ReduceLogSum(op.Exp(real - shift), axes) + shift
    return cast(y if keepdims else op.ReduceSum(y, axes, keepdims=False), x.dtype)


def _lp_shape(x: Value, *, p: int, **_: Any) -> Shape:
    if p not in (1, 2):
        raise ShapeError(f"p must be 1 or 2, not {p}")
    return x.shape


@composite("LpNormalization", shape=_lp_shape, normalize=positive_axis)
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    wide = widened(x)
    norm = (op.ReduceL1 if p == 1 else op.ReduceL2)(wide, [axis])
    return cast(op.Where(op.Equal(norm, 0), 0, wide / norm), x.dtype)


@composite("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Value, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Value:
    """``epsilon`` is added to the deviation, not to the variance. No axes means all."""
    wide = widened(x)
    centred = wide - op.ReduceMean(wide, axes or None)
    deviation = op.Sqrt(op.ReduceMean(centred * centred, axes or None))
    return cast(centred / (deviation + epsilon), x.dtype)


def _loss_shape(
    x: Value, target: Value, weight: Value | None, *, reduction: str, **_: Any
) -> Shape:
    check_choice("reduction", reduction, ("none", "sum", "mean"))
    guards.no_less(x.rank, 2, "the rank of the scores")
    guards.same_sizes(target.shape, x.shape[:1] + x.shape[2:], "the target")
    if weight is not None:
        guards.same(weight.rank, 1, "the rank of the weight")
        guards.same(weight.shape[0], x.shape[1], "the size of the weight")
    return target.shape if reduction == "none" else ()


@composite("NegativeLogLikelihoodLoss", shape=_loss_shape, alike=(0, 2), untrained=(1, 2))
def negative_log_likelihood(
    x: Value,
    target: Value,
    weight: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    wide, classes = widened(x), cast(target, INT64)
    ignored = None if ignore_index is None else op.Equal(classes, ignore_index)

    def counted(items: Any) -> Any:
        return items if ignored is None else op.Where(ignored, 0, items)

    classes = counted(classes)
    losses = -op.Squeeze(op.GatherElements(wide, op.Unsqueeze(classes, [1]), axis=1), [1])
    if weight is None:
        weights = op.ConstantOfShape(op.Shape(losses), value=wide.dtype.type(1))
    else:
        weights = op.Gather(widened(weight), classes)
        losses = losses * weights
    y = counted(losses)
    if reduction != "none":
        y = op.ReduceSum(y, keepdims=False)
    if reduction == "mean":
        y = y / op.ReduceSum(counted(weights), keepdims=False)
    return cast(y, x.dtype)


@composite("SoftmaxCrossEntropyLoss", shape=_loss_shape, alike=(0, 2), untrained=(1, 2))
def softmax_cross_entropy(
    x: Value,
    target: Value,
    weight: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    """The loss alone, without ONNX's second output."""
    loss = op.NegativeLogLikelihoodLoss(
        op.LogSoftmax(widened(x), axis=1),
        target,
        weight and widened(weight),
        ignore_index=ignore_index,
        reduction=reduction,
    )
    return cast(loss, x.dtype)
