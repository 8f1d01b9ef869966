"""Flash, RAM and instructions of freestanding C on an emulated Cortex-M4, beside emx-onnx-cgen."""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

import graphwright as gw
from benchmarks.activations import needs
from benchmarks.corpus import QUANTISED_TOLERANCE, TOLERANCE, difference
from benchmarks.tables import Table
from graphwright import frontends
from graphwright.api.sources import read_options
from graphwright.runtime.cross import CrossToolchain
from graphwright.runtime.runner import RunOptions
from graphwright.runtime.sampling import draw_inputs

COMPILER = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard"
EMULATOR = "qemu-system-arm -M mps2-an386"

_EXAMPLES = {
    "perceptron": """(float[1, 8] x) => (float[1, 4] y) {
        a = Gemm <transB = 1> (x, w_20_8, b_20)  b = Relu (a)
        y = Gemm <transB = 1> (b, w_4_20, b_4)
    }""",
    "cnn": """(float[1, 1, 28, 28] x) => (float[1, 10] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w_8_1_3_3, b_8)  b = Relu (a)
        c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
        d = Conv <pads = [1, 1, 1, 1]> (c, w_16_8_3_3, b_16)  e = Relu (d)
        f = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (e)  g = Flatten (f)
        h = Gemm <transB = 1> (g, w_10_784, b_10)  y = Softmax (h)
    }""",
}
"""A weight's name gives its shape."""

_PEER_MAIN = """#include <stdio.h>
void model_run();
static _Alignas(8) char {buffers};
static void *const ports[] = {{{names}}};
static const size_t bytes[] = {{{sizes}}};
int main(int argc, char **argv) {{
    for (int i = 0; i < {inputs}; i++) fread(ports[i], 1, bytes[i], fopen(argv[i + 1], "rb"));
    model_run({names});
    for (int i = {inputs}; i < argc - 1; i++) {{
        FILE *file = fopen(argv[i + 1], "wb");
        fwrite(ports[i], 1, bytes[i], file);
        fclose(file);
    }}
}}
"""


class Figures(NamedTuple):
    """All but ``instructions`` are bytes."""

    code: int
    constants: int
    data: int
    stack: int
    instructions: int


def example(name: str, folder: Path) -> Path:
    """One of the models that need no file, with drawn weights."""
    text, random = _EXAMPLES[name], np.random.default_rng(0)
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {name} {text}')
    for weight in re.findall(r"\b[wb](?:_\d+)+", text):
        shape = [int(size) for size in weight.split("_")[1:]]
        array = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:] or shape))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), weight))
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def figures(
    compiler: str, code: Path, main: Path, paths: Sequence[Path], entry: str = "model_run"
) -> Figures:
    """Link ``code`` alone for its sizes, with what it takes from libraries. Then run ``main``."""
    work, words = code.parent, shlex.split(compiler)
    flags = ["-ffp-contract=fast", "-fno-math-errno", "-ffunction-sections", "-fdata-sections"]
    compiled, alone = work / "model.o", work / "alone"
    _call([*words, *flags, "-c", code, "-o", compiled])
    roots = "-Wl,--gc-sections,-e,model_run,-u,model_step,-u,model_reset"
    _call([*words, compiled, "-nostartfiles", "--specs=nosys.specs", roots, "-lm", "-o", alone])
    listing = _call(["arm-none-eabi-size", "-A", alone])
    sizes = {name: int(size) for name, size in re.findall(r"(?m)^\.(\w+) +(\d+)", listing)}
    text, rodata, data, bss = (sizes.get(name, 0) for name in ("text", "rodata", "data", "bss"))

    wrapping = shlex.join([f'-DMEASURED="{entry}"', f"-Wl,--wrap={entry}"])
    cross = CrossToolchain.given(f"{compiler} {wrapping}", f"{EMULATOR} -icount shift=6")
    program = cross.build([compiled, main, Path(__file__).with_name("measure.c")], work)
    found = re.search(r"instructions (\d+) stack (\d+)", cross.run(program, paths, work))
    if found is None:
        raise gw.GraphwrightError("a run takes more instructions than the board's timer can count")
    return Figures(text, rodata + data, data + bss, int(found[2]), int(found[1]))


def ours(
    path: Path,
    shapes: dict[str, list[int]],
    compiler: str,
    inputs: Sequence[Any],
    states: int,
    work: Path,
) -> tuple[Figures, list[Any]]:
    """The last ``states`` inputs are state, which the caller holds. It counts as data."""
    verdict = gw.convert(
        path, work, "c", shapes=shapes, freestanding=True, compiler=compiler, emulator=EMULATOR
    )
    print(f"{path}: {verdict.status}: {verdict.summary}", file=sys.stderr)
    if verdict.status == "not verified":
        raise gw.GraphwrightError(str(verdict))
    files = [work / f"input{index}.npy" for index in range(len(inputs))]
    for file, array in zip(files, inputs):
        np.save(file, array)
    entry = "model_step" if states else "model_run"
    found = figures(compiler, work / "model.c", work / "model_main.c", [work, *files], entry)
    found = found._replace(data=found.data + sum(x.nbytes for x in inputs[len(inputs) - states :]))
    return found, [np.load(x) for x in sorted(work.glob("[0-9]*.npy"), key=lambda x: int(x.stem))]


