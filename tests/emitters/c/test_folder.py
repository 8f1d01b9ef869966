"""The C target: its folder is built and run as a user would, and compared with ONNX Runtime."""

import io
import platform
import shutil
import subprocess

import numpy as np
import pytest
from onnx import helper

import graphwright as gw
from graphwright.api.conversion import convert
from graphwright.errors import UnsupportedError
from graphwright.ir.ports import Ports
from graphwright.runtime.frameworks.cc import run_main
from graphwright.verification.verdict import Status
from tests.support.models import assert_matches, load_case, make_model, run_onnxruntime

HOSTILE = 'x */ "%s%n\\\n#error ??/ é{{ 1 }}'
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 3, 5, 6), np.float32)
WEIGHTS = {
    "filters": RANDOM.standard_normal((9, 3, 1, 2), np.float32),
    "matrix": RANDOM.standard_normal((5, 401), np.float32),
    "bias": RANDOM.standard_normal(401, np.float32),
}
EMBEDDER = """
#include "model.h"
#include <stdio.h>
int main(int argc, char **argv) {
    static const float zeros[3 * 5 * 6] = {0};
    model_handle *first, *second;
    if (model_create(argv[argc - 1], 2, &first) || model_create(argv[1], 1, &second)) return 1;
    model_tensor x = {MODEL_FLOAT32, zeros, 4, {1, 3, 6, 5}}, y[MODEL_OUTPUT_COUNT];
    if (model_run(first, &x, y) != MODEL_BAD_INPUT || *model_error(second)) return 2;
    model_free(second);
    x.shape[2] = 5, x.shape[3] = 6;
    if (model_run(first, &x, y) != MODEL_OK) return 3;
    printf("%.9g", ((const float *)y[0].data)[0]);
    model_free(first);
    return model_create("", 1, &second) != MODEL_CANNOT_READ || second;
}
"""


def network(weights=WEIGHTS):
    nodes = [
        helper.make_node("Conv", [HOSTILE, "filters"], ["a"], name=HOSTILE),
        helper.make_node("MatMul", ["a", "matrix"], ["b"]),
        helper.make_node("Add", ["b", "bias"], [f"y{HOSTILE}"]),
    ]
    return make_model(nodes, {HOSTILE: X}, [f"y{HOSTILE}"], weights, symbolic=[0])


def build(folder, compiler="cc", *flags, main="model_main.c", name="model"):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    command = [compiler, *flags, "-Wall", "-Werror", "model.c", main, "-lm", "-pthread", "-o", name]
    subprocess.run(command, cwd=folder, check=True)
    return folder / name


def assert_runs(command, folder, model=None):
    model = model or network()
    for inputs in ({HOSTILE: X}, {HOSTILE: X[:1]}):
        ports = Ports.of(gw.load(model))
        actual = run_main(
            [*command, folder / "model.bin"], ports, [inputs[x] for x in ports.input_names]
        )
        assert_matches(actual, run_onnxruntime(model, inputs))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "out"
    gw.emit(gw.load(network()), path, to="c")
    return path


@pytest.fixture(scope="module")
def program(folder):
    return build(folder)


