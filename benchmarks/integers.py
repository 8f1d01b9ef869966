"""Time 8-bit models on one thread, beside ONNX Runtime on the same file and our own float32.

A float model is first quantised by ONNX Runtime's ``quantize_static``, which calibrates on its
inputs. One that is quantised already, such as NAME_q8, is timed as it is, beside NAME.
"""

from __future__ import annotations

import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnx.version_converter
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process

import graphwright as gw
from benchmarks.corpus import Reference, find_models, input_sets, model_parser, open_session
from benchmarks.tables import Table
from graphwright.runtime.timing import median_seconds

MODELS = ("resnet50", "ocr_cls", "magika", "minilm_q8")
_PER_CHANNEL_OPSET = 13


class _Reader(CalibrationDataReader):
    def __init__(self, sets: list[dict[str, Any]]) -> None:
        self._sets = iter(sets)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._sets, None)


def quantised(path: Path, folder: Path) -> Path:
    """QDQ with a scale for each channel, and the uint8 activations that suit ONNX Runtime best."""
    model = onnx.load(path)
    if any("Quantize" in node.op_type for node in model.graph.node):
        return path
    if max(x.version for x in model.opset_import if not x.domain) < _PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    plain, fused, result = (folder / f"{name}.onnx" for name in ("plain", "fused", "int8"))
    onnx.save(model, plain)
    quant_pre_process(plain, fused, skip_symbolic_shape=True)
    quantize = partial(quantize_static, per_channel=True, activation_type=QuantType.QUInt8)
    try:
        quantize(fused, result, _Reader(input_sets(path)))
    except ValueError:  # It cannot quantise a bias of several axes, which its own fusion may make.
        quantize(plain, result, _Reader(input_sets(path)))
    return result


def measure(path: Path, table: Table, rounds: int, folder: Path) -> None:
    file, inputs = quantised(path, folder), input_sets(path)[0]
    floats = path.with_stem(path.stem.rpartition("_")[0] or "_") if file == path else path
    model = gw.compile(file, "native", 1)
    gap, limit = Reference(file, inputs).worst(list(model.run(inputs).values()))
    if gap > limit:
        raise gw.GraphwrightError(f"our results differ by {gap:.1e}")
    runs = {
        "graphwright": partial(model.run, inputs),
        "ONNX Runtime": partial(open_session(file, 1).run, None, inputs),
    }
    if floats.is_file():
        runs["our float32"] = partial(gw.compile(floats, "native", 1).run, inputs)
    for run in runs.values():
        run()
    times = dict(zip(runs, median_seconds(list(runs.values()), rounds)))
    for name, seconds in times.items():
        table.amount(path.stem, f"{name}, ms", seconds * 1e3)
    for name in list(times)[1:]:
        table.ratio(path.stem, f"÷ {name}", times["graphwright"] / times[name])


def main(arguments: list[str] | None = None) -> int:
    parser = model_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: 5)")
    options, table, failures = parser.parse_args(arguments), Table(), []
    logging.getLogger().setLevel(logging.ERROR)  # The quantiser warns of each tensor that it skips.
    usual = [name for name in MODELS if (options.folder / f"{name}.onnx").is_file()]
    for path in find_models(options.folder, options.names or usual):
        try:
            with tempfile.TemporaryDirectory() as folder:
                measure(path, table, options.rounds, Path(folder))
        except gw.GraphwrightError as error:
            failures.append(f"- {path.stem}: {error}")
    print(table, *failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
