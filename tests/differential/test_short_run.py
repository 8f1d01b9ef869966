"""The first seeds of ``python -m tests.differential``."""

import pytest

from tests.differential.cases import ROUTES, TRACERS, graph_outcomes, module_outcomes

SLOW = {"native": 3, "c": 3, "torch": 8}
"""Compilers and ``torch.export`` take seconds for each case, and so get fewer."""


@pytest.mark.parametrize("way", ROUTES + TRACERS)
def test_random_models_agree_with_their_oracle(way, tmp_path_factory):
    outcomes_of = graph_outcomes if way in ROUTES else module_outcomes
    outcomes = [
        outcome
        for seed in range(SLOW.get(way, 25))
        for outcome in outcomes_of(seed, way, tmp_path_factory.mktemp(f"seed{seed}-"))
    ]
    assert outcomes.count("compared") >= 0.8 * len(outcomes), set(outcomes)
