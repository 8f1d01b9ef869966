"""How a verification ended."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from graphwright.frontends.common.source import Tracing
from graphwright.verification.comparison import Difference

if TYPE_CHECKING:
    from graphwright.quantization.report import QuantizationReport

GIVE_DATA = "Give real inputs with --data"


class Status(enum.StrEnum):
    """How a verification ended, from best to worst."""

    VERIFIED = "verified"
    SELF_CHECK = "self-check passed"
    PARTLY_VERIFIED = "partly verified"
    NOT_VERIFIED = "not verified"
    MISMATCH = "mismatch"


@dataclass(frozen=True)
class Verdict:
    """``difference`` is the largest one found, as a share of its output's largest value."""

    status: Status
    summary: str
    details: tuple[str, ...] = ()
    difference: float | None = None
    quantization: QuantizationReport | None = None

    def noting(self, *details: str) -> Verdict:
        return replace(self, details=(*self.details, *details))

    def at_best(self, status: Status, *details: str) -> Verdict:
        """This verdict, made no better than ``status``, for the reasons in ``details``."""
        worse = max(self.status, status, key=list(Status).index)
        return replace(self.noting(*details), status=worse)

    def of_traced(self, tracing: Tracing | None) -> Verdict:
        """This verdict on a source, with its tracer named. Sizes that were lost make it partial."""
        if tracing is None:
            return self
        named = self.noting(f"traced with {tracing.tracer}")
        return named.at_best(Status.PARTLY_VERIFIED) if tracing.limits else named

    def __str__(self) -> str:
        text = "\n  ".join([f"{self.status}: {self.summary}", *self.details])
        return text if self.quantization is None else f"{text}\n{self.quantization}"


class Settled(Exception):
    """Ends a verification early, as when one side cannot be started."""

    def __init__(self, status: Status, summary: str, *details: str) -> None:
        self.verdict = Verdict(status, summary, details)


def of_parts(verdicts: Mapping[str, Verdict]) -> Verdict:
    """The verdict on a model of several graphs: the worst of theirs, and then each in full."""
    statuses = list(Status)
    worst = max(verdicts.values(), key=lambda x: (statuses.index(x.status), x.difference or 0))
    lines = (line for name, x in verdicts.items() for line in f"{name}: {x}".split("\n"))
    return replace(worst, details=tuple(lines), quantization=None)


def on_largest(status: Status, differences: Sequence[Difference], *details: str) -> Verdict:
    """A verdict that reports the largest of ``differences``."""
    worst = max(differences, key=lambda d: (bool(d.fault), d.relative))
    summary = f"the output {worst}" if worst.fault else f"largest difference {worst}"
    return Verdict(status, summary, details, worst.relative)
