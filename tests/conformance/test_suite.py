"""The whole suite on the numpy engine, and a seeded sample of it on the other routes."""

import random
import re

import pytest

from tests.conformance.known_failures import KNOWN_FAILURES, expected_status, is_expected
from tests.conformance.suite import judge, load_cases

SAMPLE_SIZES = {"numpy": None, "pytorch": 400, "onnx": 400, "native": 40}


@pytest.mark.parametrize("route", SAMPLE_SIZES)
def test_every_outcome_is_the_expected_one(route):
    cases = load_cases()
    names = set(random.Random(route).sample(sorted(cases), SAMPLE_SIZES[route] or len(cases)))
    names |= {name for name in cases if expected_status(name, route) != "passed"}
    surprises = {}
    for name in sorted(names):
        outcome = judge(cases[name], route)
        if not is_expected(outcome.status, name, route):
            surprises[name] = f"{outcome.status} {outcome.detail[-300:]}"
    assert not surprises


def test_every_known_failure_names_a_case():
    for pattern, *_ in KNOWN_FAILURES:
        assert any(re.fullmatch(pattern, name) for name in load_cases()), pattern
