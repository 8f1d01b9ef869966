"""State with numbered ports, such as a key-value cache, as a list with an entry for each layer."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from graphwright.emitters.structure.paths import common
from graphwright.ir import Graph, TensorType, Value

_NUMBER = r"(0|[1-9][0-9]{0,5})"
_LEVEL = re.compile(rf"(.*?[./]){_NUMBER}([./].+)", re.DOTALL)
_NUMBERED = (
    _LEVEL,
    re.compile(rf"(.*?[\W_]){_NUMBER}([\W_].*|)", re.DOTALL),
    re.compile(rf"(.*[^0-9]){_NUMBER}([^0-9]*)", re.DOTALL),
)
"""Where a layer's number stands in a name, from the surest place on."""


class Numbered(NamedTuple):
    """A name, split at its number."""

    before: str
    number: int
    after: str


def numbered(name: str) -> Numbered | None:
    found = next(filter(None, (pattern.fullmatch(name) for pattern in _NUMBERED)), None)
    return None if found is None else Numbered(found[1], int(found[2]), found[3])


@dataclass(eq=False)
class PortList:
    """Ports that are passed as one list. An entry is a tuple, unless each has a single tensor.

    ``span`` is their place among the graph's inputs or outputs, and ``parts`` says what each item
    of each entry is, such as ``key``.
    """

    name: str
    span: range
    entries: list[tuple[Value, ...]]
    parts: list[tuple[str, ...]]

    @cached_property
    def places(self) -> dict[Value, tuple[int, int]]:
        """The entry that holds each value, and its place in that."""
        return {x: (i, j) for i, entry in enumerate(self.entries) for j, x in enumerate(entry)}

    @property
    def widths(self) -> list[int]:
        return [len(entry) for entry in self.entries]

    @cached_property
    def columns(self) -> list[tuple[Value, ...]]:
        """Each item over all the entries, or nothing if the entries differ in length."""
        return list(zip(*self.entries)) if len(set(self.widths)) == 1 else []

    def is_spanned_by(self, values: Sequence[Value]) -> bool:
        """Whether every entry has one of ``values``."""
        return len({self.places[x][0] for x in values if x in self.places}) == len(self.entries)


class Cache(NamedTuple):
    """A list of inputs, and the list of outputs that takes its place in the next call."""

    past: PortList
    present: PortList
    starts_as_zeros: bool


def find_caches(graph: Graph) -> list[Cache]:
    """A cache for each run of state inputs whose numbers count up."""
    count = len(graph.state)
    inputs, outputs = len(graph.inputs) - count, len(graph.outputs) - count
    names, next_names = [x.name for x in graph.inputs[inputs:]], graph.output_names[outputs:]
    is_last = [(pair.input, pair.output) for pair in graph.state] == list(zip(names, next_names))
    if not is_last or not all(isinstance(y.type, TensorType) for y in graph.outputs):
        return []
    split = [numbered(x.name) if x.has_rank else None for x in graph.inputs[inputs:]]
    patterns = Counter((name.before, name.after) for name in split if name)
    caches = []
    for start, run in _runs(split):
        end = start + len(run)
        own = Counter((name.before, name.after) for name in run)
        entries = [list(entry) for _, entry in itertools.groupby(run, lambda name: name.number)]
        counts_up = [entry[0].number for entry in entries] == list(range(max(len(entries), 2)))
        if any(patterns[pattern] > own[pattern] for pattern in own):
            continue
        if not (counts_up or all(map(_LEVEL.fullmatch, names[start:end]))):
            continue
        name = _shared_words(names[start:end]) or "state"
        parts = [tuple(_part(item, name) for item in entry) for entry in entries]
        next_name = _shared_words(next_names[start:end])
        next_name = f"next_{name}" if next_name in ("", name) else next_name
        past = _port_list(name, graph.inputs, range(inputs + start, inputs + end), parts)
        present = _port_list(next_name, graph.outputs, range(outputs + start, outputs + end), parts)
        caches.append(Cache(past, present, all(x.first is None for x in graph.state[start:end])))
    return caches


def _runs(names: Sequence[Numbered | None]) -> Iterator[tuple[int, list[Numbered]]]:
    """The start and the names of each stretch in which the numbers never fall."""
    run: list[Numbered] = []
    for index, name in enumerate([*names, None]):
        if run and (name is None or name.number < run[-1].number):
            yield index - len(run), run
            run = []
        if name is not None:
            run.append(name)


def _shared_words(names: Sequence[str]) -> str:
    """The whole words that all of ``names`` start with, up to their numbers."""
    starts = [split.before if (split := numbered(name)) else name for name in names]
    return "_".join(common(tuple(re.findall(r"[^\W_]+", start)) for start in starts))


def _part(name: Numbered, shared: str) -> str:
    """What tells a port from the others of its entry."""
    words = re.findall(r"[^\W_]+", f"{name.before} {name.after}")
    return "_".join(words).removeprefix(shared).strip("_") or "state"


def _port_list(
    name: str, ports: Sequence[Value], span: range, parts: list[tuple[str, ...]]
) -> PortList:
    values = iter(ports[span.start : span.stop])
    return PortList(name, span, [tuple(next(values) for _ in entry) for entry in parts], parts)
