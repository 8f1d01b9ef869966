"""Calls of the float kernels: products, convolutions, pools, softmax and the norms."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.emitters.c.freestanding.indexing import part
from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.weights import laid_out, matrix, packed_matrix
from graphwright.emitters.c.freestanding.writer import Writer, braces, count, scaled, sizes
from graphwright.emitters.c.layers.arguments import is_float32
from graphwright.emitters.c.layers.ops import window_size
from graphwright.emitters.c.scalars import C_TYPES, literal
from graphwright.ir.graph import Node
from graphwright.ir.ops.windows import window_pads
from graphwright.ir.types import FLOAT32, FLOAT64


def _start_sums(c: Writer, node: Node) -> str:
    """The result's pointer, once it holds the bias and the residual. The kernels add to it."""
    x, weight, bias, residual = node.inputs
    terms = [c.view(v).broadcast(node.output.shape) for v in (residual, bias) if v is not None]
    y = c.allocate(node.output, reuse=[] if residual in (x, weight, bias) else [residual])
    if not terms:
        c.call("memset", c.pointer(y), 0, count(y.shape) * FLOAT32.itemsize)
    elif len(terms) > 1 or terms[0].base != y.base:
        with c.items(y, *terms) as (target, *items):
            c.line(f"{target} = {' + '.join(items)};")
    return c.pointer(y)


def _is_of_one_vector(node: Node) -> bool:
    x, weight = node.inputs[:2]
    is_stored = weight.data is not None and weight.rank == 2 and weight.data.size > 0
    return is_float32(node) and is_stored and count(x.shape[:-1]) == 1


@spelling("c.MatMul", supports=_is_of_one_vector)
def emit_dense(c: Writer, node: Node) -> None:
    """A small network is mostly these, so they have a kernel with little to set up."""
    if c.half:
        emit_product(c, node)
        return
    x, weight, bias, residual = node.inputs
    w = laid_out(c, weight, [0, 1] if node.attrs["transposed"] else [1, 0])
    if bias is not None and residual is None:
        start, y = c.dense(bias), c.output(node.output)
    else:
        start = y = _start_sums(c, node)
    c.include("dense.c")
    c.call("gw_dense", y, start, c.dense(x), c.pointer(w), *w.shape)


@spelling("c.MatMul", supports=is_float32, strided=True)
def emit_product(c: Writer, node: Node) -> None:
    left, right = node.inputs[:2]
    *batch, rows, columns = node.output.shape
    a, depth = c.view(left), left.shape[-1]
    if depth != 1 and a.strides[-1] != 1:
        a = c.copied(a)
    order = list(range(right.rank))
    order[-2:] = order[-2:] if node.attrs["transposed"] else order[:-3:-1]
    _start_sums(c, node)
    y = c.view(node.output)
    if not depth:
        return
    if right.rank == 2 and (weights := packed_matrix(c, right, order)) is not None:
        a = a.reshaped([count([*batch, rows]), depth]) or a
        y = y.reshaped([*a.shape[:-1], columns]) or y
        with c.offsets(part(y, 0, -2), part(a, 0, -2)) as (write, read):
            sides = c.pointer(y, write), columns, c.pointer(a, read), a.strides[-2]
            c.call("gw_add_weighted", *sides, a.shape[-2], weights, 0, columns, 0, depth)
        return
    b = laid_out(c, right, order)
    if depth != 1 and b.strides[-1] != 1:
        b = c.copied(b)
    a, b = a.broadcast([*batch, rows, depth]), b.broadcast([*batch, columns, depth])
    if right.rank == 2 and (tall := a.reshaped([count([*batch, rows]), depth])) is not None:
        a, b = tall, part(b, -2)
        y = replace(y, shape=(tall.shape[0], columns), strides=(columns, 1))
    c.include("dots.c")
    with c.offsets(*(part(view, 0, -2) for view in (y, a, b))) as (write, read, weigh):
        sides = c.pointer(y, write), columns, c.pointer(a, read), a.strides[-2]
        factor = c.pointer(b, weigh), b.strides[-2]
        c.call("gw_add_dots", *sides, a.shape[-2], *factor, columns, depth)


@spelling(
    "MatMul", supports=lambda n: not is_float32(n) and n.output.dtype.kind in "iuf", strided=True
)
def emit_plain_product(c: Writer, node: Node) -> None:
    """Integers are summed unsigned, where overflow wraps around and is not undefined."""
    a, b = map(c.view, node.inputs)
    if len(a.shape) == 1:
        a = a.broadcast([1, *a.shape])
    if len(b.shape) == 1:
        b = b.broadcast([1, *b.shape]).transposed([1, 0])
    shape = (
        *np.broadcast_shapes(sizes(a.shape[:-2]), sizes(b.shape[:-2])),
        a.shape[-2],
        b.shape[-1],
    )
    y = c.allocate(node.output).reshaped(shape)
    assert y is not None
    row, column = a.sliced(len(a.shape) - 1, 0, 1), b.sliced(len(b.shape) - 2, 0, 1)
    total = "double" if y.dtype.kind == "f" else f"uint{max(32, 8 * y.dtype.itemsize)}_t"
    with c.offsets(y, row.broadcast(shape), column.broadcast(shape)) as (write, left, right):
        c.line(f"{total} total = 0;")
        with c.loop(a.shape[-1]) as k:
            factors = (
                c.at(a, left + scaled(k, a.strides[-1])),
                c.at(b, right + scaled(k, b.strides[-2])),
            )
            c.line(f"total += ({total}){factors[0]} * ({total}){factors[1]};")
        c.line(f"{c.at(y, write)} = total;")