def failure(program, weights, data, tmp_path):
    (tmp_path / "model.bin").write_bytes(weights)
    (tmp_path / "x.npy").write_bytes(data)
    command = [program, "model.bin", "out", "x.npy"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert not (tmp_path / "out").exists()
    return result.stderr


def test_the_folder_runs_without_flags_and_names_stay_text(folder, program):
    assert_runs([program], folder)


def test_the_same_folder_runs_with_avx(folder):
    if not np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        pytest.skip(f"this {platform.machine()} CPU has no AVX2")
    assert_runs([build(folder, "cc", "-mavx2", "-mfma", name="avx")], folder)


def test_the_same_folder_runs_on_aarch64(folder):
    if not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-aarch64 is not installed")
    program = build(folder, "aarch64-linux-gnu-gcc", "-static", name="arm")
    assert_runs(["qemu-aarch64", program], folder)


@pytest.mark.parametrize("flag", ["-Ofast", "-ffinite-math-only"])
def test_flags_that_change_results_stop_the_build(folder, flag):
    command = ["cc", flag, "-fsyntax-only", "model.c"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode and "give wrong results" in result.stderr


def test_handles_are_independent_and_outlive_a_bad_input(folder):
    (folder / "embedder.c").write_text(EMBEDDER)
    program = build(folder, main="embedder.c", name="embedder")
    printed = subprocess.check_output([program, folder / "model.bin"])
    assert np.float32(printed) == WEIGHTS["bias"][0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (npy(np.asfortranarray(X)), "Fortran order"),
        (npy(X.astype(np.float64)), "must be float32, not float64"),
        (npy(X.astype(">f4")), "big-endian"),
        (npy(np.array(["text"])), "'<U4' is not a plain number"),
        (npy(X[0]), "must have 4 axes, not 3"),
        (npy(X[:, :2]), "axis 1"),
        (npy(X)[:-1], "truncated"),
        (npy(X)[:20], "truncated"),
        (npy(X) * 2, "goes on after the array"),
        (npy(X).replace(b"(2,", b"(x,"), "shape is damaged"),
        (b"1.0, 2.0, 3.0\n", "not a .npy file"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_bad_input_is_explained(folder, program, tmp_path, data, message):
    assert message in failure(program, (folder / "model.bin").read_bytes(), data, tmp_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "truncated or damaged"),
        (lambda data: data[:20], "truncated or damaged"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "truncated or damaged"),
        (lambda data: data[:8] + b"\2" + data[9:], "another version"),
        (lambda data: npy(X), "not a model.bin"),
    ],
)
def test_bad_weights_are_explained(folder, program, tmp_path, spoil, message):
    assert message in failure(program, spoil((folder / "model.bin").read_bytes()), npy(X), tmp_path)


def test_the_weights_of_another_model_are_refused(program, tmp_path):
    other = network(WEIGHTS | {"bias": -WEIGHTS["bias"]})
    gw.emit(gw.load(other), tmp_path / "other", to="c")
    weights = (tmp_path / "other" / "model.bin").read_bytes()
    assert "another model.c" in failure(program, weights, npy(X), tmp_path)


def test_half_stores_rounded_weights_and_computes_in_float32(folder, tmp_path):
    half = tmp_path / "half"
    gw.emit(gw.load(network()), half, to="c", half=True)
    assert (half / "model.bin").stat().st_size < 0.52 * (folder / "model.bin").stat().st_size
    rounded = {name: x.astype(np.float16).astype(np.float32) for name, x in WEIGHTS.items()}
    assert_runs([build(half)], half, network(rounded))


@pytest.mark.parametrize("name", ["control_flow_if_outer_values", "dtype_cast_chain"])
def test_convert_verifies_by_building(name, tmp_path):
    model, pairs = load_case(name)
    verdict = convert(model, tmp_path / "out", "c", data=pairs[0][0])
    assert verdict.status == Status.VERIFIED
    written = {path.name for path in (tmp_path / "out").glob("model*")}
    assert written == {"model.c", "model.h", "model.bin", "model_main.c"}


def test_convert_without_a_compiler_says_that_nothing_was_run(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    verdict = convert(network(), tmp_path / "out", "c")
    assert verdict.status == Status.NOT_VERIFIED
    assert "no C compiler" in verdict.summary


@pytest.mark.parametrize(
    ("kind", "operands", "message"),
    [("StringConcat", ["x", "x"], "StringConcat +1 node, culprit"), ("Identity", ["x"], "'x'")],
)
def test_what_needs_numpy_is_refused_by_name(kind, operands, message, tmp_path):
    node = helper.make_node(kind, operands, ["y"], name="culprit")
    graph = gw.load(make_model([node], {"x": np.array(["a"], object)}))
    with pytest.raises(UnsupportedError, match=message):
        gw.emit(graph, tmp_path / "out", to="c")
    assert not (tmp_path / "out").exists()
