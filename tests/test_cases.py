"""Every case in data/cases, on every route."""

import pytest

from tests.support.models import CASE_NAMES, assert_matches, load_case
from tests.support.routes import ROUTES, run_route


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASE_NAMES)
def test_case_gives_the_expected_outputs(name, route):
    model, pairs = load_case(name)
    results = run_route(model, route, *(inputs for inputs, _ in pairs))
    assert results
    for actual, (_, expected) in zip(results, pairs):
        assert_matches(actual, [expected[output.name] for output in model.graph.output])
