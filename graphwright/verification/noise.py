"""The default tolerance, and telling a model's own rounding noise from a fault beyond it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import ml_dtypes
import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.ir import Graph
from graphwright.ir.types import HALVES, DType
from graphwright.runtime.runner import Inputs, RunOptions
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.verification import quantisers
from graphwright.verification.comparison import Difference, compare
from graphwright.verification.sides import Side
from graphwright.verification.verdict import GIVE_DATA, Status, Verdict, on_largest

NOISE_FACTOR = 10
MOST_NOISE = 0.1
_HALF_STEPS = 8

Failed = dict[int, Difference]
"""The outputs that lie past the tolerance, by position."""


class Noise:
    """What rounding may do to two sides. ``stored`` are further dtypes that their weights have."""

    def __init__(self, reference: Side, candidate: Side, stored: Iterable[DType] = ()) -> None:
        self.reference, self.candidate = reference, candidate
        dtypes = {*stored, *_dtypes(reference.outline), *_dtypes(candidate.outline)}
        steps = [float(ml_dtypes.finfo(dtype).eps) for dtype in HALVES if dtype in dtypes]
        self.tolerance = _HALF_STEPS * max(steps) if steps else TOLERANCE

    def compare(self, actual: Sequence[Any], expected: Sequence[Any]) -> list[Difference]:
        return list(map(compare, self.reference.ports.output_names, actual, expected))

    def explain(self, inputs: Inputs, expected: list[Any], failed: Failed) -> Verdict | None:
        """A verdict, if there is more to say than that the differences are too large."""
        differences = list(failed.values())
        if any(difference.fault for difference in differences):
            return None
        if verdict := self._without_approximations(inputs, expected, failed):
            return verdict
        sides = self.reference, self.candidate
        noise = self._spread(expected, *self._reruns(inputs))
        cause, agree = "rounding alone", None
        if rounding := [side for side in sides if quantisers.rounds(side.outline)]:
            agree = self._agree_in_step(inputs)
            if agree is False and any(quantisers.quantises(side.outline) for side in sides):
                return None
            if agree is not False:
                cause = "rounding the other way at close calls"
                with suppress(GraphwrightError):
                    tipped = self._spread(*quantisers.tipped_runs(rounding[0], inputs))
                    noise = list(map(max, noise, tipped))
        if any(d.relative > NOISE_FACTOR * noise[i] for i, d in failed.items()):
            return None
        most = max(noise[i] for i in failed)
        note = f"{cause} moves the model's own results by {most:.1e}"
        if NOISE_FACTOR * most <= MOST_NOISE:
            note += "; the tolerance is ten times that"
            return on_largest(Status.VERIFIED, differences, note)
        note += ", which is too much to tell a fault from noise"
        is_small = all(difference.relative <= MOST_NOISE for difference in differences)
        if is_small and (agree if rounding else self._agree_in_step(inputs)):
            remark = "but the two graphs agree on graphwright's runtime, where both round alike"
            return on_largest(Status.SELF_CHECK, differences, note, remark)
        return on_largest(Status.NOT_VERIFIED, differences, note, GIVE_DATA)

    def _without_approximations(
        self, inputs: Inputs, expected: list[Any], failed: Failed
    ) -> Verdict | None:
        """A verdict, if the two agree once each framework computes as precisely as it can."""
        first, second = (side.run_precisely(inputs) for side in (self.reference, self.candidate))
        if first is None and second is None:
            return None
        if second is None:
            with self.candidate.running() as run:
                second = run(inputs)
        differences = self.compare(second, expected if first is None else first)
        if not all(differences[index].within(self.tolerance) for index in failed):
            return None
        gap = max(difference.absolute for difference in failed.values())
        note = (
            "that is without ONNX Runtime's coarse Sigmoid or saturating 8-bit products, "
            f"which make it {gap:.3g}"
        )
        return on_largest(Status.VERIFIED, [differences[index] for index in failed], note)

    def _agree_in_step(self, inputs: Inputs) -> bool | None:
        """Whether the two graphs agree when they round alike; None if that cannot be tried."""
        if self.reference.graph is None or self.candidate.graph is None:
            return None
        try:
            expected, actual = quantisers.runs_in_step(self.reference, self.candidate, inputs)
        except GraphwrightError:
            return None
        return all(d.within(self.tolerance) for d in self.compare(actual, expected))

    def _reruns(self, inputs: Inputs) -> Iterator[list[Any]]:
        """The reference with its inputs nudged, and optimised. A run that fails shows no noise."""
        side = self.reference
        with suppress(Exception), side.running() as run:
            yield run({name: _nudge(x) for name, x in inputs.items()})
        with suppress(Exception):
            yield side.run(side.source.runner(RunOptions(optimised=True)), inputs)

    def _spread(self, plain: list[Any], *runs: list[Any]) -> list[float]:
        """How far each output lies from ``plain`` in any of ``runs``."""
        gaps = zip(*(self.compare(run, plain) for run in (plain, *runs)))
        return [max(d.relative for d in output if not d.fault) for output in gaps]


def _dtypes(graph: Graph) -> set[DType]:
    computed = [value for node in graph.walk() for value in node.outputs]
    return {value.dtype for value in computed or graph.outputs}


def _nudge(x: Any) -> Any:
    """Move each float to a neighbour. Whole numbers stay, as they may be counts or indices."""
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":
        return x
    towards = np.random.default_rng(0).choice([-np.inf, np.inf], x.shape).astype(x.dtype)
    return np.where(x == np.round(x), x, np.nextafter(x, towards))
