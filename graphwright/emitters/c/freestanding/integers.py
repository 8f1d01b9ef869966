"""Calls of the kernels on 8-bit codes, which use no floating point."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from graphwright.emitters.c.freestanding import integers_numbers as numbers
from graphwright.emitters.c.freestanding.indexing import part
from graphwright.emitters.c.freestanding.integers_select import (
    busy_axes,
    product_scale,
)
from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.writer import Writer, braces, count, sizes
from graphwright.emitters.c.layers.ops import window_size
from graphwright.emitters.c.views import merge_axes
from graphwright.emitters.integer_form.operands import Quantiser
from graphwright.emitters.integer_form.ops import ARITHMETIC
from graphwright.ir.graph import Node
from graphwright.ir.ops.windows import window_pads
from graphwright.ir.types import INT32, Array, DType

_FREE_SCRATCH = 3072
"""A convolution may take this much scratch, or a fifth of its input and result if that is more."""


class _Slide(NamedTuple):
    """A gw_slide. The default is an axis of one item."""

    size: int = 1
    results: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0


class _Image(NamedTuple):
    """A gw_image."""

    batch: int
    channels: int
    down: _Slide = _Slide()
    across: _Slide = _Slide()

    def __str__(self) -> str:
        return braces([self.batch, self.channels, braces(self.down), braces(self.across)])


def _image(node: Node) -> tuple[_Image, list[int]]:
    """The geometry of a convolution or a pool, and the pads at the end of its two axes."""
    window, x, y = node.attrs["window"], sizes(node.inputs[0].shape), sizes(node.output.shape)
    kernel = sizes(window_size(node, window))
    pads = sizes(window_pads(x[1:-1], kernel, {"auto_pad": "NOTSET"} | window))
    slides = list(
        map(_Slide, x[1:-1], y[1:-1], kernel, window["strides"], window["dilations"], pads)
    )
    axes = busy_axes(x[1:-1], kernel, {"pads": pads})
    idle = 2 - len(axes)
    image = _Image(x[0], x[-1], *[_Slide()] * idle, *(slides[axis] for axis in axes))
    return image, [0] * idle + [pads[len(kernel) + axis] for axis in axes]


def _source(zero_point: int, dtype: DType) -> str:
    return braces(["0x80", zero_point - 128] if dtype == np.uint8 else [0, zero_point])


def _reading(source: Quantiser) -> str:
    return _source(source.zero_point, source.dtype)


def _writing(target: Quantiser) -> str:
    return braces([target.zero_point, *target.limits])


def _scale(number: float) -> int:
    return int(numbers.fixed_point(number))


class _Layer(NamedTuple):
    """``filters`` has a row of int8 for each, with the channels of each tap together."""

    image: _Image
    groups: int
    filters: Array
    zeros: Array

    @classmethod
    def of(cls, node: Node) -> _Layer:
        x, weight, _, _, _, weight_zero, _ = node.inputs
        if node.attrs.get("window"):
            image, groups = _image(node)[0], node.attrs["window"]["group"]
            filters = np.moveaxis(weight.known, 1, -1).reshape(len(weight.known), -1)
        else:
            image, groups, filters = _Image(count(x.shape[:-1]), x.shape[-1]), 1, weight.known.T
        return cls(image, groups, numbers.signed(filters), numbers.signed(weight_zero.known))

    def descriptor(self, c: Writer, weights: str, **others: str) -> str:
        return c.descriptor(
            "gw_layer",
            image=self.image,
            groups=self.groups,
            filters=len(self.filters) // self.groups,
            weights=weights,
            weight_zeros=c.weight(self.zeros, f"{c.subject}_zeros") if self.zeros.any() else None,
            **others,
        )


@spelling("c.QLinearConv", "c.QLinearMatMul")
def emit_layer(c: Writer, node: Node) -> None:
    """Each kernel gets the weights in the order in which it reads them."""
    x, weight, bias, y_zero, x_zero, _, scale = node.inputs
    layer = _Layer.of(node)
    scratch = 16 * math.ceil(layer.filters.shape[1] / 4)
    most = max(_FREE_SCRATCH, (count(x.shape) + count(node.output.shape)) // 5)
    if layer.groups == layer.image.channels != 1:
        kernel, weights = "depthwise", layer.filters.T
    elif count(node.output.shape[:-1]) == 1 or scratch > most:
        kernel, weights = "direct", layer.filters
    else:
        kernel, weights = "conv", numbers.paired_filters(layer.filters, layer.groups)
    biases = np.zeros((), INT32) if bias is None else bias.known
    channels = np.stack(np.broadcast_arrays(biases, numbers.fixed_point(scale.known)), axis=-1)
    c.include(f"int8/{kernel}.c")
    constants = layer.descriptor(
        c,
        c.weight(weights, weight.name),
        channels=c.weight(channels, f"{c.subject}_channels"),
        source=_source(x_zero.scalar, x.dtype),
        target=braces([y_zero.scalar, node.attrs["low"], node.attrs["high"]]),
    )
    operands = [c.dense(x), c.output(node.output)]
    if kernel == "conv":
        columns = c.scratch(np.dtype(np.int16), [scratch // 2], f"{c.subject}_columns")
        operands.append(c.pointer(columns))
    c.call(f"gw_{kernel}_codes", constants, *operands)


@spelling("c.ConvInteger", supports=lambda node: node.output.dtype == INT32)
def emit_sums(c: Writer, node: Node) -> None:
    x, weight, _, _, x_zero, _, _ = node.inputs
    layer = _Layer.of(node)
    c.include("int8/sums.c")
    weights = c.weight(layer.filters, weight.name)
    constants = layer.descriptor(c, weights, source=_source(0, x.dtype))
    zero_point = 0 if x_zero is None else c.item(x_zero)
    c.call("gw_sums_of_codes", constants, zero_point, c.dense(x), c.output(node.output))


@spelling("c.CodeMatMul", strided=True)
def emit_product(c: Writer, node: Node) -> None:
    sources, target = node.attrs["sources"], node.attrs["target"]
    *batch, rows, columns = node.output.shape
    a, b = (c.dense_view(c.view(x)).broadcast([*batch, *x.shape[-2:]]) for x in node.inputs)
    c.include("int8/matmul.c")
    product = c.descriptor(
        "gw_code_product",
        rows=rows,
        depth=a.shape[-1],
        columns=columns,
        a=_reading(sources[0]),
        b=_reading(sources[1]),
        scale=_scale(product_scale(sources, target)),
        target=_writing(target),
    )
    views = a, b, c.allocate(node.output)
    with c.offsets(*(part(view, 0, -2) for view in views)) as terms:
        c.call("gw_matmul_codes", product, *map(c.pointer, views, terms))


def _has_modest_scales(node: Node) -> bool:
    largest = max(source.scale for source in node.attrs["sources"]) / node.attrs["target"].scale
    return node.kind == "q.Mul" or largest <= numbers.LARGEST_SCALE


@spelling(*ARITHMETIC, supports=_has_modest_scales, strided=True)
def emit_arithmetic(c: Writer, node: Node) -> None:
    """The kernel takes the last axis, and loops around its call take any others."""
    (first, second), target = node.attrs["sources"], node.attrs["target"]
    if node.kind == "q.Mul":
        kernel, ctype = "multiply", "gw_code_factors"
        scales = {"scale": _scale(first.scale * second.scale / target.scale)}
    else:
        kernel, ctype = "add", "gw_code_sum"
        left, right = (float(np.float32(x.scale / target.scale)) for x in (first, second))
        fixed = numbers.sum_scales(left, right if node.kind == "q.Add" else -right)
        scales = dict(zip(("a_scale", "b_scale", "unit"), fixed))
    c.include(f"int8/{kernel}.c")
    constants = c.descriptor(
        ctype, a=_reading(first), b=_reading(second), **scales, target=_writing(target)
    )
    operands = [c.view(x).broadcast(node.output.shape) for x in node.inputs]
    a, b, y = views = merge_axes([*operands, c.allocate(node.output, reuse=node.inputs)])
    rows = [part(view, 0, -1) for view in views]

    def call(*terms: list[str]) -> None:
        sides = c.pointer(a, terms[0]), a.strides[-1], c.pointer(b, terms[1]), b.strides[-1]
        c.call(f"gw_{kernel}_codes", constants, *sides, c.pointer(y, terms[2]), y.shape[-1])

    if len(y.shape) == 1:
        call([], [], [])
        return
    with c.offsets(*rows) as terms:
        call(*terms)


@spelling("q.Lookup")
def emit_lookup(c: Writer, node: Node) -> None:
    x, y = node.inputs[0], node.output
    table = c.weight(np.array(node.attrs["table"], y.dtype).view(np.uint8), f"{c.subject}_table")
    c.include("int8/lookup.c")
    c.call("gw_look_up_codes", table, c.dense(x), c.output(y, reuse=[x]), count(y.shape))


@spelling("c.CodeAveragePool")
def emit_average_pool(c: Writer, node: Node) -> None:
    image, ends = _image(node)
    counted = [image.down, image.across]
    if node.attrs["window"]["count_include_pad"]:
        counted = [
            axis._replace(size=axis.before + axis.size + end, before=0)
            for axis, end in zip(counted, ends)
        ]
    _average(c, node, image, counted=braces(map(braces, counted)))


@spelling("c.CodeSum")
def emit_sum(c: Writer, node: Node) -> None:
    outer, length, inner = sizes(node.inputs[0].shape)
    image = _Image(outer, inner, across=_Slide(size=length, taps=length))
    _average(c, node, image, divisor=length if node.attrs["mean"] else 1)


def _average(c: Writer, node: Node, image: _Image, **divisor: object) -> None:
    source, target = node.attrs["source"], node.attrs["target"]
    c.include("int8/average.c")
    average = c.descriptor(
        "gw_code_average",
        image=image,
        **divisor,
        source=_reading(source),
        scale=_scale(source.scale / target.scale),
        target=_writing(target),
    )
    c.call("gw_average_codes", average, c.dense(node.inputs[0]), c.output(node.output))


@spelling("c.CodeSoftmax")
def emit_softmax(c: Writer, node: Node) -> None:
    x, source, target = node.inputs[0], node.attrs["source"], node.attrs["target"]
    axis = node.attrs["axis"]
    powers = numbers.softmax_powers(source)
    c.include("int8/softmax.c")
    softmax = c.descriptor(
        "gw_code_softmax",
        outer=count(x.shape[:axis]),
        length=x.shape[axis],
        inner=count(x.shape[axis + 1 :]),
        count=len(powers),
        powers=c.weight(powers, f"{c.subject}_powers"),
        source=_reading(source),
        scale=_scale(1 / target.scale),
        target=_writing(target),
    )
    c.call("gw_softmax_codes", softmax, c.dense(x), c.output(node.output, reuse=[x]))
