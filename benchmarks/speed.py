"""Measure the native engine beside its peers, and print Markdown tables."""

from __future__ import annotations

import argparse
import compileall
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import graphwright as gw
from benchmarks.corpus import QUANTISED_TOLERANCE, Reference, find_models, input_sets, model_parser
from benchmarks.footprint import OURS, footprint
from benchmarks.peak import peak_rate
from benchmarks.tables import Table
from graphwright import frontends
from graphwright.api.benchmarking import Timer, Timings
from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import ReadOptions
from graphwright.ir.tally import tally_on
from graphwright.runtime.frameworks import PEERS, load_peer
from graphwright.runtime.model import CompiledModel
from graphwright.runtime.store.keys import running_code
from graphwright.runtime.toolchain import usable_cores

PARTS = ("speed", "peak", "compile", "load", "memory")
_PEERS = [name for name in PEERS if name != "litert"]  # That has a benchmark of its own.
_STARTING, _MEMORY = "Seconds until ready", "Peak memory in MiB"


class Benchmark:
    """Measures models one by one, and collects the tables by title."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.tables: dict[str, Table] = defaultdict(Table)
        self.notes: list[str] = []
        self._options, self._parts = options, set(options.parts)
        self._peaks = {n: peak_rate(n) for n in options.threads if "peak" in self._parts}
        for threads, rate in self._peaks.items():
            self.notes.append(f"FMA peak {_at(threads)}: {rate / 1e9:.1f} G multiply-adds a second")

    def measure(self, path: Path, folder: Path) -> None:
        name, inputs, counts = path.stem, input_sets(path)[0], self._options.threads
        start = time.perf_counter()
        model = gw.compile(path, "native", counts[0])
        compile_seconds = time.perf_counter() - start
        reference = Reference(path, inputs)
        _check(model, reference, inputs)
        if model.fallbacks:
            self.notes.append(f"{name}: {len(model.fallbacks)} nodes run on NumPy")
        source = frontends.open(path, ReadOptions())
        timer = Timer(source, inputs, folder)
        if self._parts & {"speed", "peak"}:
            arrays = list(timer.inputs.values())
            work = tally_on(source.graph, arrays).multiply_adds.total() if self._peaks else 0
            against = self._options.against if "speed" in self._parts else []
            for threads in counts:
                if threads != model.threads:
                    model = gw.compile(path, "native", threads)
                    _check(model, reference, inputs)
                self._add_timings(name, timer.time(model, against, self._options.rounds), work)
        if "compile" in self._parts:
            self.tables[_STARTING].amount(name, "first compile", compile_seconds)
        if self._parts & {"load", "memory"}:
            np.savez(folder / "inputs.npz", **timer.inputs)
            self._add_footprints(path, timer, folder / "inputs.npz")

    def _add_timings(self, name: str, timings: Timings, work: int) -> None:
        table, at = self.tables[f"Milliseconds {_at(timings.threads)}"], _at(timings.threads)
        self.notes += [f"{name} {at}: {failure}" for failure in timings.failures.values()]
        times = {}
        for key, peer in timings.peers.items():
            title = load_peer(key).NAME
            if peer.difference <= QUANTISED_TOLERANCE:
                times[title] = peer.seconds
            else:
                self.notes.append(f"{name} {at}: {title} differs by {peer.difference:.1e}")
        for title, seconds in {OURS: timings.seconds, **times}.items():
            table.amount(name, title, seconds * 1e3)
        for title, seconds in times.items():
            table.ratio(name, f"÷ {title}", timings.seconds / seconds)
        if times and len(self._options.against) > 1:
            table.ratio(name, "÷ fastest", timings.seconds / min(times.values()))
        if work:
            share = work / timings.seconds / self._peaks[timings.threads]
            table.ratio(name, "of FMA peak", share, ".0%")

    def _add_footprints(self, path: Path, timer: Timer, data: Path) -> None:
        name, threads = path.stem, max(self._options.threads)
        ours = footprint(OURS, path, data, threads)
        if "load" in self._parts:
            self.tables[_STARTING].amount(name, "from the cache", ours.load)
        if "memory" in self._parts:
            self.tables[_MEMORY].amount(name, OURS, ours.peak_bytes / 2**20)
        for key in self._options.fresh_against:
            title = load_peer(key).NAME
            try:
                theirs = footprint(key, timer.file_for(key), data, threads)
            except GraphwrightError as error:
                self.notes.append(f"{name}: {error}")
                continue
            if "load" in self._parts:
                table = self.tables[_STARTING]
                table.amount(name, title, theirs.load)
                table.ratio(name, f"÷ {title}", ours.load / theirs.load)
                whole = (ours.imports + ours.load) / (theirs.imports + theirs.load)
                table.ratio(name, f"÷ {title}, with imports", whole)
            if "memory" in self._parts:
                self.tables[_MEMORY].amount(name, title, theirs.peak_bytes / 2**20)
                self.tables[_MEMORY].ratio(name, f"÷ {title}", ours.peak_bytes / theirs.peak_bytes)


def _at(threads: int) -> str:
    return "at one thread" if threads == 1 else f"at {threads} threads"


def _check(model: CompiledModel, reference: Reference, inputs: dict[str, np.ndarray]) -> None:
    gap, limit = reference.worst(list(model.run(inputs).values()))
    if gap > limit:
        raise GraphwrightError(f"our results differ by {gap:.1e} (limit {limit:.1e})")


@contextmanager
def _workspace(empty_cache: bool) -> Iterator[Path]:
    """A temporary folder, which for a first compile holds the cache too."""
    with tempfile.TemporaryDirectory() as folder:
        cache = {"GRAPHWRIGHT_CACHE": str(Path(folder, "cache"))} if empty_cache else {}
        with mock.patch.dict(os.environ, cache):
            yield Path(folder)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = model_parser(__doc__)
    add, counts = parser.add_argument, sorted({1, usable_cores()})
    add("--threads", type=int, nargs="+", default=counts, help="default: 1, and all cores")
    add("--rounds", type=int, default=3, help="turns for each engine (default: 3)")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--against", nargs="*", choices=_PEERS, default=_PEERS, help="for speed (default: all)")
    add(
        "--fresh-against",
        nargs="*",
        choices=_PEERS,
        default=["onnxruntime"],
        help="for load and memory (default: onnxruntime)",
    )
    options = parser.parse_args(arguments)
    if min(*options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    try:
        for name in options.against if "speed" in options.parts else ():
            load_peer(name).library()
    except GraphwrightError as error:
        parser.error(f"{error}, or leave it out with --against")
    return options


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    models = find_models(options.folder, options.names)
    # The peers' bytecode was written when they were installed; a checkout may have none.
    compileall.compile_dir(Path(gw.__file__).parent, quiet=2)
    if running_code() is None:
        raise SystemExit("error: the code has just changed, so nothing would be cached. Try again.")
    benchmark, status = Benchmark(options), 0
    for path in models:
        start = time.perf_counter()
        try:
            with _workspace(empty_cache="compile" in options.parts) as folder:
                benchmark.measure(path, folder)
        except GraphwrightError as error:
            benchmark.notes.append(f"{path.stem}: {error}")
            status = 1
        print(f"{path.stem} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    for title, table in benchmark.tables.items():
        print(f"### {title}\n\n{table}\n")
    for note in benchmark.notes:
        print(f"- {note}")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
