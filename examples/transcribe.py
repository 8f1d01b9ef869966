"""Transcribe a WAV file with Whisper on the native engine. transformers only prepares the data."""

import argparse
import sys
import wave

import numpy as np
from transformers import AutoProcessor, GenerationConfig

import graphwright as gw

MODEL = "openai/whisper-tiny"


def read_wav(path: str, rate: int) -> np.ndarray:
    """A 16-bit file as one channel at ``rate``."""
    try:
        with wave.open(path) as file:
            if file.getsampwidth() != 2 or not file.getnframes():
                raise wave.Error("it holds no 16-bit samples")
            frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
            sound = frames.reshape(-1, file.getnchannels()).mean(axis=1) / 32768
            count = round(len(sound) * rate / file.getframerate())
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"cannot read {path}: {error}")
    return np.fft.irfft(np.fft.rfft(sound), count) * count / len(sound)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wav", help="16-bit, at any sample rate")
    parser.add_argument("--model", default=f"hf://{MODEL}", help="hf://OWNER/REPO, or a folder")
    parser.add_argument("--language", default="en")
    options = parser.parse_args()

    name = options.model.removeprefix("hf://")
    processor, config = AutoProcessor.from_pretrained(name), GenerationConfig.from_pretrained(name)
    extractor, tokenizer = processor.feature_extractor, processor.tokenizer
    sound = read_wav(options.wav, extractor.sampling_rate)
    tokenizer.set_prefix_tokens(options.language, "transcribe", predict_timestamps=False)

    encoder = gw.compile(f"{options.model}/encoder_model")
    decoder = gw.compile(f"{options.model}/decoder_model").stream()
    for start in range(0, len(sound), extractor.n_samples):  # Whisper hears 30 seconds at a time.
        piece = sound[start : start + extractor.n_samples]
        features = extractor(piece, sampling_rate=extractor.sampling_rate, return_tensors="np")
        hidden = encoder(features["input_features"])
        decoder.reset()
        new, tokens = tokenizer.prefix_tokens, []
        while len(tokens) < config.max_length // 2 and new != [tokenizer.eos_token_id]:
            inputs = {"input_ids": np.array([new]), "encoder_hidden_states": hidden}
            logits = decoder.run(inputs)["logits"][0, -1].copy()
            logits[config.suppress_tokens or []] = -np.inf
            new = [int(logits.argmax())]
            tokens += new
        print(tokenizer.decode(tokens, skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
