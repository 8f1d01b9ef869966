"""Every case in data/cases, on every route."""

import pytest

from graphwright.errors import UnsupportedError
from tests.support.models import CASE_NAMES, assert_matches, load_case
from tests.support.routes import ROUTES, run_route

# Cases with an operator that graphwright lacks. One that stops being refused fails its test.
REFUSED = {
    "quantized_qdq_per_axis",
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", sorted(set(CASE_NAMES) - REFUSED))
def test_case_gives_the_expected_outputs(name, route):
    model, pairs = load_case(name)
    results = run_route(model, route, *(inputs for inputs, _ in pairs))
    assert results
    for actual, (_, expected) in zip(results, pairs):
        assert_matches(actual, [expected[output.name] for output in model.graph.output])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", sorted(REFUSED))
def test_case_with_a_missing_operator_is_refused(name, route):
    model, pairs = load_case(name)
    with pytest.raises(UnsupportedError):
        run_route(model, route, pairs[0][0])
