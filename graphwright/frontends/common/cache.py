"""The graph cache: a model file's graph is stored, with its weights as places in its files.

An entry serves only while every byte of those files is the same. Checking that takes time too, so
a graph is stored only if reading it took longer.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.frontends.common.plugins import DEFINITIONS
from graphwright.frontends.common.source import IntegerLayer, Pinned, ReadOptions, Source
from graphwright.ir.flat import flatten, unflatten
from graphwright.runtime.runner import Inputs, Runner, RunOptions
from graphwright.runtime.store import entries, files, keys

_SAMPLE_BYTES = 1 << 18


def open_cached(path: Path, options: ReadOptions, open_anew: Callable[[], Source]) -> Source:
    """The source with its stored graph, or else that of ``open_anew``, which is then stored."""
    # A plug-in's function may depend on anything, so no key can stand for it.
    if keys.running_code() is None or DEFINITIONS or not os.path.isfile(path):
        return open_anew()
    weights = options.weights and options.weights.absolute()
    key = keys.digest("graph", str(path.absolute()), repr(replace(options, weights=weights)))
    with suppress(OSError), entries.collector_paused():
        if found := _read(key, open_anew):
            return found
    start = time.time_ns()
    opened = open_anew()
    with suppress(OSError, GraphwrightError):
        if opened.unreadable is None and _is_worth_storing(opened, time.time_ns() - start):
            _write(key, opened, start)
    return opened


class _CachedSource(Source):
    """The format itself is opened only if its framework has to run the model."""

    def __init__(self, open_anew: Callable[[], Source]) -> None:
        self._open_anew = open_anew

    @cached_property
    def _opened(self) -> Source:
        opened = self._open_anew()
        vars(opened).setdefault("graph", self.graph)
        return opened

    @property
    def loads_in_worker(self) -> bool:
        return self._opened.loads_in_worker

    def runner(self, options: RunOptions) -> Runner:
        return self._opened.runner(options)

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        return self._opened.run_stream(calls)

    def value_runner(self, names: Sequence[str]) -> tuple[list[str], Runner] | None:
        return self._opened.value_runner(names)

    def precise_runner(self, options: RunOptions) -> Runner | None:
        return self._opened.precise_runner(options)

    def layer_runner(self, options: RunOptions) -> tuple[list[IntegerLayer], Runner] | None:
        return self._opened.layer_runner(options)

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        return self._opened.pin_quantisers(inputs)

    def saved_as(self, target: str) -> Path | None:
        return self._opened.saved_as(target)


def _is_worth_storing(opened: Source, reading_ns: int) -> bool:
    sample, start = np.zeros(_SAMPLE_BYTES, np.uint8), time.perf_counter_ns()
    keys.digest_array(sample)
    samples = sum(path.stat().st_size for path in opened.files) / _SAMPLE_BYTES
    is_slow = reading_ns > samples * (time.perf_counter_ns() - start)
    return is_slow and sum(1 for _ in opened.graph.walk()) >= entries.MIN_NODES


def _read(key: str, open_anew: Callable[[], Source]) -> Source | None:
    entry = entries.read(key)
    if entry is None:
        return None
    source = _CachedSource(open_anew)
    tables, described, source.label, source.notes, source.dropped = entry.content
    source.files = [Path(name) for name in described]
    if (contents := files.reopen(described)) is None:
        return None
    source.graph = unflatten(tables, entry.arrays(contents))
    return source


def _write(key: str, opened: Source, start_ns: int) -> None:
    """Store the graph, unless a file may have changed since just before it was read."""
    tables, arrays = flatten(opened.graph)
    if found := files.describe(opened.files, arrays, start_ns):
        described, contents = found
        content = [tables, described, opened.label, list(opened.notes), sorted(opened.dropped)]
        entries.write(key, content, arrays, contents)
