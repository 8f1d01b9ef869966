"""``verify``: comparing any two models."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence

from graphwright.api.sources import Shapes, SourceLike
from graphwright.errors import InputError, MismatchError
from graphwright.runtime.frameworks import Inputs
from graphwright.verification.comparison import Limits
from graphwright.verification.drawing import Sample, draw_for_both
from graphwright.verification.noise import Noise
from graphwright.verification.opening import open_sides
from graphwright.verification.pairing import pair
from graphwright.verification.sides import Side
from graphwright.verification.trial import Trial
from graphwright.verification.verdict import Settled, Status, Verdict


def verify(
    a: SourceLike,
    b: SourceLike,
    *,
    data: Inputs | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    shapes: Shapes | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    tracer: str | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Verdict:
    """Run two sources or emitted folders on ``data``, or on drawn inputs, and compare them.

    It returns only if they agree. A mismatch raises ``MismatchError``, and a comparison that
    proves nothing another ``GraphwrightError``. ``rtol`` and ``atol`` replace the usual tolerance
    with that of ``numpy.allclose(b, a)``.
    """
    limits = Limits.given(rtol, atol)
    if not isinstance(data, Mapping | None):
        raise InputError(f"the inputs must be a dict by name, not {type(data).__name__}")
    progress("Reading the models")
    reference, candidate, notes = open_sides(
        a,
        b,
        shapes=shapes,
        inputs=inputs,
        outputs=outputs,
        weights=weights,
        tracer=tracer,
        data=data,
    )
    notes = [*pair(reference, candidate), *notes]
    data = candidate.source.relevant(reference.source.relevant(data))
    progress("Verifying")
    try:
        if data is None:
            samples = draw_for_both(reference, candidate)
        else:
            samples = [_given(data, reference, candidate)]
        verdict = Trial(Noise(reference, candidate), limits, is_mutual=True).verdict(samples)
    except Settled as early:
        verdict = early.verdict
    verdict = verdict.noting(*notes)
    if verdict.status == Status.MISMATCH:
        raise MismatchError(str(verdict))
    if verdict.status == Status.NOT_VERIFIED:
        raise InputError(str(verdict))
    return verdict


def _given(data: Inputs, reference: Side, candidate: Side) -> Sample:
    """The user's data, which may have either side's names, and must fit both sides' inputs."""
    names = dict(zip((x.name for x in candidate.source.graph.inputs), candidate.input_names))
    if data.keys() == names.keys():
        data = {names[name]: array for name, array in data.items()}
    side = reference
    try:
        sample = Sample(reference.checked(data))
        side = candidate
        candidate.feed(sample.inputs)
    except InputError as error:
        raise InputError(f"{side.label} cannot take the data: {error}") from None
    return sample
