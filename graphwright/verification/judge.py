"""Judging what two sides made of one set of inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, InputError, describe
from graphwright.ir.ops.trees import tree_features
from graphwright.ir.passes.keep_axes import TARGET_LIMIT
from graphwright.ir.types import Array, is_float
from graphwright.runtime.runner import Inputs
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.verification import quantisers
from graphwright.verification.comparison import Limits, compare
from graphwright.verification.coverage import refused_sizes
from graphwright.verification.drawing import Sample
from graphwright.verification.items import MOST_NOISE, Items, tensors_of
from graphwright.verification.noise import NoisyRuns, perturb
from graphwright.verification.sides import Side, on_own_runtime
from graphwright.verification.verdict import GIVE_DATA, Settled, Status, Verdict, on_largest

_FRAMEWORK_RERUNS, _NOISY_RUNS = 3, 12
_NOISY_RUNS_OF_TREES = 24
"""Votes tie in hundreds of rows, and each run breaks only half of the ties the other way."""
_HALF_STEPS = 8
"""In half precision, an item that is off by more steps than this proves nothing."""


@dataclass
class Outcome:
    """What one side made of one sample."""

    outputs: list[Any] = field(default_factory=list)
    error: str | None = None
    is_random: bool = False

    @classmethod
    def of(cls, side: Side, inputs: Inputs, *, twice: bool = False) -> Outcome:
        side.started()
        try:
            outputs = side(inputs)
            again = side(inputs) if twice else outputs
        except (MemoryError, Settled):
            raise
        except (Exception, SystemExit) as error:
            return cls(error=describe(error))
        pairs = zip(again, outputs) if twice else ()
        return cls(outputs, None, not all(compare("", *x).within(TOLERANCE) for x in pairs))


@dataclass
class Finding:
    """The verdict on one sample, and its grounds."""

    sample: Sample
    verdict: Verdict
    tensors: list[Items] = field(default_factory=list)
    is_tipped: bool = False
    """The results differ as close calls in quantisers would make them, which is yet to be shown."""
    is_refused: bool = False
    """The reference takes these sizes, and the candidate's framework does not."""
    limit: str = ""
    """The message of the source's own check that refuses these sizes."""

    @property
    def agrees(self) -> bool:
        return self.verdict.status in (Status.VERIFIED, Status.SELF_CHECK)


