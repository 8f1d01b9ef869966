"""Each family of layers, in files that real Keras wrote, against what Keras computed."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from graphwright.errors import UnsupportedError
from graphwright.frontends import keras
from graphwright.ir import check
from tests.support.models import assert_matches
from tests.support.routes import prepare

HERE = Path(__file__).parent


def saved_models():
    for path in sorted(HERE.glob("keras-*.zip")):
        with zipfile.ZipFile(path) as archive:
            yield from ((path.stem, name) for name in archive.namelist() if ".npz" not in name)


FILES = list(saved_models())


def extract(release, name, folder):
    with zipfile.ZipFile(HERE / f"{release}.zip") as archive:
        return Path(archive.extract(name, folder))


def assert_as_in_keras(release, name, route, folder):
    graph = keras.load(extract(release, name, folder))
    check(graph)
    with np.load(extract(release, f"{Path(name).stem}.npz", folder)) as data:
        inputs = {x.name: data[f"input_{i}"] for i, x in enumerate(graph.inputs)}
        expected = [data[key] for key in data if key.startswith("output_")]
    assert_matches(prepare(graph, route, folder)(inputs), expected, 1e-5)


@pytest.mark.parametrize(("release", "name"), FILES)
def test_layers_compute_what_keras_did(release, name, tmp_path):
    assert_as_in_keras(release, name, "numpy", tmp_path)


@pytest.mark.parametrize("route", ["pytorch", "onnx"])
@pytest.mark.parametrize(
    "name", [name for release, name in FILES if release == "keras-3.16" and ".keras" in name]
)
def test_converted_layers_compute_what_keras_did(name, route, tmp_path):
    assert_as_in_keras("keras-3.16", name, route, tmp_path)


@pytest.mark.parametrize("name", ["tagger.keras", "transformer.keras"])
def test_sequence_models_run_natively(name, tmp_path):
    assert_as_in_keras("keras-3.16", name, "native", tmp_path)


@pytest.mark.parametrize(
    ("model", "kind", "setting", "value", "cause"),
    [
        ("recurrent", "LSTM", "stateful", True, "stateful"),
        ("recurrent", "GRU", "time_major", True, "time_major"),
        ("recurrent", "GRU", "activation", "gelu", "activation 'gelu'"),
        ("transformer", "Dense", "activation", "mine", "activation 'mine'"),
        ("transformer", "MultiHeadAttention", "rotary", True, "rotary"),
        ("transformer", "MultiHeadAttention", "attention_axes", [1, 2], "other axes"),
        ("shaping", "UpSampling2D", "interpolation", "spline", "spline"),
        ("shaping", "Resizing", "interpolation", "spline", "spline"),
        ("hashing", "Hashing", "salt", [1, 2], "salt"),
        ("conv_lstm", "ConvLSTM2D", "stateful", True, "stateful"),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused(model, kind, setting, value, cause, tmp_path):
    path = extract("keras-2.22", f"{model}.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        spec = json.loads(file.attrs["model_config"])
        layer = next(layer for layer in spec["config"]["layers"] if layer["class_name"] == kind)
        layer["config"][setting] = value
        file.attrs["model_config"] = json.dumps(spec)
    with pytest.raises(UnsupportedError, match=f"{kind} .*{cause}"):
        keras.load(path)


def test_a_users_cell_is_not_taken_for_the_built_in_of_its_name(tmp_path):
    path = tmp_path / "model.keras"
    saved = extract("keras-3.16", "states.keras", tmp_path)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w") as new:
        spec = json.loads(old.read("config.json"))
        layer = next(layer for layer in spec["config"]["layers"] if layer["class_name"] == "RNN")
        layer["config"]["cell"]["module"] = None
        for entry in old.namelist():
            new.writestr(entry, json.dumps(spec) if entry == "config.json" else old.read(entry))
    with pytest.raises(UnsupportedError, match="custom class SimpleRNNCell"):
        keras.load(path)


def test_an_unrolled_backward_layer_with_a_mask_is_refused(tmp_path):
    path = extract("keras-2.22", "tagger.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        text = file.attrs["model_config"]
        file.attrs["model_config"] = text.replace('"unroll": false', '"unroll": true')
    with pytest.raises(UnsupportedError, match="unroll with zero_output_for_mask"):
        keras.load(path)


def with_edited_spec(model, kind, edit, folder):
    path = extract("keras-2.22", f"{model}.h5", folder)
    with h5py.File(path, "r+") as file:
        spec = json.loads(file.attrs["model_config"])
        edit(next(layer for layer in spec["config"]["layers"] if layer["class_name"] == kind))
        file.attrs["model_config"] = json.dumps(spec)
    return path


def test_tensorflows_mean_of_integers_is_an_integer(tmp_path):
    """TensorFlow's manual gives 0 for the mean of [1, 0, 1, 0]. It rounds towards zero."""
    ids = {"name": "ids", "batch_input_shape": [None, 4], "dtype": "int32"}
    mean = {"name": "mean", "trainable": True, "function": "math.reduce_mean"}
    call = ["ids", 0, 0, {"axis": 1}]
    layers = [
        {"class_name": "InputLayer", "config": ids, "inbound_nodes": []},
        {"class_name": "TFOpLambda", "config": mean, "inbound_nodes": [call]},
    ]
    config = {"layers": layers, "input_layers": [call[:3]], "output_layers": [["mean", 0, 0]]}
    with h5py.File(tmp_path / "mean.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Functional", "config": config})
        file.create_group("model_weights").attrs["keras_version"] = "2.15.0"
    x = np.array([[1, 0, 1, 0], [3, 4, 4, 4], [-3, -4, -4, -4]], np.int32)
    (y,) = prepare(keras.load(tmp_path / "mean.h5"), "numpy", tmp_path)({"ids": x})
    np.testing.assert_array_equal(y, np.array([0, 3, -3], np.int32), strict=True)


def test_augmentation_that_is_forced_on_is_refused(tmp_path):
    def force(layer):
        layer["inbound_nodes"][0][0][3]["training"] = True

    with pytest.raises(UnsupportedError, match=r"RandomFlip .*training=True"):
        keras.load(with_edited_spec("augmentation", "RandomFlip", force, tmp_path))


@pytest.mark.parametrize(
    ("name", "cause"), [("StringLookup", "works on text"), ("RandomInvert", "keras::RandomInvert")]
)
def test_a_layer_that_cannot_be_read_is_named(name, cause, tmp_path):
    """Keras 2 had no RandomInvert, so there it is a user's class."""

    def rename(layer):
        layer["class_name"], layer["config"]["value_range"] = name, [0, 1]

    with pytest.raises(UnsupportedError, match=cause):
        keras.load(with_edited_spec("augmentation", "RandomFlip", rename, tmp_path))


def test_spatial_dropout_keeps_its_rate(tmp_path):
    graph = keras.load(extract("keras-3.16", "shaping.keras", tmp_path))
    assert [node.attrs["ratio"] for node in graph.walk() if node.kind == "ChannelDropout"] == [0.5]
