"""Convolutions and pools: the IR's channels-first op between two transposes.

A filter's ``layout`` names its axes: O for the result's channels, I for the input's, and any other
letters for the window, as in "HWIO". ``strides`` and ``dilations`` cover the spatial axes only.
``padding`` is "SAME", "VALID", or a pair of amounts for each spatial axis. ``channel_axis`` is -1,
or 1 for TensorFlow's NCHW.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from graphwright.errors import ShapeError
from graphwright.frontends.common.tf_ops.operands import parameter
from graphwright.ir import Dim, Value, bind, dims, guards, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.positions import as_dims
from graphwright.ir.ops.rules import check_choice, per_channel

Padding: TypeAlias = str | Sequence[Sequence[int]]


def padding_attrs(padding: Padding) -> dict[str, Any]:
    """SAME puts the odd item at the end."""
    if not isinstance(padding, str):
        return {"pads": [pair[side] for side in (0, 1) for pair in padding]}
    check_choice("the padding", padding, ("SAME", "VALID"))
    return {"auto_pad": "SAME_UPPER" if padding == "SAME" else "VALID"}


def _weight(filters: Value, layout: str, leading: str) -> Value:
    """The filters with the two ``leading`` axes in front of the window."""
    guards.same(filters.rank, len(layout), "the rank of the filter")
    window = [axis for axis, letter in enumerate(layout) if letter not in leading]
    return parameter(filters, [*map(layout.index, leading), *window])


def conv(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    layout: str,
    padding: Padding,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    channel_axis: int = -1,
    group: int = 1,
) -> Value:
    """In groups if the input has more channels than the filter takes, or if those are free, in
    ``group`` of them. TFLite's depthwise filter is therefore just one with the layout "IHWO".
    """
    weight = _weight(filters, layout, "OI")
    return _convolved(x, weight, bias, padding, strides, dilations, channel_axis, group)


def depthwise_conv(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    padding: Padding,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    channel_axis: int = -1,
) -> Value:
    """The filter's axes are the window's, the input's channels and their multiplier."""
    guards.no_less(filters.rank, 3, "the rank of the filter")
    *window, channels, multiplier = filters.shape
    count = len(window)
    weight = parameter(
        filters, [count + 1, count, *range(count)], [*window, 1, channels * multiplier]
    )
    group = channels if isinstance(channels, int) else 1
    return _convolved(x, weight, bias, padding, strides, dilations, channel_axis, group)


def _convolved(
    x: Value,
    weight: Value,
    bias: Value | None,
    padding: Padding,
    strides: Sequence[int],
    dilations: Sequence[int],
    channel_axis: int,
    group: int,
) -> Value:
    guards.same(x.rank, weight.rank, "the rank of the input")
    channels, per_group = x.shape[channel_axis], weight.shape[1]
    if isinstance(channels, int) and isinstance(per_group, int) and per_group > 0:
        group = max(channels // per_group, 1)
    y = op.Conv(
        move_axis(x, channel_axis, 1),
        weight,
        bias and parameter(bias),
        strides=list(strides),
        dilations=list(dilations),
        group=group,
        **padding_attrs(padding),
    )
    return move_axis(y, 1, channel_axis)


def conv_transpose(
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    output_shape: Value | Sequence[Dim],
    layout: str,
    padding: Padding,
    strides: Sequence[int],
    dilations: Sequence[int] = (),
    channel_axis: int = -1,
) -> Value:
    """The gradient of a convolution whose input has ``output_shape``, batch and channels included.

    O is the axis of this op's result, so TensorFlow's layout is "HWOI" and TFLite's "OHWI".
    """
    weight = _weight(filters, layout, "IO")
    shape = as_dims(output_shape) if isinstance(output_shape, Value) else list(output_shape)
    guards.same(x.rank, weight.rank, "the rank of the input")
    guards.same(len(shape), weight.rank, "the length of the output's shape")
    x, wanted = move_axis(x, channel_axis, 1), shape[2:] if channel_axis == 1 else shape[1:-1]
    dilations = list(dilations) or [1] * len(wanted)
    if min(*strides, *dilations) < 1 or not len(strides) == len(dilations) == len(wanted):
        raise ShapeError("each spatial axis needs a positive stride and dilation")
    explicit = padding_attrs(padding).get("pads", [0] * len(wanted))
    before: list[Dim] = []
    after: list[Dim] = []
    for axis, (size, stride) in enumerate(zip(wanted, strides)):
        span = (weight.shape[2 + axis] - 1) * dilations[axis] + 1
        same = dims.maximum(span - 1 - (size - 1) % stride, 0) // 2
        before.append(same if padding == "SAME" else explicit[axis])
        after.append((x.shape[2 + axis] - 1) * stride + span - before[-1] - size)
    y = cropped_conv_transpose(
        x, weight, bias and parameter(bias), before, after, strides=strides, dilations=dilations
    )
    return move_axis(y, 1, channel_axis)


def cropped_conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None,
    before: Sequence[Dim],
    after: Sequence[Dim],
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Value:
    """A channels-first result with these amounts cut from its ends. A negative ``after`` adds."""
    window = {"strides": list(strides), "dilations": list(dilations)}
    if all(isinstance(amount, int) for amount in (*before, *after)):
        extra = [dims.maximum(start - end, 0) for start, end in zip(before, after)]
        pads = [*before, *map(dims.maximum, before, after)]
        return op.ConvTranspose(x, weight, bias, pads=pads, output_padding=extra, **window)
    y = op.ConvTranspose(x, weight, **window)
    ends = [size - amount for size, amount in zip(y.shape[2:], after)]
    sizes = [*y.shape[:2], *(end - start for start, end in zip(before, ends))]
    y = op.Pad(y, [0] * (y.rank + 2) + [dims.maximum(-amount, 0) for amount in after])
    y = op.Reshape(op.Slice(y, list(before), ends, list(range(2, y.rank))), sizes)
    return y if bias is None else y + per_channel(bias, y.rank)


def pool(
    kind: str,
    x: Value,
    *,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    channel_axis: int = -1,
) -> Value:
    """``kind`` is "MaxPool" or "AveragePool", which leaves the padding out of its count."""
    guards.same(x.rank, len(window) + 2, "the rank of the input")
    attrs = {"kernel_shape": list(window), "strides": list(strides), **padding_attrs(padding)}
    return move_axis(bind(kind, move_axis(x, channel_axis, 1), **attrs), 1, channel_axis)
