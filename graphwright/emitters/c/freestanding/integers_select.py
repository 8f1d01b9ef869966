"""Bring the integer form into the ops of the integer kernels, whose images have channels last."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.emitters.c.freestanding.integers_numbers import LARGEST_SCALE
from graphwright.emitters.c.freestanding.spelling import is_fixed
from graphwright.emitters.c.freestanding.writer import count
from graphwright.emitters.c.layers.integers import are_bytes
from graphwright.emitters.c.layers.ops import channels_first, channels_last
from graphwright.emitters.c.layers.select import fits_window
from graphwright.emitters.c.layers.select_integers import fuse_clip
from graphwright.emitters.integer_form.operands import (
    BYTES,
    MOST_TAPS,
    Quantiser,
    codes_of,
    private_producer,
    quantiser_of,
)
from graphwright.ir.builder import bind, canonical_attrs, credited_to, op
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.ops.axes import inverse_perm
from graphwright.ir.ops.positions import as_scalar
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.registry import composite, lookup
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, INT32, Array


@composite("c.CodeAveragePool")
def average_pool(
    x: Value, *, source: Quantiser, target: Quantiser, window: dict[str, Any]
) -> Value:
    y = bind("q.AveragePool", channels_first(x), source=source, target=target, attrs=window)
    return channels_last(y)


@composite("c.CodeSum")
def total(x: Value, *, source: Quantiser, target: Quantiser, mean: bool) -> Value:
    """Over the middle one of three axes, which is left out."""
    kind, axes = "q.ReduceMean" if mean else "q.ReduceSum", constant(np.array([1]))
    return bind(kind, x, axes, source=source, target=target, attrs={"keepdims": False})


@composite("c.CodeSoftmax")
def softmax(x: Value, *, source: Quantiser, target: Quantiser, axis: int) -> Value:
    return target.quantize(op.Softmax(source.dequantize(x), axis=axis))


@composite("c.CodeMatMul")
def product(a: Value, b: Value, *, sources: Sequence[Quantiser], target: Quantiser) -> Value:
    """Both factors have two axes or more."""
    return op.QLinearMatMul(a, *sources[0].operands, b, *sources[1].operands, *target.operands)


def select_integer_kernels(graph: Graph) -> None:
    """Give layers, pools and softmax their kernels. It must run before anything is decomposed."""
    rewrite(graph, _select)


def _select(node: Node) -> Value | None:
    return _RULES[node.kind](node) if node.kind in _RULES and _has_items(node) else None


def _has_items(node: Node) -> bool:
    """Whether every size is a number, and none is 0."""
    return all(is_fixed(value) and all(value.shape) for value in node.operands + node.outputs)


def finish_integer_kernels(graph: Graph) -> None:
    """Fuse clips and give reductions their kernel. It must run after transposes have sunk."""
    rewrite(graph, lambda node: fuse_clip(node) or _one_sided_clip(node) or _reduction(node))


def _one_sided_clip(node: Node) -> Value | None:
    """A bound at the end of the range of bytes needs no comparison."""
    if node.kind != "Clip" or node.output.dtype not in BYTES:
        return None
    (x, low, high), limits = node.inputs, np.iinfo(node.output.dtype)
    if low is None or high is None or low.rank or high.rank:
        return None
    if high.scalar == limits.max:
        return op.Max(x, low)
    return op.Min(x, high) if low.scalar == limits.min else None


def busy_axes(sizes: Sequence[Any], kernel: Sequence[Any], window: dict[str, Any]) -> list[int]:
    """The spatial axes along which a window does anything."""
    pads = window["pads"]
    return [
        axis
        for axis, size in enumerate(sizes)
        if size != 1 or kernel[axis] != 1 or any(pads[axis :: len(sizes)])
    ]


def slides_in_a_plane(sizes: Sequence[Any], kernel: Sequence[Any], window: dict[str, Any]) -> bool:
    """Whether the kernels take this window over these spatial sizes."""
    return fits_window(kernel, window) and len(busy_axes(sizes, kernel, window)) <= 2


def _stored_quantiser(x: Value, scale: Value, zero_point: Value) -> Quantiser | None:
    if x.dtype not in BYTES or zero_point.dtype != x.dtype or scale.dtype != FLOAT32:
        return None
    if scale.scalar is None or zero_point.scalar is None:
        return None
    return Quantiser(scale.scalar, zero_point.scalar, x.dtype)


def _for_each_channel(factor: Value, channels: int) -> Array | None:
    if factor.known is None or factor.shape not in ((), (1,), (channels,)):
        return None
    return np.broadcast_to(factor.known, channels).copy()


def _layer(node: Node) -> Value | None:
    """A QLinear op whose weights and scales are all stored."""
    x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, *rest = node.inputs
    source = _stored_quantiser(x, x_scale, x_zero)
    target = _stored_quantiser(node.output, y_scale, y_zero)
    if source is None or target is None or weight.dtype not in BYTES:
        return None
    is_product, bias = node.kind == "QLinearMatMul", rest[0] if rest else None
    if is_product and (weight.known is None or weight.rank != 2):
        other = _stored_quantiser(weight, weight_scale, weight_zero)
        return other and _product(x, weight, (source, other), target)
    if weight.known is None or not weight.known.size or weight_zero.dtype != weight.dtype:
        return None
    channels = weight.known.shape[-1 if is_product else 0]
    scales, zeros = (_for_each_channel(each, channels) for each in (weight_scale, weight_zero))
    if scales is None or zeros is None or scales.dtype != FLOAT32:
        return None
    if bias is not None and (bias.known is None or bias.dtype != INT32):
        return None
    with np.errstate(all="ignore"):
        ratios = np.float32(source.scale) * scales / np.float32(target.scale)
    if not np.isfinite(ratios).all():
        return None
    zero_points = target.operands[1], source.operands[1], zeros
    numbers = [constant(data, Role.BUFFER) for data in (*zero_points, ratios)]
    low, high = target.limits
    if is_product:
        return bind("c.QLinearMatMul", x, weight, None, *numbers, low=low, high=high)
    window = canonical_attrs(node.op, node.inputs, node.attrs)
    if not slides_in_a_plane(x.shape[2:], weight.shape[2:], window):
        return None
    operands = channels_last(x), weight, bias, *numbers
    return channels_first(bind("c.QLinearConv", *operands, window=window, low=low, high=high))


def _unscaled_layer(node: Node) -> Value | None:
    """Sums of codes with stored weights. A product is a convolution whose rows are its batch."""
    x, weight, x_zero, weight_zero = node.inputs
    is_product = node.kind == "MatMulInteger"
    if not are_bytes(x, x_zero) or not are_bytes(weight, weight_zero) or weight.known is None:
        return None
    if (x_zero and not is_single(x_zero)) or (is_product and weight.rank != 2):
        return None
    filters = weight.known.T[:, :, None] if is_product else weight.known
    zeros = _for_each_channel(weight_zero or constant(np.zeros((), weight.dtype)), len(filters))
    if zeros is None:
        return None
    image = op.Reshape(x, [-1, x.shape[-1], 1]) if is_product else x
    stored = constant(filters, Role.BUFFER, weight.name)
    window = canonical_attrs(lookup("ConvInteger"), [image, stored, None, None], node.attrs)
    if not slides_in_a_plane(image.shape[2:], filters.shape[2:], window):
        return None
    zero_points = x_zero and as_scalar(x_zero), constant(zeros, Role.BUFFER)
    operands = channels_last(image), stored, None, None, *zero_points, None
    y = bind("c.ConvInteger", *operands, window=window)
    return op.Reshape(y, list(node.output.shape)) if is_product else channels_first(y)


def _product(a: Value, b: Value, sources: Sequence[Quantiser], target: Quantiser) -> Value | None:
    if min(a.rank, b.rank) < 2 or not math.isfinite(product_scale(sources, target)):
        return None
    return bind("c.CodeMatMul", a, b, sources=tuple(sources), target=target)


def product_scale(sources: Sequence[Quantiser], target: Quantiser) -> float:
    """What takes a product of codes to steps of the result, as QLinearMatMul works it out."""
    first, second, third = (np.float32(each.scale) for each in (*sources, target))
    with np.errstate(all="ignore"):
        return float(first * second / third)


def _between_quantisers(node: Node) -> Value | None:
    """A softmax, or a product of two activations, with the quantisers around it."""
    target = quantiser_of(node)
    inner = target and private_producer(node.inputs[0], node)
    if target is None or inner is None or inner.kind not in ("Softmax", "MatMul"):
        return None
    found = list(filter(None, map(codes_of, inner.inputs)))
    if len(found) < len(inner.inputs):
        return None
    codes, sources = zip(*found)
    with credited_to(inner.origin):
        if inner.kind == "MatMul":
            is_short = codes[0].rank and codes[0].shape[-1] <= (2**31 - 1) // 255**2
            return _product(codes[0], codes[1], sources, target) if is_short else None
        axis = inner.attrs["axis"] % codes[0].rank
        if codes[0].shape[axis] > MOST_TAPS or not _is_divisible(1 / target.scale):
            return None
        return bind("c.CodeSoftmax", codes[0], source=sources[0], target=target, axis=axis)


def _is_divisible(scale: float) -> bool:
    """A multiplier whose product is divided afterwards must not be clipped."""
    return scale <= LARGEST_SCALE


def _is_averageable(node: Node, taps: int) -> bool:
    ratio = node.attrs["source"].scale / node.attrs["target"].scale
    return 0 < taps <= MOST_TAPS and _is_divisible(ratio)


def _average_pool(node: Node) -> Value | None:
    x, quantisers = node.inputs[0], {name: node.attrs[name] for name in ("source", "target")}
    window = canonical_attrs(lookup("AveragePool"), [x], node.attrs["attrs"])
    kernel = window["kernel_shape"]
    if not slides_in_a_plane(x.shape[2:], kernel, window):
        return None
    if not _is_averageable(node, math.prod(kernel)):
        return None
    return channels_first(bind("c.CodeAveragePool", channels_last(x), window=window, **quantisers))


def _global_pool(node: Node) -> Value | None:
    x = channels_last(node.inputs[0])
    y = _sum(node, x, range(1, x.rank - 1))
    return y and op.Reshape(y, list(node.output.shape))


def is_code_reduction(node: Node) -> bool:
    """Whether ``finish_integer_kernels`` will take this node, which must stay whole until then."""
    if node.kind not in ("q.ReduceSum", "q.ReduceMean") or not _has_items(node):
        return False
    axes = reduced_axes(*node.inputs) or []
    return bool(axes) and _is_averageable(node, count(node.inputs[0].shape[i] for i in axes))


def _reduction(node: Node) -> Value | None:
    """A sum or a mean. It reads its operand from before any transpose."""
    if not is_code_reduction(node):
        return None
    x, axes = node.inputs[0], reduced_axes(*node.inputs) or []
    order = list(range(x.rank))
    if turn := x.made_by("Transpose"):
        x, order = turn.inputs[0], list(inverse_perm(turn.attrs["perm"]))
    places = sorted(map(order.index, axes))
    if places != list(range(places[0], places[-1] + 1)):
        perm = [place for place in range(x.rank) if place not in places] + places
        x, order = op.Transpose(x, perm=perm), [order[place] for place in perm]
        places = list(range(x.rank - len(places), x.rank))
    y = _sum(node, x, places)
    assert y is not None
    kept = [axis for axis in order if axis not in axes]
    sizes = [node.inputs[0].shape[axis] for axis in kept]
    longer = [axis for axis, size in zip(kept, sizes) if size != 1]
    if longer != sorted(longer):
        y = op.Transpose(op.Reshape(y, sizes), perm=np.argsort(kept).tolist())
    return op.Reshape(y, list(node.output.shape))


def _sum(node: Node, x: Value, run: Sequence[int]) -> Value | None:
    if not run:
        return None
    parts = x.shape[: run[0]], x.shape[run[0] : run[-1] + 1], x.shape[run[-1] + 1 :]
    sizes = list(map(count, parts))
    if not _is_averageable(node, sizes[1]):
        return None
    quantisers = {name: node.attrs[name] for name in ("source", "target")}
    return bind("c.CodeSum", op.Reshape(x, sizes), mean=node.kind != "q.ReduceSum", **quantisers)


_RULES: dict[str, Callable[[Node], Value | None]] = {
    "QLinearConv": _layer,
    "QLinearMatMul": _layer,
    "ConvInteger": _unscaled_layer,
    "MatMulInteger": _unscaled_layer,
    "QuantizeLinear": _between_quantisers,
    "q.AveragePool": _average_pool,
    "q.GlobalAveragePool": _global_pool,
}
