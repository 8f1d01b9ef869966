"""The onnx-python target."""

import runpy

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphwright as gw
from tests.support.files import assert_passes_ruff
from tests.support.models import CASE_NAMES, assert_matches, load_case, make_model, run_onnxruntime

TEXT = 'a"""\nimport os\\ \'é\x00{{ x }}'


def built(model, folder, **options):
    gw.emit(gw.load(model), folder, to="onnx-python", **options)
    runpy.run_path(str(folder / "model.py"), run_name="__main__")
    return folder / "model.onnx"


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    root = tmp_path_factory.mktemp("scripts")
    for name in CASE_NAMES:
        built(load_case(name)[0], root / name)
    return root


@pytest.mark.parametrize("name", CASE_NAMES)
def test_a_case_gives_the_expected_outputs(name, scripts):
    model, pairs = load_case(name)
    for inputs, expected in pairs:
        actual = run_onnxruntime(scripts / name / "model.onnx", inputs)
        assert_matches(actual, [expected[y.name] for y in model.graph.output])


def test_the_scripts_pass_ruff(scripts):
    assert_passes_ruff(scripts)


def test_text_stays_text(tmp_path):
    inputs = {TEXT: np.ones(12, np.float32)}
    nodes = [helper.make_node("Mul", [TEXT, "__metadata__"], ["y"], name=TEXT)]
    model = make_model(nodes, inputs, constants={"__metadata__": np.arange(12, dtype=np.float32)})
    model.doc_string = model.graph.name = TEXT
    helper.set_model_props(model, {TEXT: TEXT})
    again = onnx.load(built(model, tmp_path))
    assert (again.doc_string, again.graph.node[0].name) == (TEXT, TEXT)
    assert again.metadata_props == model.metadata_props
    assert_matches(run_onnxruntime(again, inputs), [np.arange(12, dtype=np.float32)])


@pytest.mark.parametrize(
    "table",
    [
        np.float32([np.nan, -np.inf, -0.0, 1e-45, 0.1]),
        np.array(["a", TEXT] * 6, object),
        np.arange(3).astype(ml_dtypes.bfloat16),
        np.arange(12).astype(ml_dtypes.bfloat16),
    ],
)
def test_constants_keep_their_bits(table, tmp_path):
    nodes = [helper.make_node("Gather", ["table", "i"], ["y"])]
    model = make_model(nodes, {"i": np.int64([0])}, constants={"table": table})
    (tensor,) = onnx.load(built(model, tmp_path)).graph.initializer
    assert tensor == numpy_helper.from_array(table, "table")


def test_convert_verifies_at_the_opset_and_leaves_only_the_script(tmp_path):
    model, _ = load_case("control_flow_if_outer_values")
    assert gw.convert(model, tmp_path, to="onnx-python", opset=13).status == "verified"
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["model.py", "model.safetensors"]
    assert runpy.run_path(str(tmp_path / "model.py"))["build"]().opset_import[0].version == 13


def test_a_model_past_the_limit_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr("graphwright.emitters.onnx_python.script.MAX_FILE_BYTES", 1000)
    inputs, weight = {"x": np.ones(512, np.float32)}, np.arange(512, dtype=np.float32)
    model = make_model(
        [helper.make_node("Mul", ["x", "w"], ["y"])], inputs, constants={"w": weight}
    )
    for _ in range(2):
        assert_matches(run_onnxruntime(built(model, tmp_path), inputs), [weight])
    assert (tmp_path / "model.onnx.data").stat().st_size == weight.nbytes
