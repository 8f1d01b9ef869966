"""Reaching the branches and weights that the first sets of inputs missed, or naming them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from graphwright.errors import GraphwrightError
from graphwright.ir import Graph, Node
from graphwright.ir.names import value_names
from graphwright.runtime.runner import FunctionRunner
from graphwright.text import count_of, one_line
from graphwright.verification.coverage import Coverage, flipped_run
from graphwright.verification.drawing import Drawing, Sample
from graphwright.verification.judge import Finding, Judge
from graphwright.verification.sides import Side
from graphwright.verification.verdict import Status, Verdict

_MOST_NAMED = 5
_MOST_FLIPPED = 16


class Reach:
    """The coverage of each side that has a graph, over the samples on which both agreed."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._coverages = {side: Coverage(side.steady) for side in judge.known if side.steady}

    @property
    def is_whole(self) -> bool:
        return all(coverage.is_whole for coverage in self._coverages.values())

    def add(self, samples: Sequence[Sample]) -> None:
        for sample in sorted(samples, key=lambda sample: sample.work):
            for side, coverage in self._coverages.items():
                if not coverage.is_whole:
                    coverage.add(side.feed(sample.inputs))

    def further(self, drawing: Drawing) -> Iterator[Finding]:
        """Judge those further sets of inputs that reach something new."""
        for side, coverage in self._coverages.items():
            if coverage.is_whole:
                continue
            for sample in drawing.further(coverage.unreached_branches, coverage.graph):
                if coverage.add(side.feed(sample.inputs), keep=False):
                    (finding,) = self._judge.findings([sample])
                    yield finding
                    self.add([sample] * finding.agrees)
                if coverage.is_whole:
                    break

    def conclude(self, verdict: Verdict, samples: Sequence[Sample]) -> Verdict:
        """``verdict``, given what was reached. ``samples`` are those on which both sides agreed."""
        sample = min(samples, key=lambda sample: sample.work)
        for side, coverage in self._coverages.items():
            for branch in coverage.unreached_branches[:_MOST_FLIPPED]:
                verdict = self._force(verdict, side, branch, sample)
        for side, coverage in self._coverages.items():
            owner = f" of {side.label}" if self._judge.is_mutual else ""
            names = value_names(coverage.graph) if not coverage.is_whole else {}
            if branches := [_place(x, coverage.graph) for x in coverage.unreached_branches]:
                text = f"no input reached {count_of(len(branches), 'branch', 'branches')}{owner}"
                verdict = verdict.at_best(Status.PARTLY_VERIFIED, f"{text}: {_listed(branches)}")
            if weights := [repr(x.name or names.get(x)) for x in coverage.unreached_weights]:
                text = (
                    f"on no input could {count_of(len(weights), 'weight')}{owner} affect an output"
                )
                verdict = verdict.at_best(Status.PARTLY_VERIFIED, f"{text}: {_listed(weights)}")
        for coverage in list(self._coverages.values())[:1]:
            verdict = verdict.noting(*coverage.summary())
        return verdict

    def _force(self, verdict: Verdict, side: Side, branch: Graph, sample: Sample) -> Verdict:
        """Send both graphs down a branch that no input takes, on our runtime, and compare them.

        The other graph's counterpart is whichever of its If nodes gives the same result.
        """
        judge, coverage = self._judge, self._coverages[side]
        other = judge.sides[side is judge.reference]
        node = _owner(branch, coverage.graph)
        if node.kind != "If" or other.steady is None:
            return verdict
        place = _place(branch, coverage.graph)
        with suppress(GraphwrightError):
            own = _flipped(side, node, sample)
            theirs = [x for x in other.steady.walk() if x.kind == "If"][: _MOST_FLIPPED * 4]
            for twin in theirs:
                with suppress(GraphwrightError):
                    result = _flipped(other, twin, sample)
                    if judge.agree(result, own) and any(x.proved for x in judge.items(result, own)):
                        for owner, flipped in ((side, node), (other, twin)):
                            if owner in self._coverages:
                                self._coverages[owner].add(
                                    owner.feed(sample.inputs), flipped=flipped
                                )
                        note = (
                            f"no input reached {place}, which was forced on graphwright's runtime"
                        )
                        return verdict.at_best(Status.SELF_CHECK, note)
            if judge.is_mutual and not node.inputs[0].is_symbolic:
                note = f"they differ in {place} of {side.label}, which no input reached"
                return verdict.at_best(Status.NOT_VERIFIED, note)
        return verdict


def _flipped(side: Side, node: Node, sample: Sample) -> list[Any]:
    graph = side.steady
    assert graph is not None
    return side.run(FunctionRunner(lambda fed: flipped_run(graph, fed, node)), sample.inputs)


def _owner(branch: Graph, graph: Graph) -> Node:
    return next(node for node in graph.walk() if branch in node.subgraphs)


def _place(branch: Graph, graph: Graph) -> str:
    node = _owner(branch, graph)
    key = next(key for key, x in node.attrs.items() if x is branch).replace("_", " ")
    name = node.origin.name or (value_names(graph)[node.outputs[0]] if node.outputs else "")
    return one_line(f"the {key} of {node.kind} {name!r}")


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return one_line(", ".join(names[:_MOST_NAMED]) + f" and {rest} more" * (rest > 0))
