"""Convolutions, pools and resizes as TFLite's channels-last layers, between transposes.

What a builtin's options cannot say, such as most padding, becomes other ops around it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphwright.emitters.tflite import ops as _ops  # noqa: F401
from graphwright.ir import Dim, Node, Value, bind, dims, op
from graphwright.ir.builder import canonical_attrs
from graphwright.ir.ops.axes import flipped, move_axis, transposed
from graphwright.ir.ops.pooling import ceil_mode_pads
from graphwright.ir.ops.resizing import known_scales
from graphwright.ir.ops.windows import overhang_pads, window_pads
from graphwright.ir.registry import lookup
from graphwright.ir.types import FLOAT32, INT64


def lower_layer(node: Node) -> Any:
    rule = LAYERS.get(node.kind)
    return rule(node) if rule and node.inputs[0].dtype == FLOAT32 else None


def _layer(kind: str, operands: Sequence[Any], attrs: Any, builtin: str, **options: Any) -> Value:
    """``operands`` start with a channels-first image. A row of pixels is given a height of 1."""
    x, *others = operands
    last = move_axis(x, 1, -1)
    last = op.Unsqueeze(last, [1]) if x.rank == 3 else last
    attrs = tuple((lookup(kind).attrs | attrs).items())
    settings = {"builtin": builtin, "options": tuple(options.items())}
    y = bind("tflite.Layer", last, *others, kind=kind, attrs=attrs, **settings)
    return move_axis(op.Squeeze(y, [1]) if x.rank == 3 else y, -1, 1)


def _planar(items: Sequence[Any], filler: int = 1) -> tuple[Any, ...]:
    return (filler, *items) if len(items) == 1 else tuple(items)


def _by_axis(template: str, items: Sequence[int]) -> dict[str, int]:
    return {template.format(axis): item for axis, item in zip("WHD", reversed(items))}


def _padded(x: Value, pads: Sequence[Dim], fill: float | None = None) -> Value:
    """Pads channels last, where the transpose that follows cancels with the layer's own."""
    if all(amount == 0 for amount in pads):
        return x
    y = op.Pad(move_axis(x, 1, -1), list(pads), fill, list(range(1, x.rank - 1)))
    return move_axis(y, -1, 1)


def _is_same(x: Value, kernel: Sequence[Dim], attrs: dict[str, Any], pads: Sequence[Dim]) -> bool:
    same = window_pads(x.shape[2:], kernel, attrs | {"auto_pad": "SAME_UPPER"})
    return list(pads) == same and any(amount != 0 for amount in pads)


def _window(attrs: dict[str, Any], is_same: bool) -> dict[str, Any]:
    strides = _planar(attrs["strides"])
    return {
        "strides": strides,
        "dilations": _planar(attrs["dilations"]),
        "pads": (0,) * (2 * len(strides)),
        "auto_pad": "SAME_UPPER" if is_same else "NOTSET",
    }


def _bias(node: Node) -> Value:
    return node.inputs[2] or op.ConstantOfShape([node.output.shape[1]], value=np.float32(0))


