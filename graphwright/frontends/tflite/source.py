"""TFLite files as sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphwright.frontends.common.cutting import narrowed, split_shapes
from graphwright.frontends.common.shapes import by_input
from graphwright.frontends.common.source import IntegerLayer, ReadOptions, Source
from graphwright.frontends.tflite import oracle
from graphwright.frontends.tflite.calls import check_calls, walk
from graphwright.frontends.tflite.graphs import GraphMaker
from graphwright.frontends.tflite.integer_layers import layer_runner
from graphwright.frontends.tflite.metadata import read_metadata
from graphwright.frontends.tflite.part import Part, entry_point, numbered, select, tensors_by_name
from graphwright.frontends.tflite.reader import read
from graphwright.frontends.tflite.records import recorded_sizes, recorded_state
from graphwright.frontends.tflite.survey import missing
from graphwright.frontends.tflite.variables import Variable, Variables
from graphwright.ir import Graph
from graphwright.ir.names import unknown_name
from graphwright.ir.state import State
from graphwright.runtime.runner import Runner, RunOptions


class TFLiteSource(Source):
    """One signature of a ``.tflite`` file.

    A cut at the file's own tensors is made before anything is converted, so the rest may hold any
    operator and LiteRT can run the part. ``remaining`` has the options for any other cut.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.label, self.files, self.model = path.name, [path], read(path)
        entry = entry_point(self.model, options.signature)
        check_calls(self.model, entry.subgraph)
        self._variables = Variables(self.model, entry.subgraph)
        tensors, self.remaining = tensors_by_name(entry), ReadOptions()
        starts, ends, shapes = options.inputs, options.outputs, options.shapes
        if others := [name for name in (*starts, *ends) if name not in tensors]:
            if missing(walk(self.model, entry.subgraph.operators)):
                raise unknown_name(others[0], tensors)
            starts, ends, (shapes, new_shapes) = (), (), split_shapes(options)
            self.remaining = replace(options, shapes=new_shapes)
        self.part = select(entry, self._variables, starts, ends)
        self.dropped = entry.inputs.keys() - self.part.inputs.keys()
        shapes = by_input(shapes, list(starts or entry.inputs))
        self._shapes = {name: x for name, x in shapes.items() if name not in self.dropped}
        self._is_whole = not options.cuts and options.signature is None
        self._shapes = self._shapes or recorded_sizes(self.model, self.part.inputs)
        self._state = self._name_state()
        self._metadata, notes = read_metadata(self.model, entry, path)
        if starts and (extra := ", ".join(repr(x) for x in self.part.inputs if x not in starts)):
            notes.append(f"the outputs also need {extra}, which the cut model takes after --input")
        self.notes = notes

    def _name_state(self) -> dict[Variable, State]:
        """A file that graphwright wrote records the names and the order of its pairs."""
        recorded = {pair.input: pair.output for pair in recorded_state(self.model)}
        places = {name: place for place, name in enumerate(recorded)}
        taken, named = {*self.part.inputs, *self.part.outputs}, {}
        for variable in sorted(self.part.state, key=lambda x: places.get(x.name, len(places))):
            name = numbered(variable.name, taken)
            named[variable] = State(numbered(recorded.get(name, f"next_{name}"), taken), name)
        return named

    def read(self) -> Graph:
        graph = GraphMaker(self.model, self._variables, self.part, self._state).make(self._shapes)
        graph.state[:0] = (
            pair
            for pair in recorded_state(self.model)
            if pair.input in self.part.inputs and pair.output in self.part.outputs
        )
        graph.name = self.files[0].stem
        self._metadata.attach(graph)
        return graph

    @property
    def loads_in_worker(self) -> bool:
        return True

    @property
    def pure_part(self) -> Part:
        """The part, with its state in the order of the ports."""
        return replace(self.part, state=list(self._state))

    def runner(self, options: RunOptions) -> Runner:
        return oracle.start(self.files[0], self.model, self.pure_part, options)

    def layer_runner(self, options: RunOptions) -> tuple[list[IntegerLayer], Runner] | None:
        start = partial(oracle.start, self.files[0], self.model, options=options)
        return layer_runner(self.pure_part, start)

    def saved_as(self, target: str) -> Path | None:
        return self.files[0] if target == "tflite" and self._is_whole else None

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        if not self._state:
            return None
        runner = oracle.start(self.files[0], self.model, replace(self.part, state=[]), RunOptions())
        return [runner.run(inputs) for inputs in calls]


def open(spec: str, options: ReadOptions) -> Source:
    source = TFLiteSource(Path(spec), options)
    return narrowed(source, source.remaining)
