"""Choosing the axis along which each input is split, and seeing how the outputs join again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, combinations
from typing import Any

from graphwright.errors import InputError, ShapeError
from graphwright.ir import Dim, Graph, Node, Sym, TensorType, dims
from graphwright.ir.infer import SMALL, infer
from graphwright.ir.passes.fold_branches import fold_branches
from graphwright.ir.types import Ints, map_dims
from graphwright.runtime.batching.mixing import (
    ROWS,
    Flow,
    follow_rows,
    is_settled,
    per_row,
    row_axes,
)
from graphwright.runtime.casting import as_array
from graphwright.runtime.inputs import Signature

HOW_TO_NAME = "To choose the axis, name it batch, as in --shape NAME=batch,128."

_BATCH_NAMES = (r"batch", r".*batch.*", r"b|bs")
"""What the size of a batch is called, the surest first."""

_MOST_GROUPS = 8

Axes = dict[str, int]
"""The axis that is split, by the input's name."""


@dataclass(frozen=True)
class Place:
    """Where the rows lie in an output: ``axis`` runs through them ``runs`` times.

    ``rank`` is given if the output loses that axis for a single row, as after a bare ``squeeze``.
    """

    axis: int
    runs: int = 1
    rank: int | None = None


@dataclass(frozen=True)
class Split:
    """One way to split a call's inputs into ``rows`` rows.

    ``graph`` is the model for these inputs, with ``ROWS`` for the number of rows. ``step`` is the
    number that the model always takes, if it has one. ``flows`` has the outputs that depend on the
    batch.
    """

    graph: Graph
    axes: Axes
    rows: int
    flows: dict[str, Flow]
    step: int | None = None
    places: dict[str, Place] = field(default_factory=dict)
    """With a ``step``, where the outputs would have their rows if the model took any number."""
    complaint: str | None = None
    """Why the axis is only a guess."""

    @property
    def mixed(self) -> Node | None:
        """The first node that is known to make a row depend on the rest of its batch."""
        nodes = (flow.mixed or flow.counted for flow in self.flows.values())
        return next(filter(None, nodes), None)

    @property
    def doubted(self) -> Node | None:
        """The first node that may do so."""
        return next(filter(None, (flow.doubted for flow in self.flows.values())), None)

    def place(self, name: str) -> Place | None:
        """Where an output has its rows, or None if only a run can show that."""
        if self.step:
            return self.places.get(name)
        value = self.graph.outputs[self.graph.output_names.index(name)]
        flow = self.flows[name]
        axes = row_axes(value)
        if len(axes) == 1 and (share := per_row(value.shape[axes[0]])):
            return Place(axes[0], flow.runs if flow.runs and share % flow.runs == 0 else 1)
        if isinstance(value.type, TensorType) and not axes and not is_settled(value):
            return None
        node = flow.mixed or flow.counted
        why = f" {node.label} works across the rows." if node else ""
        raise InputError(
            f"the output {name!r} is {value.type}, which cannot be joined from batches.{why}\n"
            f"Run all rows at once, or leave it out with --output. {HOW_TO_NAME}"
        )

    def check(self) -> None:
        """Refuse a split whose axis is a guess, or whose outputs cannot be joined."""
        if self.complaint is not None:
            raise InputError(f"{self.complaint}. {HOW_TO_NAME}")
        for name in self.flows:
            self.place(name)

    def __str__(self) -> str:
        return ", ".join(f"axis {axis} of {name!r}" for name, axis in self.axes.items())


def choose_split(graph: Graph, inputs: Mapping[str, Any]) -> Split:
    """The split along the size that is named as a batch, or else one that keeps the rows apart."""
    shapes = {
        value.name: inputs[value.name].shape
        for value in graph.inputs
        if isinstance(value.type, TensorType)
    }
    symbols = _symbols(graph, shapes)
    if fixed := _overfull(graph, shapes, symbols):
        return _fixed_split(graph, inputs, fixed, symbols)
    Signature(graph).check_shapes(shapes)
    leads = _named_batches(symbols) or sorted(symbols, key=lambda s: min(symbols[s].values()))
    tried: dict[str, list[Split]] = {}
    for lead in leads:
        for axes in _groups(lead, symbols, shapes):
            with suppress(ShapeError):
                split = _split(graph, inputs, axes)
                if _may_serve(split) and not split.doubted:
                    return split
                tried.setdefault(lead, []).append(split)
    if doubted := next(filter(_may_serve, chain(*tried.values())), None):
        return doubted
    # Every choice mixes the rows, so the result depends on the choice. Only convention is left.
    choices = [next(filter(_joins, splits), splits[0]) for splits in tried.values()]
    usual = [split for split in choices if _named_batches(symbols) or 0 in split.axes.values()]
    if not usual:
        return _split(graph, inputs, {})
    if len({frozenset(split.axes.items()) for split in usual}) == 1:
        return usual[0]
    described = ", ".join(f"{x.name!r} {x.type}" for x in graph.inputs)
    return replace(usual[0], complaint=f"cannot tell which axis is the batch of {described}")


def _symbols(graph: Graph, shapes: Mapping[str, Ints]) -> dict[str, Axes]:
    """Where each symbol stands. One that an input has twice cannot be split."""
    found: dict[str, Axes] = {}
    twice = set()
    for value in graph.inputs:
        for axis in range(len(shapes.get(value.name, ()))):
            size = value.shape[axis] if value.has_rank else dims.fresh()
            if not isinstance(size, int):
                if value.name in found.setdefault(str(size), {}):
                    twice.add(str(size))
                found[str(size)][value.name] = axis
    return {name: axes for name, axes in found.items() if name not in twice}


