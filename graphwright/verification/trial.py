"""A whole verification: draw inputs, judge each set, and sum up what that proves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from graphwright.errors import GraphwrightError
from graphwright.ir.passes.fix_noise import is_random
from graphwright.runtime.runner import Inputs, RunOptions
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.text import count_of, one_line
from graphwright.verification import quantisers
from graphwright.verification.drawing import Drawing, Sample
from graphwright.verification.judge import Finding, Judge
from graphwright.verification.locating import locate
from graphwright.verification.reaching import Reach
from graphwright.verification.sides import start_together
from graphwright.verification.streams import StreamCheck
from graphwright.verification.trees import TreeCheck
from graphwright.verification.twins import differing_twins
from graphwright.verification.verdict import GIVE_DATA, Settled, Status, Verdict, on_largest

UNDECIDED = Status.NOT_VERIFIED, "close calls in quantisers could cause that, and so could a fault"

_MOST_LINES = 3
_MOST_FOR_COVERAGE = 16


class Trial:
    """One verification. ``draw`` makes the drawing, which varies ``data`` if there is any."""

    def __init__(self, judge: Judge, draw: Callable[[], Drawing], data: Inputs | None) -> None:
        self.judge, self._draw, self._data = judge, draw, data
        self._drawing: Drawing | None = None
        self._findings: list[Finding] = []
        self._is_random = any(is_random(side.outline) for side in judge.known)
        for side in judge.sides:
            side.options = RunOptions(fixed_noise=self._is_random)

    def verdict(self) -> Verdict:
        try:
            verdict = self._verdict()
        except Settled as early:
            return early.verdict
        if self._data is not None:
            verdict = replace(verdict, details=tuple(x for x in verdict.details if x != GIVE_DATA))
        return verdict.noting(*self.judge.notes, *(n for x in self.judge.sides for n in x.notes))

    def _verdict(self) -> Verdict:
        samples = self._samples()
        start_together(*self.judge.sides)
        if streams := self._stream_check(samples[0]):
            samples += streams.samples
        if wrong := self._collect(self.judge.findings(samples)) or self._check_tipping():
            return self._mismatch(wrong)
        if not self._agreed:
            first = self._findings[0]
            return first.verdict.noting(*self._basis([first]) * bool(first.tensors))
        reach = Reach(self.judge)
        reach.add([finding.sample for finding in self._agreed])
        if self._drawing and (wrong := self._collect(reach.further(self._drawing))):
            return self._mismatch(wrong)
        trees = TreeCheck(self.judge)
        if wrong := self._collect(trees.findings(self._agreed[0].sample)):
            return self._mismatch(wrong)
        reach.add([x.sample for x in self._agreed if x.sample.is_for_trees][:_MOST_FOR_COVERAGE])
        verdict = trees.conclude(self._summed_up())
        differing = self._differing_layers(reach.is_whole)
        verdict = reach.conclude(verdict, [finding.sample for finding in self._agreed])
        if streams:
            verdict = streams.conclude(verdict, [finding.sample for finding in self._agreed])
        if differing:
            summary = "they agree on the inputs tried, but their layers hold different numbers"
            verdict = replace(verdict, summary=summary).at_best(Status.NOT_VERIFIED, *differing)
        return verdict

    @property
    def _agreed(self) -> list[Finding]:
        return [finding for finding in self._findings if finding.agrees]

    def _samples(self) -> list[Sample]:
        try:
            self._drawing = self._draw()
            if samples := self._drawing.samples():
                return samples
            reason = "a loop does not end on them"
        except GraphwrightError as error:
            self._drawing, reason = None, str(error)
        if self._data is None:
            raise Settled(Status.NOT_VERIFIED, f"no inputs could be drawn: {reason}", GIVE_DATA)
        return [Sample(self._data)]

    def _stream_check(self, first: Sample) -> StreamCheck | None:
        if not any(side.ports.state for side in self.judge.sides):
            return None
        another = partial(self._drawing.another, first) if self._drawing else lambda: first.inputs
        return StreamCheck(*self.judge.sides, first.inputs, another)

    def _collect(self, findings: Iterable[Finding]) -> Finding | None:
        """Keep findings up to the first mismatch, which is returned."""
        for finding in findings:
            self._findings.append(finding)
            if finding.verdict.status == Status.MISMATCH:
                return finding
        return None

    def _check_tipping(self) -> Finding | None:
        """Compare layer by layer on the sample that close calls may have changed the most."""
        tipped = [finding for finding in self._findings if finding.is_tipped]
        if not tipped:
            return None
        worst = max(tipped, key=lambda finding: finding.verdict.difference or 0)
        status, note = self.by_layers(worst.sample.inputs)
        for finding in [worst] if status == Status.MISMATCH else tipped:
            differences = [items.difference for items in finding.tensors]
            finding.verdict = on_largest(status, differences, note)
        return worst if status == Status.MISMATCH else None

    def by_layers(self, inputs: Inputs) -> tuple[Status, str]:
        """What comes of comparing the two with the same quantised values in each layer."""
        if all(side.graph is not None for side in self.judge.sides):
            with suppress(GraphwrightError):
                run = quantisers.runs_on_same_codes if self._has_codes else quantisers.runs_in_step
                expected, actual = run(*self.judge.sides, inputs)
                if actual is not None and self.judge.agree(actual, expected):
                    return Status.SELF_CHECK, (
                        "that comes from close calls in quantisers: "
                        "on graphwright's runtime, where both round alike, the two graphs agree"
                    )
                return Status.MISMATCH, "they differ even when both round alike at close calls"
        return UNDECIDED

    @property
    def _has_codes(self) -> bool:
        """Whether a side has integer kernels, and the layers of both can be compared by codes."""
        return any(side.layered for side in self.judge.sides) and self._has_plain_quantisers

    @property
    def _has_plain_quantisers(self) -> bool:
        graphs = (side.steady for side in self.judge.sides)
        return all(graph and quantisers.has_only_plain_quantisers(graph) for graph in graphs)

    def _differing_layers(self, is_all_reached: bool) -> list[str]:
        if is_all_reached and not self.judge.is_mutual:
            return []
        first, second = (side.graph for side in self.judge.sides)
        if first is None or second is None or self.judge.limits is not None:
            return []
        return differing_twins(first, second, half=self.judge.half)[:_MOST_LINES]

    def _mismatch(self, wrong: Finding) -> Verdict:
        verdict, inputs = wrong.verdict, wrong.sample.inputs
        for side in self.judge.sides:
            side.make_room()
        verdict = verdict.noting(*locate(*self.judge.sides, inputs, TOLERANCE, verdict.difference))
        if others := self._agreed:
            verdict = verdict.noting(
                f"they differ only on the last set of inputs{_remark(wrong.sample)}"
            )
        return verdict.noting(*self._basis([*others, wrong]))

    def _summed_up(self) -> Verdict:
        """The verdict on the samples on which both agreed, and what the others leave open."""
        agreed = self._agreed
        verdict = max((x.verdict for x in agreed), key=lambda verdict: verdict.difference or 0)
        is_independent = any(x.verdict.status == Status.VERIFIED for x in agreed)
        is_independent &= not any(side.is_stand_in for side in self.judge.sides)
        verdict = replace(verdict, status=Status.VERIFIED if is_independent else Status.SELF_CHECK)
        tensors = [items for finding in agreed for items in finding.tensors]
        if any(items.explained for items in tensors):
            cause = "float16 weights alone move" if self.judge.half else "rounding alone moves"
            verdict = verdict.noting(f"some items are further off, but {cause} them about as far")
        verdict = verdict.noting(*self._basis(agreed), *self._limits())
        if self._is_random:
            verdict = verdict.noting("both were given the same numbers for their random draws")
        total = sum(items.total for items in tensors)
        if nan := sum(items.nan for items in tensors):
            label = self.judge.reference.label
            verdict = verdict.noting(
                f"{nan:,} of {total:,} items are NaN in {label}, and prove nothing"
            )
        if noisy := sum(items.noisy for items in tensors):
            verdict = verdict.noting(
                f"rounding noise swamps {noisy:,} of {total:,} items, which prove nothing"
            )
        return self._with_gaps(verdict)

    def _with_gaps(self, verdict: Verdict) -> Verdict:
        tensors = [items for finding in self._findings for items in finding.tensors]
        proved = {items.name for items in tensors if items.proved > items.noisy}
        for name in dict.fromkeys(x.name for x in tensors if x.total and x.name not in proved):
            verdict = verdict.at_best(Status.PARTLY_VERIFIED, f"nothing was proved of {name!r}")
        refusals = {x.verdict: x.sample for x in self._findings if x.is_refused}
        for own, sample in refusals.items():
            line = f"at {sample}, {own.summary}: {own.details[0]}"
            verdict = verdict.at_best(Status.PARTLY_VERIFIED, line)
        ordinary = (x for x in self._findings if x.sample.style.scale == 1 and not x.sample.is_edge)
        if swamped := [x.name for f in ordinary for x in f.tensors if x.noisy > x.proved]:
            line = f"on ordinary inputs too, rounding noise swamps most of {swamped[0]!r}"
            verdict = verdict.at_best(Status.PARTLY_VERIFIED, line)
        if failed := [
            x for x in self._findings if not (x.agrees or x.is_refused or x.sample.is_checked_out)
        ]:
            sets, example = count_of(len(failed), "more set"), failed[0]
            where = f", such as {example.sample}" if str(example.sample) else ""
            line = f"nothing was proved on {sets}{where}: {example.verdict.summary}"
            is_data_lost = any(not finding.sample.is_drawn for finding in failed)
            verdict = verdict.at_best(
                Status.PARTLY_VERIFIED if is_data_lost else Status.VERIFIED, line
            )
        if self._drawing and (skipped := self._drawing.skipped):
            line = f"it behaves differently around {', '.join(skipped)}, which is too large to try"
            verdict = verdict.at_best(Status.PARTLY_VERIFIED, line)
        return verdict

    def _limits(self) -> list[str]:
        limits = self._drawing.limits if self._drawing else []
        checks = dict.fromkeys(one_line(x.limit) for x in self._findings if x.limit)
        lines = [f"it holds for {'; '.join(limits)}"] * bool(limits)
        return lines + [f"other sizes are refused: {message}" for message in checks]

    def _basis(self, findings: Sequence[Finding]) -> list[str]:
        reference, candidate = self.judge.sides
        findings = [finding for finding in findings if not finding.sample.is_for_trees]
        samples = [finding.sample for finding in findings if not finding.sample.call]
        calls = len(findings) - len(samples)
        drawn = sum(sample.is_drawn for sample in samples)
        grounds = ["the given data"] * (len(samples) - drawn)
        kind = "drawn" if self._data is None else "other"
        grounds += [f"{count_of(drawn, 'set')} of {kind} inputs"] * bool(drawn)
        grounds += [f"a stream of {count_of(calls, 'call')}"] * bool(calls)
        listing = " and ".join(filter(None, [", ".join(grounds[:-1]), *grounds[-1:]]))
        compared = (
            f"compared {candidate.label} in {candidate.framework} "
            f"with {reference.label} in {reference.framework}, on {listing}"
        )
        samples.sort(key=lambda sample: sorted((sample.sizes or {}).items()))
        sizes = "; ".join(dict.fromkeys(filter(None, map(str, samples))))
        return [compared, f"sizes tried: {sizes}"] if sizes else [compared]


def _remark(sample: Sample) -> str:
    scale = sample.style.scale
    parts = [str(sample), f"floats scaled by {scale:g}" * (scale != 1)]
    parts += [f"call {sample.call} of a stream"] * bool(sample.call)
    parts += ["rows at the thresholds of the trees"] * sample.is_for_trees
    return f": {', '.join(filter(None, parts))}" * any(parts)
