"""Convolutions, pools, normalisation and fake quantisation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import convolution, images
from graphwright.frontends.common.tf_ops.operands import fixed_ints, int64
from graphwright.frontends.tensorflow.registry import Opaque, converter
from graphwright.ir import Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.positions import as_dims
from graphwright.ir.ops.rules import cast, check_choice, per_channel
from graphwright.ir.types import FLOAT32, Ints


def channel_axis(data_format: str) -> int:
    check_choice("data_format", data_format, ("NHWC", "NDHWC", "NCHW", "NCDHW"))
    return 1 if data_format.startswith("NC") else -1


def _spatial(items: Sequence[Any], data_format: str, neutral: Any = 1) -> list[Any]:
    """An attribute with an item for each axis, without those for the batch and the channels."""
    axis, rest = channel_axis(data_format), list(items)
    if rest and (rest.pop(axis), rest.pop(0)) != (neutral, neutral):
        raise UnsupportedError(
            "a window that moves over the batch or the channels is not supported"
        )
    return rest


def _window(data_format: str, strides: Ints, padding: str, explicit: Ints) -> dict[str, Any]:
    pairs = list(zip(explicit[::2], explicit[1::2]))
    return {
        "strides": _spatial(strides, data_format),
        "padding": _spatial(pairs, data_format, (0, 0)) if padding == "EXPLICIT" else padding,
        "channel_axis": channel_axis(data_format),
    }


def _convolution(function: Callable[..., Value], usual_format: str) -> Callable[..., Value]:
    ones = (1,) * len(usual_format)

    def convolve(
        *operands: Value,
        strides: Ints,
        padding: str,
        explicit_paddings: Ints = (),
        data_format: str = usual_format,
        dilations: Ints = ones,
    ) -> Value:
        window = _window(data_format, strides, padding, explicit_paddings)
        return function(*operands, dilations=_spatial(dilations, data_format), **window)

    return convolve


def _layout(filters: Value, channels: str) -> str:
    return "DHW"[5 - filters.rank :] + channels


def _conv(x: Value, filters: Value, **window: Any) -> Value:
    return convolution.conv(x, filters, layout=_layout(filters, "IO"), **window)


def _conv_transpose(shape: Value, filters: Value, x: Value, **window: Any) -> Value:
    sizes, axis = as_dims(int64(shape)), window["channel_axis"]
    if len(sizes) == filters.rank - 2:  # Only the spatial sizes are given.
        channels = filters.shape[-2]
        sizes = [x.shape[0], *([channels, *sizes] if axis == 1 else [*sizes, channels])]
    if isinstance(sizes[axis], int) and sizes[axis] != filters.shape[-2]:
        raise UnsupportedError("a transposed convolution in groups is not supported")
    layout = _layout(filters, "OI")
    return convolution.conv_transpose(x, filters, output_shape=sizes, layout=layout, **window)


converter("Conv2D")(_convolution(_conv, "NHWC"))
converter("Conv3D")(_convolution(_conv, "NDHWC"))
converter("DepthwiseConv2dNative")(_convolution(convolution.depthwise_conv, "NHWC"))
converter("Conv2DBackpropInput")(_convolution(_conv_transpose, "NHWC"))
converter("Conv3DBackpropInputV2")(_convolution(_conv_transpose, "NDHWC"))


def _pool(kind: str, usual_format: str) -> Callable[..., Value]:
    def pool(
        x: Value,
        *,
        ksize: Ints,
        strides: Ints,
        padding: str,
        explicit_paddings: Ints = (),
        data_format: str = usual_format,
    ) -> Value:
        window = _window(data_format, strides, padding, explicit_paddings)
        return convolution.pool(kind, x, window=_spatial(ksize, data_format), **window)

    return pool


_max_pool = converter("MaxPool")(_pool("MaxPool", "NHWC"))
converter("MaxPool3D")(_pool("MaxPool", "NDHWC"))
converter("AvgPool")(_pool("AveragePool", "NHWC"))
converter("AvgPool3D")(_pool("AveragePool", "NDHWC"))


@converter("MaxPoolV2")
def max_pool(
    x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str = "NHWC"
) -> Value:
    window, steps = fixed_ints(ksize, "the window"), fixed_ints(strides, "the strides")
    return _max_pool(x, ksize=window, strides=steps, padding=padding, data_format=data_format)


@converter("BiasAdd", "BiasAddV1")
def bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return x + (per_channel(bias, x.rank) if channel_axis(data_format) == 1 else bias)


@converter("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Any]:
    """In training the batch's own statistics serve, and the results hold the new averages."""
    axis = channel_axis(data_format)
    wide, averages = cast(move_axis(x, axis, 1), scale.dtype), [mean, variance]
    if is_training:
        others = [0, *range(2, x.rank)]
        centred = wide - per_channel(own := op.ReduceMean(wide, others, keepdims=False), x.rank)
        spread = op.ReduceMean(centred * centred, others, keepdims=False)
        count = dims.product(wide.shape[i] for i in others)
        unbiased = spread * count / as_value(dims.maximum(count - 1, 1), spread.dtype)
        rate, averages = exponential_avg_factor, [own, unbiased]
        if rate != 1:
            averages = [(1 - rate) * old + rate * x for old, x in zip((mean, variance), averages)]
        gain = scale / op.Sqrt(spread + epsilon)
        y = centred * per_channel(gain, x.rank) + per_channel(offset, x.rank)
    else:
        y = op.BatchNormalization(wide, scale, offset, mean, variance, epsilon=epsilon)
    return [move_axis(cast(y, x.dtype), 1, axis), *averages, *[Opaque("a reserve space")] * 3]


@converter("LRN")
def local_response_norm(
    x: Value, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Value:
    return images.local_response_norm(x, radius=depth_radius, bias=bias, alpha=alpha, beta=beta)


@converter("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantise(
    x: Value, low: Value, high: Value, *, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    """The range is moved so that zero is one of the steps. An empty range gives zeros."""
    if not 2 <= num_bits <= 16:
        raise ValueError("num_bits must be from 2 to 16")
    if low.data is None or high.data is None:
        raise UnsupportedError("a range that is computed is not supported")
    least, most = np.float32(narrow_range), np.float32(2**num_bits - 1)
    is_empty = (low.data == 0) & (high.data == 0)
    scale = np.where(is_empty, 1, (high.data - low.data) / (most - least)).astype(FLOAT32)
    zero = np.clip(np.floor(least - low.data / scale + np.float32(0.5)), least, most)
    start, end = (np.asarray((n - zero) * scale * ~is_empty, FLOAT32) for n in (least, most))
    steps = op.Floor((op.Min(op.Max(x, start), end) - start) * np.asarray(1 / scale) + 0.5)
    return steps * scale + start


@converter("FakeQuantWithMinMaxArgs")
def fake_quantise_fixed(
    x: Value, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    low, high = as_value(min), as_value(max)
    return fake_quantise(x, low, high, num_bits=num_bits, narrow_range=narrow_range)
