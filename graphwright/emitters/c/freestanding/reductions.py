"""Ops that work along lines of a tensor: reductions, searches, running totals and TopK."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graphwright.emitters.c.formulas import cast_formula
from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.writer import Writer, count, scaled
from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.views import View, dense_strides
from graphwright.ir.graph import Node
from graphwright.ir.ops.reductions import reduced_axes, value_range
from graphwright.ir.types import FLOAT32, FLOAT64

_LONGEST_PLAIN_SUM = 1024
"""A longer sum of floats is added up in parts, since rounding grows with the running total."""


def _without(view: View, axes: Sequence[int]) -> View:
    return view.transposed([axis for axis in range(len(view.shape)) if axis not in axes])


def _has_known_axes(node: Node) -> bool:
    return reduced_axes(*node.inputs) is not None


@spelling(
    *("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"),
    supports=_has_known_axes,
    strided=True,
)
def emit_reduce(c: Writer, node: Node) -> None:
    x, axes, dtype = c.view(node.inputs[0]), reduced_axes(*node.inputs) or [], node.output.dtype
    kept, line = _without(x, axes), x.transposed(axes)
    y = replace(c.allocate(node.output), shape=kept.shape, strides=dense_strides(kept.shape))
    is_float, length = dtype.kind == "f", count(line.shape)
    lowest, highest = (literal(end, dtype) for end in value_range(np.empty(0, dtype)))
    wide = x.ctype if is_float else "uint64_t"
    ctype, identity, combine = {
        "ReduceSum": (wide, "0", "total + x"),
        "ReduceMean": (wide if is_float else "double", "0", "total + x"),
        "ReduceProd": (wide, "1", "total * x"),
        "ReduceMax": (x.ctype, lowest, "GW_LARGER(total, x)"),
        "ReduceMin": (x.ctype, highest, "GW_SMALLER(total, x)"),
    }[node.kind]
    in_parts = dtype == FLOAT32 and combine == "total + x" and length > _LONGEST_PLAIN_SUM
    with c.offsets(y, kept) as (write, start):
        c.line(f"{ctype} total = {identity};")
        if in_parts:
            c.line("double parts = 0;\nint added = 0;")
        with c.offsets(line) as (read,):
            c.line(f"const {x.ctype} x = {c.at(x, start + read)};\ntotal = {combine};")
            if in_parts:
                c.line("if (++added % 256 == 0) parts += total, total = 0;")
        result = "(float)(parts + total)" if in_parts else "total"
        if node.kind == "ReduceMean":
            result = f"({result} / ({ctype}){length})"
            result = result if is_float else cast_formula(FLOAT64, dtype).format(result)
        c.line(f"{c.at(y, write)} = {result};")


@spelling("ArgMax", "ArgMin", strided=True)
def emit_search(c: Writer, node: Node) -> None:
    x, axis = c.view(node.inputs[0]), node.attrs["axis"]
    kept = _without(x, [axis])
    y = replace(c.allocate(node.output), shape=kept.shape, strides=dense_strides(kept.shape))
    is_last = node.attrs["select_last_index"]
    better = f"x {'>' if node.kind == 'ArgMax' else '<'}{'=' * bool(is_last)} best"
    if x.dtype.kind == "f":
        better += " || x != x" if is_last else " || (x != x && best == best)"
    with c.offsets(y, kept) as (write, start):
        c.line(f"{x.ctype} best = {c.at(x, start)};\nint found = 0;")
        with c.loop(x.shape[axis]) as i:
            c.line(f"const {x.ctype} x = {c.at(x, start + scaled(i, x.strides[axis]))};")
            c.line(f"if ({better}) best = x, found = {i};")
        c.line(f"{c.at(y, write)} = found;")


@spelling("CumSum", "CumProd", supports=lambda n: n.inputs[1].known is not None, strided=True)
def emit_accumulate(c: Writer, node: Node) -> None:
    source, is_product = node.inputs[0], node.kind == "CumProd"
    axis = node.inputs[1].scalar % source.rank
    x, y, length = c.view(source), c.allocate(node.output, reuse=[source]), source.shape[axis]
    if node.attrs["reverse"]:
        x, y = (view.sliced(axis, length - 1, length, -1) for view in (x, y))
    with c.offsets(_without(y, [axis]), _without(x, [axis])) as (write, read):
        c.line(f"{x.ctype if x.dtype.kind == 'f' else 'uint64_t'} total = {int(is_product)};")
        with c.loop(length) as i:
            c.line(f"const {x.ctype} x = {c.at(x, read + scaled(i, x.strides[axis]))};")
            lines = [
                f"total {'*' if is_product else '+'}= x;",
                f"{c.at(y, write + scaled(i, y.strides[axis]))} = total;",
            ]
            c.line("\n".join(lines[::-1] if node.attrs["exclusive"] else lines))


@spelling("TopK", supports=lambda node: node.inputs[1].known is not None, strided=True)
def emit_top_k(c: Writer, node: Node) -> None:
    x, axis = c.view(node.inputs[0]), node.attrs["axis"]
    values, indices = map(c.allocate, node.outputs)
    order = "largest" if node.attrs["largest"] else "smallest"
    before = "a > b || (a != a && b == b)" if order == "largest" else "a < b || (b != b && a == a)"
    name = f"gw_{order}_{x.dtype.name}"
    c.include("top_k.c", name=name, item=x.ctype, before=before)
    with c.offsets(_without(x, [axis]), _without(values, [axis])) as (read, write):
        line = c.pointer(x, read), x.shape[axis], x.strides[axis]
        results = c.pointer(values, write), c.pointer(indices, write)
        c.call(name, *line, *results, values.shape[axis], values.strides[axis])


@spelling("Range", supports=lambda node: all(x.known is not None for x in node.inputs))
def emit_range(c: Writer, node: Node) -> None:
    start, _, delta = map(c.item, node.inputs)
    y = c.allocate(node.output)
    with c.loop(y.count) as i:
        c.line(f"{c.at(y, [i])} = {start} + ({y.ctype}){i} * {delta};")
