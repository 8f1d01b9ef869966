"""The native engine under signals, and where it has no folder to compile in."""

import signal
import tempfile

import numpy as np
import pytest

import graphwright as gw
from graphwright.runtime.store import libraries
from tests.support.models import parse

X = np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)
LOOP = """net (float[4, 4] x, int64 n) => (float[4, 4] y) {{
    y = Loop (n, , x) <body = b (int64 i, bool c, float[4, 4] a) => (bool d, float[4, 4] t) {{
        {} d = Identity (c) }}> }}"""
THROUGH_STRINGS = "s = Cast <to = 8> (a) f = Cast <to = 1> (s) t = Neg (f)"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("body", ["t = Neg (a)", THROUGH_STRINGS])
def test_an_interrupt_ends_a_run_and_the_model_still_works(body):
    model = gw.compile(parse(LOOP.format(body)), "native")
    assert bool(model.fallbacks) == (body == THROUGH_STRINGS)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(2):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            with pytest.raises(KeyboardInterrupt):
                model(X, np.int64(10**15))
            np.testing.assert_allclose(model(X, np.int64(3)), -X, 1e-6)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_a_model_runs_where_the_cache_cannot_be_written(engine, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CACHE", __file__)
    if engine == "numpy":  # Nor can any temporary folder.
        monkeypatch.setattr(tempfile, "tempdir", __file__)
        libraries._temporary_root.cache_clear()
    graph = gw.load(parse("net (float[4, 4] x) => (y) { y = Tanh (x) }"))
    model = gw.compile(graph)
    assert model.engine == engine
    np.testing.assert_allclose(model(X), np.tanh(X), 1e-5)
    if engine == "numpy":
        with pytest.raises(gw.GraphwrightError, match="Set GRAPHWRIGHT_CACHE"):
            gw.compile(graph, "native")
