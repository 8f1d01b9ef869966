"""Reaching the branches and weights that the first sets of inputs missed, or naming them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from graphwright.errors import GraphwrightError
from graphwright.ir import Graph, Node
from graphwright.ir.names import value_names
from graphwright.runtime.runner import FunctionRunner
from graphwright.text import count_of, one_line
from graphwright.verification.comparison import compare
from graphwright.verification.coverage import Coverage, flipped_run
from graphwright.verification.drawing import Drawing, Sample
from graphwright.verification.items import MOST_NOISE
from graphwright.verification.judge import Finding, Judge
from graphwright.verification.sides import Side
from graphwright.verification.verdict import Status, Verdict

_MOST_NAMED = 5
_MOST_FLIPPED = 16
_MOST_SAMPLES = 4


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
        cheapest = sorted(samples, key=lambda sample: sample.work)[:_MOST_SAMPLES]
        for side, coverage in self._coverages.items():
            for branch in coverage.unreached_branches[:_MOST_FLIPPED]:
                verdict = self._force(verdict, side, branch, cheapest)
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

    def _force(self, verdict: Verdict, side: Side, branch: Graph, samples: list[Sample]) -> Verdict:
        """Send both graphs down a branch that no input takes, on our runtime, and compare them.

        The other graph's counterpart is whichever of its If nodes gives the same result.
        """
        judge, graph = self._judge, self._coverages[side].graph
        other, node = judge.sides[side is judge.reference], _owner(branch, graph)
        runs = ((x, own) for x in samples if (own := _flipped(side, node, x)) is not None)
        if node.kind != "If" or (run := next(runs, None)) is None or other.steady is None:
            return verdict
        (sample, own), place, gaps = run, _place(branch, graph), []
        twins = _ifs(other.steady)
        for twin in twins[: 4 * _MOST_FLIPPED]:
            if (result := _flipped(other, twin, sample)) is None:
                continue
            if judge.agree(result, own) and any(x.proved for x in judge.items(result, own)):
                for owner, flipped in ((side, node), (other, twin)):
                    if owner in self._coverages:
                        self._coverages[owner].add(owner.feed(sample.inputs), flipped=flipped)
                note = f"no input reached {place}, which was forced on graphwright's runtime"
                return verdict.at_best(Status.SELF_CHECK, note)
            gaps.append(compare("", result, own).relative)
        # Code for other sizes may rightly give anything, and NaN proves nothing.
        is_comparable = (
            len(gaps) == len(twins) == len(_ifs(graph)) and not node.inputs[0].is_symbolic
        )
        if is_comparable and MOST_NOISE < min(gaps) < math.inf:
            note = f"they differ in {place} of {side.label}, which no input reached"
            return verdict.at_best(Status.NOT_VERIFIED, note)
        return verdict


def _flipped(side: Side, node: Node, sample: Sample) -> list[Any] | None:
    """The outputs with the If node flipped. None if it does not run, or the run fails."""
    graph = side.steady
    assert graph is not None
    with suppress(GraphwrightError):
        return side.run(FunctionRunner(lambda fed: flipped_run(graph, fed, node)), sample.inputs)
    return None


def _ifs(graph: Graph) -> list[Node]:
    return [node for node in graph.walk() if node.kind == "If"]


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
