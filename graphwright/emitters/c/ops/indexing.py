"""Gathering, scattering and finding items."""

from __future__ import annotations

from graphwright.emitters.c.formulas import basic_formula
from graphwright.emitters.c.scalars import C_TYPES
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.views import View
from graphwright.emitters.c.writer import Writer
from graphwright.ir.dims import Dim, product
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import INT64, Shape


def _offsets(c: Writer, function: str, indices: Value, count: Dim, *arguments: str) -> str:
    """Check ``indices`` with a function of ``index.c``, and return the offsets that it finds."""
    c.include("index.c")
    offsets = c.pointer(c.scratch(INT64, [count]))
    listed = ", ".join([offsets, c.integers(indices), *arguments])
    c.line(f"const int64_t *wrong = {function}({listed});")
    c.require("!wrong", "the index {} is out of range", "*wrong")
    return offsets


def tuple_offsets(c: Writer, indices: Value, count: Dim, shape: Shape, batches: Dim = 1) -> str:
    arguments = c.dim(count), c.dims(shape), str(len(shape)), c.dim(batches)
    return _offsets(c, "gw_tuple_offsets", indices, count, *arguments)


def _element_offsets(c: Writer, indices: Value, x: View, axis: int) -> str:
    arguments = c.dims(indices.shape), c.describe(x), str(axis)
    return _offsets(c, "gw_element_offsets", indices, product(indices.shape), *arguments)


@spelling("Gather", halves=True)
def emit_gather(c: Writer, node: Node) -> None:
    x, indices = node.inputs
    axis, count = node.attrs["axis"], product(indices.shape)
    size = x.shape[axis]
    if count == 1 and x.producer is not None:
        index = f"(int64_t){c.item(indices)}"
        position = c.variable(f"gw_position({index}, {c.dim(size)})")
        c.require(f"{c.dim(position)} >= 0", "the index {} is out of range", index)
        view = c.view(x).sliced(axis, position, 1).reshaped(node.output.shape)
        if view is not None:
            c.alias(node.output, view)
            return
    offsets = tuple_offsets(c, indices, count, (size,))
    rows, chunk = product(x.shape[:axis]), product(x.shape[axis + 1 :]) * x.dtype.itemsize
    table = c.dense(x) if x.known is None else c.weight(x.known, bytewise=True)
    c.call("gw_take", "pool", table, c.output(node.output), offsets, count, rows, size, chunk)


@spelling("GatherElements", halves=True)
def emit_gather_elements(c: Writer, node: Node) -> None:
    x = c.view(node.inputs[0])
    offsets = _element_offsets(c, node.inputs[1], x, node.attrs["axis"])
    y = c.allocate(node.output)
    c.call("gw_take", "pool", c.pointer(x), c.pointer(y), offsets, y.count, 1, 0, x.dtype.itemsize)


@spelling("GatherND", halves=True)
def emit_gather_nd(c: Writer, node: Node) -> None:
    x, indices = node.inputs
    first, count = node.attrs["batch_dims"], product(indices.shape[:-1])
    last = first + indices.shape[-1]
    offsets = tuple_offsets(c, indices, count, x.shape[first:last], product(x.shape[:first]))
    chunk = product(x.shape[last:]) * x.dtype.itemsize
    c.call("gw_take", "pool", c.dense(x), c.output(node.output), offsets, count, 1, 0, chunk)


@spelling("ScatterElements", "ScatterND")
def emit_scatter(c: Writer, node: Node) -> None:
    x, indices, updates = node.inputs
    source = c.view(x)
    y = c.allocate(node.output, reuse=[] if x in (indices, updates) else [x])
    with c.block(f"if ({c.pointer(y)} != {c.pointer(source)})"):
        c.copy(source, y)
    chunk: Dim = 1
    if node.kind == "ScatterND":
        count, depth = product(indices.shape[:-1]), indices.shape[-1]
        offsets = tuple_offsets(c, indices, count, x.shape[:depth])
        chunk = product(x.shape[depth:])
    else:
        count = product(indices.shape)
        offsets = _element_offsets(c, indices, y, node.attrs["axis"])
    formula = basic_formula(node.attrs["reduction"].title(), x.dtype) or "{1}"
    c.include("scalar.c")
    function = c.instantiate("scatter", item=y.ctype, combine=formula.format("*a", "b"))
    c.call(function, c.pointer(y), c.dense(updates), offsets, count, chunk)


@spelling("NonZero")
def emit_nonzero(c: Writer, node: Node) -> None:
    x, y = node.inputs[0], node.output
    function = c.instantiate("nonzero", item=C_TYPES[x.dtype])
    data = f"{c.dense(x)}, {c.dims(x.shape or (1,))}, {max(x.rank, 1)}"
    c.define(y.shape[1], f"{function}({data}, NULL, 0)")
    c.call(function, data, c.output(y), y.shape[1])
