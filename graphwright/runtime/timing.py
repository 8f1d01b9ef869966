"""Timing several things fairly in one process."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence

from graphwright.errors import GraphwrightError

ROUNDS = 7
TURN_SECONDS = 0.1
_NAP_SECONDS = 0.02
_MOST_NAPS = 250


def wait_until_idle() -> None:
    """Sleep until no thread of this process spins. Each engine keeps its default spinning."""
    for _ in range(_MOST_NAPS):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 10:
            return
    raise GraphwrightError(
        "a thread never stops spinning, so timings would be unfair. Is OMP_WAIT_POLICY set?"
    )


def median_seconds(runners: Sequence[Callable[[], object]], rounds: int = ROUNDS) -> list[float]:
    """Each runner's median time. They take turns, so that a change of load reaches them all.

    Each must have run once already, since a first run may do work that later ones do not.
    """
    samples: list[list[float]] = [[] for _ in runners]
    for _ in range(rounds):
        for run, times in zip(runners, samples):
            wait_until_idle()
            times += _turn(run)
    return [statistics.median(times) for times in samples]


def _turn(run: Callable[[], object]) -> list[float]:
    """The first run wakes threads and refills caches, so it counts only if it fills the turn."""
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end or not times:
        run()
        times.append(time.perf_counter() - start)
    return times[1:] or times
