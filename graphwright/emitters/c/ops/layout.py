"""Ops that only move items. Most make a view, and leave any copying to whoever needs it."""

from __future__ import annotations

from dataclasses import replace

from graphwright.emitters.c.ops.rules import apply_rule, define_shape, length, variables
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.state import extend_cache
from graphwright.emitters.c.views import View, dense_strides
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.slicing import ENDLESS, slice_spans


def _reshape(c: Writer, x: Value, y: Value) -> None:
    view = c.view(x).reshaped(y.shape) or c.dense_view(x).reshaped(y.shape)
    assert view is not None
    c.alias(y, view)


@spelling("Reshape", halves=True)
def emit_reshape(c: Writer, node: Node) -> None:
    x, shape = node.inputs
    y = node.output
    if shape.dims is None or not all(map(c.knows, y.shape)):
        arguments = [c.integers(shape), str(y.rank), str(int(node.attrs["allowzero"]))]
        apply_rule(c, "gw_reshape", c.view(x), y, arguments, "the items do not fit the new shape")
    _reshape(c, x, y)


@spelling("Squeeze", "Unsqueeze", halves=True)
def emit_squeeze(c: Writer, node: Node) -> None:
    x, axes = node.inputs
    if axes is not None and axes.ints is None:
        rule, arguments = f"gw_{node.kind.lower()}", [c.integers(axes), length(c, axes)]
        apply_rule(c, rule, c.view(x), node.output, arguments, "the axes do not fit the data")
    _reshape(c, x, node.output)


@spelling("Transpose", halves=True)
def emit_transpose(c: Writer, node: Node) -> None:
    c.alias(node.output, c.view(node.inputs[0]).transposed(node.attrs["perm"]))


@spelling("Expand", halves=True)
def emit_expand(c: Writer, node: Node) -> None:
    x, shape = c.view(node.inputs[0]), node.inputs[1]
    if shape.dims is None:
        arguments = [c.integers(shape), length(c, shape)]
        apply_rule(c, "gw_expand", x, node.output, arguments, "the data does not fit the new shape")
    c.alias(node.output, x.broadcast(node.output.shape))


@spelling("Slice", halves=True)
def emit_slice(c: Writer, node: Node) -> None:
    x, y = c.view(node.inputs[0]), node.output
    spans = slice_spans(*node.inputs)
    if spans is None or None in spans.values():
        x = _slice_at_run_time(c, x, node)
    else:
        for axis, span in spans.items():
            assert span is not None
            step = span.step if abs(span.step) < ENDLESS else 1  # It takes one item at most.
            x = x.sliced(axis, span.start, y.shape[axis], step)
    c.alias(y, x)


def _slice_at_run_time(c: Writer, x: View, node: Node) -> View:
    starts, *others = bounds = node.inputs[1:]
    count = length(c, starts)
    for other in others:
        if other is not None:
            c.define(dims.product(other.shape), count, "the number of bounds")
    arguments = [*map(c.integers, bounds), count]
    apply_rule(c, "gw_slice", x, node.output, arguments, "an axis is not valid or a step is zero")
    steps = others[-1]
    if steps is not None and (steps.ints is None or set(steps.ints) != {1}):
        x = replace(x, strides=variables(c, "layout.strides", len(x.shape)))
    return replace(x, shape=node.output.shape, offset=x.offset + c.variable("layout.offset"))


@spelling("Split", halves=True)
def emit_split(c: Writer, node: Node) -> None:
    x, sizes, axis = c.view(node.inputs[0]), node.inputs[1], node.attrs["axis"]
    lengths = [y.shape[axis] for y in node.outputs]
    if sizes.dims is None:
        define_shape(c, lengths, c.integers(sizes))
        whole = c.dim(x.shape[axis])
        for part in map(c.dim, lengths):
            c.require(f"{part} >= 0 && {part} <= {whole}", "a part cannot have {} items", part)
        c.define(x.shape[axis], c.dim(sum(lengths, start=0)), "the sum of the parts")
    start: Dim = 0
    for y, size in zip(node.outputs, lengths):
        c.alias(y, x.sliced(axis, start, size))
        start += size


@spelling("Concat", halves=True)
def emit_concat(c: Writer, node: Node) -> None:
    if node in c.caches:
        extend_cache(c, node)
        return
    y, axis = c.allocate(node.output), node.attrs["axis"]
    rows = dims.product(y.shape[:axis])
    if rows != 1 and axis == len(y.shape) - 1:
        views = list(map(c.view, node.inputs))
        if all(view.is_dense for view in views):
            c.include("concat.c")
            size = y.dtype.itemsize
            parts = ", ".join(f"{{{c.pointer(x)}, {c.dim(x.shape[-1] * size)}}}" for x in views)
            c.call("gw_concat", "pool", c.pointer(y), rows, len(views), f"(gw_part[]){{{parts}}}")
            return
    c.join(node.inputs, y, axis)


@spelling("Tile", halves=True)
def emit_tile(c: Writer, node: Node) -> None:
    x, repeats = c.view(node.inputs[0]), node.inputs[1]
    counts = repeats.dims
    if counts is None:
        counts = list(variables(c, c.integers(repeats), len(x.shape)))
        for count, size, tiled in zip(counts, x.shape, node.output.shape):
            c.define(tiled, f"gw_product({c.dims([count, size])}, 2)")
            c.require(f"{c.dim(tiled)} >= 0", "an axis cannot be repeated {} times", count)
    shape = tuple(size for pair in zip(counts, x.shape) for size in pair)
    strides = tuple(step for stride in x.strides for step in (0, stride))
    y = replace(c.allocate(node.output), shape=shape, strides=dense_strides(shape))
    c.copy(replace(x, shape=shape, strides=strides), y)


@spelling("Pad", halves=True)
def emit_pad(c: Writer, node: Node) -> None:
    x, pads, value, axes = node.inputs
    c.include("pad.c")
    count = x.rank if axes is None else dims.product(axes.shape)
    c.define(2 * count, length(c, pads), "the number of pads")
    c.line("int64_t before[GW_MAX_RANK], shape[GW_MAX_RANK];")
    source = c.describe(c.view(x))
    plan = f"{source}, {c.integers(pads)}, {c.integers(axes)}, {c.dim(count)}, before, shape"
    c.require(f"gw_pad_plan({plan})", "the pads do not fit the data")
    define_shape(c, node.output.shape, "shape")
    fill = "0" if value is None else f"{length(c, value)} ? *{c.dense(value)} : 0"
    y = c.allocate(node.output)
    c.line(f"const {y.ctype} fill = {fill};")
    mode = f"GW_PAD_{node.attrs['mode'].upper()}"
    call = f"gw_pad(pool, {source}, {c.describe(y)}, before, {mode}, &fill)"
    c.require(call, "an empty axis has no border to repeat")


@spelling("BitCast", halves=True, supports=lambda node: node.output.dtype.kind != "b")
def emit_bit_cast(c: Writer, node: Node) -> None:
    c.alias(node.output, c.view(node.inputs[0]))
