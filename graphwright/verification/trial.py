"""The judge: it runs a candidate and its reference on the same inputs, and gives a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, InputError, describe
from graphwright.ir.types import is_float
from graphwright.runtime.data import flatten
from graphwright.runtime.runner import Inputs
from graphwright.text import count_of
from graphwright.verification.comparison import Difference, Limits, compare
from graphwright.verification.drawing import Sample
from graphwright.verification.locating import locate
from graphwright.verification.noise import Noise
from graphwright.verification.sides import Side, on_own_runtime
from graphwright.verification.verdict import GIVE_DATA, Status, Verdict, on_largest

_RANDOM_REPEATS = 8


@dataclass
class _Outcome:
    """What one side made of one sample. ``random`` holds the outputs that changed on a rerun."""

    outputs: list[Any] = field(default_factory=list)
    error: str | None = None
    random: set[int] = field(default_factory=set)


class Trial:
    """Judges a candidate against its reference.

    ``noise`` holds the tolerance, and decides on what lies past it, unless ``limits`` are given.
    Unless ``is_mutual``, the candidate was made from the reference and need only match it where
    that works.
    """

    def __init__(self, noise: Noise, limits: Limits | None = None, is_mutual: bool = False) -> None:
        self.reference, self.candidate = noise.reference, noise.candidate
        self._noise, self._limits, self._is_mutual = noise, limits, is_mutual
        self._rule = f"the tolerance is {limits or format(noise.tolerance, '.1e')}"

    def verdict(self, samples: Sequence[Sample]) -> Verdict:
        """The worst verdict on any of ``samples``, with the layer to blame for a mismatch."""
        sides = self.reference, self.candidate
        outcomes = zip(*(self._run(side, samples) for side in sides))
        judged = []
        for sample, (expected, actual) in zip(samples, outcomes):
            judged.append((self._judge(sample, expected, actual), sample))
            if judged[-1][0].status == Status.MISMATCH:
                break
        decided = [pair for pair in judged if pair[0].status != Status.NOT_VERIFIED] or judged[:1]
        worst, sample = max(
            decided, key=lambda pair: (pair[0].status == Status.MISMATCH, pair[0].difference or 0)
        )
        if worst.status == Status.MISMATCH:
            worst = worst.noting(
                *locate(*sides, sample.inputs, self._noise.tolerance, worst.difference)
            )
            if len(decided) > 1:
                worst = worst.noting("they differ only on the last set of inputs")
        elif worst.status == Status.VERIFIED and any(side.is_stand_in for side in sides):
            worst = replace(worst, status=Status.SELF_CHECK)
        if worst.difference is not None or worst.status == Status.MISMATCH:
            worst = worst.noting(*self._basis([sample for _, sample in decided]))
        if worst.status in (Status.VERIFIED, Status.SELF_CHECK):
            worst = worst.noting(
                *(
                    f"nothing was proved on {sample or 'one more set'}: {verdict.summary}"
                    for verdict, sample in judged
                    if verdict.status == Status.NOT_VERIFIED
                )
            )
        if not sample.is_drawn:
            worst = replace(worst, details=tuple(x for x in worst.details if x != GIVE_DATA))
        return worst.noting(*(side.note for side in sides if side.note))

    def _basis(self, samples: Sequence[Sample]) -> list[str]:
        drawn = f"{count_of(len(samples), 'set')} of drawn inputs"
        compared = (
            f"compared {self.candidate.label} in {self.candidate.framework} "
            f"with {self.reference.label} in {self.reference.framework}, "
            f"on {drawn if samples[0].is_drawn else 'the given data'}"
        )
        sizes = "; ".join(dict.fromkeys(filter(None, map(str, samples))))
        return [compared, f"sizes tried: {sizes}"] if sizes else [compared]

    def _run(self, side: Side, samples: Sequence[Sample]) -> list[_Outcome]:
        outcomes = [_Outcome() for _ in samples]
        with side.running() as run:
            is_random = (self._is_mutual or side is self.reference) and side.may_be_random
            repeats = 0 if not is_random else 1 if side.graph is None else _RANDOM_REPEATS
            for sample, outcome in zip(samples, outcomes):
                try:
                    outcome.outputs = run(sample.inputs)
                    for _ in range(repeats):
                        again = self._compare(run(sample.inputs), outcome.outputs)
                        outcome.random |= self._failed(again).keys()
                except MemoryError:
                    raise
                except (Exception, SystemExit) as error:
                    outcome.error = describe(error)
        return outcomes

    def _compare(self, actual: Sequence[Any], expected: Sequence[Any]) -> list[Difference]:
        names = self.reference.ports.output_names
        return [compare(*output, self._limits) for output in zip(names, actual, expected)]

    def _failed(self, differences: Sequence[Difference]) -> dict[int, Difference]:
        return {i: d for i, d in enumerate(differences) if not d.within(self._noise.tolerance)}

    def _judge(self, sample: Sample, expected: _Outcome, actual: _Outcome) -> Verdict:
        if expected.error is not None or actual.error is not None:
            return self._judge_failure(sample, expected.error, actual.error)
        if len(actual.outputs) != len(expected.outputs):
            counts = f"{len(actual.outputs)} outputs, not {len(expected.outputs)}"
            return Verdict(Status.MISMATCH, f"{self.candidate.label} has {counts}")

        differences = self._compare(actual.outputs, expected.outputs)
        random = expected.random | actual.random
        failed = {i: d for i, d in self._failed(differences).items() if i not in random}
        verdict = on_largest(Status.VERIFIED, differences, self._rule)
        if failed:
            excused = (
                None
                if self._limits
                else self._noise.explain(sample.inputs, expected.outputs, failed)
            )
            verdict = excused or on_largest(Status.MISMATCH, list(failed.values()), self._rule)
        if verdict.status == Status.MISMATCH:
            return verdict
        if random:
            side = self.reference if expected.random else self.candidate
            names = ", ".join(repr(differences[index].output) for index in sorted(random))
            summary = f"{side.label} is random on these inputs: two runs differ in {names}"
            hint = "If an input can turn the noise off, give it with --data"
            return Verdict(Status.NOT_VERIFIED, summary, (hint,))
        if not _holds_numbers(expected.outputs):
            summary = f"{self.reference.label} gives NaN or empty results on these inputs"
            return Verdict(Status.NOT_VERIFIED, summary, (GIVE_DATA,))
        return verdict

    def _judge_failure(self, sample: Sample, first: str | None, second: str | None) -> Verdict:
        """The verdict when the reference failed with ``first`` or the candidate with ``second``."""
        reference, candidate = self.reference, self.candidate
        if first is None:
            summary = f"{candidate.label} fails on inputs that {reference.label} takes"
            return Verdict(Status.MISMATCH, summary, (str(second),))
        if self._is_mutual and second is None and not self._fail_alike(sample.inputs):
            summary = f"{reference.label} fails on inputs that {candidate.label} takes"
            return Verdict(Status.MISMATCH, summary, (first,))
        if not sample.is_drawn:
            raise InputError(f"{reference.label} rejects the data: {first}")
        summary = f"{reference.label} rejects the drawn inputs"
        return Verdict(Status.NOT_VERIFIED, summary, (first, GIVE_DATA))

    def _fail_alike(self, inputs: Inputs) -> bool:
        """Whether both graphs run or both fail on our runtime: then one framework is stricter."""
        failures = set()
        for side in (self.reference, self.candidate):
            if (graph := side.graph) is None:
                return False
            try:
                side.run(on_own_runtime(graph), inputs)
                failures.add(False)
            except GraphwrightError:
                failures.add(True)
        return len(failures) == 1


def _holds_numbers(outputs: Sequence[Any]) -> bool:
    """Whether agreement proves anything: some output has items, and none is NaN throughout."""
    arrays = [x for _, x in flatten("", outputs) if x.size]
    return bool(arrays) and not any(is_float(x.dtype) and np.isnan(x).all() for x in arrays)
