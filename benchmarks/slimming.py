"""Nodes, size and speed of ONNX to ONNX, beside the source and what onnxslim makes of it."""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import onnx

import graphwright as gw
from benchmarks.corpus import find_models, input_sets, model_parser, open_session


def count_nodes(graph: onnx.GraphProto) -> int:
    inner = (x.g for node in graph.node for x in node.attribute if x.HasField("g"))
    return len(graph.node) + sum(map(count_nodes, inner))


def opset_of(model: onnx.ModelProto) -> int:
    return max((x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), default=0)


def time_ratio(source: Path, written: Path, rounds: int) -> float:
    """The median of turns on one thread, after a turn that warms both up."""
    inputs, sessions = input_sets(source)[0], [open_session(path, 1) for path in (source, written)]
    ratios = []
    for _ in range(rounds + 1):
        times = []
        for session in sessions:
            start = time.perf_counter()
            session.run(None, inputs)
            times.append(time.perf_counter() - start)
        ratios.append(times[1] / times[0])
    return statistics.median(ratios[1:])


def main() -> int:
    parser = model_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="timed turns; 0 for none")
    arguments = parser.parse_args()
    onnxslim, is_behind = import_module("onnxslim"), False
    print("| Model | Opset | Source | onnxslim | graphwright | Size | Time |")
    print("|---|---|---|---|---|---|---|")
    for path in find_models(arguments.folder, arguments.names):
        with tempfile.TemporaryDirectory() as folder:
            written = Path(folder, path.name)
            gw.convert(path, written, verify=False)
            source, ours = (onnx.load(x, load_external_data=False) for x in (path, written))
            size = written.stat().st_size / path.stat().st_size
            speed = f"{time_ratio(path, written, arguments.rounds):.2f}" if arguments.rounds else ""
        counts = [count_nodes(x.graph) for x in (source, onnxslim.slim(str(path)), ours)]
        is_behind |= counts[2] > counts[1] or opset_of(ours) != max(opset_of(source), 7)
        cells = [path.stem, opset_of(ours), *counts, f"{size:.2f}", speed]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return int(is_behind)


if __name__ == "__main__":
    sys.exit(main())