def _named_batches(symbols: Mapping[str, Axes]) -> list[str]:
    for pattern in _BATCH_NAMES:
        if named := [name for name in symbols if re.fullmatch(pattern, name, re.IGNORECASE)]:
            return named
    return []


def _groups(lead: str, symbols: Mapping[str, Axes], shapes: Mapping[str, Ints]) -> Iterator[Axes]:
    """The axes of ``lead`` with those of other inputs that are as long, the most first."""

    def size(symbol: str) -> int:
        name, axis = next(iter(symbols[symbol].items()))
        return shapes[name][axis]

    peers = [
        axes
        for symbol, axes in symbols.items()
        if size(symbol) == size(lead) and axes.keys().isdisjoint(symbols[lead])
    ]
    seen = [symbols[lead]]
    for count in range(len(peers), 0, -1):
        for chosen in combinations(peers, count):
            # Where an input has several such axes, the first is taken.
            others = {name: axis for axes in reversed(chosen) for name, axis in axes.items()}
            if (group := symbols[lead] | others) not in seen:
                seen.append(group)
                yield group
            if len(seen) == _MOST_GROUPS:
                yield symbols[lead]
                return
    yield symbols[lead]


def _may_serve(split: Split) -> bool:
    return bool(split.flows) and not split.mixed and _joins(split)


def _joins(split: Split) -> bool:
    try:
        split.check()
    except InputError:
        return False
    return True


def _split(graph: Graph, inputs: Mapping[str, Any], axes: Axes) -> Split:
    sized = _sized(graph, inputs, axes, dims.symbol(ROWS))
    rows = next((inputs[name].shape[axis] for name, axis in axes.items()), 1)
    for value in (value for node in sized.walk() for value in node.outputs):
        value.type = map_dims(value.type, lambda size: _uncapped(size, max(rows, 2)))
    flows = {name: flow for name, flow in zip(sized.output_names, follow_rows(sized)) if flow}
    return Split(sized, axes, rows, flows)


def _uncapped(size: Dim, rows: int) -> Dim:
    """``size`` without the limits that so few rows cannot reach, such as that of ``x[:999999]``."""

    def unlimited(part: Sym) -> Dim | None:
        if dims.symbols(part) != {ROWS} or per_row(part):
            return None
        share = dims.substitute(part, {ROWS: 1})
        counts = {min(count, rows) for count in (2, 3, rows // 2 + 1, rows)}
        is_multiple = all(dims.substitute(part, {ROWS: n}) == share * n for n in counts)
        return share * dims.symbol(ROWS) if is_multiple and share != 0 else None

    return dims.rebuild(size, unlimited)


def _shape(inputs: Mapping[str, Any], axes: Axes, name: str, rows: Dim) -> tuple[Any, ...]:
    return tuple(rows if i == axes.get(name) else n for i, n in enumerate(inputs[name].shape))


def _sized(graph: Graph, inputs: Mapping[str, Any], axes: Axes, rows: Dim) -> Graph:
    """``graph`` with the inputs' own sizes, and with what small whole inputs hold."""
    graph = graph.copy()
    for value in graph.inputs:
        if isinstance(value.type, TensorType):
            value.type = TensorType(value.dtype, _shape(inputs, axes, value.name, rows))
            x = inputs[value.name]
            if value.name not in axes and x.size <= SMALL and value.dtype.kind in "iubf":
                value.contents = as_array(x, value.dtype, f"input {value.name!r}")
    infer(graph)
    while fold_branches(graph):
        pass
    return graph


def _overfull(graph: Graph, shapes: Mapping[str, Ints], symbols: Mapping[str, Axes]) -> Axes:
    """The inputs that have one axis of another size than the model's, and all the same other."""
    found, sizes = {}, set()
    for value in graph.inputs:
        if value.has_rank and value.rank == len(given := shapes[value.name]):
            pairs = list(zip(value.shape, given))
            wrong = [i for i, (a, b) in enumerate(pairs) if isinstance(a, int) and a != b]
            if len(wrong) == 1:
                found[value.name] = wrong[0]
                sizes.add(pairs[wrong[0]])
    if len(sizes) != 1:
        return {}
    step, rows = sizes.pop()
    if not isinstance(step, int) or not step or rows % step or _named_batches(symbols):
        return {}
    # Too many channels or features are no batch. Only a sequence has its batch second.
    is_sequence = step == 1 and any(
        found.get(x.name) == 1 and x.rank <= 3 and all(n.kind != "Conv" for n in x.consumers)
        for x in graph.inputs
    )
    return found if is_sequence or 0 in found.values() else {}


def _fixed_split(
    graph: Graph, inputs: Mapping[str, Any], axes: Axes, symbols: Mapping[str, Axes]
) -> Split:
    """The split for a model that takes a fixed number of rows, and is given more."""
    first = next(value for value in graph.inputs if value.name in axes)
    step, rows = first.shape[axes[first.name]], inputs[first.name].shape[axes[first.name]]
    assert isinstance(step, int)
    for peer in symbols.values():
        if all(name not in axes and inputs[name].shape[i] == rows for name, i in peer.items()):
            axes = axes | peer
    shapes = {x.name: _shape(inputs, axes, x.name, step) for x in graph.inputs if x.has_rank}
    Signature(graph).check_shapes(shapes)
    places: dict[str, Place] = {}
    with suppress(ShapeError, InputError):
        free = _split(graph, inputs, axes)
        places = {name: place for name in free.flows if (place := free.place(name))}
    sized = _sized(graph, inputs, axes, step)
    reached = {value for value in sized.inputs if value.name in axes}
    for node in sized.nodes:
        if not reached.isdisjoint(node.reads):
            reached.update(node.outputs)
    flows = {name: Flow() for name, y in zip(sized.output_names, sized.outputs) if y in reached}
    return Split(sized, axes, rows, flows, step, places)
