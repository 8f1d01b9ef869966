"""The examples that generate, on tiny models with tokenizers of single letters."""

import runpy
import string
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from tests.support.pretrained import LLAMA, saved

EXAMPLES = Path(__file__).parents[3] / "examples"
LETTERS = {letter: index for index, letter in enumerate(string.ascii_letters[:40])}


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments, "--model", "net"])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return example


def test_a_chat_of_two_turns(example):
    vocab = {letter: index for index, letter in enumerate(string.ascii_letters[:49])}
    tokenizer = transformers.GPT2Tokenizer(vocab=vocab, merges=[])
    tokenizer.chat_template = "{% for x in messages %}{{ x.content }}{% endfor %}"
    tokenizer.save_pretrained("net")
    model = saved("net", "LlamaForCausalLM", **LLAMA, eos_token_id=tokenizer.eos_token_id)
    text, expected = "", []
    for prompt in ("hello", "more"):
        inputs = tokenizer(text + prompt, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=5)[0, len(text + prompt) :]
        expected.append(tokenizer.decode(tokens, skip_special_tokens=True))
        text += prompt + expected[-1]
    assert all(expected) and example("chat.py", "hello", "more", "--tokens", "5") == expected


def test_a_transcript(example):
    special = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    tokenizer = transformers.WhisperTokenizer(vocab=LETTERS, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": special})
    extractor = transformers.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    transformers.WhisperProcessor(extractor, tokenizer).save_pretrained("net")
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    settings = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    settings |= {"vocab_size": 45, "d_model": 16, "num_mel_bins": 8, "max_source_positions": 50}
    model = saved("net", "WhisperForConditionalGeneration", **settings, pad_token_id=40)
    transformers.GenerationConfig(max_length=8, suppress_tokens=[*range(40, 45)]).save_pretrained(
        "net"
    )
    sound = np.random.default_rng(0).integers(-9000, 9000, 12000, "<i2")
    with wave.open("sound.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(sound.tobytes())
    features = extractor(sound / 32768, sampling_rate=16000, return_tensors="pt").input_features
    tokens = tokenizer.convert_tokens_to_ids(special)
    for _ in range(4):
        logits = model(features, decoder_input_ids=torch.tensor([tokens])).logits
        tokens.append(int(logits[0, -1, :40].argmax()))
    assert example("transcribe.py", "sound.wav") == [tokenizer.decode(tokens[4:])]
