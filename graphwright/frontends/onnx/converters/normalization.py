"""Normalisation layers."""

from __future__ import annotations

from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, per_channel, widened
from graphwright.ir.types import FLOAT32, FLOAT64, DType


def _check_stash(x: Value, stash_type: DType) -> None:
    """The IR computes statistics in float32 or the input's type, whichever is wider."""
    if stash_type == FLOAT64 and x.dtype != FLOAT64:
        raise UnsupportedError(f"float64 statistics of {x.dtype} inputs are not supported")


@converter("BatchNormalization")
def batch_norm(
    call: Call,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: bool = True,
    training_mode: bool = False,
) -> Any:
    """Before opset 14, listing more than one output is what asks for training mode."""
    if training_mode or any(call.step.outputs[1:]):
        axes = [0, *range(2, x.rank)]
        wide = widened(x)
        centre = op.ReduceMean(wide, axes, keepdims=False)
        centred = wide - per_channel(centre, x.rank)
        spread = op.ReduceMean(centred * centred, axes, keepdims=False)
        running = [
            old * momentum + cast(new, old.dtype) * (1 - momentum)
            for old, new in ((mean, centre), (variance, spread))
        ]
        return [op.BatchNormalization(x, scale, bias, centre, spread, epsilon=epsilon), *running]
    if not spatial and scale.rank > 1:
        return (x - mean) / op.Sqrt(variance + epsilon) * scale + bias
    return op.BatchNormalization(x, scale, bias, mean, variance, epsilon=epsilon, momentum=momentum)


@converter("LayerNormalization")
def layer_norm(
    call: Call,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = FLOAT32,
) -> list[Value]:
    _check_stash(x, stash_type)
    y = op.LayerNormalization(x, scale, bias, axis=axis, epsilon=epsilon)
    if not (call.uses(1) or call.uses(2)):
        return [y]
    wide, axes = widened(x), list(range(axis, 0 if axis < 0 else x.rank))
    mean = op.ReduceMean(wide, axes)
    centred = wide - mean
    inverse = op.Reciprocal(op.Sqrt(op.ReduceMean(centred * centred, axes) + epsilon))
    return [y, cast(mean, stash_type), cast(inverse, stash_type)]


@converter("RMSNormalization")
def rms_norm(
    _: Call,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = FLOAT32,
) -> Value:
    """The result has the type of the scale."""
    _check_stash(x, stash_type)
    if x.dtype == scale.dtype:
        return op.RMSNormalization(x, scale, axis=axis, epsilon=epsilon)
    return cast(op.RMSNormalization(x, axis=axis, epsilon=epsilon), scale.dtype) * scale


@converter("GroupNormalization")
def group_norm(
    call: Call,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: DType = FLOAT32,
) -> Value:
    """Before opset 21, the scale and the bias have an item for each group, not each channel."""
    _check_stash(x, stash_type)
    guards.no_less(num_groups, 1, "the number of groups")
    channels = x.shape[guards.axis_index(1, x.rank)]
    guards.same(channels % num_groups, 0, f"the remainder of the channels in {num_groups} groups")
    if call.opset < 21 and scale.shape != (channels,):
        table = [num_groups, channels // num_groups]
        scale, bias = (
            op.Reshape(op.Expand(op.Unsqueeze(v, [1]), table), [channels]) for v in (scale, bias)
        )
    return op.GroupNormalization(x, scale, bias, num_groups=num_groups, epsilon=epsilon)
