"""Proving a conversion by running the files that were written beside their source."""

from __future__ import annotations

import enum
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from graphwright.api.comparison import Difference, compare
from graphwright.api.data import flatten
from graphwright.api.formats.base import Pinned, Source
from graphwright.api.runners import Inputs, Runner, on_own_runtime
from graphwright.api.sources import load
from graphwright.api.targets import Target
from graphwright.emitters.half import rounded
from graphwright.errors import GraphwrightError, InputError
from graphwright.ir import Graph
from graphwright.ir.types import FLOAT16, HALVES, is_float
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.sampling import draw_inputs, draw_sizes

TOLERANCE = 3e-4
"""The difference that always passes, as a share of an output's largest value."""

_HALF_STEPS = 8
_NOISE_FACTOR = 10
_MOST_NOISE = 0.1
_RANDOM_REPEATS = 8
_DRAWS = 2
_GIVE_DATA = "Give real inputs with --data"


class Status(enum.StrEnum):
    """How a verification ended, from best to worst."""

    VERIFIED = "verified"
    SELF_CHECK = "self-check passed"
    NOT_VERIFIED = "not verified"
    MISMATCH = "mismatch"


@dataclass(frozen=True)
class Verdict:
    """``difference`` is the largest one found, as a share of its output's largest value."""

    status: Status
    summary: str
    details: tuple[str, ...] = ()
    difference: float | None = None

    def __str__(self) -> str:
        return "\n  ".join([f"{self.status}: {self.summary}", *self.details])


@dataclass(frozen=True)
class Written:
    """What a conversion wrote, and how to write another graph in the same way."""

    label: str
    path: Path
    target: Target
    write: Callable[[Graph, Path], None]
    half: bool = False
    """Its weights were rounded to float16."""


def verify(source: Source, written: Written, data: Inputs | None) -> Verdict:
    """Compare on ``data``, or else on inputs drawn at more than one size."""
    notes = ["the tolerance allows for weights rounded to float16"] * written.half
    try:
        reference = source.runner()
    except UnavailableError as error:
        reference = on_own_runtime(source.graph)
        notes.append(f"{source.label} did not run in its own framework: {error}")
    try:
        candidate = written.target.runner(written.path, source.graph)
    except UnavailableError as error:
        if error.__cause__ is not None and not reference.ours:
            return Verdict(Status.MISMATCH, f"{written.label} does not load", (str(error),))
        try:
            candidate = on_own_runtime(load(written.path))
        except GraphwrightError as refusal:
            summary = f"{written.label} was not run: {error}"
            return Verdict(Status.NOT_VERIFIED, summary, (f"nor could it be read back: {refusal}",))
        notes.append(f"{written.label} did not run in its own framework: {error}")
    except MemoryError:
        raise
    except Exception as error:
        return Verdict(Status.MISMATCH, f"{written.label} does not load", (_describe(error),))

    trial = _Trial(source, written, reference, candidate)
    verdicts = trial.judge_drawn() if data is None else [trial.judge(data, drawn=False)]
    decided = [verdict for verdict in verdicts if verdict.status != Status.NOT_VERIFIED]
    worst = max(
        decided or verdicts[:1], key=lambda v: (v.status == Status.MISMATCH, v.difference or 0)
    )
    count = len(decided or verdicts)
    basis = f"{count} set{'s' * (count > 1)} of drawn inputs" if data is None else "the given data"
    compared = (
        f"compared {written.label} in {candidate.name} "
        f"with {source.label} in {reference.name}, on {basis}"
    )
    details = [compared] * (worst.difference is not None) + [*worst.details, *notes]
    is_self_check = worst.status == Status.VERIFIED and (reference.ours or candidate.ours)
    status = Status.SELF_CHECK if is_self_check else worst.status
    return Verdict(status, worst.summary, tuple(details), worst.difference)


