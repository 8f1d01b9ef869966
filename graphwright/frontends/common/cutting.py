"""``--input``, ``--output`` and ``--shape``, applied to the graph of any source."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.frontends.common.locating import Locator
from graphwright.frontends.common.shapes import SOLE_INPUT, ShapeSpec, by_input
from graphwright.frontends.common.source import CutPoint, Pinned, ReadOptions, Source, Tracing
from graphwright.ir import Graph, Value, dims
from graphwright.ir.marks import MARK
from graphwright.ir.passes.cut import cut, free_sizes, with_state
from graphwright.ir.passes.resize_inputs import resize_inputs
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.sink_into_branches import lacks_rank
from graphwright.ir.ports import Ports
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import Inputs, Runner, RunOptions

_ANY_SIZE = 64
"""Stands for a size of an input that was cut away, where the new inputs do not tell it."""
_MOST_SOLVED = 1 << 24


class _CutSource(Source):
    """A part of another source, perhaps for inputs of more particular sizes."""

    def __init__(self, whole: Source, options: ReadOptions) -> None:
        self._whole = whole
        self.label, self.files = whole.label, whole.files
        self.graph = graph = whole.graph.copy()
        old = list(graph.inputs)
        locator = Locator(graph)
        starts = {k: v for name in options.inputs for k, v in locator.find(name).items()}
        ends = {k: v for name in options.outputs for k, v in locator.find(name).items()}
        ends = ends or dict(zip(graph.output_names, graph.outputs))
        _check_starts(starts)
        ends = with_state(graph, starts, ends) if options.outputs else ends
        self._fed = {name: _cut_point(v, graph) for name, v in starts.items() if v not in old}
        self._wanted = [_cut_point(value, graph, name) for name, value in ends.items()]

        lost = cut(graph, starts, ends)
        held = {pair.input for pair in graph.state}
        unused = {value.name for value in graph.inputs if not value.uses} - held
        refuse_unread(options.inputs, starts.keys() - unused)
        shapes = by_input(options.shapes, list(starts) or [value.name for value in old])
        _resize(graph, {name: shape for name, shape in shapes.items() if name not in self._fed})
        self._spare = [x for x in graph.inputs if x.name in unused and x.name not in self._fed]
        self._shapes = {x.name: x.shape for x in graph.inputs if x.uses and x.has_rank}
        self.dropped = whole.dropped
        if options.cuts:
            graph.inputs = [value for value in graph.inputs if value.name not in unused]
            self.dropped = {*whole.dropped, *unused}
        if starts:
            free_sizes(graph)
        _resize(graph, {name: shape for name, shape in shapes.items() if name in self._fed})
        simplify(graph)
        if unranked := [x.name for x in graph.inputs if x.name in self._fed and lacks_rank(x)]:
            raise InputError(f"the shape of {unranked[0]!r} is not known. Give it with --shape")
        if whole.tracing is not None:
            kept = {node.attrs["message"] for node in graph.walk() if node.kind == "Check"}
            self.tracing = Tracing(
                whole.tracing.tracer, [x for x in whole.tracing.limits if x in kept]
            )
        self.notes = [*whole.notes, *locator.notes, *_still_needed(graph, list(starts))]
        if self._fed:
            self.notes += [f"this is no longer checked: {text}" for text in dict.fromkeys(lost)]

    def runner(self, options: RunOptions) -> Runner:
        names = self.ports.input_names
        starts = [name for name in names if name in self._fed]
        fed = [point for point in map(self._fed.get, starts) if point is not None]
        wanted = [point for point in self._wanted if point is not None]
        if len(fed) != len(starts) or wanted != self._wanted:
            raise UnavailableError("that cannot start or stop at the value where it is cut")
        sizes = (size for shape in self._shapes.values() for size in shape)
        reads_sizes = any(node.kind == "Dims" for node in self.graph.walk())
        if fed and reads_sizes and any(len(dims.symbols(size)) > 1 for size in sizes):
            raise UnavailableError("the sizes of the inputs that are cut away are not known")
        whole = self._whole.part_runner(fed, wanted, options)

        def run(inputs: Sequence[Any]) -> list[Any]:
            given = dict(zip(names, inputs))
            given = {**self._fillers(given), **given}
            return whole.run([given.get(n) for n in [*self._whole.ports.input_names, *starts]])

        return whole.wrapped(run)

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        ours, whole = self.ports.without_state(), self._whole.ports.without_state()
        is_whole = (ours.input_names, ours.output_names) == (whole.input_names, whole.output_names)
        return self._whole.run_stream(calls) if is_whole else None

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        if self._fed or None in self._wanted:
            return None
        return self._whole.pin_quantisers({**self._fillers(inputs), **inputs})

    def _fillers(self, inputs: Inputs) -> Inputs:
        """Something for each input that was cut away, as its framework still runs all of it."""
        sizes: dict[str, int] = {}
        for name, shape in self._shapes.items():
            for formula, actual in zip(shape, np.shape(inputs[name])):
                sizes = _solved(formula, actual) | sizes

        def size(dim: dims.Dim) -> int:
            return dim if isinstance(dim, int) else sizes.get(str(dim), _ANY_SIZE)

        spare = (x for x in self._spare if x.has_rank)
        return {x.name: np.ones([size(dim) for dim in x.shape], x.dtype) for x in spare}


class _ChosenPorts(Source):
    """A source that has no graph, with ``--shape`` and ``--output`` applied to its ports."""

    def __init__(self, whole: Source, options: ReadOptions) -> None:
        self._whole, self._options = whole, options
        self.label, self.files = whole.label, whole.files

    def read(self) -> Graph:
        return self._whole.graph

    @cached_property
    def ports(self) -> Ports:
        whole, options = self._whole.ports, self._options
        if not set(options.inputs) <= set(whole.input_names):
            raise InputError(f"{self.label} cannot be cut inside: {self.unreadable}")
        asked = [*(options.outputs or whole.output_names), *(x.output for x in whole.state)]
        names = list(dict.fromkeys(asked))
        for name in set(names).difference(whole.output_names):
            raise InputError(f"{self.label} has no output {name!r}, and cannot be cut inside")
        outputs = [whole.outputs[whole.output_names.index(name)] for name in names]
        graph = Ports(whole.inputs, outputs, whole.state).as_graph()
        _resize(graph, by_input(options.shapes, whole.input_names))
        return Ports.of(graph)

    def runner(self, options: RunOptions) -> Runner:
        wanted = map(self._whole.ports.output_names.index, self.ports.output_names)
        return Source.part_runner(self._whole, (), list(wanted), options)


def _solved(formula: dims.Dim, actual: int) -> dict[str, int]:
    """The least size of the formula's only symbol that gives ``actual``, if it grows with that."""
    if len(dims.symbols(formula)) != 1:
        return {}
    (name,) = dims.symbols(formula)

    def reaches(size: int) -> bool:
        return dims.at_least(dims.substitute(formula, {name: size}), actual)

    least = bisect_left(range(_MOST_SOLVED), True, lo=min(actual, 1), key=reaches)
    return {name: least} if least < _MOST_SOLVED else {}


