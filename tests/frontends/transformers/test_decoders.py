"""Models that generate. The oracle is transformers' ``generate``, with its own cache."""

import os

import numpy as np
import onnxruntime
import pytest
import torch
import transformers

import graphwright as gw
from benchmarks import decoding
from tests.support.pretrained import LLAMA, SMALL, T5, saved

IDS = np.random.default_rng(0).integers(3, 50, (3, 5))
MASK = (np.arange(5) >= np.array([[0], [2], [4]])).astype(np.int64)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sliding_window_and_left_padding_on_every_route(tmp_path):
    model = saved("net", "MistralForCausalLM", **LLAMA, sliding_window=3)
    prompt = {"input_ids": IDS, "attention_mask": MASK}
    equal = decoding.equal_tokens("net", model, prompt, 8, tmp_path)
    assert equal == dict.fromkeys(decoding.ROUTES, 8)


def test_a_decoder_has_optimums_ports_and_verifies(cli):
    model = saved("net", "GPT2LMHeadModel", vocab_size=50, n_embd=16, n_layer=1, n_head=2)
    printed = cli("convert net -o net.onnx")
    assert "\nverified" in printed and "a stream of" in printed
    session = onnxruntime.InferenceSession("net.onnx")
    past = ["batch_size", 2, "past_sequence_length", 8]
    assert {x.name: x.shape for x in session.get_inputs()} == {
        "input_ids": ["batch_size", "sequence_length"],
        "attention_mask": ["batch_size", "total_sequence_length"],
        "position_ids": ["batch_size", "sequence_length"],
        "past_key_values.0.key": past,
        "past_key_values.0.value": past,
    }
    assert [y.name for y in session.get_outputs()] == ["logits", "present.0.key", "present.0.value"]
    stream = gw.compile("net.onnx", "numpy").stream()
    logits = [stream.run({"input_ids": x})["logits"] for x in (IDS[:, :4], IDS[:, 4:])]
    expected = model(torch.from_numpy(IDS)).logits.detach()
    np.testing.assert_allclose(np.concatenate(logits, 1), expected, atol=1e-4)


def test_the_past_of_a_convolution_is_state():
    kinds = ["conv", "full_attention"]
    model = saved("net", "Lfm2ForCausalLM", **LLAMA, layer_types=kinds, block_multiple_of=8)
    graph = gw.load("net")
    assert graph.state[0][:2] == ("present.0.conv", "past_key_values.0.conv")
    prompt = {"input_ids": IDS, "attention_mask": MASK}
    stream = gw.compile(graph, "numpy").stream()
    tokens = decoding.greedy([stream.run], prompt, 5, None)
    np.testing.assert_array_equal(tokens, decoding.generated(model, prompt, 5, None))


def test_an_encoder_decoder_is_two_models(cli):
    model = saved("net", "T5ForConditionalGeneration", **T5)
    assert "decoder_model: verified" in cli("convert net -o out --to onnx")
    assert {"encoder_model.onnx", "decoder_model.onnx", "config.json"} <= set(os.listdir("out"))
    encoder = gw.compile("out/encoder_model.onnx", "numpy")
    stream = gw.compile("out/decoder_model.onnx", "numpy").stream()
    prompt = {"input_ids": IDS, "attention_mask": MASK[:, ::-1].copy()}

    def step(inputs):
        """The encoder's result is read once: from then on, its keys and values are state."""
        del inputs["attention_mask"], inputs["position_ids"]
        outputs = stream.run(inputs)
        inputs["encoder_hidden_states"][...] = np.nan
        return outputs

    tokens = decoding.greedy([encoder.run, step], prompt, 6, 0)
    np.testing.assert_array_equal(tokens, decoding.generated(model, prompt, 6, 0))
    assert "net/encoder_model or net/decoder_model" in cli("inspect net", status=2)
    assert "out/decoder_model.onnx or" in cli("inspect out", status=2)
    assert "last_hidden_state" in cli("inspect net/encoder_model")


def test_a_recurrence_is_refused_with_the_task_that_needs_no_cache(cli):
    saved("net", "MambaForCausalLM", **SMALL, state_size=4)
    assert "--task text-generation converts" in cli("convert net -o out", status=2)


def test_a_model_that_steps_give_other_logits_is_refused(cli, monkeypatch):
    """Both sides of a verification would share the fault."""
    saved("net", "LlamaForCausalLM", **LLAMA)

    def mean_of_call(self, x):
        return x + x.mean(1, keepdim=True)

    monkeypatch.setattr(transformers.models.llama.modeling_llama.LlamaMLP, "forward", mean_of_call)
    assert "gives other logits" in cli("convert net -o out", status=2)
    graph = gw.load("net", task="text-generation")
    assert [x.name for x in graph.inputs] == ["input_ids", "attention_mask", "position_ids"]


def test_a_decoder_that_needs_the_whole_of_the_encoders_result():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    settings = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    settings |= {"vocab_size": 50, "d_model": 16, "conv_channels": 8, "input_feat_per_channel": 4}
    model = saved("net", "Speech2TextForConditionalGeneration", **settings, max_source_positions=20)
    hidden = torch.randn(3, 6, 16)
    expected = model(encoder_outputs=(hidden,), decoder_input_ids=torch.from_numpy(IDS)).logits
    graph = gw.load("net/decoder_model")
    # Its table of positions grows for a long text, which is no state.
    assert all(pair.input.startswith("past_key_values") for pair in graph.state)
    stream = gw.compile(graph, "numpy").stream()
    for place in (slice(0, 4), slice(4, 5)):
        outputs = stream.run({"input_ids": IDS[:, place], "encoder_hidden_states": hidden.numpy()})
        np.testing.assert_allclose(outputs["logits"], expected[:, place].detach(), atol=1e-4)