class _Trial:
    """Judges a candidate against its reference, on one set of inputs at a time."""

    def __init__(
        self, source: Source, written: Written, reference: Runner, candidate: Runner
    ) -> None:
        self.source, self.written = source, written
        self.reference, self.candidate = reference, candidate
        self.tolerance = _tolerance(source.graph, written.half)

    def judge_drawn(self) -> list[Verdict]:
        graph = self.source.graph
        try:
            choices = draw_sizes(graph, _DRAWS)
            draws = [draw_inputs(graph, seed, sizes) for seed, sizes in enumerate(choices)]
        except GraphwrightError as error:
            summary = f"no inputs could be drawn: {error}"
            return [Verdict(Status.NOT_VERIFIED, summary, (_GIVE_DATA,))]
        return [self.judge(inputs, drawn=True) for inputs in draws]

    def judge(self, inputs: Inputs, *, drawn: bool) -> Verdict:
        try:
            expected = self.reference.run(inputs)
        except MemoryError:
            raise
        except Exception as error:
            if not drawn:
                raise InputError(f"{self.source.label} rejects the data: {error}") from None
            summary = f"{self.source.label} rejects the drawn inputs"
            return Verdict(Status.NOT_VERIFIED, summary, (str(error).strip(), _GIVE_DATA))
        try:
            actual = self.candidate.run(inputs)
        except MemoryError:
            raise
        except Exception as error:
            summary = f"{self.written.label} fails on inputs that {self.source.label} takes"
            return Verdict(Status.MISMATCH, summary, (_describe(error),))
        if len(actual) != len(expected):
            summary = f"{self.written.label} has {len(actual)} outputs, not {len(expected)}"
            return Verdict(Status.MISMATCH, summary)

        differences = self._compare(actual, expected)
        random = self._random_outputs(inputs, expected)
        steady = {i: d for i, d in enumerate(differences) if i not in random}
        failed = {i: d for i, d in steady.items() if not d.within(self.tolerance)}
        verdict = self._explain(inputs, expected, failed) if failed else None
        if verdict is not None and verdict.status == Status.MISMATCH:
            return verdict
        if random:
            names = ", ".join(repr(self.source.graph.output_names[i]) for i in sorted(random))
            summary = f"{self.source.label} is random on these inputs: two runs differ in {names}"
            hint = "If an input can turn the noise off, give it with --data"
            return Verdict(Status.NOT_VERIFIED, summary, (hint,))
        if not _holds_numbers(expected):
            summary = f"{self.source.label} gives NaN or empty results on these inputs"
            return Verdict(Status.NOT_VERIFIED, summary, (_GIVE_DATA,))
        return verdict or _verdict(
            Status.VERIFIED, differences, f"the tolerance is {self.tolerance:.1e}"
        )

    def _compare(self, actual: Sequence[Any], expected: Sequence[Any]) -> list[Difference]:
        return list(map(compare, self.source.graph.output_names, actual, expected))

    def _random_outputs(self, inputs: Inputs, expected: list[Any]) -> set[int]:
        if not any(node.op.random for node in self.source.graph.walk()):
            return set()
        runs = (self._compare(self.reference.run(inputs), expected) for _ in range(_RANDOM_REPEATS))
        return {i for run in runs for i, d in enumerate(run) if not d.within(self.tolerance)}

    def _explain(
        self, inputs: Inputs, expected: list[Any], failed: dict[int, Difference]
    ) -> Verdict:
        """Decide whether differences above the tolerance are the model's own rounding noise."""
        differences = list(failed.values())
        mismatch = _verdict(Status.MISMATCH, differences, f"the tolerance is {self.tolerance:.1e}")
        if self.written.half and (verdict := self._explain_half(inputs, failed)):
            return verdict
        if any(difference.fault for difference in differences):
            return mismatch
        is_own = not (self.reference.ours or self.candidate.ours)
        pinned = self.source.pin_quantisers(inputs) if is_own else None
        if pinned is not None:
            if faults := self._pinned_faults(pinned):
                note = "they differ even when both read the source's own quantised values"
                return _verdict(Status.MISMATCH, faults, note)
            if all(difference.relative <= _MOST_NOISE for difference in differences):
                note = (
                    "that comes from rounding: from the source's own quantised values, "
                    f"quantisers agree within one step and all else within {self.tolerance:.1e}"
                )
                return _verdict(Status.VERIFIED, differences, note)
        noise = self._noise(inputs, expected)
        if any(d.relative > _NOISE_FACTOR * noise[i] for i, d in failed.items()):
            return mismatch
        most = max(noise[i] for i in failed)
        note = f"rounding alone moves the source's own results by {most:.1e}"
        if _NOISE_FACTOR * most > _MOST_NOISE:
            note += ", which is too much to tell a fault from noise"
            return _verdict(Status.NOT_VERIFIED, differences, note, _GIVE_DATA)
        return _verdict(Status.VERIFIED, differences, f"{note}; the tolerance is ten times that")

    def _explain_half(self, inputs: Inputs, failed: dict[int, Difference]) -> Verdict | None:
        """A verdict, if rounding the source's weights moves its results about as far.

        Both runs are on our own runtime, so a fault in reading the source does not count as noise.
        """
        graph = self.source.graph
        gaps = self._compare(*(on_own_runtime(g).run(inputs) for g in (rounded(graph), graph)))
        if any(d.relative > _NOISE_FACTOR * gaps[i].relative for i, d in failed.items()):
            return None
        differences = list(failed.values())
        worst = max((gaps[i] for i in failed), key=lambda gap: gap.relative)
        if worst.fault or any(d.exact or d.relative > _MOST_NOISE for d in differences):
            note = f"float16 weights alone change the source's results too much to tell: {worst}"
            return _verdict(Status.NOT_VERIFIED, differences, note, "Convert without --half")
        note = f"float16 weights alone move the source's own results by {worst.relative:.1e}"
        return _verdict(Status.VERIFIED, differences, f"{note}; the tolerance is ten times that")

    def _pinned_faults(self, pinned: Pinned) -> list[Difference]:
        """Convert the pinned model too, and hold it to the plain tolerance."""
        graph = pinned.source.graph
        with tempfile.TemporaryDirectory() as folder:
            suffix = self.written.target.suffix
            path = Path(folder, f"pinned{suffix}") if suffix else Path(folder)
            self.written.write(graph, path)
            actual = self.written.target.runner(path, graph).run(pinned.inputs)

        def faults(optimised: bool) -> list[Difference]:
            expected = pinned.source.runner(optimised=optimised).run(pinned.inputs)
            return [
                d
                for d in map(compare, graph.output_names, actual, expected)
                if not d.within(self.tolerance)
                and not (d.output in pinned.rounded and d.exact and d.absolute == 1)
            ]

        # On some processors only the optimised run has exact integer products.
        return faults(optimised=False) and faults(optimised=True)

    def _noise(self, inputs: Inputs, expected: list[Any]) -> list[float]:
        """How far each of the source's outputs moves when it is optimised, or its inputs nudged."""
        runs = [expected]
        probes: list[Callable[[], list[Any]]] = [
            lambda: self.reference.run({name: _nudge(x) for name, x in inputs.items()}),
            lambda: self.source.runner(optimised=True).run(inputs),
        ]
        for probe in probes:
            try:
                runs.append(probe())
            except Exception:  # A probe that fails has measured no noise.
                continue
        gaps = zip(*(self._compare(run, expected) for run in runs))
        return [max(d.relative for d in output if not d.fault) for output in gaps]


