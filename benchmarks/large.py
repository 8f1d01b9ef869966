"""Peak memory of each command on a large model, as a multiple of the model's size.

python -m benchmarks.large FOLDER [--gigabytes 2.5] [--shape layers] [--job onnx] ...
"""

from __future__ import annotations

import argparse
import math
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarks.tables import Table

SHAPES = {"layers": 48, "few": 3, "single": 1}
"""How many equal matrices hold the weights of each kind of model."""

JOBS = {
    "pytorch": ["convert big.onnx -o out"],
    "onnx": ["convert big.onnx -o out.onnx"],
    "pytorch-to-onnx": ["convert big.onnx -o kept --no-verify", "convert kept -o out.onnx"],
    "gw": ["convert big.onnx -o out.gw"],
    "gw-to-onnx": ["convert big.onnx -o kept.gw --no-verify", "convert kept.gw -o out.onnx"],
    "numpy": ["convert big.onnx -o out --to numpy"],
    "c": ["convert big.onnx -o out --to c"],
    "half-pytorch": ["convert big.onnx -o out --half"],
    "half-onnx": ["convert big.onnx -o out.onnx --half"],
    "cut": ["convert big.onnx -o out --output features"],
    "run": ["run big.onnx"],
    "inspect": ["inspect big.onnx"],
}
"""The last command of each is measured. Any before it makes its source."""

_BLOCK_ITEMS = 1 << 22
_POLL_SECONDS = 0.01


def build(path: Path, size: float, layers: int) -> None:
    """Write ``layers`` of MatMul, Add and Tanh, with about ``size`` bytes of external data."""
    width = math.isqrt(int(size / 4 / layers))
    nodes, weights, x = [], [], "x"
    with path.with_suffix(".data").open("wb") as file:
        for index in range(layers):
            scope = f"layers.{index}"
            weight = f"onnx::MatMul_{index}"  # As torch exports it: to be transposed back.
            bias, product, total = (f"{scope}.{name}" for name in ("bias", "product", "sum"))
            weights += [_weight(file, weight, (width, width)), _weight(file, bias, (width,))]
            result = "features" if index == layers - 1 else f"{scope}.out"
            nodes += [
                helper.make_node("MatMul", [x, weight], [product]),
                helper.make_node("Add", [product, bias], [total]),
                helper.make_node("Tanh", [total], [result]),
            ]
            x = result
    nodes.append(helper.make_node("Softmax", [x], ["y"]))
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", width])] for n in "xy"]
    graph = helper.make_graph(nodes, "large", *ends, weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def _weight(file: BinaryIO, name: str, shape: tuple[int, ...]) -> TensorProto:
    """Append random items to ``file``, scaled to keep the variance of a product's input."""
    offset, count = file.tell(), math.prod(shape)
    random = np.random.default_rng(offset)
    for start in range(0, count, _BLOCK_ITEMS):
        block = random.random(min(_BLOCK_ITEMS, count - start), np.float32)
        file.write(((block - 0.5) * math.sqrt(12 / shape[0])).data)
    tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    place = {"location": Path(file.name).name, "offset": offset, "length": 4 * count}
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def measure(line: str, folder: Path) -> tuple[int, str]:
    """Run a command. Gives the peak resident bytes of its process tree, and what it printed.

    Sums over the tree are sampled. No process's own high-water mark falls between samples.
    """
    command = [sys.executable, "-m", "graphwright", *shlex.split(line)]
    with tempfile.TemporaryFile("w+") as log:
        process, peak = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log), 0
        while process.poll() is None:
            with suppress(OSError):  # A process has just ended.
                tree = [Path(f"/proc/{pid}/status").read_text() for pid in _tree(process.pid)]
                peak = max(peak, sum(_sizes("VmRSS", tree)), *_sizes("VmHWM", tree))
            time.sleep(_POLL_SECONDS)
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{line}: exit status {process.returncode}\n{log.read()}")
        return peak, log.read()


def _tree(pid: int) -> Iterator[int]:
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from _tree(int(child))


def _sizes(field: str, statuses: list[str]) -> list[int]:
    return [int(n) * 1024 for n in re.findall(rf"{field}:\s*(\d+) kB", "".join(statuses))]


def _job(name: str, model: Path) -> tuple[int, str]:
    """Measure a job beside ``model``, and delete what it wrote."""
    try:
        return [measure(line, model.parent) for line in JOBS[name]][-1]
    finally:
        for path in [*model.parent.glob("out*"), *model.parent.glob("kept*")]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has room for three copies of the model")
    parser.add_argument("--gigabytes", type=float, default=2.5)
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--job", choices=JOBS, action="append")
    options = parser.parse_args()
    table = Table()
    for shape in options.shape or SHAPES:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            model = Path(folder, "big.onnx")
            build(model, options.gigabytes * 1e9, SHAPES[shape])
            size = model.with_suffix(".data").stat().st_size
            for name in options.job or JOBS:
                start = time.perf_counter()
                try:
                    peak, printed = _job(name, model)
                except RuntimeError as error:
                    print(f"{shape}, {name}: {error}", file=sys.stderr)
                    continue
                verdict = re.findall(r"^(.*(?:verified|passed)):", printed, re.MULTILINE)
                seconds = f"{time.perf_counter() - start:.0f} s"
                print(shape, name, f"{peak / size:.2f}", seconds, *verdict, file=sys.stderr)
                table.ratio(shape, name, peak / size)
    print(table)


if __name__ == "__main__":
    main()
