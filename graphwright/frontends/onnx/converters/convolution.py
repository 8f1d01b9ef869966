"""Convolution and its transpose."""

from __future__ import annotations

from typing import Any

from graphwright.errors import ModelError, ShapeError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops import windows
from graphwright.ir.ops.rules import per_channel
from graphwright.ir.types import Ints


def check_kernel(weight: Value, kernel_shape: Ints) -> None:
    if not kernel_shape or not weight.has_rank:
        return
    guards.same(len(kernel_shape), weight.rank - 2, "the length of kernel_shape")
    for declared, actual in zip(kernel_shape, weight.shape[2:]):
        guards.same(declared, actual, "kernel_shape")


@converter("Conv")
def conv(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Ints = (),
    **attrs: Any,
) -> list[Value]:
    check_kernel(weight, kernel_shape)
    attrs["auto_pad"] = attrs.get("auto_pad") or "NOTSET"
    return call.forward(x, weight, bias, **attrs)


@converter("DeformConv")
def deform_conv(
    call: Call, x: Value, weight: Value, *others: Value, kernel_shape: Ints = (), **attrs: Any
) -> list[Value]:
    check_kernel(weight, kernel_shape)
    return call.forward(x, weight, *others, **attrs)


@converter("ConvTranspose")
def conv_transpose(
    _: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    kernel_shape: Ints = (),
    output_shape: Ints = (),
    output_padding: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
) -> Value:
    """``output_shape`` and ``auto_pad`` both come down to how much to crop."""
    check_kernel(weight, kernel_shape)
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ModelError(f"there is no auto_pad {auto_pad!r}")
    attrs: dict[str, Any] = {"strides": strides, "dilations": dilations, "group": group}
    attrs["output_padding"] = output_padding
    if not output_shape and not auto_pad.startswith("SAME"):
        return op.ConvTranspose(x, weight, bias, pads=() if auto_pad == "VALID" else pads, **attrs)
    crops = _crops(x, weight, attrs, output_shape, auto_pad == "SAME_UPPER")
    if all(isinstance(amount, int) for amount in crops):
        return op.ConvTranspose(x, weight, bias, pads=crops, **attrs)
    count = len(crops) // 2
    growth = [-amount for amount in (0, 0, *crops[:count], 0, 0, *crops[count:])]
    y = op.Pad(op.ConvTranspose(x, weight, **attrs), growth)
    return y if bias is None else y + per_channel(bias, y.rank)


def _crops(
    x: Value, weight: Value, attrs: dict[str, Any], output_shape: Ints, upper: bool
) -> list[Dim]:
    """The pads that give ``output_shape``, or else a stride times the input's size.

    As in ONNX Runtime, only an explicit shape can grow the output, and it grows at the end.
    """
    count = weight.rank - 2
    window = windows.complete_window(count, attrs | {"pads": ()})
    extra = attrs["output_padding"] or (0,) * count
    if len(extra) != count or len(output_shape) not in (0, count, count + 2):
        raise ShapeError(f"output_padding and output_shape must suit {count} spatial axes")
    starts, ends = [], []
    for axis, width in enumerate(weight.shape[2:]):
        stride = window["strides"][axis]
        total = (width - 1) * window["dilations"][axis] + 1 + extra[axis] - stride
        if output_shape:
            total += x.shape[2 + axis] * stride - output_shape[axis - count]
        else:
            total = dims.maximum(total, 0)
        starts.append((dims.maximum(total, 0) + (0 if upper else 1)) // 2)
        ends.append(total - starts[-1])
    return starts + ends
