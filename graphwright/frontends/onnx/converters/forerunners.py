"""Operators that ONNX Runtime had before the standard did, or has for another layout or dtype."""

from __future__ import annotations

from typing import Any

from graphwright.frontends.onnx.converters.fused import fused_conv
from graphwright.frontends.onnx.converters.support import contrib
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT32, INT64, Ints


@converter("MemcpyFromHost", "MemcpyToHost")
def copy_between_devices(_: Call, x: Value) -> Value:
    return x


@contrib("Trilu")
def triangle(_: Call, x: Value, k: Value | None = None, *, upper: bool = True) -> Value:
    return op.Trilu(x, k and op.Reshape(k, []), upper=upper)


@contrib("Inverse")
def inverse(_: Call, x: Value) -> Value:
    return op.Inverse(x)


@contrib("ExpandDims")
def expand_dims(_: Call, x: Value, axis: Value) -> Value:
    return op.Unsqueeze(x, op.Reshape(cast(axis, INT64), [1]))


@contrib("GatherND")
def gather(_: Call, x: Value, indices: Value) -> Value:
    return op.GatherND(x, cast(indices, INT64))


@contrib("Range")
def counted(_: Call, start: Value, limit: Value, delta: Value | None = None) -> Value:
    return op.Range(
        op.Reshape(start, []), op.Reshape(limit, []), op.Reshape(delta, []) if delta else 1
    )


@contrib("Pad")
def pad(
    _: Call, x: Value, pads: Value, value: Value | None = None, *, mode: str = "constant"
) -> Value:
    return op.Pad(x, op.Reshape(pads, [-1]), value and op.Reshape(value, []), mode=mode)


@contrib("MatMulInteger16")
def short_matmul(_: Call, a: Value, b: Value) -> Value:
    return cast(a, INT32) @ cast(b, INT32)


@contrib("NhwcConv")
def channels_last_conv(
    call: Call, x: Value, weight: Value, bias: Value | None = None, **attrs: Any
) -> Value:
    """The weight has its input channels last too."""
    y = call.run(fused_conv, [move_axis(x, -1, 1), move_axis(weight, -1, 1), bias], attrs)
    return move_axis(y, 1, -1)


@contrib("NhwcMaxPool")
def channels_last_pool(
    _: Call,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    ceil_mode: bool = False,
) -> Value:
    window = {"strides": strides, "dilations": dilations, "pads": pads, "ceil_mode": ceil_mode}
    y = op.MaxPool(
        move_axis(x, -1, 1), kernel_shape=kernel_shape, auto_pad=auto_pad or "NOTSET", **window
    )
    return move_axis(y, 1, -1)
