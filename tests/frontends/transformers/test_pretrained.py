"""Tasks, inputs and the files of a ``save_pretrained`` folder."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import graphwright as gw
from tests.support.pretrained import SMALL, saved

IDS = np.random.default_rng(0).integers(3, 50, (3, 5))
TEXT = {"input_ids": IDS, "attention_mask": (IDS > 9).astype(int), "token_type_ids": IDS % 2}
WAV = SMALL | {"conv_dim": [8], "conv_stride": [40], "conv_kernel": [40]}
WAV |= {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def edit_config(**changes):
    path = Path("net/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("class_name", "settings", "inputs", "axes", "outputs"),
    [
        ("BertForQuestionAnswering", SMALL, TEXT, ["sequence_length"], "start_logits end_logits"),
        (
            "ViTForImageClassification",
            SMALL | {"image_size": 16, "patch_size": 8},
            {"pixel_values": noise(3, 3, 16, 16)},
            ["3", "16", "16"],
            "logits",
        ),
        (
            "ResNetForImageClassification",
            {"embedding_size": 4, "hidden_sizes": [4], "depths": [1], "num_channels": 1},
            {"pixel_values": noise(1, 1, 21, 30)},
            ["1", "height", "width"],
            "logits",
        ),
        (
            "ASTForAudioClassification",
            SMALL | {"num_mel_bins": 16, "max_length": 40},
            {"input_values": noise(1, 40, 16)},
            ["40", "16"],
            "logits",
        ),
        ("Wav2Vec2ForCTC", WAV, {"input_values": noise(1, 333)}, ["num_samples"], "logits"),
    ],
)
def test_ports_follow_from_the_model(class_name, settings, inputs, axes, outputs):
    model = saved("net", class_name, **settings)
    graph = gw.load("net")
    assert [x.name for x in graph.inputs] == list(inputs)
    assert list(map(str, graph.inputs[0].shape)) == ["batch_size", *axes]
    assert graph.output_names == outputs.split()
    expected = model(**{name: torch.from_numpy(x) for name, x in inputs.items()})
    for name, actual in gw.compile(graph, "numpy").run(inputs).items():
        np.testing.assert_allclose(actual, expected[name].detach(), atol=1e-4)


def test_a_head_that_the_checkpoint_lacks_is_refused_and_a_pooler_left_out(cli):
    saved("net", "BertForMaskedLM", **SMALL)
    printed = cli("convert net -o out --task text-classification", status=2)
    assert "would be random" in printed and "classifier.weight" in printed
    assert gw.load("net", task="feature-extraction").output_names == ["last_hidden_state"]


def test_a_dtype_a_shape_and_shards():
    model = saved("other", "BertForTokenClassification", **SMALL)
    model.half().save_pretrained("net", max_shard_size="8KB")
    assert gw.load("net").outputs[0].dtype == np.float32
    graph = gw.load("net", dtype="bfloat16", shapes={"input_ids": ("n", 5)})
    assert graph.outputs[0].dtype.name == "bfloat16"
    assert {tuple(map(str, x.shape)) for x in graph.inputs} == {("n", "5")}


def test_source_keeps_the_names_of_weights_and_is_not_taken_for_a_checkpoint(cli):
    model = saved("net", "BertForSequenceClassification", **SMALL)
    Path("net/model.py").write_text("raise SystemExit(7)")
    assert "\nverified" in cli("convert net -o out")
    assert model.state_dict().keys() <= load_file("out/model.safetensors").keys()
    assert Path("out/config.json").exists()
    assert "is for a transformers" in cli("inspect out --task fill-mask", status=2)
    assert cli("verify net out --task text-classification").startswith("verified")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, "--task singing", "there is no task 'singing'"),
        ({}, "--task object-detection", "has no head for object-detection"),
        ({}, "--shape input_ids=1,2,3", "is batch_size,sequence_length:int64"),
        ({"architectures": None}, "", "give --task"),
        ({"hidden_size": 32}, "", "do not fit its config.json"),
        ({"num_hidden_layers": 2}, "", "would be random"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "code.Own"}}, "", "no remote code"),
        ({"attn_implementation": "acme/kernel"}, "", "loads no code"),
        ({"transformers_weights": "adapter_model.bin"}, "", "no other file"),
        ({"quantization_config": {"bits": 4}}, "", "quantised"),
    ],
)
def test_refusals(cli, changes, options, message):
    saved("net", "BertModel", **SMALL)
    edit_config(**changes)
    assert message in cli(f"convert net -o out {options}", status=2)
    assert not os.path.exists("out")


def test_pickles_and_damaged_files_are_refused(cli):
    model = saved("net", "BertModel", **SMALL)
    Path("net/model.safetensors").write_bytes(b"damaged")
    assert "transformers cannot load net" in cli("inspect net", status=2)
    os.remove("net/model.safetensors")
    torch.save(model.state_dict(), "net/pytorch_model.bin")
    assert "Pickled weights" in cli("inspect net", status=2)
    index = {"weight_map": {"x": "pytorch_model.bin"}}
    Path("net/model.safetensors.index.json").write_text(json.dumps(index))
    assert "not a safetensors file" in cli("inspect net", status=2)
