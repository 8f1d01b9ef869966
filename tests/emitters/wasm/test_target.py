"""``--to wasm`` from the command line, and the kernels' SIMD128 paths."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

import graphwright as gw
from tests.support.files import run_written
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.wasm import skip_without_toolchain


def test_convert_and_verify_with_and_without_node(cli, net, monkeypatch):
    skip_without_toolchain()
    printed = cli("convert net.onnx -o out --to wasm --half")
    assert "\nverified" in printed and "in Node.js" in printed
    files = sorted(path.name for path in Path("out").glob("[!.]*"))
    assert files == ["model.bin", "model.d.ts", "model.js", "model.wasm"]

    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda x, **kw: None if x == "node" else which(x, **kw))
    printed = cli("convert net.onnx -o out --to wasm")
    assert "not verified" in printed and "Node.js was not found" in printed


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for clang is a shell script")
@pytest.mark.parametrize(
    ("complaint", "part"),
    [
        (None, "needs clang"),
        ('unable to execute command: Executable "wasm-ld-14" does not exist', "the linker"),
        ("fatal error: 'math.h' file not found", "a WASI libc"),
        ("wasm-ld: error: cannot open /lib/libclang_rt.builtins-wasm32.a: No such file", "runtime"),
    ],
)
def test_a_missing_tool_is_named(cli, net, tmp_path, monkeypatch, complaint, part):
    monkeypatch.setenv("WASI_SDK_PATH", str(tmp_path))
    if complaint:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/clang").write_text(f"#!/bin/sh\ncat >&2 <<END\n{complaint}\nEND\nexit 1\n")
        (tmp_path / "bin/clang").chmod(0o755)
    printed = cli("convert net.onnx -o out --to wasm", status=2)
    assert part in printed and "apt install clang lld wasi-libc" in printed
    assert not Path("out").exists()
    assert "wasm: takes it" in cli("ops net.onnx --to wasm")


def test_products_of_every_edge_and_nan_through_bounds(tmp_path):
    skip_without_toolchain()
    random = np.random.default_rng(0)
    nodes = [
        make_node("MatMul", ["a", "b"], ["product"]),
        make_node("Relu", ["product"], ["y"]),
        make_node("Clip", ["a", "low", "high"], ["clipped"]),
        make_node("Sqrt", ["a"], ["root"]),
        make_node("MatMulInteger", ["codes", "w", "zero"], ["sums"]),
    ]
    constants = {
        "low": np.float32(-0.5),
        "high": np.float32(0.5),
        "w": random.integers(-64, 64, (37, 21), np.int8),
        "zero": np.uint8(3),
    }

    def draw(rows, depth, columns):
        a = random.standard_normal((rows, depth), np.float32)
        a[1:2, 0] = np.nan
        b = random.standard_normal((depth, columns), np.float32)
        return {"a": a, "b": b, "codes": random.integers(0, 256, (rows, 37), np.uint8)}

    outputs = ["y", "clipped", "root", "sums"]
    model = make_model(nodes, draw(2, 3, 4), outputs, constants, symbolic=True)
    gw.emit(graph := gw.load(model), tmp_path / "out", "wasm")
    for sizes in [(1, 1, 1), (7, 9, 11), (13, 300, 6), (18, 5, 21)]:
        inputs = draw(*sizes)
        actual = run_written("wasm", tmp_path / "out", graph, inputs)
        assert_matches(actual, run_onnxruntime(model, inputs))
