"""Proving a conversion that quantises.

The files are meant to differ from the source, so the proof has two halves: the float graph is the
source, and the files are the quantised graph. What lies between is measured, and not proved.
"""

from __future__ import annotations

from dataclasses import replace

from graphwright.frontends.common.source import Pinned, Source
from graphwright.ir import Graph
from graphwright.runtime.engines import numpy as numpy_engine
from graphwright.runtime.runner import Inputs, Runner, RunOptions
from graphwright.verification import quantisers
from graphwright.verification.drawing import Drawing
from graphwright.verification.judge import Judge
from graphwright.verification.sides import Side
from graphwright.verification.trial import Trial
from graphwright.verification.verdict import Status, Verdict


class QuantizedSource(Source):
    """The quantised graph of ``whole``. No framework defines it, so our runtime is no stand-in."""

    def __init__(self, whole: Source, graph: Graph) -> None:
        self.graph, self.label, self.files = graph, "the quantised graph", whole.files
        self.tracing, self.dropped = whole.tracing, whole.dropped
        self.attachments, self.notes = whole.attachments, whole.notes

    def runner(self, options: RunOptions) -> Runner:
        runner = numpy_engine.start(self.graph, options)
        runner.ours = False
        return runner

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        return quantisers.pin(self.graph, inputs, self.label)


def verify_reading(source: Source, data: Inputs | None) -> Verdict:
    """Compare the float graph with the source in its own framework."""
    reference = Side(source, source.label)
    ours = quantisers.GraphSource(source.graph, "the float graph")
    judge = Judge(reference, Side(ours, ours.label, reference))
    return Trial(judge, lambda: Drawing(source.graph, data=data), data).verdict()


def joined(reading: Verdict, written: Verdict, label: str) -> Verdict:
    """One verdict on both halves, which cannot be read as saying that the files are the source."""
    if reading.status == Status.MISMATCH:
        return reading
    claim = "equals" if written.status in (Status.VERIFIED, Status.SELF_CHECK) else "was held to"
    if written.status != Status.MISMATCH:
        summary = f"{label} {claim} the quantised graph, not the float model: {written.summary}"
        written = replace(written, summary=summary)
    line = f"the float graph against the source: {reading.status}, {reading.summary}"
    others = (x for x in reading.details if x not in written.details)
    reasons = [f"  {x}" for x in others] if reading.status != Status.VERIFIED else []
    return written.at_best(reading.status, line, *reasons)