def window(c: Writer, node: Node, **others: object) -> str:
    """The gw_window of a convolution or a pool on channels-last images.

    It always has three axes. Those along which nothing happens are moved to the front, since the
    kernels are quickest along the last.
    """
    attrs = node.attrs["window"]
    x, y = sizes(node.inputs[0].shape), sizes(node.output.shape)
    kernel = sizes(window_size(node, attrs))
    pads = sizes(window_pads(x[1:-1], kernel, {"auto_pad": "NOTSET"} | attrs))
    facts: Any = (
        x[1:-1],
        y[1:-1],
        kernel,
        attrs["strides"],
        attrs["dilations"],
        pads,
        pads[len(kernel) :],
    )
    idle = (1, 1, 1, 1, 1, 0, 0)
    axes = [axis for axis in zip(*facts) if axis[:3] + axis[5:] != (1, 1, 1, 0, 0)]
    batch = x[0]
    if all(axis == (axis[0], axis[0], *idle[2:]) for axis in axes):
        pixels = count(x[:-1])
        batch, axes = 1, [(pixels, pixels, *idle[2:])]
    c.include("window.c")
    listed = braces(map(braces, [idle] * (3 - len(axes)) + axes))
    channels = {"in_channels": x[-1], "out_channels": y[-1], "groups": attrs.get("group", 1)}
    return c.descriptor("gw_window", batch=batch, **channels, axes=listed, **others)


@spelling("c.Conv", supports=is_float32)
def emit_convolution(c: Writer, node: Node) -> None:
    x, weight = node.inputs[:2]
    taps = list(range(2, weight.rank))
    if weight.shape[1] == 1 and x.shape[-1] == node.output.shape[-1] != 1:
        name, weights = "depthwise", c.pointer(c.dense_view(laid_out(c, weight, [*taps, 1, 0])))
    else:
        name, weights = "conv", matrix(c, weight, [0, *taps, 1])
    _convolve(c, node, name, weights)


@spelling("c.Conv", supports=lambda node: node.output.dtype == FLOAT64)
def emit_plain_convolution(c: Writer, node: Node) -> None:
    """Epilogues are fused only in float32, so the node has a bias at most."""
    c.include("plain_conv.c")
    c.call("gw_plain_conv", window(c, node), *map(c.dense, node.inputs[:3]), c.output(node.output))


@spelling("c.ConvTranspose", supports=is_float32)
def emit_transposed_convolution(c: Writer, node: Node) -> None:
    weight = node.inputs[1]
    _convolve(c, node, "conv_transpose", matrix(c, weight, [*range(1, weight.rank), 0]))


def _convolve(c: Writer, node: Node, kernel: str, weights: str) -> None:
    """The gw_matrix of computed weights is on the stack, and a block keeps those from adding up."""
    c.include(f"{kernel}.c")
    arguments = window(c, node), c.dense(node.inputs[0]), weights, _start_sums(c, node)
    with c.block() if weights.startswith("&(") else nullcontext():
        c.call(f"gw_{kernel}", *arguments)


@spelling("c.MaxPool")
def emit_max_pool(c: Writer, node: Node) -> None:
    dtype, geometry = node.output.dtype, window(c, node)
    lowest = literal(-math.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype)
    c.include("max_pool.c", name=dtype.name, item=C_TYPES[dtype], lowest=lowest)
    c.call(f"gw_max_pool_{dtype.name}", geometry, c.dense(node.inputs[0]), c.output(node.output))


@spelling("c.AveragePool", supports=is_float32)
def emit_average_pool(c: Writer, node: Node) -> None:
    c.include("average_pool.c")
    counts_pads = int(bool(node.attrs["window"].get("count_include_pad")))
    x = c.dense(node.inputs[0])
    c.call("gw_average_pool", window(c, node), counts_pads, x, c.output(node.output))


@spelling("c.Softmax", "c.LayerNormalization", "c.RMSNormalization", supports=is_float32)
def emit_rowwise(c: Writer, node: Node) -> None:
    x, *affine = node.inputs
    operands = [c.dense(value) for value in node.inputs]
    y = c.output(node.output, reuse=[] if x in affine else [x])
    rows = y, count(x.shape[:-1]), x.shape[-1]
    if node.kind == "c.Softmax":
        c.include("softmax.c")
        c.call("gw_softmax", *operands, *rows)
        return
    c.include("norm.c")
    centres = int(node.kind == "c.LayerNormalization")
    c.call("gw_norm", *[*operands, "NULL"][:3], *rows, literal(node.attrs["epsilon"]), centres)
