"""Proving a conversion by running the files that were written beside their source."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from graphwright import frontends
from graphwright.emitters import Target, WriteOptions
from graphwright.errors import GraphwrightError, InputError
from graphwright.frontends.common.source import Pinned, ReadOptions, Source
from graphwright.ir import Graph
from graphwright.ir.passes.fix_noise import is_random
from graphwright.runtime.cross import CrossToolchain
from graphwright.runtime.runner import Inputs, RunOptions
from graphwright.verification import quantisers
from graphwright.verification.drawing import Drawing, Sample
from graphwright.verification.judge import Judge, Outcome
from graphwright.verification.sides import Side, failed_to_load
from graphwright.verification.trial import UNDECIDED, Trial
from graphwright.verification.twins import differing_tables
from graphwright.verification.verdict import Settled, Status, Verdict


@dataclass(frozen=True)
class Written:
    """What a conversion wrote, and how."""

    label: str
    path: Path
    target: Target
    options: WriteOptions
    quantizes: bool = False
    """The conversion chose the scales, so those in the files are read back where they can be."""
    cross: CrossToolchain | None = None
    """What builds and runs the files, and every copy that is written again."""

    @contextmanager
    def again(self, graph: Graph) -> Iterator[Written]:
        """Another graph, written in the same way to a temporary folder."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, f"model{self.target.suffix or ''}")
            self.target.emit(graph, path, self.options)
            yield replace(self, path=path)


def verify_written(source: Source, written: Written, data: Inputs | None) -> Verdict:
    """Compare on ``data`` if there is any, and on drawn inputs."""
    reference = Side(source, source.label)
    try:
        candidate = _side(written, reference)
        if is_random(source.graph):
            _run_as_written(reference, candidate, data)
            candidate = _side(written, reference)
            candidate.options = RunOptions(fixed_noise=True)
            if not candidate.started().fixes_noise:
                return _verify_without_draws(reference, written, data)
    except Settled as early:
        return early.verdict
    return _ConversionTrial(reference, candidate, written, data).verdict()


def _side(written: Written, reference: Side) -> Side:
    options = ReadOptions(cross=written.cross)
    try:
        opened = frontends.open_written(written.path, written.target, reference.ports, options)
    except GraphwrightError as error:
        raise failed_to_load(written.label, error) from None
    opened.label = written.label
    return Side(opened, written.label, reference)


def _run_as_written(reference: Side, candidate: Side, data: Inputs | None) -> None:
    """With its own random draws a conversion cannot be compared, but it must at least run."""
    with suppress(InputError, IndexError):
        inputs = data or Drawing(reference.outline).samples()[0].inputs
        error = Outcome.of(candidate, inputs).error
        if error and not Outcome.of(Side(reference.source, reference.label), inputs).error:
            summary = f"{candidate.label} fails on inputs that {reference.label} takes"
            raise Settled(Status.MISMATCH, summary, error)


def _verify_without_draws(reference: Side, written: Written, data: Inputs | None) -> Verdict:
    """For a target that cannot be given fixed noise: convert again, with the noise in the graph."""
    assert reference.steady is not None
    with written.again(reference.steady) as steady:
        verdict = _ConversionTrial(reference, _side(steady, reference), steady, data).verdict()
    note = (
        f"the random draws of {written.label} were not checked: all else ran in a copy without them"
    )
    return verdict.at_best(Status.PARTLY_VERIFIED, note)


