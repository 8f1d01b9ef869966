"""Comparing any two models, neither of which was made from the other."""

from __future__ import annotations

from graphwright.errors import InputError
from graphwright.runtime.runner import Inputs
from graphwright.verification.comparison import Limits
from graphwright.verification.drawing import Drawing
from graphwright.verification.joining import joined_graphs
from graphwright.verification.judge import Judge
from graphwright.verification.pairing import pair
from graphwright.verification.sides import Side
from graphwright.verification.trial import Trial
from graphwright.verification.verdict import Verdict


def verify_pair(
    reference: Side, candidate: Side, data: Inputs | None, limits: Limits | None
) -> Verdict:
    notes = pair(reference, candidate)
    data = candidate.source.relevant(reference.source.relevant(data))
    data = data if data is None else _given(data, reference, candidate)

    def draw() -> Drawing:
        joint, *own = joined_graphs(reference, candidate)
        return Drawing(joint, own, data)

    judge = Judge(reference, candidate, limits, is_mutual=True)
    return Trial(judge, draw, data).verdict().noting(*notes)


def _given(data: Inputs, reference: Side, candidate: Side) -> Inputs:
    """The user's data, which may have either side's names, and must fit both sides' inputs."""
    names = dict(zip(candidate.ports.input_names, candidate.input_names))
    if data.keys() == names.keys():
        data = {names[name]: array for name, array in data.items()}
    side = reference
    try:
        data = reference.checked(data)
        side = candidate
        candidate.feed(data)
    except InputError as error:
        raise InputError(f"{side.label} cannot take the data: {error}") from None
    return data
