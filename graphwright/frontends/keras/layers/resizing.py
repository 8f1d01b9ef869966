"""Layers that resize images, or crop them to a size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphwright.frontends.common.tf_ops.images import resize_nearest
from graphwright.frontends.keras.layers.releases import IMAGE_LAYERS_REWRITTEN
from graphwright.frontends.keras.layers.support import (
    as_list,
    channels_first,
    in_ranks,
    keras_layout,
    layer,
)
from graphwright.frontends.keras.registry import Call
from graphwright.ir import Dim, Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.control import branch
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, is_integer

_MODES: dict[str, dict[str, Any]] = {
    "bilinear": {"mode": "linear"},
    "bicubic": {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": True},
}


def _lanczos(radius: int, distance: Value) -> Value:
    angle = op.Max(distance, 1e-4) * math.pi
    return op.Where(distance > radius, 0, op.Sin(angle) * op.Sin(angle / radius) / (angle * angle))


def _mitchell(x: Value) -> Value:
    near, far = (x * (7 / 6) - 2) * x * x + 8 / 9, ((x * (-7 / 18) + 2) * x - 10 / 3) * x + 16 / 9
    return op.Where(x < 1, near, op.Where(x < 2, far, 0))


_KERNELS: dict[str, Callable[[Value], Value]] = {
    "lanczos3": partial(_lanczos, 3),
    "lanczos5": partial(_lanczos, 5),
    "gaussian": lambda x: op.Where(x < 1.5, op.Exp(x * x * -2), 0),
    "mitchellcubic": _mitchell,
}
"""The interpolations that Resize lacks: a pixel's weight by its distance, up to a factor."""


def _weights(name: str, old: Dim, new: Dim, antialias: bool) -> Value:
    """The matrix (old, new) that resizes one axis."""
    ratio = cast(as_value(old), FLOAT32) / cast(as_value(new), FLOAT32)
    sources = op.Unsqueeze(cast(op.Range(0, old, 1), FLOAT32), [1])
    targets = cast(op.Range(0, new, 1), FLOAT32)
    if name == "area":
        ends, starts = op.Min((targets + 1) * ratio, sources + 1), op.Max(targets * ratio, sources)
        weights = op.Relu(ends - starts)
    else:
        distance = op.Abs((targets + 0.5) * ratio - 0.5 - sources)
        weights = _KERNELS[name](distance / op.Max(ratio, 1) if antialias else distance)
    return weights / op.ReduceSum(weights, [0])


def _nearest(call: Call, x: Value, size: Sequence[Dim]) -> Value:
    """The pixel that holds each new pixel's centre. Keras 2 finds it with TensorFlow's rounding."""
    if call.version == 2:
        y = resize_nearest(move_axis(x, 1, -1), as_value(list(size)), half_pixel_centers=True)
        return move_axis(y, -1, 1)
    for axis, new in enumerate(size, 2):
        x = op.Gather(x, (op.Range(0, new, 1) * 2 + 1) * x.shape[axis] / (2 * new), axis=axis)
    return x


def _resized(
    call: Call, x: Value, size: Sequence[Dim], name: str = "bilinear", antialias: bool = False
) -> Value:
    """Of channels-first images."""
    if name == "nearest":
        return _nearest(call, x, size)
    x = cast(x, call.dtype)
    if name in _MODES:
        settings = _MODES[name] | (
            {"antialias": True, "exclude_outside": True} if antialias else {}
        )
        return op.Resize(x, None, None, [*x.shape[:2], *size], **settings)
    if name not in (*_KERNELS, "area"):
        call.refuse(f"the interpolation {name!r}")
    rows, columns = (
        cast(_weights(name, old, new, antialias), x.dtype) for old, new in zip(x.shape[2:], size)
    )
    return op.Transpose(rows, perm=[1, 0]) @ (x @ columns)