class _ConversionTrial(Trial):
    """Knowing how the candidate was made, it can compare quantised layers in both frameworks."""

    def __init__(
        self, reference: Side, candidate: Side, written: Written, data: Inputs | None
    ) -> None:
        judge = Judge(reference, candidate, half=written.options.half)
        judge.notes += ["the tolerance allows for weights rounded to float16"] * judge.half
        super().__init__(judge, lambda: Drawing(reference.source.graph, data=data), data)
        self._written = written

    def _differing_layers(self, is_all_reached: bool) -> list[str]:
        lines = super()._differing_layers(is_all_reached)
        # Source folders are left out, since reading one back means tracing it.
        if self._written.quantizes and self._written.target.suffix is not None:
            first, second = (side.graph for side in self.judge.sides)
            lines += differing_tables(first, second) if first and second else []
        return lines

    def by_layers(self, inputs: Inputs) -> tuple[Status, str]:
        pinned = self._pinned(inputs)
        if pinned is None or self.judge.half:
            found = super().by_layers(inputs)
            is_lenient = self._written.quantizes and self._has_codes and found[0] != Status.MISMATCH
            return UNDECIDED if is_lenient and not self._reads_back_alike(inputs) else found
        # The pinned model is written anew, so what was written before is read back as well.
        if self._has_codes and (found := super().by_layers(inputs))[0] == Status.MISMATCH:
            return found
        is_in_doubt = self._written.quantizes and not self._reads_back_alike(inputs)
        if is_in_doubt and self._follows_from_its_codes(inputs):
            return Status.VERIFIED, (
                "that comes from close calls in quantisers: where both round alike, they agree"
            )
        if name := self._first_fault(pinned):
            return Status.MISMATCH, (
                f"{name!r} differs even when both read the source's own quantised values"
            )
        if is_in_doubt:
            return UNDECIDED
        return Status.VERIFIED, (
            "that comes from close calls in quantisers: "
            "from the source's own quantised values, every layer agrees"
        )

    def _reads_back_alike(self, inputs: Inputs) -> bool:
        """Whether the files' graph gives the same codes on our runtime, in all but ties."""
        if not self._has_codes:
            return False
        with suppress(GraphwrightError):
            runs = quantisers.runs_on_same_codes(*self.judge.sides, inputs, is_strict=True)
            return runs[1] is not None and self.judge.agree(runs[1], runs[0])
        return False

    def _follows_from_its_codes(self, inputs: Inputs) -> bool:
        """Whether the graph gives the files' outputs, once it rounds as their target does.

        A copy that gives its codes shows how that is. It vouches for nothing: the outputs that are
        compared are those of the files that are kept.
        """
        graph = self.judge.reference.steady
        assert graph is not None
        probe = quantisers.with_codes_as_outputs(graph)
        reference = Side(quantisers.GraphSource(probe, "the codes"), "the codes")
        try:
            with self._written.again(probe) as written:
                codes = Outcome.of(_side(written, reference), inputs)
        except (GraphwrightError, Settled):
            return False
        expected = None if codes.error else quantisers.run_on_codes(graph, inputs, codes.outputs)
        return expected is not None and self.judge.agree(self.judge.candidate(inputs), expected)

    @property
    def _has_codes(self) -> bool:
        return self._has_plain_quantisers if self._written.quantizes else super()._has_codes

    def _pinned(self, inputs: Inputs) -> Pinned | None:
        reference = self.judge.reference
        for side in self.judge.sides:
            if side.is_stand_in or (side.layered and not side.layered.stands_in):
                return None
        if reference.layered and reference.steady:
            return quantisers.pin(reference.steady, inputs, reference.label)
        return reference.source.pin_quantisers(inputs)

    def _first_fault(self, pinned: Pinned) -> str | None:
        """Convert the pinned model too, and name the first of its results that is wrong."""
        reference = Side(pinned.source, pinned.source.label)
        ties = quantisers.ties_of(pinned.source.graph, pinned.inputs)
        codes = {name: ties.get(name) for name in pinned.rounded}
        with self._written.again(pinned.source.graph) as written:
            judge = Judge(reference, _side(written, reference), codes=codes)
            (finding,) = judge.findings([Sample(pinned.inputs, {})])
        wrong = (items.name for items in finding.tensors if items.is_open)
        return next(wrong, None if finding.agrees else finding.verdict.summary)
