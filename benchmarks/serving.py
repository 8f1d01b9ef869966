"""Time what a server meets, beside ONNX Runtime: tiny calls, start-up, and calls from threads."""

from __future__ import annotations

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import graphwright as gw
from benchmarks.corpus import (
    TOLERANCE,
    difference,
    find_models,
    input_sets,
    model_parser,
    open_session,
)
from benchmarks.tables import Table
from graphwright.runtime.store.keys import COARSEST_TICK_NS
from graphwright.runtime.timing import median_seconds

Inputs = dict[str, Any]
Call = Callable[[Inputs], object]

PARTS = ("calls", "start", "threads")
_USUAL = {"calls": ["silero"], "start": ["ocr_cls"], "threads": ["ocr_cls"]}
_REPEATS = 20
"""Tiny calls are timed in groups, as reading the clock takes a good share of one."""
_LARGE = 1500

_HEAD = '<ir_version: 8, opset_import: ["": 17]> net '
_BUILT = {
    "one node": "(float[n, 32] x) => (float[n, 32] y) { y = Relu (x) }",
    "small MLP": """(float[n, 32] x) => (float[n, 32] y) {
        a = Gemm (x, w, b)  r = Relu (a)  c = Gemm (r, w, b)  y = Softmax (c) }""",
    "three products": """(float[n, n] x) => (float[n, n] y) {
        a = MatMul (x, x)  c = MatMul (a, x)  y = MatMul (c, x) }""",
}
_OURS = """import sys, numpy, graphwright
graphwright.compile(sys.argv[1], threads=1).run(dict(numpy.load(sys.argv[2])))"""
_THEIRS = """import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
onnxruntime.InferenceSession(sys.argv[1], options).run(None, dict(numpy.load(sys.argv[2])))"""


def build(name: str, folder: Path) -> Path:
    model, random = onnx.parser.parse_model(_HEAD + _BUILT[name]), np.random.default_rng(0)
    for key, shape in {"w": (32, 32), "b": (32,)}.items():
        if any(key in node.input for node in model.graph.node):
            weight = random.standard_normal(shape, np.float32) / 6
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, key))
    onnx.save(model, path := folder / f"{name}.onnx")
    return path


def open_both(path: Path, inputs: Inputs) -> list[Call]:
    """Ours and the peer's, each on one thread, once they agree on ``inputs``."""
    model, session = gw.compile(path, "native", 1), open_session(path, 1)
    gap = max(map(difference, model.run(inputs).values(), session.run(None, inputs)))
    if gap > TOLERANCE:
        raise SystemExit(f"error: the results of {path.stem} differ by {gap:.1e}")
    return [model.run, partial(session.run, None)]


def add_row(table: Table, name: str, ours: float, theirs: float) -> None:
    table.amount(name, "graphwright", ours)
    table.amount(name, "ONNX Runtime", theirs)
    table.ratio(name, "÷ ONNX Runtime", ours / theirs)


def interleaved(measures: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return list(map(statistics.median, zip(*samples)))


def call_each(call: Call, sets: Sequence[Inputs]) -> None:
    for inputs in sets:
        call(inputs)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def tiny_calls(models: list[Path], folder: Path, rounds: int) -> Iterator[tuple[str, Table]]:
    table, batches = Table(), [{"x": np.ones((n, 32), np.float32)} for n in (1, 2, 3, 4)]
    node, mlp = (build(name, folder) for name in ("one node", "small MLP"))
    cases = [(path.stem, path, batches[:1]) for path in (node, mlp)]
    cases.append((f"{mlp.stem}, changing batch", mlp, batches))
    cases += [(path.stem, path, input_sets(path)[:1]) for path in models]
    for name, path, sets in cases:
        group = list(islice(cycle(sets), _REPEATS))
        runs = [partial(call_each, call, group) for call in open_both(path, sets[0])]
        add_row(table, name, *(x / _REPEATS * 1e6 for x in median_seconds(runs, rounds)))
    yield "Microseconds for a call of a tiny model", table


def start_up(models: list[Path], folder: Path, rounds: int) -> Iterator[tuple[str, Table]]:
    """On a copy of the package with its bytecode, as an installer leaves it and the peer."""
    package = shutil.copytree(Path(gw.__file__).parent, folder / "installed" / "graphwright")
    compileall.compile_dir(package, quiet=1)
    time.sleep(COARSEST_TICK_NS / 1e9)  # Code that is newer stores nothing.
    env = {**os.environ, "PYTHONPATH": str(package.parent)}
    run = partial(subprocess.run, check=True, env=env, cwd=folder, capture_output=True)
    table = Table()
    for path in models:
        model, data = (str(x.absolute()) for x in (path, path.with_suffix(".0.npz")))
        commands = [
            ["-c", _OURS, model, data],
            ["-c", _THEIRS, model, data],
            ["-m", "graphwright", "run", model, "--data", data, "--threads", "1"],
        ]
        measures = [partial(seconds, partial(run, [sys.executable, *x])) for x in commands]
        interleaved(measures, 1)
        ours, theirs, command = interleaved(measures, rounds)
        add_row(table, path.stem, ours * 1e3, theirs * 1e3)
        table.amount(path.stem, "`graphwright run`", command * 1e3)
    yield "Milliseconds for a whole process with a warm cache", table


def small_during_large(call: Call) -> float:
    """The longest of the small calls that are made while another thread makes a large one."""
    small, large = ({"x": np.zeros((size, size), np.float32)} for size in (2, _LARGE))
    with ThreadPoolExecutor(1) as other:
        running, times = other.submit(call, large), [0.0]
        while not running.done():
            times.append(seconds(partial(call, small)))
            time.sleep(0.005)
        running.result()
    return max(times)


def in_threads(call: Call, inputs: Inputs, count: int, threads: int) -> float:
    """The seconds per call, when each thread makes ``count`` of them."""
    with ThreadPoolExecutor(threads) as pool:
        work, shares = partial(call_each, call), [[inputs] * count] * threads
        return seconds(lambda: list(pool.map(work, shares))) / (count * threads)


def threads(models: list[Path], folder: Path, rounds: int) -> Iterator[tuple[str, Table]]:
    table, path = Table(), build("three products", folder)
    calls = open_both(path, {"x": np.ones((2, 2), np.float32)})
    waits = interleaved([partial(small_during_large, call) for call in calls], rounds)
    add_row(table, path.stem, *(x * 1e3 for x in waits))
    yield "Milliseconds for the slowest small call while another thread runs a large one", table

    table = Table()
    for path in models:
        inputs = input_sets(path)[0]
        ours, theirs = open_both(path, inputs)
        count = int(0.2 / seconds(partial(theirs, inputs))) + 1
        cases = [(ours, 2), (theirs, 2), (ours, 1)]
        measures = [partial(in_threads, call, inputs, count, n) for call, n in cases]
        *both, alone = interleaved(measures, rounds)
        add_row(table, path.stem, *(x * 1e3 for x in both))
        table.ratio(path.stem, "throughput ÷ one caller's", alone / both[0])
    yield "Milliseconds per call, with two threads calling one model", table


def main(arguments: list[str] | None = None) -> int:
    parser = model_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=7, help="turns for each (default: 7)")
    options = parser.parse_args(arguments)
    measures = dict(zip(PARTS, (tiny_calls, start_up, threads)))
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            models = find_models(options.folder, options.names or _USUAL[part])
            for title, table in measures[part](models, Path(folder), options.rounds):
                print(f"### {title}\n\n{table}\n", flush=True)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
