"""One folder with many kinds of kernel builds for other systems, and runs on 32-bit ones."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import InputError
from graphwright.ir.ports import Ports
from graphwright.runtime.frameworks.cc import run_main
from tests.emitters.c.building import model_of
from tests.support.models import assert_matches, run_onnxruntime
from tests.templates.c.support import KERNELS

NODES = """
    a = Conv (x, filters)
    b = MatMul (a, matrix)
    y1 = Softmax (b)
    y2 = MatMulInteger (codes, table)
    drawn = RandomUniformLike (x)
    y3 = Floor (drawn)
    ones = ConstantOfShape <value = float[1] {1}> (size)
    sums = CumSum (ones, axis)
    y4 = ReduceMax (sums)"""
RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": RANDOM.standard_normal((1, 3, 20, 20), np.float32),
    "codes": RANDOM.integers(0, 100, (5, 12), np.uint8),
    "size": np.array([7]),
}
WEIGHTS = {
    "filters": RANDOM.standard_normal((9, 3, 2, 2), np.float32) / 4,
    "matrix": RANDOM.standard_normal((19, 40), np.float32) / 4,
    "table": RANDOM.integers(-50, 50, (12, 9), np.int8),
    "axis": np.array(0),
}
WASI = "clang --target=wasm32-wasi -nostdlibinc -isystem /usr/include/wasm32-wasi -msimd128"
WASI_MAIN = """const { WASI } = require("node:wasi");
const args = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args, preopens: { "/": "/" }, returnOnExit: true });
const code = new WebAssembly.Module(require("node:fs").readFileSync(args[0]));
const imports = { wasi_snapshot_preview1: wasi.wasiImport };
process.exitCode = wasi.start(new WebAssembly.Instance(code, imports));"""


@pytest.fixture(scope="module")
def source():
    return model_of(NODES, INPUTS, WEIGHTS)


@pytest.fixture(scope="module")
def folder(source, tmp_path_factory):
    path = tmp_path_factory.mktemp("portable")
    gw.emit(gw.load(source), path, to="c")
    return path


def build(folder, command, *files):
    words = command.split()
    if not shutil.which(words[0]) or not all(Path(x).exists() for x in words if x[0] == "/"):
        pytest.skip(f"cannot run {command}")
    files = files or ("model.c", "model_main.c", "-lm")
    subprocess.run([*words, "-Wall", "-Wextra", "-Werror", *files], cwd=folder, check=True)


def assert_runs(command, source, folder):
    ports, command = Ports.of(gw.load(source)), [*command, folder / "model.bin"]
    assert_matches(run_main(command, ports, [*INPUTS.values()]), run_onnxruntime(source, INPUTS))
    # The number of bytes is 16 in 32 bits.
    with pytest.raises(InputError, match="not enough memory"):
        run_main(command, ports, [INPUTS["x"], INPUTS["codes"], np.array([2**30 + 4])])


@pytest.mark.parametrize(
    "command",
    [
        "x86_64-w64-mingw32-gcc",
        "clang --target=x86_64-w64-mingw32 -nostdlibinc -isystem /usr/x86_64-w64-mingw32/include",
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -std=c11",
        "cc -DMODEL_NO_THREADS -DMODEL_NO_FILES",
    ],
    ids=["mingw-gcc", "mingw-clang", "cortex-m4", "switched-off"],
)
def test_it_compiles_without_warnings(command, folder):
    build(folder, f"{command} -fsyntax-only", "model.c", "model_main.c")


@pytest.mark.parametrize(
    "command", ["x86_64-w64-mingw32-gcc", "arm-none-eabi-gcc -mcpu=cortex-m0 --specs=nosys.specs"]
)
def test_it_links_without_pthreads_or_a_library_of_atomics(command, tmp_path):
    gw.emit(gw.load(model_of("y = RandomUniformLike (x)", {"x": INPUTS["x"]})), tmp_path, to="c")
    build(tmp_path, command)


def test_our_declarations_are_those_of_windows(folder):
    build(folder, "x86_64-w64-mingw32-gcc -fsyntax-only -include windows.h", KERNELS / "platform.c")


def test_gcc_for_windows_does_not_trust_the_alignment_of_the_stack(folder):
    (folder / "spill.c").write_text(
        '#include "vector.c"\nvoid f(gw_vec *); void g(void) { gw_vec x = gw_splat(1); f(&x); }'
    )
    build(folder, "x86_64-w64-mingw32-gcc -mavx2 -c", f"-I{KERNELS}", "spill.c")
    code = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-d", folder / "spill.o"])
    assert b"vmovups" in code and b"vmovaps" not in code


def test_it_runs_on_32_bit_arm_with_threads(source, folder, monkeypatch):
    if not shutil.which("qemu-arm"):
        pytest.skip("qemu-arm is not installed")
    monkeypatch.setenv("MODEL_THREADS", "3")
    build(folder, "arm-linux-gnueabihf-gcc -mfpu=neon -static -pthread -o arm")
    assert_runs(["qemu-arm", folder / "arm"], source, folder)


def test_it_runs_under_wasi_with_the_default_stack(source, folder):
    if not shutil.which("node") or not shutil.which("wasm-ld"):
        pytest.skip("node or lld is not installed")
    # With the stack first in memory, an overflow is a trap.
    build(folder, f"{WASI} -O1 -Wl,--stack-first -o model.wasm")
    (folder / "main.cjs").write_text(WASI_MAIN)
    command = ["node", "--no-warnings", folder / "main.cjs", folder / "model.wasm"]
    assert_runs(command, source, folder)
