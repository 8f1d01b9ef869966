"""Proving a conversion by running the files that were written beside their source."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from graphwright.api.targets import Target
from graphwright.emitters.half import rounded
from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import Pinned, Source
from graphwright.ir import Graph
from graphwright.ir.types import FLOAT16
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks import Inputs, Runner, on_own_runtime
from graphwright.verification.comparison import Difference, compare
from graphwright.verification.drawing import Sample, draw_for
from graphwright.verification.folders import OpaqueSource, open_model
from graphwright.verification.noise import MOST_NOISE, NOISE_FACTOR, Failed, Noise
from graphwright.verification.sides import Side
from graphwright.verification.trial import Trial
from graphwright.verification.verdict import Settled, Status, Verdict, describe, on_largest


@dataclass(frozen=True)
class Written:
    """What a conversion wrote, and how to write another graph in the same way."""

    label: str
    path: Path
    target: Target
    write: Callable[[Graph, Path], None]
    half: bool = False
    """Its weights were rounded to float16."""


def verify_written(source: Source, written: Written, data: Inputs | None) -> Verdict:
    """Compare on ``data``, or else on inputs drawn at more than one size."""
    reference = Side(source, source.label)
    noise = _ConversionNoise(reference, _WrittenSide(reference, written), written)
    try:
        verdict = Trial(noise).verdict(draw_for(source.graph) if data is None else [Sample(data)])
    except Settled as early:
        return early.verdict
    return verdict.noting(*["the tolerance allows for weights rounded to float16"] * written.half)


class _WrittenSide(Side):
    """The files have their source's signature, and are read back only if that is needed."""

    def __init__(self, reference: Side, written: Written) -> None:
        super().__init__(reference.source, written.label)
        self._reference, self._written = reference, written

    @cached_property
    def _read_back(self) -> Source | str:
        """The model in the files, or why there is none."""
        try:
            source = open_model(self._written.path)
        except GraphwrightError as error:
            return str(error)
        return source.why if isinstance(source, OpaqueSource) else source

    def read(self) -> Source | None:
        return None if isinstance(self._read_back, str) else self._read_back

    def start(self) -> Runner:
        try:
            return self._written.target.runner(self._written.path, self.source.graph)
        except UnavailableError as error:
            if error.__cause__ is not None and not self._reference.is_stand_in:
                raise Settled(Status.MISMATCH, f"{self.label} does not load", str(error)) from None
            if isinstance(self._read_back, str):
                refusal = f"nor could it be read back: {self._read_back}"
                summary = f"{self.label} was not run: {error}"
                raise Settled(Status.NOT_VERIFIED, summary, refusal) from None
            return self.stand_in(error)
        except MemoryError:
            raise
        except Exception as error:
            raise Settled(Status.MISMATCH, f"{self.label} does not load", describe(error)) from None


class _ConversionNoise(Noise):
    """Knowing how the candidate was made allows two sharper tests of a large difference."""

    def __init__(self, reference: Side, candidate: Side, written: Written) -> None:
        super().__init__(reference, candidate, [FLOAT16] * written.half)
        self._written = written

    def explain(self, inputs: Inputs, expected: list[Any], failed: Failed) -> Verdict | None:
        if self._written.half and (verdict := self._explain_half(inputs, failed)):
            return verdict
        differences = list(failed.values())
        if any(difference.fault for difference in differences):
            return None
        is_own = not (self.reference.is_stand_in or self.candidate.is_stand_in)
        pinned = self.reference.source.pin_quantisers(inputs) if is_own else None
        if pinned is not None:
            if faults := self._pinned_faults(pinned):
                note = "they differ even when both read the source's own quantised values"
                return on_largest(Status.MISMATCH, faults, note)
            if all(difference.relative <= MOST_NOISE for difference in differences):
                note = (
                    "that comes from rounding: from the source's own quantised values, "
                    f"quantisers agree within one step and all else within {self.tolerance:.1e}"
                )
                return on_largest(Status.VERIFIED, differences, note)
        return super().explain(inputs, expected, failed)

    def _explain_half(self, inputs: Inputs, failed: Failed) -> Verdict | None:
        """A verdict, if rounding the source's weights moves its results about as far.

        Both runs are on our own runtime, so a fault in reading the source does not count as noise.
        """
        graph = self.reference.source.graph
        gaps = self.compare(*(on_own_runtime(g).run(inputs) for g in (rounded(graph), graph)))
        if any(d.relative > NOISE_FACTOR * gaps[i].relative for i, d in failed.items()):
            return None
        differences = list(failed.values())
        worst = max((gaps[i] for i in failed), key=lambda gap: gap.relative)
        if worst.fault or any(d.exact or d.relative > MOST_NOISE for d in differences):
            note = f"float16 weights alone change the source's results too much to tell: {worst}"
            return on_largest(Status.NOT_VERIFIED, differences, note, "Convert without --half")
        note = f"float16 weights alone move the source's own results by {worst.relative:.1e}"
        return on_largest(Status.VERIFIED, differences, f"{note}; the tolerance is ten times that")

    def _pinned_faults(self, pinned: Pinned) -> list[Difference]:
        """Convert the pinned model too, and hold it to the plain tolerance."""
        graph = pinned.source.graph
        with tempfile.TemporaryDirectory() as folder:
            suffix = self._written.target.suffix
            path = Path(folder, f"pinned{suffix}") if suffix else Path(folder)
            self._written.write(graph, path)
            actual = self._written.target.runner(path, graph).run(pinned.inputs)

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