def _middle(x: Value, size: Sequence[Dim]) -> Value:
    starts = [(old - new) // 2 for old, new in zip(x.shape[2:], size)]
    return op.Slice(x, starts, [start + new for start, new in zip(starts, size)], [2, 3])


def _in_proportion(x: Value, size: Sequence[int]) -> list[Dim]:
    """The height that gives ``x``'s width the proportions of ``size``, and the other way round."""
    return [x.shape[3] * size[0] // size[1], x.shape[2] * size[1] // size[0]]


def _cropped_to_ratio(x: Value, size: Sequence[int]) -> Value:
    pairs = zip(x.shape[2:], _in_proportion(x, size))
    return _middle(x, [dims.maximum(dims.minimum(old, new), 1) for old, new in pairs])


def _padded_to_ratio(x: Value, size: Sequence[int], fill: float) -> Value:
    pairs = zip(x.shape[2:], _in_proportion(x, size))
    margins = [dims.maximum(new - old, 0) // 2 for old, new in pairs]
    return op.Pad(x, [0, 0, *margins] * 2, np.array(fill, x.dtype))


def _images(call: Call) -> Value:
    if call.args and not isinstance(call.args[0], Value):
        call.refuse("a dict of images and their labels")
    if call.input.rank != 4:
        call.refuse("an image with no batch axis")
    return channels_first(call)


def resize(call: Call, size: Sequence[int], keeps_integers: bool) -> Value:
    """What the layer Resizing and ``keras.ops.image.resize`` both do."""
    config, x = call.config, _images(call)
    if config.get("crop_to_aspect_ratio"):
        x = _cropped_to_ratio(x, size)
    elif config.get("pad_to_aspect_ratio"):
        if config.get("fill_mode", "constant") != "constant":
            call.refuse(f"the fill_mode {config['fill_mode']!r}")
        x = _padded_to_ratio(cast(x, call.dtype), size, config.get("fill_value", 0))
    name, dtype = config.get("interpolation", "bilinear"), call.input.dtype
    y = _resized(call, x, size, name, bool(config.get("antialias")))
    if not is_integer(dtype) or not (keeps_integers or (name == "nearest" and call.version == 3)):
        return keras_layout(call, cast(y, call.dtype))
    if y.dtype != dtype:
        y = op.Clip(op.Round(y), float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    return keras_layout(call, cast(y, dtype))


@layer(
    "Resizing",
    reads="height width interpolation data_format antialias crop_to_aspect_ratio "
    "pad_to_aspect_ratio fill_mode fill_value",
)
def resizing(call: Call) -> Value:
    size = [call.config["height"], call.config["width"]]
    return resize(call, size, call.release >= IMAGE_LAYERS_REWRITTEN)


def crop_and_resize(call: Call, corner_only: bool = False) -> Value:
    """The largest middle part that has the proportions of the layer's size, at that size.

    With ``corner_only``, a larger part is cut to that size, not scaled down.
    """
    size, x = [call.config["height"], call.config["width"]], cast(_images(call), call.dtype)
    part = _cropped_to_ratio(x, size)
    if corner_only:
        starts = [(old - new) // 2 for old, new in zip(x.shape[2:], part.shape[2:])]
        part = op.Slice(x, starts, [start + new for start, new in zip(starts, size)], [2, 3])
    return keras_layout(call, _resized(call, part, size))


@layer("CenterCrop", reads="height width data_format")
def center_crop(call: Call) -> Value:
    """An image that is too small is enlarged."""
    size, x = [call.config["height"], call.config["width"]], cast(_images(call), call.dtype)
    spare = dims.minimum(x.shape[2] - size[0], x.shape[3] - size[1])

    def cropped() -> list[Value]:
        return [keras_layout(call, op.Reshape(_middle(x, size), [*x.shape[:2], *size]))]

    if isinstance(spare, int):
        return cropped()[0] if spare >= 0 else crop_and_resize(call)
    return branch(as_value(spare) >= 0, cropped, lambda: [crop_and_resize(call)])[0]


@layer(*in_ranks("UpSampling{}"), reads="size interpolation data_format")
def up_sampling(call: Call) -> Value:
    x, factors = channels_first(call), as_list(call.config["size"], call.input.rank - 2)
    if any(factor % 1 for factor in factors):
        call.refuse(f"the size {factors}")
    name = call.config.get("interpolation", "nearest")
    repeat = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if settings := repeat if name == "nearest" else _MODES.get(name):
        y = op.Resize(x, None, [1.0, 1.0, *map(float, factors)], **settings)
    else:
        y = _resized(call, x, [old * int(n) for old, n in zip(x.shape[2:], factors)], name)
    return keras_layout(call, y)