class Judge:
    """Holds a candidate to its reference, item by item, or else to ``limits``.

    Unless ``is_mutual``, the candidate was made from the reference, and need match it only where
    that works. With ``half``, its weights were rounded to float16. The outputs named in ``codes``
    come straight from quantisers, and may differ at close calls: a few anywhere, and all
    that it marks as ties.
    """

    def __init__(
        self,
        reference: Side,
        candidate: Side,
        limits: Limits | None = None,
        *,
        is_mutual: bool = False,
        half: bool = False,
        codes: Mapping[str, Array | None] | None = None,
    ) -> None:
        self.reference, self.candidate, self.limits = reference, candidate, limits
        self.is_mutual, self.half, self._codes = is_mutual, half, codes or {}
        reference.by_layers = candidate.by_layers = limits is None
        self.rule = f"the tolerance is {limits or f'{TOLERANCE:.1e} of each item'}"
        self.notes: list[str] = []
        self._random = np.random.default_rng(0)

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.reference, self.candidate

    @property
    def known(self) -> list[Side]:
        """The sides that have a graph, without reading a conversion back."""
        return [side for side in self.sides[: 1 + self.is_mutual] if side.graph is not None]

    def findings(self, samples: Sequence[Sample]) -> Iterator[Finding]:
        groups = [samples] if self.reference.is_large else [[sample] for sample in samples]
        for group in groups:
            for sample, *outcomes in zip(group, *(self._run(side, group) for side in self.sides)):
                yield self._judge(sample, *outcomes)

    def _run(self, side: Side, samples: Sequence[Sample]) -> list[Outcome]:
        is_read = self.is_mutual or side is self.reference
        twice = is_read and (side.options.fixed_noise or side.graph is None)
        outcomes = [Outcome.of(side, sample.inputs, twice=twice) for sample in samples]
        side.make_room()
        return outcomes

    def _judge(self, sample: Sample, expected: Outcome, actual: Outcome) -> Finding:
        if expected.error is not None or actual.error is not None:
            return self._judge_failure(sample, expected.error, actual.error)
        if expected.is_random or actual.is_random:
            side = self.reference if expected.is_random else self.candidate
            summary = f"{side.label} is random on these inputs, and cannot be given fixed noise"
            hint = "If an input can turn the noise off, give it with --data"
            return Finding(sample, Verdict(Status.NOT_VERIFIED, summary, (hint,)))
        if (verdict := self._unlike(actual.outputs, expected.outputs)) is not None:
            return Finding(sample, verdict)
        tensors = self.items(actual.outputs, expected.outputs)
        is_tipped = False
        if _any_open(tensors) and self.limits is None:
            if self._become_precise():
                return self._judge(sample, *(self._run(side, [sample])[0] for side in self.sides))
            is_tipped = self._explain(sample, tensors, expected.outputs)
        return Finding(sample, self.verdict_on(tensors, is_tipped), tensors, is_tipped)

    def _unlike(self, actual: list[Any], expected: list[Any]) -> Verdict | None:
        """A mismatch, if the two do not even hold the same tensors."""
        if len(actual) != len(expected):
            counts = f"{len(actual)} outputs, not {len(expected)}"
            return Verdict(Status.MISMATCH, f"{self.candidate.label} has {counts}")
        names = self.reference.ports.output_names
        for name, *pair in zip(names, actual, expected):
            got, wanted = ([key for key, _ in tensors_of([name], [x])] for x in pair)
            if got != wanted:
                return on_largest(Status.MISMATCH, [compare(name, *pair)])
        return None

    def items(self, actual: Sequence[Any], expected: Sequence[Any]) -> list[Items]:
        wanted = tensors_of(self.reference.ports.output_names, expected)
        pairs = zip(self._arrays(actual), wanted)
        return [
            Items(name, x if self._are_close_calls(name, got, x) else got, x, self.limits)
            for got, (name, x) in pairs
        ]

    def _are_close_calls(self, name: str, got: Array, wanted: Array) -> bool:
        return name in self._codes and quantisers.are_close_calls(got, wanted, self._codes[name])

    def agree(self, actual: Sequence[Any], expected: Sequence[Any]) -> bool:
        """Whether two results agree with no allowance for noise."""
        is_alike = self._unlike(list(actual), list(expected)) is None
        return is_alike and not _any_open(self.items(actual, expected))

    def _arrays(self, outputs: Sequence[Any]) -> list[Array]:
        return [x for _, x in tensors_of(self.reference.ports.output_names, outputs)]

    def verdict_on(self, tensors: list[Items], is_tipped: bool = False) -> Verdict:
        if not is_tipped and (wrong := [items for items in tensors if items.is_open]):
            worst = [items.worst() for items in wrong if not items.is_unlike][:1]
            return on_largest(Status.MISMATCH, [x.difference for x in wrong], self.rule, *worst)
        proved = [x.difference for x in tensors if x.proved > x.noisy]
        if proved:
            return on_largest(Status.VERIFIED, proved, self.rule)
        if not any(items.noisy for items in tensors):
            summary = f"{self.reference.label} gives NaN or empty results on these inputs"
            return Verdict(Status.NOT_VERIFIED, summary, (GIVE_DATA,))
        cause = "float16 weights alone change" if self.half else "rounding alone changes"
        note = f"{cause} the source's results too much to tell a fault from noise"
        hint = "Convert without --half" if self.half else GIVE_DATA
        return on_largest(Status.NOT_VERIFIED, [x.difference for x in tensors], note, hint)

    def _become_precise(self) -> bool:
        changed = [side.become_precise() for side in self.sides]
        if any(changed):
            self.notes.append(
                "ONNX Runtime ran without its coarse Sigmoid and saturating 8-bit products"
            )
        return any(changed)

    def _explain(self, sample: Sample, tensors: list[Items], expected: list[Any]) -> bool:
        """Close the items that rounding explains. Says whether close calls may explain the rest."""
        if any("dtype" in items.difference.fault for items in tensors):
            return False
        rounds = not self._codes and any(quantisers.rounds(side.outline) for side in self.known)
        # Perturbed inputs would cross the thresholds of trees, which no rounding makes them do.
        has_trees = any(tree_features(side.outline) for side in self.known)
        if not (rounds or self.half or self._codes or has_trees):
            self._rerun_in_framework(sample.inputs, tensors, self._arrays(expected))
        if not _any_open(tensors) or self._noise is None:
            return False
        side, runs = self._noise
        most = max(MOST_NOISE, _HALF_STEPS * runs.coarsest_step)

        def arrays(run: Callable[..., list[Any]], **options: bool) -> list[Array]:
            outputs = run(side.feed(sample.inputs), **options)
            return self._arrays([outputs[index] for index in side.order])

        with suppress(GraphwrightError):
            plain = arrays(runs.plain)
            theirs = self._arrays(expected)
            if sample.style.scale > 1 and side is self.reference and _overflows(theirs, plain):
                for items, before, after in zip(tensors, plain, theirs):
                    items.explain(before, after, most)
            # A tipped quantiser changes most items, which no further run with it held explains.
            is_widespread = rounds and any(2 * x.open.size > x.total for x in tensors)
            count = _NOISY_RUNS_OF_TREES if has_trees else _NOISY_RUNS
            for index in range(count if runs.coarsest_step or not is_widespread else 0):
                noisy = arrays(runs.noisy, may_tip=False, nan_is_noise=sample.is_drawn)
                for items, before, after in zip(tensors, plain, noisy):
                    items.explain(before, after, most)
                if not _any_open(tensors):
                    return False
                if (
                    index >= 2
                    and runs.is_continuous
                    and not runs.coarsest_step
                    and any(x.is_far_off for x in tensors)
                ):
                    return False
            tipped = []
            for _ in range(_NOISY_RUNS * rounds):
                tipped.append(arrays(runs.noisy, may_tip=True, nan_is_noise=False))
                if all(
                    quantisers.could_be_tipping(items, own, others)
                    for items, own, *others in zip(tensors, plain, *tipped)
                    if items.is_open
                ):
                    return True
        return False

    def _rerun_in_framework(self, inputs: Inputs, tensors: list[Items], plain: list[Array]) -> None:
        """The quickest measure of noise: the reference itself, with its inputs perturbed."""
        signals = {name for name, x in inputs.items() if _is_signal(x)}
        for _ in range(_FRAMEWORK_RERUNS * bool(signals)):
            moved = {name: perturb(inputs[name], self._random) for name in signals}
            outcome = Outcome.of(self.reference, {**inputs, **moved})
            for items, before, after in zip(tensors, plain, self._arrays(outcome.outputs)):
                items.explain(before, after, None)
            if not _any_open(tensors):
                break
        self.reference.make_room()

    @cached_property
    def _noise(self) -> tuple[Side, NoisyRuns] | None:
        """The side that computes most coarsely, and its noisy runs."""
        runs = [(x, NoisyRuns(x.steady, half=self.half)) for x in self.known if x.steady]
        return max(runs, key=lambda pair: pair[1].coarsest_step, default=None)

    def _judge_failure(self, sample: Sample, first: str | None, second: str | None) -> Finding:
        """The reference failed with ``first``, or the candidate with ``second``, or both."""
        taker, refuser = self.sides if first is None else self.sides[::-1]
        is_one_sided = first is None or (self.is_mutual and second is None)
        if is_one_sided and not sample.is_checked_out and (limit := self._size_limit(sample)):
            return Finding(
                replace(sample, is_checked_out=True),
                Verdict(Status.NOT_VERIFIED, limit),
                limit=limit,
            )
        if is_one_sided and not sample.is_checked_out:
            summary = f"{refuser.label} fails on inputs that {taker.label} takes"
            details = (str(first or second),)
            is_stated = first is None and TARGET_LIMIT in str(second)
            if is_stated or (sample.is_edge and self._fail_alike(sample.inputs, is_cheap=True)):
                verdict = Verdict(Status.NOT_VERIFIED, summary, details)
                return Finding(sample, verdict, is_refused=first is None)
            if first is None or not self._fail_alike(sample.inputs):
                return Finding(sample, Verdict(Status.MISMATCH, summary, details))
        if not sample.is_drawn:
            raise InputError(f"{self.reference.label} rejects the data: {first}")
        summary = f"{refuser.label} rejects the drawn inputs"
        return Finding(
            sample, Verdict(Status.NOT_VERIFIED, summary, (str(first or second), GIVE_DATA))
        )

    def _size_limit(self, sample: Sample) -> str | None:
        """A check of the sizes that all known graphs make, which the drawing did not foresee."""
        limits = [refused_sizes(x.steady, x.feed(sample.inputs)) for x in self.known if x.steady]
        is_shared = sample.is_drawn and limits and all(limits)
        return limits[0] if is_shared else None

    def _fail_alike(self, inputs: Inputs, *, is_cheap: bool = False) -> bool:
        """Whether both graphs run or both fail on our runtime: then one framework is stricter."""
        failures = set()
        for side in self.known if is_cheap else self.sides:
            if (graph := side.graph) is None:
                return False
            try:
                side.run(on_own_runtime(graph), inputs)
                failures.add(False)
            except GraphwrightError:
                failures.add(True)
        return len(failures) == 1


def _any_open(tensors: Sequence[Items]) -> bool:
    return any(items.is_open for items in tensors)


def _overflows(theirs: Sequence[Array], ours: Sequence[Array]) -> bool:
    """Whether a framework overflows where our run of the same model does not.

    A softmax that is spelled out with Exp does so on large inputs, and we read it as a stable one.
    """
    return any(
        is_float(a.dtype) and a.shape == b.shape and (~np.isfinite(a) & np.isfinite(b)).any()
        for a, b in zip(theirs, ours)
    )


def _is_signal(x: Any) -> bool:
    """Whole numbers are left alone, as they may be counts, indices or masks."""
    return isinstance(x, np.ndarray) and is_float(x.dtype) and not np.array_equal(x, np.round(x))
