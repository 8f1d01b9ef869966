"""Files that real Keras 2 and 3 wrote, against the outputs that Keras computed."""

import json
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import graphwright
from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.frontends.common.plugins import plugged_in
from graphwright.ir import check
from graphwright.runtime.sampling import draw_inputs
from tests.support.models import assert_matches
from tests.support.routes import prepare

FIXTURES = Path(__file__).parent / "fixtures"
FILES = sorted(path.name for path in FIXTURES.iterdir() if path.suffix != ".npz")
CUSTOM = [name for name in FILES if name.startswith("custom.")]
PLUGIN = """
import graphwright

@graphwright.custom_op("keras::Gain")
def gain(op, x, weights, config):
    return x * weights[0] + config["shift"]

@graphwright.custom_op("keras::square")
def square(op, x):
    return x * x
"""


def assert_as_in_keras(name, folder, route="numpy", path=None):
    graph = graphwright.load(path or FIXTURES / name)
    check(graph)
    data = np.load((FIXTURES / name).with_suffix(".npz"))
    inputs = {x.name: data[f"input_{i}"] for i, x in enumerate(graph.inputs)}
    expected = [data[key] for key in data if key.startswith("output_")]
    assert_matches(prepare(graph, route, folder)(inputs), expected, 1e-5)


@pytest.mark.parametrize("name", [name for name in FILES if name not in CUSTOM])
def test_a_file_computes_what_keras_did(name, tmp_path):
    assert_as_in_keras(name, tmp_path)


@pytest.mark.parametrize("route", ["pytorch", "onnx"])
@pytest.mark.parametrize(
    "name", ["unet.k3.keras", "nested.k2.h5", "tagger.k3.keras", "transformer.k2.keras"]
)
def test_a_conversion_computes_what_keras_did(name, route, tmp_path):
    assert_as_in_keras(name, tmp_path, route)


def test_images_are_transposed_only_on_the_way_in_and_out(tmp_path):
    graph = graphwright.load(FIXTURES / "unet.k3.keras")
    assert str(graph.inputs[0].type) == "float32[batch, 8, 8, 2]"
    assert sum(node.kind == "Transpose" for node in graph.nodes) == 2
    assert_as_in_keras("unet.k3.keras", tmp_path, "native")


@pytest.mark.parametrize("name", ["nested.k2.h5", "nested.k3.keras"])
def test_a_shared_model_has_one_set_of_weights_named_after_its_layers(name):
    names = [value.name for value in graphwright.load(FIXTURES / name).constants]
    assert names.count("tower.mix.weight") == 1


@pytest.mark.parametrize("name", CUSTOM)
def test_custom_layers_are_refused_together_or_taken_from_a_plugin(name, tmp_path):
    with pytest.raises(UnsupportedError, match=r"keras::Gain\n.*Lambda 'square': keras::square"):
        graphwright.load(FIXTURES / name)
    assert graphwright.load(FIXTURES / name, outputs=["first"]).output_names == ["first"]
    (tmp_path / "layers.py").write_text(PLUGIN)
    with plugged_in([str(tmp_path / "layers.py")]):
        assert_as_in_keras(name, tmp_path)


def test_a_users_class_is_not_taken_for_the_built_in_of_its_name(tmp_path):
    path = tmp_path / "model.keras"
    with zipfile.ZipFile(FIXTURES / "unet.k3.keras") as old, zipfile.ZipFile(path, "w") as new:
        config = json.loads(old.read("config.json"))
        config["config"]["layers"][1]["module"] = "my_layers"
        for entry in old.namelist():
            new.writestr(entry, json.dumps(config) if entry == "config.json" else old.read(entry))
    with pytest.raises(UnsupportedError, match="keras::Conv2D"):
        graphwright.load(path)


def edited_h5(name, folder, edit):
    """A copy of a fixture, after ``edit`` has had its open file and its list of layers."""
    path = shutil.copy(FIXTURES / name, folder)
    with h5py.File(path, "r+") as file:
        spec = json.loads(file.attrs["model_config"])
        edit(file, spec["config"]["layers"])
        file.attrs["model_config"] = json.dumps(spec)
    return path


@pytest.mark.parametrize("name", ["transformer.k2.h5", "transformer.k3.h5"])
@pytest.mark.parametrize("sign", ["settings", "weights", "autocast", "release"])
def test_a_users_class_in_an_h5_file_is_told_from_the_built_in(name, sign, tmp_path):
    def edit(file, layers):
        config = next(x for x in layers if x["class_name"] == "LayerNormalization")["config"]
        if sign == "settings":
            del config["axis"]
        elif sign == "autocast":
            config["autocast"] = True
        elif sign == "release":
            file.attrs["keras_version"] = "2.1.6"
        else:
            group = file["model_weights"][config["name"]]
            gamma, beta = group.attrs["weight_names"]
            group.move(gamma, "gain")
            group.attrs["weight_names"] = ["gain", beta]

    with pytest.raises(UnsupportedError, match="keras::LayerNormalization"):
        graphwright.load(edited_h5(name, tmp_path, edit))


