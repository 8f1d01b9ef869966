"""Gathering and scattering. Every index is checked before it is used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from graphwright.emitters.c.formulas import basic_formula
from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.writer import Writer, count, scaled, sizes
from graphwright.emitters.c.views import View
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import INT32


def part(view: View, start: int, end: int | None = None) -> View:
    """The view with only some of its axes."""
    return replace(view, shape=view.shape[start:end], strides=view.strides[start:end])


def _is_in_range(indices: Value, size: int) -> bool:
    known = indices.known
    return known is not None and bool(((known >= -size) & (known < size)).all())


def position(c: Writer, item: str, size: Any, name: str = "at") -> str:
    """A variable for the index ``item``, checked and counted from the front."""
    c.require(f"{item} >= -{size} && {item} < {size}", "BAD_INDEX")
    c.line(f"const int {name} = (int){item} + ({item} < 0 ? {size} : 0);")
    return name


@spelling("Gather", halves=True, strided=True)
def emit_gather(c: Writer, node: Node) -> None:
    (source, indices), axis = node.inputs, node.attrs["axis"]
    x, size = c.view(source), sizes(source.shape)[axis]
    is_checked = _is_in_range(indices, size)
    if is_checked and indices.known.size == 1:
        view = x.sliced(axis, indices.scalar % size, 1).reshaped(node.output.shape)
        if view is not None and x.slot is None:
            c.alias(node.output, view)
            return
    places = c.constant((indices.known % size).astype(INT32)) if is_checked else c.view(indices)
    y, end = c.allocate(node.output), axis + indices.rank
    with c.offsets(places, part(y, axis, end)) as (index, target):
        item = c.at(places, index)
        at = item if is_checked else position(c, item, size)
        row = replace(
            y, shape=y.shape[:axis] + y.shape[end:], strides=y.strides[:axis] + y.strides[end:]
        )
        found = replace(x, shape=row.shape, strides=x.strides[:axis] + x.strides[axis + 1 :])
        with c.offsets(row, found) as (write, read):
            read += scaled(at, x.strides[axis])
            c.line(f"{c.at(y, target + write)} = {c.at(x, read)};")


def _along(x: View, shape: Sequence[Any], axis: int) -> View:
    """``x`` as indices of this shape pass over it: everywhere but along ``axis``."""
    strides = tuple(0 if i == axis else stride for i, stride in enumerate(x.strides))
    return replace(x, shape=tuple(shape), strides=strides)


@spelling("GatherElements", halves=True, strided=True)
def emit_gather_elements(c: Writer, node: Node) -> None:
    (x, indices), axis = map(c.view, node.inputs), node.attrs["axis"]
    y = c.allocate(node.output)
    with c.offsets(y, indices, _along(x, indices.shape, axis)) as (write, index, read):
        at = position(c, c.at(indices, index), x.shape[axis])
        c.line(f"{c.at(y, write)} = {c.at(x, read + scaled(at, x.strides[axis]))};")


def _tuple_terms(c: Writer, indices: View, index: list[str], x: View, first: int) -> list[str]:
    """The offset in ``x`` that a tuple of indices names, from the axis ``first`` on."""
    terms = []
    for i in range(count(indices.shape[-1:])):
        item = c.at(indices.sliced(len(indices.shape) - 1, i, 1), index)
        terms += scaled(position(c, item, x.shape[first + i], f"at{i}"), x.strides[first + i])
    return terms


@spelling("GatherND", halves=True, strided=True)
def emit_gather_nd(c: Writer, node: Node) -> None:
    (x, indices), first = map(c.view, node.inputs), node.attrs["batch_dims"]
    y, tuples = c.allocate(node.output), part(indices, 0, -1)
    rank = len(tuples.shape)
    batches = replace(tuples, strides=x.strides[:first] + (0,) * (rank - first))
    with c.offsets(part(y, 0, rank), tuples, batches) as (target, index, source):
        source += _tuple_terms(c, indices, index, x, first)
        with c.offsets(part(y, rank), part(x, first + count(indices.shape[-1:]))) as (write, read):
            c.line(f"{c.at(y, target + write)} = {c.at(x, source + read)};")


@spelling("ScatterElements", "ScatterND", strided=True)
def emit_scatter(c: Writer, node: Node) -> None:
    x, indices, updates = map(c.view, node.inputs)
    y = c.allocate(node.output, reuse=[] if node.inputs[0] in node.inputs[1:] else node.inputs[:1])
    if y.base != x.base:
        c.copy(x, y)
    formula = basic_formula(node.attrs["reduction"].title(), x.dtype) or "{1}"

    def update(write: list[str], read: list[str]) -> None:
        target = c.at(y, write)
        c.line(f"{target} = {formula.format(target, c.at(updates, read))};")

    if node.kind == "ScatterElements":
        axis = node.attrs["axis"]
        views = _along(y, indices.shape, axis), indices, replace(updates, shape=indices.shape)
        with c.offsets(*views) as (write, index, read):
            at = position(c, c.at(indices, index), y.shape[axis])
            update(write + scaled(at, y.strides[axis]), read)
        return
    tuples = part(indices, 0, -1)
    rank = len(tuples.shape)
    with c.offsets(tuples, part(updates, 0, rank)) as (index, source):
        target = _tuple_terms(c, indices, index, y, 0)
        with c.offsets(part(y, count(indices.shape[-1:])), part(updates, rank)) as (write, read):
            update(target + write, source + read)
