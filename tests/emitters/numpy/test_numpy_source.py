"""The NumPy target, against the cases' expected outputs and ONNX Runtime."""

import ast

import numpy as np
import pytest
from onnx import helper

from graphwright.emitters.numpy import layers
from graphwright.emitters.numpy.copying import Copies
from graphwright.emitters.numpy.kernels import has_kernel
from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx import load
from graphwright.ir.registry import OPS
from tests.support.files import assert_passes_ruff, emit
from tests.support.models import CASE_NAMES, assert_matches, load_case, make_model, run_onnxruntime
from tests.support.routes import NUMPY_SOURCE, assert_route_matches, import_file, prepare

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 8), np.float32)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Where the cases are written. Afterwards ruff must find no fault with them."""
    root = tmp_path_factory.mktemp("cases")
    yield root
    assert_passes_ruff(root)


@pytest.mark.parametrize("name", CASE_NAMES)
def test_case_gives_the_expected_outputs(name, folders):
    model, pairs = load_case(name)
    run = prepare(load(model), NUMPY_SOURCE, folders / name)
    for inputs, expected in pairs:
        actual = run(inputs)
        assert all(isinstance(y, np.ndarray) for y in actual)
        assert_matches(actual, [expected[output.name] for output in model.graph.output])


def stack_of_layers():
    nodes, weights, x = [], {}, "x"
    for index in range(3):
        key, y = f"layers.{index}", f"y{index}"
        for name in ("up", "down"):
            weights[f"{key}.{name}.weight"] = RANDOM.standard_normal((8, 8), np.float32)
            operands = [x if name == "up" else f"{key}.hidden", f"{key}.{name}.weight"]
            scope = f"/{key}/{name}/Gemm"
            nodes.append(helper.make_node("Gemm", operands, [scope], scope, transB=1))
            kind, result = ("Relu", f"{key}.hidden") if name == "up" else ("Sigmoid", y)
            nodes.append(helper.make_node(kind, [scope], [result], f"/{key}/{kind}"))
        x = y
    return make_model(nodes, {"x": X}, [x], weights)


@pytest.mark.parametrize("flat", [False, True])
def test_the_file_has_the_structure_and_only_what_it_needs(flat, tmp_path):
    model = stack_of_layers()
    emit("numpy", load(model), tmp_path, flat=flat)
    text, file = (tmp_path / "model.py").read_text(), import_file(tmp_path / "model.py")
    assert_matches([file.load()(X)], run_onnxruntime(model, {"x": X}))
    assert ("for _ in range(3)" in text) != flat
    assert hasattr(file, "sigmoid") and not hasattr(file, "conv")
    imported = {node.module for node in ast.parse(text).body if isinstance(node, ast.ImportFrom)}
    assert imported == {"pathlib", "typing", "safetensors.numpy"}


def test_half_weights_are_widened(tmp_path):
    model = stack_of_layers()
    emit("numpy", load(model), tmp_path, half=True)
    assert b'"F16"' in (tmp_path / "model.safetensors").read_bytes()
    loaded = import_file(tmp_path / "model.py").load()
    assert loaded.layers[0].up.weight.dtype == np.float32
    assert_matches([loaded(X)], run_onnxruntime(model, {"x": X}), 5e-3)


@pytest.mark.parametrize("name", ["np", "sigmoid"])
def test_an_input_does_not_hide_a_name_of_the_file(name):
    nodes = [helper.make_node("Sigmoid", [name], ["s"]), helper.make_node("Exp", ["s"], ["y"])]
    assert_route_matches(make_model(nodes, {name: X}), NUMPY_SOURCE, {name: X})


def test_all_kernels_and_layers_fit_in_one_file():
    copies = Copies()
    for kernel in (op.kernel for op in OPS.values() if has_kernel(op)):
        copies.add(kernel.__module__, kernel.__name__)
    for name in vars(layers):
        if not name.startswith("__"):
            copies.add(layers.__name__, name)
    assert {"conv", "Conv", "sliding_windows", "top_k"} <= set(copies.items)


def test_a_seeded_stream_goes_on_from_run_to_run(tmp_path):
    inputs = {"x": np.zeros(4000, np.float32)}
    node = helper.make_node("RandomNormalLike", ["x"], ["y"], mean=3.0, seed=1.0, dtype=11)
    graph = load(make_model([node], inputs))
    run, again = (prepare(graph, NUMPY_SOURCE, tmp_path / name) for name in "ab")
    (first,), (second,) = run(inputs), run(inputs)
    assert first.dtype == np.float64 and abs(first.mean() - 3) < 0.1
    assert not np.array_equal(first, second)
    assert np.array_equal(first, again(inputs)[0])


def test_strings_are_refused(tmp_path):
    words = {"x": np.array(["a"], object)}
    model = make_model([helper.make_node("StringConcat", ["x", "x"], ["y"])], words)
    with pytest.raises(UnsupportedError, match="StringConcat"):
        emit("numpy", load(model), tmp_path)
