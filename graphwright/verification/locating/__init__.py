"""Naming the first layer in which two sides differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from graphwright.errors import GraphwrightError
from graphwright.ir import Graph, Node, Role
from graphwright.ir.names import value_names
from graphwright.ir.passes.raising import raise_layers
from graphwright.runtime.runner import Inputs
from graphwright.verification.comparison import compare
from graphwright.verification.locating.alignment import Span, first_difference
from graphwright.verification.locating.frameworks import first_stray, watch
from graphwright.verification.locating.records import Record, Recording
from graphwright.verification.sides import Side

_MARGIN = 15
"""Layers agree if they are this many times closer than the outputs have to be."""
_NONE = "no layer could be named"


def locate(
    reference: Side, candidate: Side, inputs: Inputs, tolerance: float, found: float | None
) -> list[str]:
    """Lines that say where two sides part on ``inputs``. ``found`` is their outputs' difference."""
    bound = min(tolerance, found / 2) if found else tolerance
    try:
        return _Search((reference, candidate), inputs, bound).report()
    except Exception as error:  # The mismatch stands, whatever becomes of the search.
        return [f"{_NONE}: {error}"]


class _Search:
    """``bound`` is the difference from which two outputs count as unequal."""

    def __init__(self, sides: Sequence[Side], inputs: Inputs, bound: float) -> None:
        self._sides, self._inputs, self._bound = sides, inputs, bound
        self._runs = [
            None if graph is None else Recording(graph, side.feed(inputs))
            for side, graph in zip(sides, _comparable([side.graph for side in sides]))
        ]

    def report(self) -> list[str]:
        first, second = self._runs
        if first is None or second is None:
            return self._in_frameworks()
        ends = self._differing_ends([first, second])
        if not any(ends):
            return self._against_own_graphs()
        spans = first_difference([first, second], ends, self._bound / _MARGIN)
        return [_NONE] if spans is None else self._blame([first, second], spans)

    def _differing_ends(self, runs: Sequence[Recording]) -> list[list[Record]]:
        if any(run.error for run in runs):
            return [[end for end in run.ends if end is not None] for run in runs]
        orders = [side.order for side in self._sides]
        if len(runs[0].outputs) != len(runs[1].outputs):
            raise GraphwrightError("their outputs do not pair")
        places = [
            (i, j)
            for i, j in zip(*orders)
            if not compare("", runs[1].outputs[j], runs[0].outputs[i]).within(self._bound)
        ]
        ends = [[run.ends[place[side]] for place in places] for side, run in enumerate(runs)]
        if places and not any(map(any, ends)):
            raise GraphwrightError("the outputs that differ are constants")
        return [[end for end in side if end is not None] for side in ends]

    def _blame(self, runs: Sequence[Recording], spans: Sequence[Span]) -> list[str]:
        a, b = (span.last for span in spans)
        if a.sketch is None or b.sketch is None:
            error = "it fails: " + (runs[0] if a.sketch is None else runs[1]).error
        else:
            difference = compare("", runs[1].array(b), runs[0].array(a))
            error = difference.size
        lines = [f"the first layer that differs, on graphwright's runtime: {error}"]
        for side, span in zip(self._sides, spans):
            start = "" if span.first is span.last else f", from {_layer(span.first)} on"
            lines.append(f"  {side.label}: {_result(span.last)}{start}")
        if a.node is not None and b.node is not None and a.kind == b.kind:
            lines += [f"  {cause}" for cause in _causes(a.node, b.node)]
        return lines

    def _against_own_graphs(self) -> list[str]:
        """The graphs agree, so one framework must stray from what our runtime computes."""
        remark = "their graphs agree on graphwright's runtime"
        for side, run in zip(self._sides, self._runs):
            watched = watch(side, self._inputs, run)
            if run is not None and watched is not None:
                if watched.failed:
                    return [f"{remark}; {side.label} fails in the module {watched.failed!r}"]
                if stray := first_stray(watched.records, run.records, self._bound):
                    labels = f"{side.label} in {side.framework}", "graphwright's runtime"
                    return [remark, *_stray_lines(labels, *stray)]
        return [f"{_NONE}: {remark}, and no framework shows a layer that strays from it"]

    def _in_frameworks(self) -> list[str]:
        """One side has no graph, so only the modules that its framework shows can be compared."""
        records = []
        for side, run in zip(self._sides, self._runs):
            watched = None if run else watch(side, self._inputs, None)
            if watched is not None and watched.failed:
                return [f"{side.label} fails in the module {watched.failed!r}"]
            seen = run or watched
            if seen is None:
                return [f"{_NONE}: {side.label} shows only its outputs"]
            records.append(seen.records)
        step = -1 if self._runs[1] is None else 1
        watched_records, others = records[::step]
        stray = first_stray(watched_records, others, self._bound / _MARGIN)
        if stray is None:
            return [f"{_NONE}: no module differs from a counterpart, so look at the code between"]
        return _stray_lines([side.label for side in self._sides[::step]], *stray)


def _comparable(graphs: list[Graph | None]) -> list[Graph | None]:
    """The graphs, with their layers raised if that makes their ops more alike."""
    first, second = graphs
    if first is None or second is None:
        return graphs
    raised = _raised(first), _raised(second)
    return list(raised) if _unlikeness(*raised) < _unlikeness(first, second) else graphs


def _raised(graph: Graph) -> Graph:
    """A raised copy, in which each result keeps the name that reports give it."""
    graph = graph.copy()
    for value, name in value_names(graph).items():
        value.name = name
    raise_layers(graph)
    return graph


def _unlikeness(first: Graph, second: Graph) -> int:
    a, b = (Counter(node.kind for node in graph.walk()) for graph in (first, second))
    return ((a - b) + (b - a)).total()


def _layer(record: Record) -> str:
    """The op and its result's name, with its node and module where that name does not tell them."""
    node = "" if record.node is None else record.node.origin.name
    places = [
        f"{word} {text!r}"
        for word, text in (("node", node), ("module", record.module))
        if text not in record.name
    ]
    return f"{record.kind} {record.name!r}" + (f" ({', '.join(places)})" if places else "")


def _result(record: Record) -> str:
    return _layer(record) + (" fails" if record.sketch is None else f", shape {list(record.shape)}")


def _stray_lines(labels: Sequence[str], record: Record, other: Record, remark: str) -> list[str]:
    error = f"an error of about {record.distance(other):.1e} of its largest value"
    lines = [
        f"the first layer that differs: {error if record.shape == other.shape else 'another shape'}"
    ]
    lines += [f"  {label}: {_result(r)}" for label, r in zip(labels, (record, other))]
    return lines + [f"  {remark}"] * bool(remark)


def _causes(first: Node, second: Node) -> list[str]:
    """The attributes and constants in which two nodes of one op differ."""
    causes = [
        f"its {key} is {_shown(a)} in the first and {_shown(b)} in the second"
        for key, a in first.attrs.items()
        if not isinstance(a, Graph) and _shown(a) != _shown(b := second.attrs[key])
    ]
    for a, b in zip(first.inputs, second.inputs):
        if a is None or b is None or a.data is None or b.data is None:
            continue
        if not (difference := compare("", b.data, a.data)).within(1e-6):
            kind = "constant" if a.role == Role.LITERAL else "weight"
            named = f"the {kind} {a.name or b.name!r}" if a.name or b.name else f"a {kind}"
            causes.append(f"{named} differs: {difference.size}")
    return causes


def _shown(attribute: Any) -> str:
    return f"{attribute:g}" if isinstance(attribute, float) else str(attribute)
