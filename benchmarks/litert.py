"""Time TFLite files on the native engine beside LiteRT, and after a round trip through PyTorch."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import graphwright as gw
from benchmarks.corpus import QUANTISED_TOLERANCE, TOLERANCE
from benchmarks.tables import Table, tabulate
from graphwright import frontends
from graphwright.api.benchmarking import Timer
from graphwright.frontends.common.source import ReadOptions
from graphwright.runtime.runner import RunOptions
from graphwright.runtime.sampling import draw_inputs
from graphwright.runtime.timing import median_seconds


def measure(path: Path, table: Table, options: argparse.Namespace, folder: Path) -> None:
    name = path.parent.name if path.stem == "model" else path.stem
    source, data = frontends.open(path, ReadOptions()), path.with_name("inputs_0.npz")
    stored = dict(zip(source.ports.input_names, np.load(data).values())) if data.is_file() else {}
    timer = Timer(source, stored or draw_inputs(source.graph), folder)
    timings = timer.time(gw.compile(source.graph, "native", 1), ["litert"], options.rounds)
    for failure in timings.failures.values():
        raise gw.GraphwrightError(failure)
    peer = timings.peers["litert"]
    is_quantised = any(node.op.quantises for node in source.graph.walk())
    if peer.difference > (QUANTISED_TOLERANCE if is_quantised else TOLERANCE):
        raise gw.GraphwrightError(f"our results differ by {peer.difference:.1e}")
    table.amount(name, "graphwright", timings.seconds * 1e3)
    table.amount(name, "LiteRT", peer.seconds * 1e3)
    table.ratio(name, "÷ LiteRT", timings.seconds / peer.seconds)
    if options.round_trip:
        gw.emit(source.graph, folder / "source")
        gw.convert(folder / "source", folder / "again.tflite", verify=False)
        files, arrays = (folder / "again.tflite", path), list(timer.inputs.values())
        runners = [timer.start("litert", file, RunOptions(1, benchmark=True)) for file in files]
        runs = [partial(runner.run, arrays) for runner in runners]
        for run in runs:
            run()
        again, original = median_seconds(runs, options.rounds)
        table.ratio(name, "round trip ÷ original", again / original)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="float or quantised .tflite files")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: 5)")
    parser.add_argument("--round-trip", action="store_true", help="also to PyTorch and back")
    options = parser.parse_args(arguments)
    return tabulate(((str(path), path) for path in options.files), measure, options)


if __name__ == "__main__":
    raise SystemExit(main())
