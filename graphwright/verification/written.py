"""Proving a conversion by running the files that were written beside their source."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright import frontends
from graphwright.emitters import Target, WriteOptions
from graphwright.emitters.half import rounded
from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import Pinned, Source
from graphwright.ir.types import FLOAT16
from graphwright.runtime.runner import Inputs, RunOptions
from graphwright.verification.comparison import Difference, compare
from graphwright.verification.drawing import Sample, draw_for
from graphwright.verification.noise import MOST_NOISE, NOISE_FACTOR, Failed, Noise
from graphwright.verification.sides import Side, failed_to_load, on_own_runtime
from graphwright.verification.trial import Trial
from graphwright.verification.verdict import Settled, Status, Verdict, on_largest


@dataclass(frozen=True)
class Written:
    """What a conversion wrote, and how."""

    label: str
    path: Path
    target: Target
    options: WriteOptions


def verify_written(source: Source, written: Written, data: Inputs | None) -> Verdict:
    """Compare on ``data``, or else on inputs drawn at more than one size."""
    reference = Side(source, source.label)
    try:
        opened = frontends.open_written(written.path, written.target, source.ports)
    except GraphwrightError as error:
        return failed_to_load(written.label, error).verdict
    opened.label = written.label
    noise = _ConversionNoise(reference, Side(opened, written.label, reference), written)
    try:
        verdict = Trial(noise).verdict(draw_for(source.graph) if data is None else [Sample(data)])
    except Settled as early:
        return early.verdict
    notes = ["the tolerance allows for weights rounded to float16"] * written.options.half
    return verdict.noting(*notes)


class _ConversionNoise(Noise):
    """Knowing how the candidate was made allows two sharper tests of a large difference."""

    def __init__(self, reference: Side, candidate: Side, written: Written) -> None:
        super().__init__(reference, candidate, [FLOAT16] * written.options.half)
        self._written = written

    def explain(self, inputs: Inputs, expected: list[Any], failed: Failed) -> Verdict | None:
        if self._written.options.half and (verdict := self._explain_half(inputs, failed)):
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
        gaps = self.compare(
            *(self.reference.run(on_own_runtime(g), inputs) for g in (rounded(graph), graph))
        )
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
        target, ports = self._written.target, pinned.source.ports
        arrays = [pinned.inputs[name] for name in ports.input_names]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, f"pinned{target.suffix or ''}")
            target.emit(graph, path, self._written.options)
            actual = frontends.open_written(path, target, ports).runner(RunOptions()).run(arrays)

        def faults(optimised: bool) -> list[Difference]:
            expected = pinned.source.runner(RunOptions(optimised=optimised)).run(arrays)
            return [
                d
                for d in map(compare, graph.output_names, actual, expected)
                if not d.within(self.tolerance)
                and not (d.output in pinned.rounded and d.exact and d.absolute == 1)
            ]

        # On some processors only the optimised run has exact integer products.
        return faults(optimised=False) and faults(optimised=True)
