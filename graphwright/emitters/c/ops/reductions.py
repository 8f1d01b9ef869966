"""Ops that work along lines of a tensor: reductions, searches, running totals and TopK."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphwright.emitters.c.formulas import cast_formula
from graphwright.emitters.c.ops.rules import apply_rule, length, variables
from graphwright.emitters.c.scalars import C_TYPES, literal
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir.dims import Dim, ceildiv, product
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.reductions import reduced_axes, value_range
from graphwright.ir.types import FLOAT64

_LINE_BLOCK = 64
"""The neighbouring lines that a reduction takes at once, as GW_LINE_BLOCK in ``lines.c``."""


class Lines(NamedTuple):
    """Dense items of shape [outer, length, inner]."""

    x: str
    outer: Dim
    length: Dim
    inner: Dim


def _lines(c: Writer, x: Value, first: int, last: int) -> Lines:
    """The lines along the axes from ``first`` to ``last``."""
    parts = x.shape[:first], x.shape[first : last + 1], x.shape[last + 1 :]
    return Lines(c.dense(x), *map(product, parts))


def _run(c: Writer, task: str, lines: Lines, y: str, *, block: int = 1, more: str = "0, 0") -> None:
    """Share out the lines, ``block`` neighbours at a time."""
    c.include("lines.c")
    size, inner = c.dim(lines.length), c.dim(lines.inner)
    job = f"&(gw_lines){{{lines.x}, {y}, {size}, {inner}, {more}}}"
    cycles = f"({size} + 8.0) * gw_min({inner}, {block})"
    c.call("gw_parallel", "pool", lines.outer * ceildiv(lines.inner, block), cycles, task, job)


def _reduced_lines(c: Writer, node: Node) -> Lines:
    x, axes = node.inputs
    gone = reduced_axes(x, axes)
    if gone and all(a in gone or x.shape[a] == 1 for a in range(gone[0], gone[-1])):
        return _lines(c, x, gone[0], gone[-1])
    view = c.view(x)
    if gone is None:
        c.line("gw_layout moved;\nint64_t length;")
        keep = str(int(node.attrs["keepdims"]))
        arguments = [c.integers(axes), length(c, axes), keep, "&moved", "&length"]
        apply_rule(c, "gw_reduce_plan", view, node.output, arguments, "the axes are not valid")
        shape, strides = (variables(c, f"moved.{name}", x.rank) for name in ("shape", "strides"))
        view, size = replace(view, shape=shape, strides=strides), c.variable("length")
    else:
        view = view.transposed([axis for axis in range(x.rank) if axis not in gone] + gone)
        size = product(x.shape[axis] for axis in gone)
    return Lines(c.pointer(c.dense_view(view)), product(node.output.shape), size, 1)


@spelling("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin")
def emit_reduce(c: Writer, node: Node) -> None:
    dtype = node.output.dtype
    item, wide = C_TYPES[dtype], "double" if dtype.kind == "f" else "uint64_t"
    lowest, highest = (literal(x, dtype) for x in value_range(np.empty(0, dtype)))
    total, identity, combine = {
        "ReduceSum": (wide, "0", "a + b"),
        "ReduceMean": ("double", "0", "a + b"),
        "ReduceProd": (wide, "1", "a * b"),
        "ReduceMax": (item, lowest, "GW_LARGER(a, b)"),
        "ReduceMin": (item, highest, "GW_SMALLER(a, b)"),
    }[node.kind]
    finish = "totals[i]"
    if node.kind == "ReduceMean":
        finish = cast_formula(FLOAT64, dtype).format("(totals[i] / (double)length)")
    fields = {"total": total, "identity": identity, "combine": combine, "finish": f"({finish})"}
    task = c.instantiate("reduce", kind=node.kind, item=item, **fields)
    lines = _reduced_lines(c, node)
    _run(c, task, lines, c.output(node.output), block=_LINE_BLOCK)


@spelling("ArgMax", "ArgMin")
def emit_search(c: Writer, node: Node) -> None:
    x, axis = node.inputs[0], node.attrs["axis"]
    relation = ">" if node.kind == "ArgMax" else "<"
    if node.attrs["select_last_index"]:
        better = f"next {relation}= best || next != next"
    else:
        better = f"next {relation} best || (next != next && best == best)"
    task = c.instantiate("search", kind=node.kind, item=C_TYPES[x.dtype], better=better)
    _run(c, task, _lines(c, x, axis, axis), c.output(node.output))


@spelling("CumSum", "CumProd")
def emit_accumulate(c: Writer, node: Node) -> None:
    x, axis = node.inputs
    task = c.instantiate(
        "accumulate",
        kind=node.kind,
        item=C_TYPES[x.dtype],
        total=C_TYPES[x.dtype] if x.dtype.kind == "f" else "uint64_t",
        identity=int(node.kind == "CumProd"),
        combine="a * b" if node.kind == "CumProd" else "a + b",
        position="length - 1 - i" if node.attrs["reverse"] else "i",
        result="a" if node.attrs["exclusive"] else "sum",
    )
    given = c.item(axis)
    c.line(f"const int64_t axis = gw_position({given}, {x.rank}), *shape = {c.dims(x.shape)};")
    c.require("axis >= 0", "the axis {} is out of range", given)
    inner = f"gw_product(shape + axis + 1, {x.rank} - axis - 1)"
    lines = Lines(c.dense(x), *map(c.variable, ("gw_product(shape, axis)", "shape[axis]", inner)))
    _run(c, task, lines, c.output(node.output, reuse=[x]))


@spelling("TopK")
def emit_top_k(c: Writer, node: Node) -> None:
    (x, k), (values, indices), axis = node.inputs, node.outputs, node.attrs["axis"]
    c.define(values.shape[axis], c.item(k), "k")
    count, size = c.dim(values.shape[axis]), c.dim(x.shape[axis])
    c.require(f"{count} >= 0 && {count} <= {size}", "cannot take {} of {} items", count, size)
    before = "a > b || a != a" if node.attrs["largest"] else "a < b || b != b"
    task = c.instantiate("top_k", item=C_TYPES[x.dtype], before=before)
    lines = _lines(c, x, axis, axis)
    _run(c, task, lines, c.output(values), more=f"{c.output(indices)}, {count}")