def _check_starts(starts: Mapping[str, Value]) -> None:
    seen: dict[Value, str] = {}
    for name, value in starts.items():
        if seen.setdefault(value, name) != name:
            raise InputError(f"{seen[value]!r} and {name!r} are one value: give --input only one")


def _cut_point(value: Value, graph: Graph, name: str | None = None) -> CutPoint | None:
    """How the source's own framework can get at ``value``, if it can."""
    if name in graph.output_names:
        return graph.output_names.index(name)
    node = value.producer
    if node is not None and node.op is MARK:
        return node.attrs["path"], node.attrs["call"], node.attrs["index"]
    return None


def _resize(graph: Graph, shapes: Mapping[str, ShapeSpec]) -> None:
    if shapes:
        resize_inputs(graph, {name: (shape.dims, shape.dtype) for name, shape in shapes.items()})


def _still_needed(graph: Graph, starts: Sequence[str]) -> list[str]:
    """A note, if a graph that was to start at ``starts`` needs some of the old inputs too."""
    others = [repr(value.name) for value in graph.inputs if value.name not in starts]
    text = f"the outputs also need {', '.join(others)}, which the cut model takes after its --input"
    return [text] if starts and others else []


def refuse_unread(asked: Sequence[str], read: Iterable[str]) -> None:
    """Refuse an ``--input`` of which no tensor is among the new inputs that are ``read``."""
    served = {name for label in read for name in (label, _asked_as(label))}
    for name in asked:
        if name not in served:
            raise InputError(f"the outputs do not depend on {name!r}")


def _asked_as(name: str) -> str | None:
    """The module, if ``name`` is that of one of its several results."""
    return name.rpartition(":")[0] or None


def is_new_input(name: str, options: ReadOptions) -> bool:
    return name in options.inputs or _asked_as(name) in options.inputs


def split_shapes(
    options: ReadOptions, *, bare_is_new: bool = True
) -> tuple[dict[str, ShapeSpec], dict[str, ShapeSpec]]:
    """The shapes that are for the model's own inputs, and those for the new ones."""
    new = {
        name: shape
        for name, shape in options.shapes.items()
        if is_new_input(name, options) or (name == SOLE_INPUT and bare_is_new and options.inputs)
    }
    return {name: shape for name, shape in options.shapes.items() if name not in new}, new


def narrowed(source: Source, options: ReadOptions) -> Source:
    """``source`` with ``--input``, ``--output`` and ``--shape`` applied."""
    if not (options.cuts or options.shapes):
        return source
    is_readable = source.unreadable is None or isinstance(source.unreadable, InputError)
    return _CutSource(source, options) if is_readable else _ChosenPorts(source, options)
