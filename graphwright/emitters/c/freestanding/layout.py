"""Ops that only move items. Most make a view of their operand."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from graphwright.emitters.c.freestanding.spelling import spelling, takes_strides
from graphwright.emitters.c.freestanding.writer import Writer, count, scaled, sizes
from graphwright.emitters.c.views import View, dense_strides, merge_axes
from graphwright.ir.graph import Node
from graphwright.ir.ops.slicing import ENDLESS, pad_amounts, slice_spans
from graphwright.ir.types import INT32


def _has_known_settings(node: Node) -> bool:
    return all(value.known is not None for value in node.operands[1:])


@spelling(
    "Reshape", "Squeeze", "Unsqueeze", supports=_has_known_settings, halves=True, strided=True
)
def emit_reshape(c: Writer, node: Node) -> None:
    x, y = c.view(node.inputs[0]), node.output
    view = x.reshaped(y.shape) or c.copied(x, y.name).reshaped(y.shape)
    assert view is not None
    c.alias(y, view)


@spelling("Transpose", halves=True, strided=True)
def emit_transpose(c: Writer, node: Node) -> None:
    x, y = node.inputs[0], node.output
    view = c.view(x).transposed(node.attrs["perm"])
    (merged,) = merge_axes([view])
    *batch, columns, rows = (1, *sizes(merged.shape))
    is_of_matrices = len(merged.shape) in (2, 3) and merged.strides[-2:] == (1, columns)
    if is_of_matrices and not takes_strides(y) and c.is_spare(x, y):
        if node in c.transposes_in_place:
            c.include("transpose.c", name=y.dtype.name, item=view.ctype)
            moved = c.pointer(c.scratch(np.dtype(np.uint8), [-(-rows * columns // 8)], "moved"))
            items = c.output(y, reuse=[x])
            c.call(f"gw_transpose_{y.dtype.name}", items, count(batch), rows, columns, moved)
            return
        c.copied_transposes[node] = c.step
    c.alias(y, view)


@spelling("Expand", supports=_has_known_settings, halves=True, strided=True)
def emit_expand(c: Writer, node: Node) -> None:
    c.alias(node.output, c.view(node.inputs[0]).broadcast(node.output.shape))


@spelling("Slice", supports=_has_known_settings, halves=True, strided=True)
def emit_slice(c: Writer, node: Node) -> None:
    x, y, spans = c.view(node.inputs[0]), node.output, slice_spans(*node.inputs)
    assert spans is not None
    for axis, span in spans.items():
        assert span is not None
        step = span.step if y.shape[axis] != 1 and abs(span.step) < ENDLESS else 1
        x = x.sliced(axis, span.start, y.shape[axis], step)
    if x.slot and 4 * count(y.shape) * y.dtype.itemsize < c.buffers[c.numbers[x.slot]].size:
        x = c.copied(x, y.name)  # A small part must not keep the whole alive.
    c.alias(y, x)


@spelling("Concat", halves=True, strided=True)
def emit_concat(c: Writer, node: Node) -> None:
    y, axis, start = c.allocate(node.output), node.attrs["axis"], 0
    for x in node.inputs:
        if count(x.shape):
            c.copy(c.view(x), y.sliced(axis, start, x.shape[axis]))
        start += x.shape[axis]


@spelling("Tile", supports=_has_known_settings, halves=True, strided=True)
def emit_tile(c: Writer, node: Node) -> None:
    x = c.view(node.inputs[0])
    shape = tuple(size for pair in zip(node.inputs[1].ints, x.shape) for size in pair)
    strides = tuple(step for stride in x.strides for step in (0, stride))
    y = replace(c.allocate(node.output), shape=shape, strides=dense_strides(shape))
    c.copy(replace(x, shape=shape, strides=strides), y)


def _has_known_pads(node: Node) -> bool:
    x, pads, _, axes = node.inputs
    has_border = node.attrs["mode"] == "constant" or count(x.shape) or not count(node.output.shape)
    return bool(has_border) and all(v is None or v.known is not None for v in (pads, axes))


@spelling("Pad", supports=_has_known_pads, halves=True, strided=True)
def emit_pad(c: Writer, node: Node) -> None:
    source, pads, value, axes = node.inputs
    amounts = [sizes(pair) for pair in pad_amounts(source, pads, axes) or ()]
    x, y = c.view(source), c.allocate(node.output)
    inner = y
    for axis, (before, after) in enumerate(amounts):
        kept = max(sizes(x.shape)[axis] + min(before, 0) + min(after, 0), 0)
        x, inner = x.sliced(axis, max(-before, 0), kept), inner.sliced(axis, max(before, 0), kept)
    if node.attrs["mode"] != "constant":
        _repeat_borders(c, x, y, amounts, node.attrs["mode"])
        return
    fill = "0" if value is None or not count(value.shape) else c.item(value)
    if fill in ("0", "0.0f"):
        c.call("memset", c.pointer(y), 0, count(y.shape) * y.dtype.itemsize)
    else:
        with c.items(y) as (item,):
            c.line(f"{item} = {fill};")
    c.copy(x, inner)


def _repeat_borders(c: Writer, x: View, y: View, amounts: list[tuple[int, ...]], mode: str) -> None:
    """A table for each padded axis says which item of ``x`` each place takes."""
    reads: list[str] = []
    writes: list[str] = []
    with ExitStack() as stack:
        for axis, widths in enumerate(amounts):
            counter = index = stack.enter_context(c.loop(y.shape[axis]))
            if max(widths) > 0:
                places = np.arange(sizes(x.shape)[axis], dtype=INT32)
                table = np.pad(places, np.maximum(widths, 0), mode)  # type: ignore[call-overload]
                index = f"{c.weight(table)}[{counter}]"
            reads += scaled(index, x.strides[axis])
            writes += scaled(counter, y.strides[axis])
        c.line(f"{c.at(y, writes)} = {c.at(x, reads)};")


@spelling("BitCast", halves=True, supports=lambda node: node.output.dtype.kind != "b")
def emit_bit_cast(c: Writer, node: Node) -> None:
    y = node.output
    c.call("memcpy", c.output(y), c.dense(node.inputs[0]), count(y.shape) * y.dtype.itemsize)
