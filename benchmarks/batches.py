"""Peak memory of ``run --memory``, on files ten times the budget.

Each case runs twice in a fresh process: on one row, which is the model's own memory, and on all.
The growth between the two is shown as a share of the budget. Results are checked on every row.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.tables import Table
from graphwright.runtime.batching.memory import parse_size

_TIMES = 10
_PERIOD = 10_007
"""Inputs repeat after this prime number of items, so that they are quick to compress."""

# Linux's high-water mark. ``ru_maxrss`` will not do, as it starts from the parent's.
_MEASURED = """
import atexit, pathlib
from graphwright.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
main()
"""
_WEIGHTS = {"narrow": (512, 16), "wide": (16, 512), "filter": (8, 3, 3, 3)}


@dataclass(frozen=True)
class Case:
    """``shape`` has None for the batch. ``row_bytes`` is a row of the file that is to be large."""

    shape: tuple[int | None, ...]
    body: str
    row_bytes: int
    outputs: tuple[str, ...] = ("y",)
    dtype: str = "f4"
    order: str = "C"
    file: str = "x.npy"


_NARROW = "h = MatMul (x, narrow) y = Softmax (h)"
_WIDE = "h = MatMul (x, wide) y = Relu (h)"
CASES = {
    "large input": Case((None, 512), _NARROW, 2048),
    "float64, Fortran order": Case((None, 512), _NARROW, 4096, dtype="f8", order="F"),
    "in a .npz": Case((None, 512), _NARROW, 2048, file="stored.npz"),
    "in a compressed .npz": Case((None, 512), _NARROW, 2048, file="compressed.npz"),
    "large output": Case((None, 16), _WIDE, 2048),
    "two outputs": Case((None, 16), f"{_WIDE} z = Transpose (y)", 4096, ("y", "z")),
    "batch second": Case((6, None, 512), "y = Softmax <axis = 0> (x)", 12288),
    "convolution": Case(
        (None, 3, 32, 32),
        "c = Conv <pads = [1, 1, 1, 1]> (x, filter) r = Relu (c) y = GlobalAveragePool (r)",
        12288,
    ),
}


def write_model(case: Case, path: Path) -> None:
    sizes = ", ".join(str(size or "batch") for size in case.shape)
    names = ", ".join(case.outputs)
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    model = onnx.parser.parse_model(f"{header} net (float[{sizes}] x) => ({names}) {{{case.body}}}")
    for name, shape in _WEIGHTS.items():
        if name in case.body:
            weight = np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, path)


def write_input(case: Case, rows: int, path: Path) -> np.ndarray:
    shape = [size or rows for size in case.shape]
    pattern = np.random.default_rng(0).integers(0, 4, _PERIOD, np.int8)
    x = np.resize(pattern, shape).astype(case.dtype, case.order)
    if path.suffix == ".npy":
        np.save(path, x)
    else:
        (np.savez if path.stem == "stored" else np.savez_compressed)(path, x=x)
    return x


def peak_bytes(folder: Path, case: Case, engine: str, memory: int) -> int:
    options = f"--data {case.file} -o out.npz --engine {engine} --memory {memory}"
    command = [sys.executable, "-c", _MEASURED, "run", "net.onnx", *options.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return int(re.findall(r"VmHWM:\s*(\d+) kB", done.stdout)[0]) * 1024


def check(folder: Path, case: Case, x: np.ndarray) -> None:
    """Compare the written outputs with ONNX Runtime's for one batch."""
    session = onnxruntime.InferenceSession(folder / "net.onnx")
    expected = session.run(None, {"x": np.ascontiguousarray(x, np.float32)})
    with np.load(folder / "out.npz") as written:
        for name, wanted in zip(case.outputs, expected, strict=True):
            got = written[name]
            if got.shape != wanted.shape or not np.abs(got - wanted).max() < 1e-4:
                raise SystemExit(f"{name} differs from ONNX Runtime's")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Of {list(CASES)}")
    parser.add_argument("--memory", type=parse_size, default="32MB")
    arguments = parser.parse_args()
    budget, table, worst = arguments.memory, Table(), 0.0
    for label in arguments.cases or CASES:
        case = CASES[label]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_model(case, folder / "net.onnx")
            write_input(case, 1, folder / case.file)
            peak_bytes(folder, case, "native", budget)  # This compiles the model.
            own = {e: peak_bytes(folder, case, e, budget) for e in ("native", "numpy")}
            x = write_input(case, _TIMES * budget // case.row_bytes + 1, folder / case.file)
            for engine in own:
                share = (peak_bytes(folder, case, engine, budget) - own[engine]) / budget
                check(folder, case, x)
                table.ratio(label, engine, share)
                worst = max(worst, share)
    print(table)
    return int(worst > 1)


if __name__ == "__main__":
    sys.exit(main())
