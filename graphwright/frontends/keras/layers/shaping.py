"""Layers that rearrange, pad or crop."""

from __future__ import annotations

from graphwright.frontends.keras.layers.support import (
    as_list,
    channel_axis,
    channels_first,
    in_ranks,
    keras_layout,
    layer,
    spatial_axes,
)
from graphwright.frontends.keras.registry import Call
from graphwright.ir import Value, dims, op
from graphwright.ir.ops.axes import move_axis, transposed
from graphwright.ir.ops.slicing import ENDLESS


@layer("Flatten", reads="data_format")
def flatten(call: Call) -> Value:
    """The channels vary fastest, even if the input has them first."""
    x = call.input
    return op.Flatten(move_axis(x, channel_axis(call), -1) if x.rank > 2 else x)


@layer("Reshape", reads="target_shape")
def reshape(call: Call) -> Value:
    (batch, *sizes), target = call.input.shape, call.config["target_shape"]
    rest = dims.product(sizes) // dims.product(size for size in target if size >= 0)
    return op.Reshape(call.input, [batch, *(rest if size < 0 else size for size in target)])


@layer("Permute", reads="dims")
def permute(call: Call) -> Value:
    return transposed(call.input, [0, *call.config["dims"]])


@layer("RepeatVector", reads="n")
def repeat_vector(call: Call) -> Value:
    batch, features = call.input.shape
    return op.Expand(op.Unsqueeze(call.input, [1]), [batch, call.config["n"], features])


def _margins(call: Call, setting: str) -> tuple[list[int], list[int]]:
    """The amounts at the start and at the end of each spatial axis."""
    count, given = call.input.rank - 2, call.config[setting]
    pairs = [as_list(pair, 2) for pair in ([given] if count == 1 else as_list(given, count))]
    return [start for start, _ in pairs], [end for _, end in pairs]


@layer(*in_ranks("ZeroPadding{}"), reads="padding data_format")
def zero_padding(call: Call) -> Value:
    starts, ends = _margins(call, "padding")
    return keras_layout(call, op.Pad(channels_first(call), [0, 0, *starts, 0, 0, *ends]))


@layer(*in_ranks("Cropping{}"), reads="cropping data_format")
def cropping(call: Call) -> Value:
    starts, ends = _margins(call, "cropping")
    return op.Slice(call.input, starts, [-end or ENDLESS for end in ends], spatial_axes(call))
