"""Chat with a language model on the native engine. transformers only tokenises."""

import argparse
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from transformers import AutoTokenizer

import graphwright as gw

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sample(logits: np.ndarray, temperature: float, random: np.random.Generator) -> int:
    """A draw from the softmax, by the Gumbel trick. At temperature 0 it is the likeliest token."""
    return int(np.argmax(logits + temperature * random.gumbel(size=logits.shape)))


class Chat:
    """A conversation. The stream's cache holds the tokens in ``seen``."""

    def __init__(self, name: str, temperature: float, most_tokens: int) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name.removeprefix("hf://"))
        self.stream = gw.compile(name).stream()
        self.temperature, self.most_tokens = temperature, most_tokens
        self.random = np.random.default_rng()
        self.messages: list[dict[str, str]] = []
        self.seen: list[int] = []

    def reply(self, text: str) -> Iterator[str]:
        """The answer, piece by piece."""
        self.messages.append({"role": "user", "content": text})
        prompt = self.tokenizer.apply_chat_template(self.messages, add_generation_prompt=True)
        ids = prompt["input_ids"]
        if ids[: len(self.seen)] != self.seen:  # The last answer was tokenised in another way.
            self.stream.reset()
            self.seen = []
        new, tokens, answer = ids[len(self.seen) :], [], ""
        for _ in range(self.most_tokens):
            logits = self.stream.run({"input_ids": np.array([new])})["logits"]
            self.seen += new
            new = [sample(logits[0, -1], self.temperature, self.random)]
            if new == [self.tokenizer.eos_token_id]:
                break
            tokens += new
            decoded = self.tokenizer.decode(tokens)
            if not decoded.endswith("\N{REPLACEMENT CHARACTER}"):  # Else a character is half there.
                yield decoded[len(answer) :]
                answer = decoded
        self.messages.append({"role": "assistant", "content": answer})


def typed() -> Iterator[str]:
    with suppress(EOFError, KeyboardInterrupt):
        while text := input("> "):
            yield text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", help="what to say. Default: ask until an empty line")
    parser.add_argument("--model", default=f"hf://{MODEL}", help="hf://OWNER/REPO, or a folder")
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    options = parser.parse_args()

    chat = Chat(options.model, options.temperature, options.tokens)
    for text in options.prompts or typed():
        for piece in chat.reply(text):
            print(piece, end="", flush=True)
        print()


if __name__ == "__main__":
    main()
