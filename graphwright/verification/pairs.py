"""Comparing any two models, neither of which was made from the other."""

from __future__ import annotations

from graphwright.errors import InputError
from graphwright.runtime.runner import Inputs
from graphwright.verification.comparison import Limits
from graphwright.verification.drawing import Sample, draw_for_both
from graphwright.verification.noise import Noise
from graphwright.verification.pairing import pair
from graphwright.verification.sides import Side
from graphwright.verification.trial import Trial
from graphwright.verification.verdict import Settled, Verdict


def verify_pair(
    reference: Side, candidate: Side, data: Inputs | None, limits: Limits | None
) -> Verdict:
    notes = pair(reference, candidate)
    data = candidate.source.relevant(reference.source.relevant(data))
    try:
        if data is None:
            samples = draw_for_both(reference, candidate)
        else:
            samples = [_given(data, reference, candidate)]
        verdict = Trial(Noise(reference, candidate), limits, is_mutual=True).verdict(samples)
    except Settled as early:
        verdict = early.verdict
    return verdict.noting(*notes)


def _given(data: Inputs, reference: Side, candidate: Side) -> Sample:
    """The user's data, which may have either side's names, and must fit both sides' inputs."""
    names = dict(zip(candidate.ports.input_names, candidate.input_names))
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
