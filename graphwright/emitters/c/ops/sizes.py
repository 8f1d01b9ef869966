"""Ops that read sizes or count."""

from __future__ import annotations

from graphwright.emitters.c.scalars import C_TYPES
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Node


@spelling("Dims", "Shape", supports=lambda node: node.output.dims is not None, halves=True)
def emit_dims(c: Writer, node: Node) -> None:
    """Nothing: most readers want the sizes themselves, and ``c.view`` stores them for the rest."""


@spelling("Range")
def emit_range(c: Writer, node: Node) -> None:
    y = node.output
    start, limit, delta = map(c.item, node.inputs)
    item = C_TYPES[y.dtype]
    c.line(f"const {item} start = {start}, delta = {delta};")
    if not c.knows(y.shape[0]):
        c.line(f"const double count = ceil(((double){limit} - (double)start) / (double)delta);")
        c.require("delta != 0 && count < (double)GW_HUGE", "the range has no end")
        exact = f"-gw_floor_div((int64_t)((uint64_t)start - (uint64_t){limit}), delta)"
        count = "(int64_t)count" if y.dtype.kind == "f" else f"gw_max({exact}, 0)"
        c.define(y.shape[0], f"count < 0 ? 0 : {count}")
    count, target = c.dim(y.shape[0]), c.output(y)
    step = item if y.dtype.kind == "f" else "uint64_t"
    c.line(f"for (int64_t i = 0; i < {count}; i++) {target}[i] = start + ({step})i * delta;")
