"""One model on the native engine, called from several threads and from forked children."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import graphwright as gw
from graphwright.ir.evaluate import Interpreter
from graphwright.runtime.toolchain import usable_cores
from tests.support.models import parse

TEXT = """net (float[n, n] x) => (float[n, n] y, float[n, n] noise) {
    a = MatMul (x, x)  s = Cast <to = 8> (a)  b = Cast <to = 1> (s)  y = MatMul (b, x)
    noise = RandomUniformLike (x) }"""
PATIENCE = 60


@pytest.fixture(scope="module")
def model():
    model = gw.compile(parse(TEXT), "native", threads=3)
    assert model.fallbacks
    return model


def check(model, size, seed=0):
    x = np.random.default_rng(seed).integers(-3, 4, (size, size)).astype(np.float32)
    y, noise = model(x)
    np.testing.assert_array_equal(y, x @ x @ x)
    return noise


@contextmanager
def calls_held_in_a_fallback(model, count, monkeypatch):
    """In the block, ``count`` calls stand in the middle of their runs."""
    arrived, go, run = threading.Semaphore(0), threading.Event(), Interpreter.run

    def held(self, inputs):
        if threading.current_thread().name.startswith("held"):
            arrived.release()
            assert go.wait(PATIENCE)
        return run(self, inputs)

    monkeypatch.setattr(Interpreter, "run", held)
    with ThreadPoolExecutor(count, "held") as threads:
        calls = [threads.submit(check, model, 40 + seed, seed) for seed in range(count)]
        try:
            assert all(arrived.acquire(timeout=PATIENCE) for _ in calls)
            yield
            assert not any(call.done() for call in calls)
        finally:
            go.set()
        for call in calls:
            call.result()


def test_a_call_ends_while_others_are_in_the_middle_of_theirs(model, monkeypatch):
    with calls_held_in_a_fallback(model, usable_cores() + 2, monkeypatch):
        check(model, 64)
        with pytest.raises(gw.GraphwrightError, match="the size 'n'"):
            model(np.zeros((2, 3), np.float32))
    assert len(model._engine._idle) == usable_cores()


def test_calls_that_compete_for_the_workers_get_their_own_results_and_draws(model):
    with ThreadPoolExecutor(4) as threads:
        draws = list(threads.map(lambda seed: check(model, 48 + seed % 5, seed), range(60)))
    assert len({noise[0, :4].tobytes() for noise in draws}) == len(draws)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it counts threads in /proc")
def test_a_fork_waits_for_no_call_and_the_child_gets_workers(model, monkeypatch):
    def in_child():
        before = len(os.listdir("/proc/self/task"))
        model(np.zeros((160, 160), np.float32))
        assert len(os.listdir("/proc/self/task")) == before + 2
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda seed: check(model, 48, seed), range(6)))

    with calls_held_in_a_fallback(model, 1, monkeypatch):
        child = multiprocessing.get_context("fork").Process(target=in_child)
        child.start()
        child.join(PATIENCE)
        child.kill()
    assert child.exitcode == 0