def test_an_activation_that_keras_2_never_had_is_the_users(tmp_path):
    def edit(file, layers):
        next(x for x in layers if x["class_name"] == "Dense")["config"]["activation"] = "hard_swish"

    with pytest.raises(UnsupportedError, match="custom activation 'hard_swish'"):
        graphwright.load(edited_h5("transformer.k2.h5", tmp_path, edit))


def test_free_sizes_can_be_chosen_and_fixed_ones_cannot():
    graph = graphwright.load(FIXTURES / "tagger.k2.h5", shapes={"words": "1,steps:int64"})
    assert str(graph.inputs[0].type) == "int64[1, steps]"
    with pytest.raises(InputError, match="Only the sizes that are None"):
        graphwright.load(FIXTURES / "unet.k2.h5", shapes={"image": "1,2,8,8"})
    with pytest.raises(InputError, match="no value or module"):
        graphwright.load(FIXTURES / "unet.k2.h5", outputs=["logits"])


def test_a_model_that_keras_would_reload_wrongly_gets_a_self_check(tmp_path):
    verdict = graphwright.convert(FIXTURES / "shared.k3.keras", tmp_path / "model.onnx")
    assert str(verdict).startswith("self-check passed")
    assert "a layer that two models share" in str(verdict)


@pytest.fixture
def copy(tmp_path):
    return shutil.copy(FIXTURES / "sequential.k2.h5", tmp_path / "model.hdf5")


def test_weight_names_may_be_bytes_in_chunks(copy, tmp_path):
    with h5py.File(copy, "r+") as file:
        attrs = file["model_weights/norm"].attrs
        for index, name in enumerate(attrs.pop("weight_names")):
            attrs[f"weight_names{index}"] = np.array([name], "S")
    assert_as_in_keras("sequential.k2.h5", tmp_path, path=copy)


def test_weights_without_an_architecture_are_called_that(copy, tmp_path):
    with h5py.File(copy, "r+") as file:
        del file.attrs["model_config"]
        file.attrs["layer_names"] = ["stem"]
    with zipfile.ZipFile(FIXTURES / "unet.k3.keras") as archive:
        for path in (copy, archive.extract("model.weights.h5", tmp_path)):
            with pytest.raises(ModelError, match="only weights, with no architecture"):
                graphwright.load(path)


@pytest.mark.parametrize("way", ["link", "storage"])
def test_data_in_other_files_is_not_read(copy, way, tmp_path):
    other = shutil.copy(copy, tmp_path / "other.h5")
    with h5py.File(copy, "r+") as file:
        name = "model_weights/head/head/bias:0"
        del file[name]
        if way == "link":
            file[name] = h5py.ExternalLink(str(other), name)
        else:
            file.create_dataset(name, (3,), "f4", external=[(str(other), 0, 12)])
    with pytest.raises(ModelError, match="links to data elsewhere"):
        graphwright.load(copy)


@pytest.mark.parametrize("name", ["unet.k3.keras", "unet.k3.h5"])
def test_a_truncated_file_is_called_damaged(name, tmp_path):
    (tmp_path / name).write_bytes((FIXTURES / name).read_bytes()[:5000])
    with pytest.raises(ModelError, match="is damaged"):
        graphwright.load(tmp_path / name)


def test_damage_that_the_graph_never_meets_is_named_too(tmp_path):
    with (
        zipfile.ZipFile(FIXTURES / "sequential.k3.keras") as whole,
        zipfile.ZipFile(tmp_path / "model.keras", "w") as damaged,
    ):
        model = json.loads(whole.read("config.json"))
        model["config"]["dtype"] = 3
        for name in whole.namelist():
            damaged.writestr(name, json.dumps(model) if name == "config.json" else whole.read(name))
    with pytest.raises(ModelError, match="is damaged"):
        graphwright.load(tmp_path / "model.keras")


@pytest.mark.parametrize(
    ("name", "layer"),
    [("sequential.k3.keras", "average_pooling2d"), ("nested.k3.keras", "tower.tail.dense@2")],
)
@pytest.mark.filterwarnings("ignore:the outputs also need")
def test_a_model_cut_in_two_at_a_layer_gives_what_the_whole_does(name, layer):
    whole = graphwright.load(FIXTURES / name)
    inputs = draw_inputs(whole)
    head = graphwright.load(FIXTURES / name, outputs=[layer])
    tail = graphwright.load(FIXTURES / name, inputs=[layer])

    def run(graph):
        return graphwright.compile(graph, "numpy").run(
            {x.name: inputs[x.name] for x in graph.inputs}
        )

    expected = run(whole)
    inputs |= run(head)
    assert tail.inputs[0].name == layer
    for key, found in run(tail).items():
        np.testing.assert_allclose(found, expected[key], rtol=1e-5, atol=1e-6)


def test_unknown_layers_before_an_input_need_only_its_shape():
    path = FIXTURES / "custom.k3.keras"
    with pytest.raises(InputError, match="--shape square="):
        graphwright.load(path, inputs=["square"])
    graph = graphwright.load(path, inputs=["square"], shapes={"square": "n,4"})
    assert [(x.name, str(x.type)) for x in graph.inputs] == [("square", "float32[n, 4]")]
