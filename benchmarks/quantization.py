"""Size and error of ``--quantize int8``, beside ONNX Runtime's ``quantize_static``.

    python -m benchmarks.quantization MODELS [NAME ...]

The folder holds NAME.onnx, NAME.calibration.npz and NAME.test.npz, whose arrays have a row for
each example. Both quantisers get the same calibration data, and ONNX Runtime runs both files on the
test data. The error is the RMS difference from the float model's outputs, over their RMS.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import version_converter
from onnxruntime import quantization

import graphwright as gw
from benchmarks.tables import Table
from graphwright.emitters.onnx import to_model

LAYERS = ["Conv", "ConvTranspose", "Gemm", "MatMul", "Gather"]
METHODS = {
    "minmax": ("MinMax", None),
    "entropy": ("Entropy", None),
    "percentile": ("Percentile", None),
    "minmax-layers": ("MinMax", LAYERS),
    "percentile-layers": ("Percentile", LAYERS),
}
"""ONNX Runtime's way to calibrate, and the operators that it quantises, if not all that it can."""
ROWS = 4
PER_CHANNEL_OPSET = 13

Arrays = dict[str, Any]


def batches(data: Arrays) -> Iterator[Arrays]:
    for start in range(0, len(next(iter(data.values()))), ROWS):
        yield {name: array[start : start + ROWS] for name, array in data.items()}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, data: Arrays) -> None:
        self._batches = batches(data)

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def quantize_ours(source: Path, data: Arrays, target: Path) -> None:
    onnx.save(to_model(gw.quantize(source, "int8", data)), target)


def quantize_theirs(source: Path, data: Arrays, target: Path, method: str) -> None:
    model = onnx.load(source)
    if (
        max(x.version for x in model.opset_import if x.domain in ("", "ai.onnx"))
        < PER_CHANNEL_OPSET
    ):
        model = version_converter.convert_version(model, PER_CHANNEL_OPSET)
    plain, prepared = target.with_suffix(".plain.onnx"), target.with_suffix(".prepared.onnx")
    onnx.save(model, plain)
    quantization.quant_pre_process(plain, prepared, skip_symbolic_shape=True)
    calibrator, operators = METHODS[method]
    options = {
        "per_channel": True,
        "calibrate_method": quantization.CalibrationMethod[calibrator],
        "op_types_to_quantize": operators,
    }
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            quantization.quantize_static(prepared, target, Reader(data), **options)
        except ValueError:
            print(f"{source.stem}: ONNX Runtime fails after quant_pre_process", file=sys.stderr)
            quantization.quantize_static(plain, target, Reader(data), **options)


def results(path: Path, data: Arrays) -> Any:
    """The first output, for all the rows."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, batch)[0] for batch in batches(data)])


def measure(source: Path, methods: list[str], folder: Path, table: Table) -> bool:
    """Whether our error is at most the least of theirs."""
    name = source.stem
    calibration, test = (
        dict(np.load(source.with_suffix(f".{part}.npz"))) for part in ("calibration", "test")
    )
    expected, target = results(source, test), folder / "int8.onnx"
    errors = {}
    for method in ["ours", *methods]:
        start = time.process_time()
        if method == "ours":
            quantize_ours(source, calibration, target)
            table.amount(name, "ours, s", time.process_time() - start)
        else:
            quantize_theirs(source, calibration, target, method)
        if method in ("ours", methods[0]):
            table.ratio(name, f"size, {method}", target.stat().st_size / source.stat().st_size)
        difference = results(target, test) - expected
        errors[method] = float(np.linalg.norm(difference) / np.linalg.norm(expected))
        table.ratio(name, f"error, {method}", errors[method], ".4f")
    ratio = errors["ours"] / min(errors[x] for x in methods)
    table.ratio(name, "ours / their best", ratio)
    return ratio <= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    found = sorted(x.name.split(".")[0] for x in arguments.models.glob("*.calibration.npz"))
    table = Table()
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            measure(arguments.models / f"{name}.onnx", arguments.methods, Path(folder), table)
            for name in arguments.names or found
        ]
    print(table)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
