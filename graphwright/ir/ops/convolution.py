"""Convolution and its transpose, channels first, with any number of spatial axes.

The kernel's size is that of the weight, so there is no ``kernel_shape``.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir import dims, guards
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops import windows
from graphwright.ir.ops.rules import ShapeOf, fresh_shape
from graphwright.ir.ops.windows import same_pads, sliding_windows
from graphwright.ir.registry import primitive
from graphwright.ir.types import Array, Ints, Shape


def _check_channels(grouped: Dim, outputs: Dim, bias: Value | None, group: int) -> None:
    guards.no_less(group, 1, "the number of groups")
    guards.same(grouped % group, 0, f"the remainder of the weight's first axis in {group} groups")
    if bias is not None:
        guards.same(bias.rank, 1, "the rank of the bias")
        guards.same(bias.shape[0], outputs, "the size of the bias")


def conv_shape(x: Value, weight: Value, bias: Value | None = None, **attrs: Any) -> Shape:
    outputs, per_group, *kernel = weight.shape
    batch, channels, *sizes = windows.input_shape(x, len(kernel))
    _check_channels(outputs, outputs, bias, attrs["group"])
    if x.has_rank:
        guards.same(channels, per_group * attrs["group"], "the number of input channels")
    return (batch, outputs, *windows.window_counts(sizes, kernel, attrs))


def normalize_conv(x: Value, weight: Value, *_: Any, **attrs: Any) -> dict[str, Any]:
    if weight.has_rank:
        return windows.normalize_window(x, weight.shape[2:], attrs)
    return windows.normalize_window(x, fresh_shape(len(attrs["strides"]) or x.rank - 2), attrs)


def conv_cost(node: Node, shape: ShapeOf) -> Dim:
    image = node.inputs[0] if node.kind == "ConvTranspose" else node.output
    weight = node.inputs[node.op.operands.index("weight")]
    return dims.product(shape(image)) * dims.product(shape(weight)[1:])


def _all_but_batch(node: Node, index: int) -> range:
    return range(0 if index else 1, node.inputs[index].rank)


_LAYER = {"alike": (0, 1, 2), "weights": (1, 2), "cost": conv_cost, "axes": _all_but_batch}


@primitive("Conv", shape=conv_shape, normalize=normalize_conv, **_LAYER)
def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Array:
    kernel, count = weight.shape[2:], x.ndim - 2
    if auto_pad != "NOTSET":
        pads = same_pads(x.shape[2:], kernel, strides, dilations, auto_pad)
    view = sliding_windows(x, kernel, strides, dilations, pads, 0)
    sizes = view.shape[2 : 2 + count]
    view = view.transpose(0, 1, *range(2 + count, view.ndim), *range(2, 2 + count))
    matrix = weight.reshape(group, len(weight) // group, math.prod(weight.shape[1:]))
    y = np.empty((len(x), len(weight), *sizes), x.dtype)
    for index, patches in enumerate(view):
        columns = patches.reshape(group, matrix.shape[2], math.prod(sizes))
        y[index] = (matrix @ columns).reshape(y.shape[1:])
    return y if bias is None else y + bias.reshape(-1, *[1] * count)


def _transposed_shape(x: Value, weight: Value, bias: Value | None, **attrs: Any) -> Shape:
    inputs, per_group, *kernel = weight.shape
    batch, channels, *sizes = windows.input_shape(x, len(kernel))
    outputs = per_group * attrs["group"]
    _check_channels(inputs, outputs, bias, attrs["group"])
    if not x.has_rank:
        return (batch, outputs, *sizes)
    guards.same(channels, inputs, "the number of input channels")
    grown = [
        (size - 1) * attrs["strides"][axis]
        + (width - 1) * attrs["dilations"][axis]
        + 1
        + attrs["output_padding"][axis]
        - sum(attrs["pads"][axis :: len(sizes)])
        for axis, (size, width) in enumerate(zip(sizes, kernel))
    ]
    guards.no_less(dims.product(sizes), 1, "the number of input positions")
    return (batch, outputs, *(guards.no_less(size, 0, "an output size") for size in grown))


def _normalize_transposed(_: Value, weight: Value, *__: Any, **attrs: Any) -> dict[str, Any]:
    count = weight.rank - 2
    extra = attrs["output_padding"] or (0,) * count
    guards.same(len(extra), count, "the length of output_padding")
    return windows.complete_window(count, attrs) | {"output_padding": extra}


@primitive("ConvTranspose", shape=_transposed_shape, normalize=_normalize_transposed, **_LAYER)
def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    output_padding: Ints = (),
    group: int = 1,
) -> Array:
    """``pads`` are always explicit. They crop the output, and negative ones grow it."""
    (batch, _, *sizes), (inputs, per_group, *kernel) = x.shape, weight.shape
    count = len(sizes)
    reach = [(size - 1) * stride + 1 for size, stride in zip(sizes, strides)]
    full = [r + (k - 1) * d + p for r, k, d, p in zip(reach, kernel, dilations, output_padding)]
    y: Any = np.zeros((batch, group * per_group, *full), x.dtype)
    columns = x.reshape(batch, group, inputs // group, math.prod(sizes))
    for tap in np.ndindex(*kernel):
        matrix = weight[(..., *tap)].reshape(group, -1, per_group).swapaxes(1, 2)
        place = (slice(t * d, t * d + r, s) for t, d, r, s in zip(tap, dilations, reach, strides))
        y[(..., *place)] += (matrix @ columns).reshape(*y.shape[:2], *sizes)
    ends = list(zip(pads[:count], pads[count:]))
    y = np.pad(y, [(0, 0), (0, 0), *((max(-b, 0), max(-a, 0)) for b, a in ends)])
    y = y[(..., *(slice(max(b, 0), n - max(a, 0)) for n, (b, a) in zip(y.shape[2:], ends)))]
    return y if bias is None else y + bias.reshape(-1, *[1] * count)
