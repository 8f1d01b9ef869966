"""Finding where the runs of two graphs part, whatever their names and their choice of ops.

A result *agrees* if the other run holds an equal one anywhere. Walking back from the outputs that
differ, as far as results that agree, finds the *suspects*. The first of them read nothing but
agreeing results. Such a layer may only lack a counterpart, so it is blamed together with one that
reads the same results on the other side.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from graphwright.ir.types import is_float
from graphwright.verification.locating.records import Index, Record, Recording

_MOST_FIRSTS = 200
_LONGEST_LAYER = 12
_MUCH_CLOSER = 4


@dataclass(frozen=True)
class Span:
    """What one side computes for a layer: from ``first``, which parts, to ``last``."""

    first: Record
    last: Record


class _Suspects:
    """The results of one run that lead to ``ends`` and have no equal in ``other``."""

    def __init__(self, run: Recording, ends: Iterable[Record], other: Index) -> None:
        self.matches = other.matches
        found: set[Record] = set()
        pending = list(ends)
        while pending:
            record = pending.pop()
            if record not in found and not self.matches(record):
                found.add(record)
                pending += record.operands
        self.all = [record for record in run.records if record in found]
        self.firsts = [r for r in self.all if found.isdisjoint(r.operands)][:_MOST_FIRSTS]
        self.idle = [x for first in self.firsts for x in first.operands if self._is_idle(x)]
        """Layers that change nothing here, as by adding a tiny epsilon, but may do so there."""
        self.cleared: set[Record] = set()
        """The results that feed one which agrees, so that they are probably harmless."""
        for record in reversed(run.records):
            if record in self.cleared or (_is_telling(record) and self.matches(record)):
                self.cleared.update(record.operands)

    def _is_idle(self, record: Record) -> bool:
        matches = set(self.matches(record))
        is_new = all(match.kind != record.kind for match in matches)
        return is_new and any(matches.intersection(self.matches(x)) for x in record.operands)

    def after(self, first: Record) -> list[Record]:
        """``first``, and the next few suspects that follow from it."""
        chain = [first]
        for record in self.all:
            if len(chain) < _LONGEST_LAYER and any(x in chain for x in record.operands):
                chain.append(record)
        return chain


def _is_telling(record: Record) -> bool:
    """Whether agreement in this result is more than chance."""
    is_real = record.value is not None and is_float(record.value.dtype)
    return is_real and record.sketch is not None and len(np.unique(np.abs(record.sketch))) > 2


def first_difference(
    runs: Sequence[Recording], ends: Sequence[Sequence[Record]], threshold: float
) -> tuple[Span, Span] | None:
    """The first layer of each run that differs. ``ends`` are each one's outputs that do."""
    a = _Suspects(runs[0], ends[0], Index(runs[1].records, threshold))
    b = _Suspects(runs[1], ends[1], Index(runs[0].records, threshold))
    doubts = {pair: _doubt(*pair, a, b) for pair in itertools.product(a.firsts, b.firsts)}
    for x, y in [*itertools.product(a.idle, b.firsts), *itertools.product(a.firsts, b.idle)]:
        if x.kind == y.kind:
            doubts[x, y] = _doubt(x, y, a, b)
    ranked = {pair: doubt for pair, doubt in doubts.items() if doubt is not None}
    if ranked:
        return _extended(*min(ranked, key=ranked.__getitem__), a, b)
    if not (ends[0] and ends[1]):
        return None
    # One side has layers that the other lacks: set the first beside what the other has there.
    for own, step in ((b, -1), (a, 1)):
        for record in own.firsts:
            before = [match for x in record.operands for match in own.matches(x)]
            if record not in own.cleared and before:
                first, second = (Span(record, record), Span(before[-1], before[-1]))[::step]
                return first, second
    return Span(ends[0][0], ends[0][0]), Span(ends[1][0], ends[1][0])


def _doubt(x: Record, y: Record, a: _Suspects, b: _Suspects) -> int | None:
    """How weak the evidence is that two first suspects are one layer; None if there is none."""
    shared = [not set(a.matches(r)).isdisjoint(y.operands) for r in x.operands]
    shared += [not set(b.matches(r)).isdisjoint(x.operands) for r in y.operands]
    same_kind, same_shape = x.kind == y.kind, x.shape == y.shape
    reads_same = all(shared) and (any(shared) or same_kind)
    evidence = [
        reads_same and same_kind and x.name == y.name,
        reads_same and same_kind and same_shape,
        reads_same and (same_kind or x.name == y.name),
        reads_same and bool(x.module) and x.module == y.module,
        reads_same,
        any(shared) or x.name == y.name,
    ]
    if not any(evidence):
        return None
    doubt = evidence.index(True)
    is_cleared = doubt > 1 and (x in a.cleared or y in b.cleared)
    return doubt + len(evidence) * is_cleared


def _extended(x: Record, y: Record, a: _Suspects, b: _Suspects) -> tuple[Span, Span]:
    """One side may need several nodes for the other's one, as for a folded batch norm."""
    best = x, y
    if not (x.kind == y.kind and x.name == y.name):
        others = [(x, later) for later in b.after(y)] + [(later, y) for later in a.after(x)]
        closest = min(others, key=lambda pair: pair[0].distance(pair[1]))
        gap = closest[0].distance(closest[1])
        if _MUCH_CLOSER * gap < min(x.distance(y), 1):
            best = closest
        elif x.shape != y.shape and x.kind != y.kind:
            alike = (pair for pair in others if len({(r.kind, r.shape) for r in pair}) == 1)
            best = next(alike, best)
    return Span(x, best[0]), Span(y, best[1])
