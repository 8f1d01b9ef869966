"""The native engine's time on tree ensembles, as a share of ONNX Runtime's.

Each model is a folder with ``model.onnx`` and ``inputs_0.npz``. Each column of a row is drawn
from those inputs, so that they spread over the leaves. ONNX Runtime is spared its ZipMap.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import graphwright as gw
from benchmarks.tables import Table
from graphwright.runtime.timing import median_seconds

_ROWS = (1, 10_000)


def session_of(path: Path, threads: int) -> onnxruntime.InferenceSession:
    """A session that gives a classifier's scores as a matrix, which is far quicker than dicts."""
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
    for output in model.graph.output:
        output.ClearField("type")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    table, worst, random = Table(), 0.0, np.random.default_rng(0)
    for folder, threads in itertools.product(arguments.models, arguments.threads):
        ours = gw.compile(folder / "model.onnx", "native", threads)
        theirs = session_of(folder / "model.onnx", threads)
        ((name, given),) = np.load(folder / "inputs_0.npz").items()
        for rows in _ROWS:
            places = random.integers(len(given), size=(rows, given.shape[1]))
            inputs = {name: np.take_along_axis(given, places, axis=0)}
            runs = [partial(ours.run, inputs), partial(theirs.run, None, inputs)]
            for got, wanted in zip(runs[0]().values(), runs[1](), strict=True):
                if wanted.dtype.kind == "f" and not np.allclose(got, wanted, 1e-4, 1e-4):
                    raise SystemExit(f"{folder.name} differs from ONNX Runtime")
            own, peer = median_seconds(runs, arguments.rounds)
            table.ratio(folder.name, f"rows={rows}, threads={threads}", own / peer)
            worst = max(worst, own / peer)
    print(table)
    return int(worst > 1)


if __name__ == "__main__":
    sys.exit(main())
