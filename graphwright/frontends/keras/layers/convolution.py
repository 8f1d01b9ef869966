"""Convolutions. Keras keeps a kernel's spatial axes first, and the IR keeps them last."""

from __future__ import annotations

from graphwright.frontends.common.tf_ops.convolution import cropped_conv_transpose, padding_attrs
from graphwright.frontends.keras.layers.activations import activate
from graphwright.frontends.keras.layers.dense import optional_bias
from graphwright.frontends.keras.layers.support import (
    as_list,
    channels_first,
    in_ranks,
    keras_layout,
    layer,
    padding_mode,
)
from graphwright.frontends.keras.registry import Call
from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import Array

_SETTINGS = (
    "rank filters kernel_size strides padding data_format dilation_rate activation use_bias groups"
)


def spatial_last(kernel: Array) -> Array:
    """(*window, a, b) as (b, a, *window)."""
    return kernel.transpose(-1, -2, *range(kernel.ndim - 2))


def _depthwise_kernel(kernel: Array) -> Array:
    return spatial_last(kernel.reshape(*kernel.shape[:-2], 1, -1))


def _steps(call: Call, setting: str, weight: Value) -> list[int]:
    count = weight.rank - 2
    return as_list(call.config.get(setting, 1), count)


def convolve(call: Call, weight: Value, bias: Value | None, group: int) -> Value:
    """The channels-first result."""
    if call.input.rank != weight.rank:
        call.refuse("an input with several batch axes")
    x, dilations = cast(channels_first(call), call.dtype), _steps(call, "dilation_rate", weight)
    window = {"strides": _steps(call, "strides", weight), "dilations": dilations, "group": group}
    if call.config.get("padding") == "causal":
        return op.Conv(x, weight, bias, pads=((weight.shape[2] - 1) * dilations[0], 0), **window)
    return op.Conv(x, weight, bias, **padding_attrs(padding_mode(call)), **window)


@layer(*in_ranks("Conv{}", "Convolution{}"), reads=_SETTINGS)
def conv(call: Call) -> Value:
    weight = call.weight(0, "weight", spatial_last)
    y = convolve(call, weight, optional_bias(call, 1), call.config.get("groups", 1))
    return activate(call, keras_layout(call, y))


@layer("DepthwiseConv1D", "DepthwiseConv2D", reads=_SETTINGS + " depth_multiplier")
def depthwise_conv(call: Call) -> Value:
    weight = call.weight(0, "weight", _depthwise_kernel)
    y = convolve(call, weight, optional_bias(call, 1), call.arrays[0].shape[-2])
    return activate(call, keras_layout(call, y))


@layer("SeparableConv1D", "SeparableConv2D", reads=_SETTINGS + " depth_multiplier")
def separable_conv(call: Call) -> Value:
    depthwise = call.weight(0, "depthwise.weight", _depthwise_kernel)
    pointwise = call.weight(1, "pointwise.weight", spatial_last)
    y = convolve(call, depthwise, None, call.arrays[0].shape[-2])
    y = op.Conv(y, pointwise, optional_bias(call, 2, "pointwise.bias"))
    return activate(call, keras_layout(call, y))


def _trimming(span: int, stride: int, extra: int | None, same: bool) -> tuple[int, int]:
    """What a transposed convolution cuts from each end of its full result; less than 0 adds."""
    if not same:
        return 0, min(span - stride, 0) if extra is None else -extra
    total = span - stride if extra is None else span // 2 * 2 - extra
    before = max(total, 0) // 2
    return before, total - before


@layer(*in_ranks("Conv{}Transpose"), reads=_SETTINGS + " output_padding")
def conv_transpose(call: Call) -> Value:
    if call.config.get("groups", 1) != 1:
        call.refuse("a transposed convolution in groups")
    weight, same = call.weight(0, "weight", spatial_last), padding_mode(call) != "VALID"
    strides, dilations = _steps(call, "strides", weight), _steps(call, "dilation_rate", weight)
    spans = [(size - 1) * step + 1 for size, step in zip(call.arrays[0].shape, dilations)]
    extras = as_list(call.config.get("output_padding"), len(spans))
    before, after = zip(*(_trimming(*axis, same) for axis in zip(spans, strides, extras)))
    x, bias = channels_first(call), optional_bias(call, 1)
    y = cropped_conv_transpose(x, weight, bias, before, after, strides=strides, dilations=dilations)
    return activate(call, keras_layout(call, y))