def peers(
    path: Path, compiler: str, inputs: Sequence[Any], like: Sequence[Any], work: Path
) -> tuple[Figures, list[Any]]:
    """emx-onnx-cgen's C, with constant weights and no heap. Its caller's buffers count as data."""
    work.mkdir()
    command = [sys.executable, "-m", "emx_onnx_cgen", "compile", path, work / "model.c"]
    limits = ["--large-temp-threshold", "0", "--large-weight-threshold", "0"]
    _call([*command, "--model-name", "model_run", *limits])
    ports = {f"port{index}": array.nbytes for index, array in enumerate([*inputs, *like])}
    main = _PEER_MAIN.format(
        buffers=", ".join(f"{name}[{size}]" for name, size in ports.items()),
        names=", ".join(ports),
        sizes=", ".join(map(str, ports.values())),
        inputs=len(inputs),
    )
    (work / "main.c").write_text(main)
    files = [work / name for name in ports]
    for file, array in zip(files, inputs):
        array.tofile(file)
    found = figures(compiler, work / "model.c", work / "main.c", files)
    outputs = [np.fromfile(x, y.dtype).reshape(y.shape) for x, y in zip(files[len(inputs) :], like)]
    return found._replace(data=found.data + sum(ports.values())), outputs


def measure(path: Path, compiler: str, tables: Sequence[Table], folder: Path) -> None:
    name = path.parent.name if path.stem == "model" else path.stem
    shapes = {
        value.name: [size if isinstance(size, int) else 1 for size in value.shape]
        for value in gw.load(path).inputs
        if not all(isinstance(size, int) for size in value.shape)
    }
    source, need = frontends.open(path, read_options(shapes)), needs(path)
    inputs = [np.asarray(x, order="C") for x in draw_inputs(source.graph).values()]
    expected = source.runner(RunOptions()).run(inputs)
    is_quantised = any(node.op.quantises for node in source.graph.walk())

    own, outputs = ours(path, shapes, compiler, inputs, len(source.ports.state), folder / "ours")
    _check("our", outputs, expected, QUANTISED_TOLERANCE if is_quantised else TOLERANCE)
    columns = {"code": own.code, "constants": own.constants, "weights in the file": need.weights}
    columns |= {"data": own.data, "stack": own.stack, "live activations": need.live}
    for column, value in {**columns, "instructions": own.instructions}.items():
        tables[0].amount(name, column, value)
    tables[0].ratio(name, "RAM ÷ live", (own.data + own.stack) / need.live)

    if path.suffix == ".onnx" and not is_quantised and len(tables) > 1:
        peer, outputs = peers(path, compiler, inputs, expected, folder / "peer")
        _check("emx-onnx-cgen's", outputs, expected, TOLERANCE)
        tables[1].amount(name, "its code", peer.code)
        tables[1].amount(name, "its RAM", peer.data + peer.stack)
        tables[1].amount(name, "its instructions", peer.instructions)
        tables[1].ratio(name, "ours ÷ emx-onnx-cgen", own.instructions / peer.instructions)


def _check(whose: str, outputs: Sequence[Any], expected: Sequence[Any], limit: float) -> None:
    for got, wanted in zip(outputs, expected, strict=True):
        if (gap := difference(got.astype(np.float64), wanted.astype(np.float64))) > limit:
            raise gw.GraphwrightError(f"{whose} results differ by {gap:.1e}")


def _call(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise gw.GraphwrightError(f"{command[0]} failed: {(done.stderr or done.stdout)[-500:]}")
    return done.stdout


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="+", help=f".tflite or .onnx files, {' or '.join(_EXAMPLES)}"
    )
    parser.add_argument("--flags", default="-O2", help="as --flags=-Os (default: -O2)")
    parser.add_argument("--no-peer", action="store_true", help="leave out emx-onnx-cgen")
    options, failures = parser.parse_args(arguments), []
    if not (options.no_peer or find_spec("emx_onnx_cgen")):
        parser.error("install emx-onnx-cgen, or give --no-peer")
    tables = [Table()] if options.no_peer else [Table(), Table()]
    for model in options.models:
        try:
            with tempfile.TemporaryDirectory() as folder:
                path = example(model, Path(folder)) if model in _EXAMPLES else Path(model)
                measure(path, f"{COMPILER} {options.flags}", tables, Path(folder))
        except gw.GraphwrightError as error:
            failures.append(f"- {model}: {error}")
    print(*tables, *failures, sep="\n\n")
    return int(bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
