"""Calls of the kernels that work on 8-bit codes between layers: tables and pools."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.c.layers import geometry
from graphwright.emitters.c.layers.arguments import struct
from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.emitters.integer_form.operands import BYTES
from graphwright.ir import dims
from graphwright.ir.graph import Node


@spelling("q.Lookup")
def lookup(c: Writer, node: Node) -> None:
    c.include("lookup.c")
    x, table = node.inputs[0], np.array(node.attrs["table"], node.output.dtype)
    operands = c.weight(table), c.dense(x), c.output(node.output, reuse=[x])
    c.call("gw_lookup", "pool", *operands, dims.product(x.shape))


def _input(c: Writer, node: Node) -> str:
    c.include("byte_pooling.c")
    x, source = node.inputs[0], node.attrs.get("source")
    return struct(
        "gw_byte_tensor",
        codes=c.dense(x),
        is_signed="true" if x.dtype.kind == "i" else None,
        zero_point=source and source.zero_point,
        scale=source and literal(source.scale),
    )


@spelling("c.MaxPool", "c.ByteAveragePool", supports=lambda node: node.inputs[0].dtype in BYTES)
def pooling(c: Writer, node: Node) -> None:
    counts_pads = node.attrs["window"].get("count_include_pad")
    arguments = struct(
        "gw_byte_pooling_args",
        x=_input(c, node),
        y=c.output(node.output),
        channels=c.dim(node.output.shape[-1]),
        window=geometry.window(c, node),
        extent=geometry.extent(c, node),
        average=None if node.kind == "c.MaxPool" else "true",
        count_include_pad="true" if counts_pads else None,
        pad_end=geometry.end_pads(c, node) if counts_pads else None,
    )
    c.call("gw_pool_bytes", "pool", f"&{arguments}")


@spelling("c.ByteSum")
def total(c: Writer, node: Node) -> None:
    shape, start, end = node.inputs[0].shape, node.attrs["start"], node.attrs["end"]
    sizes = [dims.product(part) for part in (shape[:start], shape[start:end], shape[end:])]
    operands = _input(c, node), c.output(node.output)
    c.call("gw_sum_bytes", "pool", *operands, *sizes, sizes[1] if node.attrs["mean"] else 1)
