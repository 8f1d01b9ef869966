"""Trying each split of a model's decision trees at its threshold, which drawn inputs never do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.ir import Graph, Node
from graphwright.ir.ops.trees import Trees
from graphwright.ir.types import Array
from graphwright.runtime.sampling.splits import SplitRows
from graphwright.verification.drawing import Sample
from graphwright.verification.features import Features
from graphwright.verification.judge import Finding, Judge
from graphwright.verification.noise import exact_values
from graphwright.verification.sides import Side
from graphwright.verification.verdict import Status, Verdict

_ROWS_PER_SPLIT = 4
_BUDGET = 400_000_000
"""The steps down a tree, for all the rows of one ensemble, if each went the longest way."""
_STEPS_PER_FEATURE = 8
_SET_BUDGET = 20_000_000
_MOST_SETS = 4000
"""A model with a fixed batch needs a set of inputs for every few rows."""


@dataclass
class _Tally:
    """How much of the trees has been tried. A split that no row can get to is no gap."""

    splits: int = 0
    leaves: int = 0
    tried: int = 0
    reached: int = 0
    rows: int = 0
    is_exact: bool = True
    gaps: dict[str, int] = field(default_factory=dict)

    def lack(self, reason: str, count: int) -> None:
        if count:
            self.gaps[reason] = self.gaps.get(reason, 0) + count


class TreeCheck:
    """Judges rows made for the trees of each side that has a graph."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._tallies: dict[Side, _Tally] = {}

    def findings(self, example: Sample) -> Iterator[Finding]:
        """The rows take the place of those of ``example``, on which both sides agree."""
        for side in self._judge.known:
            graph = side.steady
            for node in graph.walk() if graph else ():
                if graph and node.kind == "Forest":
                    tally = self._tallies.setdefault(side, _Tally())
                    yield from self._try(side, graph, node, example, tally)

    def conclude(self, verdict: Verdict) -> Verdict:
        for side, tally in self._tallies.items():
            owner = f" of {side.label}" if self._judge.is_mutual else ""
            how = "on and beside" if tally.is_exact else "near"
            summary = (
                f"{tally.rows:,} rows made for the trees{owner} reached {tally.reached:,} of "
                f"{tally.leaves:,} leaves, and tried {tally.tried:,} of {tally.splits:,} splits "
                f"{how} their thresholds and with NaN"
            )
            verdict = verdict.noting(*[summary] * bool(tally.rows))
            for reason, count in tally.gaps.items():
                line = f"{count:,} of the splits were not tried, as {reason}"
                verdict = verdict.at_best(Status.PARTLY_VERIFIED, line)
        return verdict

    def _try(
        self, side: Side, graph: Graph, node: Node, example: Sample, tally: _Tally
    ) -> Iterator[Finding]:
        trees = Trees.of(node)
        count = len(trees.children) - len(trees.leaves)
        tally.splits += count
        tally.leaves += len(trees.leaves)
        features = _features(graph, node, side, example)
        if features is None:
            tally.lack("the inputs cannot be chosen to give their features", count)
            return
        is_exact = node.inputs[0] in exact_values(graph)
        tally.is_exact &= is_exact
        drawer = SplitRows(trees, features.width, is_exact=is_exact)
        work = int(drawer.heights.sum()) + trees.roots.size * trees.leaves.shape[1]
        work = _ROWS_PER_SPLIT * (work + _STEPS_PER_FEATURE * features.width)
        most = _BUDGET // work
        if features.is_fixed:
            most = min(most, _MOST_SETS * features.batch // _ROWS_PER_SPLIT)
        chosen = np.random.default_rng(0).permutation(drawer.splits)[:most]
        hint = " with a fixed batch" * features.is_fixed
        tally.lack(f"that would take too long{hint}", count - chosen.size)

        is_reached, is_missed = np.zeros((2, len(trees.children)), bool)
        is_reached[trees.roots[trees.roots < len(trees.leaves)]] = True
        step = max(_SET_BUDGET // work, 1)
        for start in range(0, chosen.size, step):
            rows = drawer.draw(chosen[start : start + step])
            if not rows.splits.size:
                continue
            try:
                matrices = features.inputs_for(rows)
                actual = features.of(matrices)
            except (GraphwrightError, ValueError):
                is_missed[rows.splits] = True
                continue
            is_met = np.zeros(rows.splits.size, bool)
            for places in _sets(rows.splits.size, features):
                fed = features.as_inputs({key: x[places] for key, x in matrices.items()})
                inputs = dict(zip(side.input_names, fed))
                sample = Sample(inputs, {}, is_for_trees=True)
                (finding,) = self._judge.findings([sample])
                yield finding
                is_met[places] = finding.agrees
            tally.rows += int(is_met.sum())
            is_reached[drawer.follow(actual[is_met], rows.roots[is_met])] = True
            is_met &= features.is_steered[trees.features[rows.splits]]
            arrives = is_met & (drawer.follow(actual, rows.roots, rows.splits) == rows.splits)
            is_reached[rows.splits[arrives]] = True
            # With every feature steered, a row that goes astray asks for what no input can give.
            is_missed[rows.splits[~(is_met if features.is_steered.all() else arrives)]] = True
        tally.reached += int(is_reached[: len(trees.leaves)].sum())
        tally.tried += int(is_reached[len(trees.leaves) :].sum())
        tally.lack("no inputs were found that lead to them", int((is_missed & ~is_reached).sum()))


def _features(graph: Graph, node: Node, side: Side, example: Sample) -> Features | None:
    try:
        found = Features(graph, node, side.feed(example.inputs)) if node.graph is graph else None
    except (GraphwrightError, ValueError):
        return None
    return found if found and found.is_steered.any() else None


def _sets(count: int, features: Features) -> Array:
    """The rows of each set of inputs. A fixed batch is filled up with the first rows."""
    batch = features.batch if features.is_fixed else count
    return np.resize(np.arange(count), (-(-count // batch), batch))
