"""Pooling over windows and over whole feature maps."""

from __future__ import annotations

from graphwright.frontends.common.tf_ops import convolution
from graphwright.frontends.keras.layers.support import (
    as_list,
    channel_axis,
    channels_first,
    in_ranks,
    keras_layout,
    layer,
    padding_mode,
)
from graphwright.frontends.keras.registry import Call
from graphwright.ir import Value, bind, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL


@layer(*in_ranks("MaxPooling{}", "AveragePooling{}"), reads="pool_size strides padding data_format")
def pool(call: Call) -> Value:
    count = call.input.rank - 2
    window = as_list(call.config["pool_size"], count)
    return convolution.pool(
        "MaxPool" if "Max" in call.kind else "AveragePool",
        call.input,
        window=window,
        strides=as_list(call.config.get("strides") or window, count),
        padding=padding_mode(call),
        channel_axis=channel_axis(call),
    )


@layer(
    *in_ranks("AdaptiveMaxPooling{}", "AdaptiveAveragePooling{}"), reads="output_size data_format"
)
def adaptive_pool(call: Call) -> Value:
    kind = "AdaptiveMaxPool" if "Max" in call.kind else "AdaptiveAveragePool"
    sizes = as_list(call.config["output_size"], call.input.rank - 2)
    return keras_layout(call, bind(kind, channels_first(call), sizes))


@layer(
    *in_ranks("GlobalMaxPooling{}", "GlobalAveragePooling{}"),
    reads="keepdims data_format",
    takes="mask",
)
def global_pool(call: Call) -> Value:
    if call.kind == "GlobalAveragePooling1D" and call.mask is not None:
        return _masked_mean(call, call.mask)
    y = bind("GlobalMaxPool" if "Max" in call.kind else "GlobalAveragePool", channels_first(call))
    return keras_layout(call, y) if call.config.get("keepdims") else op.Flatten(y)


def _masked_mean(call: Call, mask: Value) -> Value:
    x, keepdims = call.input, bool(call.config.get("keepdims"))
    steps = [2 if channel_axis(call) == 1 else 1]
    live = op.Unsqueeze(cast(mask, BOOL), [channel_axis(call)])
    total = op.ReduceSum(op.Where(live, x, 0), steps, keepdims=keepdims)
    return total / op.ReduceSum(cast(live, x.dtype), steps, keepdims=keepdims)
