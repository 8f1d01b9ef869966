"""``run --batch-size`` and ``--memory``, and the forms that data files come in."""

import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from graphwright.runtime.model import CompiledModel

ROOT = Path(__file__).parents[2]
RUN = "run net.onnx --engine numpy"
SEVERAL = """
net (float[3, batch, 4] x, float[4] k) => (z, y, fixed) {
    y = Mul (x, k)
    z = Transpose <perm = [2, 0, 1]> (y)
    fixed = Neg (k)
}
"""


@pytest.mark.parametrize("form", ["npy", "savez", "savez_compressed"])
def test_streamed_results_equal_those_of_one_batch(cli, save, form):
    save(SEVERAL)
    x = np.asfortranarray(np.random.default_rng(0).normal(size=(3, 20_000, 4)).astype(">f8"))
    k = np.float32([1, -2, 3, -4])
    np.save("k.npy", k)
    np.save("x.npy", x) if form == "npy" else getattr(np, form)("x.npz", x=x)
    run = f"{RUN} --data k=k.npy --data {'x=x.npy' if form == 'npy' else 'x.npz'}"
    printed = cli(f"{run} -o out.npz --memory", "0.5 MB")
    size = int(re.search(r"20,000 rows \(axis 1 of 'x'\) in batches of (\d+)", printed)[1])
    assert 500 < size < 2000
    y = x.astype(np.float32) * k
    with np.load("out.npz") as written:
        assert list(written) == ["z", "y", "fixed"]
        for got, wanted in zip(written.values(), [y.transpose(2, 0, 1), y, -k]):
            np.testing.assert_array_equal(got, wanted, strict=True)
    summary = cli(run).splitlines()[:3]
    assert cli(f"{run} --batch-size 999").splitlines()[:3] == summary


def test_an_interruption_leaves_the_old_file(cli, net, monkeypatch):
    np.save("x.npy", np.ones((100, 4), np.float32))
    cli(f"{RUN} --data in.npz -o out.npz")
    before, files = Path("out.npz").read_bytes(), set(os.listdir())
    calls, run = iter(range(50)), CompiledModel.run

    def interrupted(model, inputs):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return run(model, inputs)

    monkeypatch.setattr(CompiledModel, "run", interrupted)
    assert "interrupted" in cli(f"{RUN} --data x.npy -o out.npz --batch-size 1", status=2)
    assert (Path("out.npz").read_bytes(), set(os.listdir())) == (before, files)
    assert "destroy an input" in cli(f"{RUN} --data in.npz -o in.npz --batch-size 1", status=2)


def test_messages(cli, net, save):
    assert "not both" in cli(f"{RUN} --batch-size 2 --memory 1GB", status=2)
    assert "not an amount" in cli(f"{RUN} --memory plenty", status=2)
    need = re.search(r"one row needs (\S+)", cli(f"{RUN} --data in.npz --memory 9", status=2))[1]
    assert "batches of 1," in cli(f"{RUN} --data in.npz --memory {need}")
    save("net (float[batch, 4] x) => (y) { y = Softmax <axis = 0> (x) }")
    assert "warning: the rows are not independent" in cli(f"{RUN} --data in.npz --batch-size 1")


def test_a_terminal_shows_the_rows_that_are_done(cli, net, monkeypatch):
    assert "of 2 rows" not in cli(f"{RUN} --data in.npz --batch-size 1 -o out.npz")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "2 of 2 rows" in cli(f"{RUN} --data in.npz --batch-size 1 -o out.npz")


@pytest.mark.parametrize("options", ["", "--batch-size 2", "--memory 1MB"])
def test_an_empty_batch(cli, net, options):
    np.save("x.npy", net.x[:0])
    assert "float32[0, 4] empty" in cli(f"{RUN} --data x.npy {options}")
    cli(f"{RUN} --data x.npy -o out.npz {options}")
    assert np.load("out.npz")["y"].shape == (0, 4)


def test_an_array_with_no_name_is_the_only_input(cli, net, save):
    with open("mes données.NPY", "wb") as file:
        np.save(file, net.x)
    np.savez("bare.npz", net.x)
    for data in ("mes données.NPY", "bare.npz"):
        cli(f"{RUN} -o out.npz --data", data)
        np.testing.assert_array_equal(np.load("out.npz")["y"], net.y)
        assert "\nverified" in cli("convert net.onnx -o out.onnx --data", data)
    save(SEVERAL)
    assert "--data NAME=FILE.npy" in cli(f"{RUN} --data bare.npz", status=2)


def module(signature, result):
    lines = "import torch", "class Net(torch.nn.Module):", f" def forward(self, {signature}):"
    Path("net.py").write_text("\n".join(lines) + f" return {result}")
    np.save("x.npy", x := np.arange(400.0).reshape(100, 4))
    return x


@pytest.mark.parametrize("shape", ["--shape x=batch,4", ""])
def test_a_module_is_traced_on_a_few_of_the_rows(cli, net, shape):
    x = module("x", "-x")
    printed = cli(f"run net.py:Net --engine numpy {shape} --batch-size 32 --data x.npy -o out.npz")
    assert "(axis 0 of 'x') in batches of 32" in printed
    np.testing.assert_array_equal(*np.load("out.npz").values(), -x)


def test_a_modules_other_inputs_stay_whole_and_mixed_rows_get_a_warning(cli, net):
    line = "run net.py:Net --engine numpy --batch-size 32 --data x=x.npy --data k=k.npy -o out.npz"
    np.save("k.npy", k := np.float32([1, 2, 3, 4]))
    x = module("x, k", "x * k")
    assert "warning" not in cli(line)
    np.testing.assert_array_equal(*np.load("out.npz").values(), x * k)
    module("x, k", "(x * k).cumsum(0)")
    assert "warning: the rows are not independent" in cli(line)


def test_damaged_data_files(cli, net):
    def declaring(shape):
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
        return file.getvalue() + bytes(64)

    Path("absurd.npy").write_bytes(declaring((10**30, 4)))
    Path("negative.npy").write_bytes(declaring((-2, -4)))
    with zipfile.ZipFile("absurd.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", declaring((10**12, 4)))
    with zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", declaring((10**10, 4)))
        archive.getinfo("x.npy").file_size = 10**12
    np.savez("flipped.npz", x=np.zeros((100_000, 4), np.float32))
    with open("flipped.npz", "r+b") as file:
        file.seek(1_000_000)
        file.write(b"\1")
    for data, cause in {
        "absurd.npy": "but has 64",
        "negative.npy": "damaged",
        "absurd.npz": "but has 64",
        "bomb.npz": "would inflate",
        "flipped.npz": "CRC",
    }.items():
        assert cause in cli(f"{RUN} --data {data}", status=2)


def test_the_dask_example(tmp_path):
    command = [sys.executable, ROOT / "examples/dask_array.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert "(1000, 10), the same as from one batch" in done.stdout, done.stderr
