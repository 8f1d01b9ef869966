"""Every case in data/cases, on every engine and through every target."""

import pytest

import graphwright as gw
from graphwright.emitters import TARGETS
from graphwright.errors import UnsupportedError
from graphwright.runtime.extras import UnavailableError
from tests.support.files import run_written
from tests.support.models import CASE_NAMES, assert_matches, load_case
from tests.support.routes import run_route


def assert_gives_expected(model, pairs, results):
    assert results
    for actual, (_, expected) in zip(results, pairs, strict=True):
        assert_matches(actual, [expected[output.name] for output in model.graph.output])


@pytest.mark.parametrize("engine", ["numpy", "native"])
@pytest.mark.parametrize("name", CASE_NAMES)
def test_an_engine_gives_the_expected_outputs(name, engine):
    model, pairs = load_case(name)
    assert_gives_expected(model, pairs, run_route(model, engine, *(x for x, _ in pairs)))


# The wasm target compiles the C target's code, and has tests of its own for what differs.
@pytest.mark.parametrize("to", [name for name in TARGETS if name != "wasm"])
@pytest.mark.parametrize("name", CASE_NAMES)
def test_a_target_gives_the_expected_outputs(name, to, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")  # The native engine runs the same C optimised.
    model, pairs = load_case(name)
    graph, path = gw.load(model), tmp_path / f"model{TARGETS[to].suffix or ''}"
    try:
        gw.emit(graph, path, to)
        results = [run_written(to, path, graph, inputs) for inputs, _ in pairs]
    except (UnsupportedError, UnavailableError) as error:
        assert to == "torchsharp", error
        pytest.skip(str(error))
    assert_gives_expected(model, pairs, results)
