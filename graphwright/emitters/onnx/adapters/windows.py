"""Convolutions and pools. Padding that ONNX cannot say, or runtimes get wrong, becomes a Pad."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphwright.emitters.onnx.calls import Call, Rebuild, adapter, require
from graphwright.ir import Dim, Node, Value, bind, dims, op
from graphwright.ir.ops.reductions import value_range
from graphwright.ir.ops.rules import per_channel
from graphwright.ir.ops.windows import overhang_pads, window_pads
from graphwright.ir.types import FLOAT64, is_integer


def _padded(x: Value, pads: Sequence[Dim], fill: Any = None) -> Value:
    count = len(pads) // 2
    if all(amount == 0 for amount in pads):
        return x
    return op.Pad(x, [0, 0, *pads[:count], 0, 0, *pads[count:]], fill)


def _unpadded(attrs: dict[str, Any]) -> dict[str, Any]:
    return attrs | {"pads": (), "auto_pad": "NOTSET"}


def _needs_explicit_same(kernel: Sequence[Dim], attrs: dict[str, Any]) -> bool:
    """ONNX Runtime mishandles SAME padding with dilations, or with gaps between windows."""
    has_gaps = any(not isinstance(k, int) or k < s for k, s in zip(kernel, attrs["strides"]))
    return attrs["auto_pad"] != "NOTSET" and (has_gaps or max(attrs["dilations"]) > 1)


def _drop_neutral(call: Call) -> None:
    if max(call.attrs["dilations"], default=1) == 1:
        del call.attrs["dilations"]
    if call.attrs.get("auto_pad", "NOTSET") != "NOTSET":
        del call.attrs["pads"]


def _state_kernel(call: Call, weight: Value) -> None:
    """The attribute is optional, but many tools that read ONNX rely on it."""
    if weight.has_rank and all(isinstance(size, int) for size in weight.shape[2:]):
        call.attrs["kernel_shape"] = weight.shape[2:]


@adapter("Conv", "ConvInteger", "QLinearConv")
def conv(node: Node, call: Call, opset: int) -> Rebuild | None:
    (x, *others), attrs = node.inputs, node.attrs
    if node.kind == "Conv" and _is_integer_sum(node):
        return partial(_conv_as_product, node)
    weight = others[2 if node.kind == "QLinearConv" else 0]
    zero_point = None if node.kind == "Conv" else others[1]
    if weight.has_rank and _needs_explicit_same(weight.shape[2:], attrs):
        pads = window_pads(x.shape[2:], weight.shape[2:], attrs)

        def rebuild() -> Value:
            fill = zero_point and op.Reshape(zero_point, [])
            return bind(node.kind, _padded(x, pads, fill), *others, **_unpadded(attrs))

        return rebuild
    _drop_neutral(call)
    _state_kernel(call, weight)
    return None


def _is_integer_sum(conv: Node) -> bool:
    """Whether this is how source code says an integer convolution: in float64, which is exact."""
    x, weight, _ = conv.inputs
    is_fixed = weight.has_rank and all(isinstance(size, int) for size in weight.shape)
    return x.dtype == FLOAT64 and x.has_rank and is_fixed and _becomes_integer(conv.output)


def _becomes_integer(value: Value) -> bool:
    return any(
        is_integer(user.output.dtype)
        if user.kind == "Cast"
        else user.op.rearranges and _becomes_integer(user.output)
        for user in value.consumers
    )


def _conv_as_product(node: Node) -> Value:
    """The weight times the windows as columns. ONNX Runtime has MatMul in float64, but no Conv."""
    (x, weight, bias), attrs = node.inputs, node.attrs
    batch, outputs, *counts = node.output.shape
    group, kernel = attrs["group"], [size for size in weight.shape[2:] if isinstance(size, int)]
    depth, axes = dims.product(weight.shape[1:]), list(range(2, x.rank))
    padded = _padded(x, window_pads(x.shape[2:], kernel, attrs))
    taps = []
    for place in np.ndindex(*kernel):
        starts = [at * dilation for at, dilation in zip(place, attrs["dilations"])]
        ends = [at + (n - 1) * step + 1 for at, n, step in zip(starts, counts, attrs["strides"])]
        taps.append(op.Unsqueeze(op.Slice(padded, starts, ends, axes, list(attrs["strides"])), [2]))
    columns = op.Reshape(op.Concat(*taps, axis=2), [batch, group, depth, dims.product(counts)])
    rows = op.Reshape(weight, [group, outputs // group, depth])
    y = op.Reshape(rows @ columns, list(node.output.shape))
    return y if bias is None else y + per_channel(bias, weight.rank)


@adapter("ConvTranspose")
def conv_transpose(node: Node, call: Call, opset: int) -> Rebuild | None:
    attrs = node.attrs
    overlong = any(extra >= s for extra, s in zip(attrs["output_padding"], attrs["strides"]))
    if overlong or min(attrs["pads"], default=0) < 0:
        return partial(_grown_afterwards, node)
    _drop_neutral(call)
    _state_kernel(call, node.inputs[1])
    return None


def _grown_afterwards(node: Node) -> Value:
    (x, weight, bias), attrs = node.inputs, node.attrs
    extra = attrs["output_padding"]
    crops = [amount - grown for amount, grown in zip(attrs["pads"], (0,) * len(extra) + extra)]
    inner = attrs | {"pads": [max(crop, 0) for crop in crops], "output_padding": ()}
    y = _padded(op.ConvTranspose(x, weight, **inner), [max(-crop, 0) for crop in crops])
    return y if bias is None else y + per_channel(bias, weight.rank)


def _has_wide_pads(attrs: dict[str, Any]) -> bool:
    """ONNX Runtime refuses a pool whose padding is as wide as its kernel."""
    return any(amount >= width for amount, width in zip(attrs["pads"], attrs["kernel_shape"] * 2))


@adapter("MaxPool", "AveragePool")
def pool(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, attrs = node.inputs[0], node.attrs
    kernel = attrs["kernel_shape"]
    if attrs["ceil_mode"]:
        spans = ((k - 1) * d + 1 for k, d in zip(kernel, attrs["dilations"]))
        ends = zip(attrs["pads"][len(kernel) :], attrs["strides"], spans)
        # Before opset 22, ONNX counts a last window that would start in the padding.
        if opset < 10 or any(after + stride > span for after, stride, span in ends):
            return partial(_without_ceil_mode, node)
    if _needs_explicit_same(kernel, attrs):
        return partial(_pool_of_padded, node, window_pads(x.shape[2:], kernel, attrs))
    if _has_wide_pads(attrs):
        if attrs["ceil_mode"]:
            return partial(_without_ceil_mode, node)
        return partial(_pool_of_padded, node, attrs["pads"])
    _drop_neutral(call)
    return None


def _without_ceil_mode(node: Node) -> Value:
    """The same windows, from padding that reaches as far as the last one can overhang."""
    x, attrs = node.inputs[0], dict(node.attrs)
    reach: Sequence[int] = overhang_pads(attrs)
    if attrs.get("count_include_pad"):
        counted = list(map(min, attrs["pads"], reach))
        x, attrs["count_include_pad"] = _padded(x, counted), False
        reach = [whole - part for whole, part in zip(reach, counted)]
    return bind(node.kind, x, **attrs | {"pads": reach, "ceil_mode": False})


def _pool_of_padded(node: Node, pads: Sequence[Dim]) -> Value:
    x, attrs = node.inputs[0], _unpadded(node.attrs)
    if node.kind == "MaxPool":
        lowest, _ = value_range(np.empty(0, x.dtype))
        return op.MaxPool(_padded(x, pads, lowest), **attrs)
    attrs["count_include_pad"] = True
    mean = op.AveragePool(_padded(x, pads), **attrs)
    if node.attrs["count_include_pad"]:
        return mean
    ones = op.ConstantOfShape([1, 1, *x.shape[2:]], value=x.dtype.type(1))
    return mean / op.AveragePool(_padded(ones, pads), **attrs)


@adapter("MaxPoolWithIndices", "LpPool")
def plain_pool(node: Node, call: Call, opset: int) -> None:
    """With any but plain windows these are decomposed, into the pools above."""
    attrs = node.attrs
    is_plain = attrs["auto_pad"] == "NOTSET" and not attrs["ceil_mode"]
    require(is_plain and not _has_wide_pads(attrs), "runtimes disagree on these windows")
    require(len(attrs["kernel_shape"]) <= 3, "ONNX Runtime pools at most three axes")
    call.kind = node.kind.removesuffix("WithIndices")
    _drop_neutral(call)


@adapter("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, call: Call, opset: int) -> None:
    x = node.inputs[0]
    require(not x.has_rank or x.rank > 2, "there is no spatial axis")
