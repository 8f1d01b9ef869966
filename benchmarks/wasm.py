"""Time the wasm target beside onnxruntime-web, in one Node.js process and on one thread."""

from __future__ import annotations

import argparse
import json
import subprocess
from pathlib import Path

import graphwright as gw
from benchmarks.corpus import Reference, find_models, input_sets, model_parser
from benchmarks.tables import Table, tabulate
from graphwright import frontends
from graphwright.emitters.wasm.javascript import ARRAYS
from graphwright.frontends.common.source import ReadOptions
from graphwright.runtime.frameworks.node import find_node
from graphwright.runtime.runner import RunOptions


def measure(model: Path, table: Table, options: argparse.Namespace, work: Path) -> None:
    folder, inputs = (options.keep or work) / model.stem, input_sets(model)[0]
    if not folder.is_dir():
        gw.convert(model, folder, to="wasm", verify=False)
    source = frontends.open(folder, ReadOptions())
    outputs = source.runner(RunOptions()).run([inputs[x] for x in source.ports.input_names])
    gap, limit = Reference(model, inputs).worst(outputs)
    if gap > limit:
        raise gw.GraphwrightError(f"our results differ by {gap:.1e}")
    tensors = []
    for index, (name, array) in enumerate(inputs.items()):
        array.tofile(file := work / f"input{index}")
        tensors.append([name, str(file), array.dtype.name, ARRAYS[array.dtype.name], array.shape])
    request = {
        "peer": str(options.peer.absolute()),
        "model": str(model),
        "folder": str(folder.absolute()),
        "tensors": tensors,
        "rounds": options.rounds,
    }
    command = [find_node(), str(Path(__file__).with_suffix(".mjs")), json.dumps(request)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise gw.GraphwrightError(result.stderr.strip()[-1000:])
    ours, theirs = json.loads(result.stdout)
    table.amount(model.stem, "model.wasm, kB", (folder / "model.wasm").stat().st_size / 1e3)
    table.amount(model.stem, "graphwright, ms", ours)
    table.amount(model.stem, "onnxruntime-web, ms", theirs)
    table.ratio(model.stem, "÷ onnxruntime-web", ours / theirs)


def main(arguments: list[str] | None = None) -> int:
    parser = model_parser(__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="where npm installed the peer")
    parser.add_argument("--rounds", type=int, default=11, help="turns for each (default: 11)")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the converted models")
    options = parser.parse_args(arguments)
    models = find_models(options.folder, options.names)
    return tabulate(((model.stem, model) for model in models), measure, options)


if __name__ == "__main__":
    raise SystemExit(main())
