"""Plain loops for products, convolutions and pools in dtypes that have no tuned kernel.

Epilogues are fused only in float32, so these nodes have a bias at most.
"""

from __future__ import annotations

import math

import numpy as np

from graphwright.emitters.c.layers import geometry
from graphwright.emitters.c.layers.products import factors
from graphwright.emitters.c.scalars import C_TYPES, literal
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Node


def _instantiate(c: Writer, node: Node, template: str, **fields: object) -> str:
    """Integers are summed unsigned, where overflow wraps around and is not undefined."""
    dtype = node.output.dtype
    total = "double" if dtype.kind == "f" else "uint64_t"
    return c.instantiate(template, type=C_TYPES[dtype], total=total, **fields)


def _is_unfused(node: Node) -> bool:
    return node.inputs[3] is None and node.attrs["activation"] is None


@spelling("c.MatMul", supports=_is_unfused)
def product(c: Writer, node: Node) -> None:
    a, b = factors(c, node)
    layout = [c.dims(sizes) for sizes in (node.output.shape, a.strides, b.strides)]
    operands = c.pointer(a), c.pointer(b), c.dense(node.inputs[2]), c.output(node.output)
    function = _instantiate(c, node, "plain_matmul")
    c.call(function, *operands, node.output.rank, a.shape[-1], *layout)


@spelling("c.Conv", "c.ConvTranspose", supports=_is_unfused)
def convolution(c: Writer, node: Node) -> None:
    c.include("window.c")
    function = _instantiate(c, node, "plain_conv")
    shapes = geometry.filter_address(c, node), f"&(gw_extent){geometry.extent(c, node)}"
    transposed = "false" if node.kind == "c.Conv" else "true"
    c.call(function, *shapes, transposed, *map(c.dense, node.inputs[:3]), c.output(node.output))


@spelling("c.MaxPool")
@spelling("c.AveragePool", supports=lambda node: node.output.dtype.kind == "f")
def pooling(c: Writer, node: Node) -> None:
    c.include("window.c")
    dtype, averages = node.output.dtype, node.kind == "c.AveragePool"
    lowest = -math.inf if dtype.kind == "f" else np.iinfo(dtype).min
    function = _instantiate(c, node, "plain_pool", lowest=literal(lowest, dtype))
    counts_pads = node.attrs["window"].get("count_include_pad")
    c.call(
        function,
        f"&(gw_window){geometry.window(c, node)}",
        f"&(gw_extent){geometry.extent(c, node)}",
        node.output.shape[-1],
        "true" if averages else "false",
        f"(const int64_t[]){geometry.end_pads(c, node)}" if counts_pads else "NULL",
        c.dense(node.inputs[0]),
        c.output(node.output),
    )
