"""The layers that read only the one before them."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.frontends.darknet.call import Call
from graphwright.frontends.darknet.cfg import Section
from graphwright.ir import Dim, Role, Value, dims, op
from graphwright.ir.guards import no_less
from graphwright.ir.types import Array

EPSILON = 1e-6
"""OpenCV's. The original adds it after the square root, and AlexeyAB's line has 1e-5."""

_CONVOLUTION_VARIANTS = (
    *("antialiasing", "binary", "xnor", "bin_output", "coordconv"),
    *("sway", "rotate", "stretch", "stretch_sway"),
)


def convolutional(call: Call) -> Value:
    section, x = call.section, call.image
    section.refuse(*_CONVOLUTION_VARIANTS)
    section.refuse("share_index", unless="")
    filters, groups = section.integer("filters", 1), section.integer("groups", 1)
    size = section.window("size", 1)
    dilation = section.window("dilation", 1) if size > 1 else 1
    padding = size // 2 if section.flag("pad") else section.window("padding", 0, least=0)
    if dilation > 1 and 2 * padding != size - 1:  # Darknet sizes the result without the dilation.
        raise UnsupportedError("dilation is supported only with an odd size and pad=1")
    channels = divided(x.shape[1], groups, "its input's channels", "groups")
    divided(filters, groups, "its filters", "groups")
    bias = call.weights.take(filters)
    has_norm = section.flag("batch_normalize") | section.flag("cbn")
    statistics = call.weights.take(3, filters) if has_norm else None
    weight = _matrix(call, filters, channels * size * size, section.flag("flipped"))
    with call.module("conv", "Conv2d", is_whole=_is_bare(section, has_norm)):
        y = op.Conv(
            x,
            call.stored("weight", weight.reshape(filters, channels, size, size)),
            None if has_norm else call.stored("bias", bias),
            strides=_strides(section),
            dilations=(dilation,) * 2,
            pads=(padding * dilation,) * 4,
            group=groups,
        )
    y = call.named(y, "conv")
    return call.activated(y if statistics is None else _norm(call, y, bias, statistics), "logistic")


def connected(call: Call) -> Value:
    x = call.input if call.input.rank == 2 else op.Flatten(call.input)
    if not isinstance(inputs := x.shape[1], int):
        raise InputError("its weights are for one height and width, so --shape cannot free those")
    outputs = call.section.integer("output", 1)
    bias = call.weights.take(outputs)
    weight = _matrix(call, outputs, inputs, call.weights.is_transposed)
    has_norm = call.section.flag("batch_normalize")
    with call.module("linear", "Linear", is_whole=_is_bare(call.section, has_norm)):
        operands = call.stored("weight", weight), None if has_norm else call.stored("bias", bias)
        y = op.Linear(x, *operands)
    if has_norm:
        y = _norm(call, y, bias, call.weights.take(3, outputs))
    return call.activated(y, "logistic")


def batchnorm(call: Call) -> Value:
    channels = call.as_declared(call.input.shape[1])
    return _norm(call, call.input, call.weights.take(channels), call.weights.take(3, channels))


def _is_bare(section: Section, has_norm: bool) -> bool:
    return not has_norm and section.options.get("activation") == "linear"


def _matrix(call: Call, rows: int, columns: int, is_transposed: bool) -> Array:
    if is_transposed:
        return np.ascontiguousarray(call.weights.take(columns, rows).T)
    return call.weights.take(rows, columns)


def _norm(call: Call, x: Value, bias: Array, statistics: Array) -> Value:
    scale, mean, variance = statistics
    class_name = "BatchNorm2d" if x.rank == 4 else "BatchNorm1d"
    with call.module("bn", class_name, is_whole=call.section.kind == "batchnorm"):
        y = op.BatchNormalization(
            x,
            call.stored("weight", scale),
            call.stored("bias", bias),
            call.stored("running_mean", mean, Role.BUFFER),
            call.stored("running_var", variance, Role.BUFFER),
            epsilon=EPSILON,
        )
    return call.named(y, "bn")


def divided(size: Dim, count: int, subject: str, option: str) -> Any:
    if isinstance(size, int) and size % count:
        raise ModelError(f"{subject}, {size}, cannot be divided by {option}, {count}")
    return size // count


def _strides(section: Section) -> tuple[int, int]:
    stride = section.window("stride", 1)
    return section.window("stride_y", stride), section.window("stride_x", stride)


def _pooling(call: Call) -> dict[str, Any]:
    """``padding`` is that of both sides together, and the odd pixel comes last."""
    section = call.section
    size = section.window("size", section.window("stride", 1))
    padding = section.integer("padding", size - 1, 0, 2 * (size - 1))
    before, after, strides = padding // 2, padding - padding // 2, _strides(section)
    sizes = call.image.shape[2:]
    is_reached = any(
        not isinstance(n, int) or (n + padding - size) % stride < after
        for n, stride in zip(sizes, strides)
    )
    after = after if is_reached or before else 0  # Most pools are then written without padding.
    pads = (before, before, after, after)
    return {"kernel_shape": (size, size), "strides": strides, "pads": pads}


def maxpool(call: Call) -> Value:
    call.section.refuse("maxpool_depth", "antialiasing", "maxpool_zero_nonmax")
    return op.MaxPool(call.image, **_pooling(call))


def local_avgpool(call: Call) -> Value:
    return op.AveragePool(call.image, **_pooling(call))


def avgpool(call: Call) -> Value:
    return op.GlobalAveragePool(call.image)


def upsample(call: Call) -> Value:
    stride, scale = call.section.window("stride", 2), call.section.number("scale", 1.0)
    y = op.Resize(
        call.image,
        None,
        np.array([1, 1, stride, stride], np.float32),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    return y if scale == 1 else y * scale


def reorg3d(call: Call) -> Value:
    call.section.refuse("reverse")
    return op.SpaceToDepth(call.image, blocksize=call.section.window("stride", 1))


def reorg(call: Call) -> Value:
    """YOLOv2's space-to-depth, which reads its input's memory as if it had the wrong shape."""
    call.section.refuse("reverse", "flatten", "extra")
    x, stride = call.image, call.section.window("stride", 1)
    batch, channels, height, width = x.shape
    fewer = divided(channels, stride**2, "its input's channels", "the stride's square")
    smaller = [divided(size, stride, "its input's size", "the stride") for size in (height, width)]
    y = op.Reshape(x, [batch, fewer, height * stride, width * stride])
    y = op.SpaceToDepth(y, blocksize=stride)
    return op.Reshape(y, [batch, channels * stride**2, *smaller])


def crop(call: Call) -> Value:
    """The middle of the image, moved from [0, 1] to [-1, 1]."""
    x, section = call.image, call.section
    sizes = section.integer("crop_height", 1), section.integer("crop_width", 1)
    starts = [(no_less(n, m, "its input's size") - m) // 2 for n, m in zip(x.shape[2:], sizes)]
    y = op.Slice(x, starts, [start + size for start, size in zip(starts, sizes)], [2, 3])
    if y.shape[2:] != sizes:  # This refuses a smaller image when it comes.
        y = op.Reshape(y, [*x.shape[:2], *sizes])
    return y if section.flag("noadjust") else y * 2 - 1


def dropout(call: Call) -> Value:
    if not 0 <= (probability := call.section.number("probability", 0.2)) <= 1:
        raise ModelError(f"probability is {probability}, and must be from 0 to 1")
    return op.Dropout(call.input, ratio=probability)


def softmax(call: Call) -> Value:
    """It is over all of a sample's items, or over each of ``groups`` runs of them."""
    x, section = call.input, call.section
    section.refuse("spatial", "tree")
    groups, temperature = section.integer("groups", 1), section.number("temperature", 1.0)
    if temperature <= 0:
        raise ModelError(f"temperature is {temperature}, and must be above 0")
    x = x if temperature == 1 else x / temperature
    items = dims.product(x.shape[1:])
    if groups == 1 and items == x.shape[1]:
        return op.Softmax(x, axis=1)
    rows = op.Reshape(x, [x.shape[0], groups, divided(items, groups, "its inputs", "groups")])
    return op.Reshape(op.Softmax(rows, axis=-1), list(x.shape))


def activation(call: Call) -> Value:
    return call.activated(call.input)


def logistic(call: Call) -> Value:
    return op.Sigmoid(call.input)


def identity(call: Call) -> Value:
    return call.input
