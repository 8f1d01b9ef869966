"""What a model says about itself survives every target."""

import json

import onnxruntime
import pytest
from onnx import helper

import graphwright as gw
from tests.support.models import parse

TEXT = 'cat, "dog"\n\\ """ */ ü 猫 {{ x }}'
FIELDS = ("description", "graph_description", "domain", "version", "custom_metadata_map")


@pytest.fixture
def model():
    model = parse("g (float[n, 2] x) => (float[n, 2] y) { h = Relu(x)  y = Softmax(h) }")
    model.doc_string, model.graph.doc_string = TEXT, "the graph's own"
    model.domain, model.model_version = "org.example", 7
    helper.set_model_props(model, {"names": TEXT, TEXT: ""})
    return model


def reported(model):
    metadata = onnxruntime.InferenceSession(model).get_modelmeta()
    return [getattr(metadata, field) for field in FIELDS]


@pytest.mark.parametrize("options", [{}, {"shapes": {"x": (3, 2)}}, {"outputs": ["y"]}])
@pytest.mark.parametrize("target", ["onnx", "ir", "pytorch", "numpy", "onnx-python", "tflite"])
def test_round_trip(model, target, options, tmp_path):
    dest = tmp_path / {"onnx": "m.onnx", "ir": "m.gw", "tflite": "m.tflite"}.get(target, "m")
    gw.emit(gw.load(model, **options), dest, target)
    gw.emit(gw.load(dest, **options), tmp_path / "back.onnx")
    assert reported(tmp_path / "back.onnx") == reported(model.SerializeToString())


@pytest.mark.parametrize("target", ["c", "torchsharp"])
def test_compiled_folders_keep_it(model, target, tmp_path):
    gw.emit(gw.load(model, inputs=["h"]), tmp_path / "m", target)
    fields = json.loads((tmp_path / "m" / "metadata.json").read_bytes())
    assert list(fields.values()) == reported(model.SerializeToString())


def test_another_model_does_not_inherit_it(model, tmp_path):
    gw.emit(gw.load(model), tmp_path / "m", "numpy")
    gw.emit(
        gw.load(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")), tmp_path / "m", "numpy"
    )
    assert not (tmp_path / "m" / "metadata.json").exists()


@pytest.mark.parametrize("text", ["{", "3", '{"name": 1}', '{"properties": {"a": 1}}'])
def test_a_damaged_file_is_refused(model, text, tmp_path):
    gw.emit(gw.load(model), tmp_path / "m", "numpy")
    (tmp_path / "m" / "metadata.json").write_text(text)
    with pytest.raises(gw.GraphwrightError, match="metadata"):
        gw.load(tmp_path / "m")