def _convolution(node: Node) -> Value | None:
    (x, weight, _), attrs = node.inputs, node.attrs
    kernel, group = weight.shape[2:], attrs["group"]
    if x.rank > 5:
        return None
    if x.rank == 5 and group > 1:
        parts = (
            op.Split(v, [v.shape[axis] // group] * group, axis=axis)
            for v, axis in ((x, 1), (weight, 0), (_bias(node), 0))
        )
        return op.Concat(*(op.Conv(*part, **attrs | {"group": 1}) for part in zip(*parts)), axis=1)
    pads = window_pads(x.shape[2:], kernel, attrs)
    is_same = _is_same(x, kernel, attrs, pads)
    window = _window(attrs, is_same)
    options: dict[str, Any] = {"Padding": "SAME" if is_same else "VALID"}
    options |= _by_axis("Stride{}", window["strides"])
    options |= _by_axis("Dilation{}Factor", window["dilations"])
    builtin = "CONV_3D" if x.rank == 5 else "CONV_2D"
    if group > 1 and weight.shape[1] == 1 and isinstance(weight.shape[0], int):
        builtin, options["DepthMultiplier"] = "DEPTHWISE_CONV_2D", weight.shape[0] // group
    weight = op.Unsqueeze(weight, [2]) if x.rank == 3 else weight
    operands = x if is_same else _padded(x, pads), weight, _bias(node)
    return _layer("Conv", operands, window | {"group": group}, builtin, **options)


def _transposed_convolution(node: Node) -> Value:
    (x, weight, _), attrs = node.inputs, node.attrs
    kernel, strides, count = weight.shape[2:], attrs["strides"], x.rank - 2
    starts = attrs["pads"][:count]
    ends = [end - extra for end, extra in zip(attrs["pads"][count:], attrs["output_padding"])]
    if count > 2 or attrs["group"] > 1 or max(attrs["dilations"]) > 1 or min(*starts, *ends) < 0:
        return _spread_and_convolved(node, [*starts, *ends])
    is_same = all(
        start + end == width - stride and start == (start + end) // 2
        for start, end, width, stride in zip(starts, ends, kernel, strides)
    )
    window = _window(attrs, False) | {"output_padding": (0, 0)}
    del window["auto_pad"]
    if is_same:
        window["pads"] = (*_planar(starts, 0), *_planar(ends, 0))
    operands = x, op.Unsqueeze(weight, [2]) if count == 1 else weight, _bias(node)
    options = _by_axis("Stride{}", window["strides"])
    padding = "SAME" if is_same else "VALID"
    y = _layer("ConvTranspose", operands, window, "TRANSPOSE_CONV", Padding=padding, **options)
    return y if is_same else _padded(y, [-amount for amount in (*starts, *ends)])


def _spread_and_convolved(node: Node, crops: Sequence[int]) -> Value:
    """A transposed convolution as a plain one, on an image with zeros between its pixels."""
    (x, weight, bias), attrs = node.inputs, node.attrs
    (inputs, per_group, *kernel), group = weight.shape, attrs["group"]
    for axis, stride in enumerate(attrs["strides"], 2):
        weight = flipped(weight, axis)
        if stride > 1:
            shape = [*x.shape[:axis], x.shape[axis] * stride, *x.shape[axis + 1 :]]
            x = op.Reshape(
                op.Pad(op.Unsqueeze(x, [axis + 1]), [0, stride - 1], None, [axis + 1]), shape
            )
    reach = [(width - 1) * dilation for width, dilation in zip(kernel, attrs["dilations"])]
    full = reach + [r - stride + 1 for r, stride in zip(reach, attrs["strides"])]
    x = _padded(x, [amount - crop for amount, crop in zip(full, crops)])
    weight = move_axis(op.Reshape(weight, [group, inputs // group, per_group, *kernel]), 1, 2)
    weight = op.Reshape(weight, [group * per_group, inputs // group, *kernel])
    return op.Conv(x, weight, bias, dilations=attrs["dilations"], group=group)


def _pool(node: Node) -> Value:
    x, attrs, is_max = node.inputs[0], node.attrs, node.kind == "MaxPool"
    kernel, sizes = attrs["kernel_shape"], x.shape[2:]
    pads = reach = window_pads(sizes, kernel, attrs)
    if attrs["ceil_mode"] and all(isinstance(size, int) for size in sizes):
        reach = list(
            ceil_mode_pads(sizes, kernel, attrs["strides"], attrs["dilations"], attrs["pads"])
        )
    elif attrs["ceil_mode"]:
        reach = list(overhang_pads(attrs))
    counts_pads = attrs.get("count_include_pad")
    counted = list(map(dims.minimum, pads, reach)) if counts_pads else [0] * len(pads)
    if _has_builtin(node) and all(n == 0 for n in counted) and _is_same(x, kernel, attrs, reach):
        return _pooled(node, x, is_same=True)
    if is_max:
        return _pooled(node, _padded(x, reach, None if x.made_by("Relu") else -math.inf))
    mean = _pooled(node, _padded(x, reach))
    if counted == reach:
        return mean
    inside = [n + before + after for n, before, after in zip(sizes, counted, counted[len(sizes) :])]
    ones = op.ConstantOfShape([1, 1, *inside], value=np.float32(1))
    return mean / _pooled(node, _padded(ones, [a - b for a, b in zip(reach, counted)]))


def _has_builtin(pool: Node) -> bool:
    return pool.output.rank <= 4 and max(pool.attrs["dilations"]) == 1


def _pooled(node: Node, x: Value, is_same: bool = False) -> Value:
    """The pool of ``node`` on ``x``, with SAME padding or none."""
    attrs, is_max = node.attrs, node.kind == "MaxPool"
    if _has_builtin(node) and math.prod(attrs["kernel_shape"]) > 1:
        height, width = kernel = _planar(attrs["kernel_shape"])
        window = _window(attrs, is_same) | {"kernel_shape": kernel}
        options = _by_axis("Stride{}", window["strides"]) | {
            "FilterHeight": height,
            "FilterWidth": width,
        }
        builtin = "MAX_POOL_2D" if is_max else "AVERAGE_POOL_2D"
        return _layer(
            node.kind, [x], window, builtin, Padding="SAME" if is_same else "VALID", **options
        )
    spans = zip(attrs["kernel_shape"], attrs["strides"], attrs["dilations"])
    for axis, (width, stride, dilation) in enumerate(spans, 2):
        length = (node.output.shape[axis] - 1) * stride + 1
        starts = range(0, width * dilation, dilation)
        taps = [op.Slice(x, [start], [start + length], [axis], [stride]) for start in starts]
        x = reduce(op.Max if is_max else op.Add, taps)
    return x if is_max else x / float(math.prod(attrs["kernel_shape"]))


def _resize(node: Node) -> Value | None:
    """Only where TFLite, which knows sizes and no scales, is sure to read the same pixels."""
    (x, roi, scales, _), attrs, y = node.inputs, node.attrs, node.output
    if x.rank != 4 or roi or attrs["antialias"] or attrs["keep_aspect_ratio_policy"] != "stretch":
        return None
    changed = {axis for axis in range(4) if x.shape[axis] != y.shape[axis]}
    order = (0, 1, 2, 3) if changed <= {2, 3} else (0, 3, 1, 2)
    if not changed <= set(order[2:]) or any(map(dims.depends_on_data, y.shape)):
        return None
    for old, new, scale in zip(
        x.shape, y.shape, known_scales(x, scales, attrs["axes"]) if scales else ()
    ):
        numerator, denominator = float(scale or 0).as_integer_ratio()
        if old * numerator != new * denominator:
            return None
    old_sizes, new_sizes = ([v.shape[axis] for axis in order[2:]] for v in (x, y))
    transform = attrs["coordinate_transformation_mode"]
    if transform == "pytorch_half_pixel" and all(
        dims.at_least(new, 2) or dims.at_least(new, old) for old, new in zip(old_sizes, new_sizes)
    ):
        transform = "half_pixel"
    options = {"AlignCorners": False, "HalfPixelCenters": False}
    if attrs["mode"] == "linear" and transform in ("half_pixel", "align_corners", "asymmetric"):
        builtin = "RESIZE_BILINEAR"
        options = dict(zip(options, (transform == "align_corners", transform == "half_pixel")))
    elif attrs["mode"] == "nearest" and (transform, attrs["nearest_mode"]) in _REPEATING:
        builtin = "RESIZE_NEAREST_NEIGHBOR"
        if not all(
            dims.exact_quotient(b, a) in _EXACT_FACTORS for a, b in zip(old_sizes, new_sizes)
        ):
            return None
    else:
        return None
    x = transposed(x, order)
    sizes = bind(
        "Identity",
        np.array(new_sizes, INT64) if all(isinstance(n, int) for n in new_sizes) else new_sizes,
    )
    complete = canonical_attrs(node.op, [], attrs | {"axes": (2, 3)})
    resized = _layer("Resize", [x, None, None, sizes], complete, builtin, **options)
    return transposed(resized, np.argsort(order).tolist())


_REPEATING = {
    ("asymmetric", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}
"""The forms of a nearest resize that repeat each pixel, when the factor is whole."""
_EXACT_FACTORS = (1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64)
"""Those whose reciprocal float32 does not round down, so that TFLite never falls a pixel short."""


def _blocks(node: Node) -> Value | None:
    x, size = node.inputs[0], node.attrs["blocksize"]
    if node.attrs["mode"] != "DCR":
        return None
    builtin = "DEPTH_TO_SPACE" if node.kind == "DepthToSpace" else "SPACE_TO_DEPTH"
    return _layer(node.kind, [x], node.attrs, builtin, BlockSize=size)


def _softmax(node: Node) -> Value | None:
    x, axis = node.inputs[0], node.attrs["axis"]
    if axis == x.rank - 1:
        return None
    return move_axis(op.Softmax(move_axis(x, axis, -1)), -1, axis)


def _product(node: Node) -> Value | None:
    """A constant matrix makes it a fully connected layer. Vectors become matrices."""
    a, b = node.inputs
    if b.rank == 2 and b.data is not None:
        return op.Linear(a, transposed(b, (1, 0)))
    if b.rank == 1:
        return op.Squeeze(a @ op.Unsqueeze(b, [1]), [-1])
    return op.Squeeze(op.Unsqueeze(a, [0]) @ b, [-2]) if a.rank == 1 else None


def lower_quantiser(node: Node) -> Value | None:
    """A quantiser with a single scale as an elementwise op, which transposes can pass."""
    if node.kind not in ("QuantizeLinear", "DequantizeLinear"):
        return None
    x, scale, zero = node.inputs
    codes, real = (node.output, x) if node.kind == "QuantizeLinear" else (x, node.output)
    if (
        real.dtype != FLOAT32
        or scale.dtype != FLOAT32
        or node.attrs.get("precision") not in (None, FLOAT32)
    ):
        return None
    step, offset = scale.scalar, 0 if zero is None else zero.scalar
    if step is None or offset is None or not 0 < step < math.inf or x.data is not None:
        return None
    if codes.dtype not in (np.int8, np.uint8) and (codes.dtype != np.int16 or offset):
        return None
    if codes is x:
        return bind("tflite.Dequantize", x, scale=step, zero_point=offset)
    return bind("tflite.Quantize", x, scale=step, zero_point=offset, to=codes.dtype)


LAYERS: dict[str, Callable[[Node], Any]] = {
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "MaxPool": _pool,
    "AveragePool": _pool,
    "Resize": _resize,
    "DepthToSpace": _blocks,
    "SpaceToDepth": _blocks,
    "Softmax": _softmax,
    "MatMul": _product,
}
