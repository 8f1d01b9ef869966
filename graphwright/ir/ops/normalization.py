"""Normalisation layers, as at inference. Each has one output, and computes halves in float32."""

from __future__ import annotations

from typing import Any

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, per_channel, positive_axis, same_shape, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import Shape


def _channel_shape(x: Value, *vectors: Value | None, **_: Any) -> Shape:
    guards.no_less(x.rank, 2, "the rank of the input")
    for vector in vectors:
        if vector is not None:
            guards.same(vector.rank, 1, "the rank of a per-channel operand")
            guards.same(vector.shape[0], x.shape[1], "the size of a per-channel operand")
    return x.shape


def _trailing_shape(x: Value, *affine: Value | None, **_: Any) -> Shape:
    for operand in affine:
        if operand is not None:
            guards.broadcasts_to(operand.shape, x.shape, "the scale or bias")
    return x.shape


def _standardize(x: Value, axes: list[int], epsilon: float) -> Value:
    centred = x - op.ReduceMean(x, axes)
    return centred / op.Sqrt(op.ReduceMean(centred * centred, axes) + epsilon)


def _affine(y: Value, scale: Value | None, bias: Value | None) -> Value:
    y = y if scale is None else y * cast(scale, y.dtype)
    return y if bias is None else y + cast(bias, y.dtype)


def _channel_affine(y: Value, scale: Value | None, bias: Value | None) -> Value:
    return _affine(y, *(None if v is None else per_channel(v, y.rank) for v in (scale, bias)))


def _trailing_axes(x: Value, axis: int) -> list[int]:
    return list(range(axis, 0 if axis < 0 else x.rank))


@composite("BatchNormalization", shape=_channel_shape, weights=(1, 2), untrained=(3, 4))
def batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
) -> Value:
    """``momentum`` is ONNX's, one minus PyTorch's, and matters only to training."""
    wide = widened(x)
    scale, mean, variance = (cast(v, wide.dtype) for v in (scale, mean, variance))
    gain = scale / op.Sqrt(variance + epsilon)
    return cast(_channel_affine(wide - per_channel(mean, x.rank), gain, bias), x.dtype)


@composite("LayerNormalization", shape=_trailing_shape, normalize=positive_axis, weights=(1, 2))
def layer_norm(
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Value:
    y = _standardize(widened(x), _trailing_axes(x, axis), epsilon)
    return cast(_affine(y, scale, bias), x.dtype)


@composite("RMSNormalization", shape=_trailing_shape, normalize=positive_axis, weights=(1,))
def rms_norm(
    x: Value, scale: Value | None = None, *, axis: int = -1, epsilon: float = 1e-5
) -> Value:
    wide = widened(x)
    y = wide / op.Sqrt(op.ReduceMean(wide * wide, _trailing_axes(x, axis)) + epsilon)
    return cast(_affine(y, scale, None), x.dtype)


@composite("InstanceNormalization", shape=_channel_shape, weights=(1, 2))
def instance_norm(
    x: Value, scale: Value | None = None, bias: Value | None = None, *, epsilon: float = 1e-5
) -> Value:
    y = _standardize(widened(x), _trailing_axes(x, 2), epsilon)
    return cast(_channel_affine(y, scale, bias), x.dtype)


@composite("GroupNormalization", shape=_channel_shape, weights=(1, 2))
def group_norm(
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
) -> Value:
    """The scale and the bias have an item for each channel."""
    batch, channels, *sizes = x.shape
    groups = op.Reshape(widened(x), [batch, num_groups, channels // num_groups, *sizes])
    y = op.Reshape(_standardize(groups, _trailing_axes(groups, 2), epsilon), list(x.shape))
    return cast(_channel_affine(y, scale, bias), x.dtype)


@composite("LRN", shape=same_shape)
def local_response_norm(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    guards.no_less(size, 1, "the size")
    guards.no_less(x.rank, 2, "the rank of the input")
    wide, shape = widened(x), list(x.shape)
    squares = op.Reshape(wide * wide, [shape[0], 1, shape[1], dims.product(shape[2:])])
    pads = ((size - 1) // 2, 0, size // 2, 0)
    mean = op.AveragePool(squares, kernel_shape=(size, 1), pads=pads, count_include_pad=True)
    scale = (op.Reshape(mean, shape) * alpha + bias) ** wide.dtype.type(beta)
    return cast(wide / scale, x.dtype)