def _verdict(status: Status, differences: Sequence[Difference], *details: str) -> Verdict:
    worst = max(differences, key=lambda difference: difference.relative)
    summary = f"the output {worst}" if worst.fault else f"largest difference {worst}"
    return Verdict(status, summary, details, worst.relative)


def _tolerance(graph: Graph, half: bool) -> float:
    """``TOLERANCE``, or a few rounding steps of the half precision of its results or weights."""
    dtypes = {value.dtype for node in graph.walk() for value in node.outputs}
    if half:
        dtypes.add(FLOAT16)
    steps = [float(ml_dtypes.finfo(dtype).eps) for dtype in HALVES if dtype in dtypes]
    return _HALF_STEPS * max(steps) if steps else TOLERANCE


def _nudge(x: Any) -> Any:
    """Move each float to a neighbour. Whole numbers stay, as they may be counts or indices."""
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":
        return x
    towards = np.random.default_rng(0).choice([-np.inf, np.inf], x.shape).astype(x.dtype)
    return np.where(x == np.round(x), x, np.nextafter(x, towards))


def _holds_numbers(outputs: Sequence[Any]) -> bool:
    """Whether agreement proves anything: some output has items, and none is NaN throughout."""
    arrays = [x for _, x in flatten("", outputs) if x.size]
    return bool(arrays) and not any(is_float(x.dtype) and np.isnan(x).all() for x in arrays)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"
