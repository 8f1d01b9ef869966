"""Convolutions, and the functions that cut an image into patches and put it together again."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.ops.positions import tap_positions
from graphwright.ir.ops.windows import window_counts
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import as_dim, integers
from graphwright.runtime.tensors.nn.functional.arguments import (
    batched,
    choice,
    fixed,
    in_1d_2d_3d,
    per_axis,
)

__all__ = [
    "conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "fold", "unfold",
]  # fmt: skip


def _window(count: int, stride: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    return {
        "strides": fixed(stride, count, "stride"),
        "pads": fixed(padding, count, "padding") * 2,
        "dilations": fixed(dilation, count, "dilation"),
    }


def _conv(
    count: int,
    input: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Any:
    is_named = isinstance(padding, str)
    amounts = per_axis(0 if is_named else padding, count, "padding")
    if not all(isinstance(as_dim(amount), int) for amount in amounts):
        input, amounts = op.Pad(input, integers(amounts * 2), None, list(range(-count, 0))), (0,)
    attrs = _window(count, stride, amounts, dilation)
    attrs["group"] = fixed(groups, 1, "groups")[0]
    if is_named and choice(padding, ("same", "valid"), "padding") == "same":
        if max(attrs["strides"]) > 1:
            raise TorchError("padding='same' needs a stride of 1")
        attrs["auto_pad"] = "SAME_UPPER"
    return batched(input, count, lambda x: op.Conv(x, weight, bias, **attrs))


def _conv_transpose(
    count: int,
    input: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Any:
    attrs = _window(count, stride, padding, dilation) | {
        "output_padding": fixed(output_padding, count, "output_padding"),
        "group": fixed(groups, 1, "groups")[0],
    }
    return batched(input, count, lambda x: op.ConvTranspose(x, weight, bias, **attrs))


conv1d, conv2d, conv3d = in_1d_2d_3d(_conv)
conv_transpose1d, conv_transpose2d, conv_transpose3d = in_1d_2d_3d(_conv_transpose)


@lowered
def conv_tbc(input: Value, weight: Value, bias: Value, pad: int = 0) -> Value:
    """The input is (time, batch, channels), and the weight (width, inputs, outputs)."""
    x, kernel = op.Transpose(input, perm=(1, 2, 0)), op.Transpose(weight, perm=(2, 1, 0))
    return op.Transpose(_conv(1, x, kernel, bias, padding=pad), perm=(2, 0, 1))


@lowered
def unfold(
    input: Value, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    kernel, attrs = fixed(kernel_size, 2, "kernel_size"), _window(2, stride, padding, dilation)

    def patches(x: Value) -> Value:
        batch, channels, *sizes = x.shape
        counts = window_counts(sizes, kernel, attrs | {"auto_pad": "NOTSET"})
        x = op.Pad(x, attrs["pads"], None, [2, 3]) if any(attrs["pads"]) else x
        for axis, window in zip((2, 4), zip(counts, kernel, attrs["strides"], attrs["dilations"])):
            x = op.Gather(x, tap_positions(*window), axis=axis)
        shape = [batch, channels * kernel[0] * kernel[1], counts[0] * counts[1]]
        return op.Reshape(op.Transpose(x, perm=(0, 1, 3, 5, 2, 4)), shape)

    return batched(input, 2, patches)


@lowered
def fold(
    input: Value,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Any:
    sizes, kernel = per_axis(output_size, 2, "output_size"), fixed(kernel_size, 2, "kernel_size")
    attrs = _window(2, stride, padding, dilation)
    return batched(input, 1, lambda x: op.Col2Im(x, integers(sizes), kernel, **attrs))
