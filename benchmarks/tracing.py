"""Convert trained PyTorch models to ONNX, check them, and time that beside torch.onnx.export."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.corpus import TOLERANCE, difference, open_session
from graphwright.emitters import TARGETS
from graphwright.errors import GraphwrightError
from graphwright.frontends.torch.export import trace

BATCH, TEXT = {0: "batch"}, {0: "batch", 1: "length"}
TRACED_SIZE, OTHER_SIZES = (2, 12), ((1, 1), (3, 21))
"""Batch and length."""


@dataclass(frozen=True)
class Case:
    build: Callable[[], Any]
    inputs: Callable[[int, int], dict[str, Any]]
    dynamic: dict[str, dict[int, str]]
    options: dict[str, Any] = field(default_factory=dict)


def pretrained(kind: str, repository: str) -> Callable[[], Any]:
    return lambda: getattr(transformers, kind).from_pretrained(repository)


def tokens(batch: int, length: int) -> dict[str, Any]:
    """Sentences of falling length, padded."""
    mask = torch.arange(length) < length - 3 * torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(1000, 20000, (batch, length)), "attention_mask": mask.long()}


def images(batch: int, _: int) -> dict[str, Any]:
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


def translation(batch: int, length: int) -> dict[str, Any]:
    return tokens(batch, length) | {
        "decoder_input_ids": torch.randint(20000, (batch, length // 2 + 1))
    }


def sequences(batch: int, length: int) -> dict[str, Any]:
    target = length // 2 + 1
    return {
        "src": torch.randn(batch, length, 512),
        "tgt": torch.randn(batch, target, 512),
        "tgt_mask": torch.nn.Transformer.generate_square_subsequent_mask(target),
    }


CLASSIFIER, SENTENCES = (
    "AutoModelForImageClassification",
    {"input_ids": TEXT, "attention_mask": TEXT},
)
TARGET = {0: "batch", 1: "target"}
CASES = {
    "minilm": Case(
        pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"), tokens, SENTENCES
    ),
    "resnet50": Case(
        pretrained(CLASSIFIER, "microsoft/resnet-50"), images, {"pixel_values": BATCH}
    ),
    "distilgpt2": Case(
        pretrained("AutoModelForCausalLM", "distilbert/distilgpt2"),
        tokens,
        SENTENCES,
        {"use_cache": False},
    ),
    "vit": Case(
        pretrained(CLASSIFIER, "google/vit-base-patch16-224"), images, {"pixel_values": BATCH}
    ),
    "whisper": Case(
        lambda: pretrained("AutoModel", "openai/whisper-tiny")().encoder,
        lambda batch, _: {"input_features": torch.randn(batch, 80, 3000) / 2},
        {"input_features": BATCH},
    ),
    "t5": Case(
        pretrained("AutoModelForSeq2SeqLM", "google-t5/t5-small"),
        translation,
        SENTENCES | {"decoder_input_ids": TARGET},
        {"use_cache": False},
    ),
    "transformer": Case(
        lambda: torch.nn.Transformer(batch_first=True),
        sequences,
        {"src": TEXT, "tgt": TARGET, "tgt_mask": {0: "target", 1: "target"}},
        {"tgt_is_causal": True},
    ),
}


def worst_difference(case: Case, module: Any, path: Path) -> float:
    """How far ONNX Runtime's results for the converted model are from torch's, at other sizes."""
    session, gaps = open_session(path, torch.get_num_threads(), optimised=False), []
    for size in OTHER_SIZES:
        inputs = case.inputs(*size)
        with torch.no_grad():
            result = module(**inputs, **case.options)
        expected = [result] if isinstance(result, torch.Tensor) else result.to_tuple()
        actual = session.run(None, {name: x.numpy() for name, x in inputs.items()})
        gaps += [difference(a, b.numpy()) for a, b in zip(actual, expected, strict=True)]
    return max(gaps)


def peer_seconds(case: Case, module: Any, arguments: dict[str, Any], path: Path) -> float:
    shapes = {name: case.dynamic.get(name) for name in arguments}
    start = time.process_time()
    torch.onnx.export(module, (), path, kwargs=arguments, dynamic_shapes=shapes, verbose=False)
    return time.process_time() - start


def measure(name: str, folder: Path, with_peer: bool) -> bool:
    """Print a model's row, and say whether it converts and agrees with torch."""
    case = CASES[name]
    module = case.build().eval()
    arguments = case.inputs(*TRACED_SIZE) | case.options
    start = time.process_time()
    try:
        TARGETS["onnx"].emit(trace(module, (), arguments, case.dynamic), folder / "ours.onnx")
    except GraphwrightError as error:
        print(f"{name:<12} refused: {error}", flush=True)
        return False
    ours = time.process_time() - start
    gap = worst_difference(case, module, folder / "ours.onnx")
    row = f"{name:<12} {gap:>10.1e} {ours:>8.1f}"
    if with_peer:
        theirs = peer_seconds(case, module, arguments, folder / "theirs.onnx")
        row += f" {theirs:>19.1f} {ours / theirs:>6.2f}"
    print(row, flush=True)
    return gap <= TOLERANCE


def warm_up(folder: Path, with_peer: bool) -> None:
    """Have each converter import what it needs, so that the first model does not pay for it."""
    module, example = torch.nn.Linear(2, 2).eval(), (torch.ones(2, 2),)
    TARGETS["onnx"].emit(trace(module, example, dynamic={"input": BATCH}), folder / "ours.onnx")
    if with_peer:
        path = folder / "theirs.onnx"
        torch.onnx.export(module, example, path, dynamic_shapes=(BATCH,), verbose=False)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--no-peer", action="store_true", help="skip the slow torch.onnx.export")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no model {min(unknown)}")
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(
        "model        difference   ours s" + " torch.onnx.export s  ratio" * (not options.no_peer)
    )
    with tempfile.TemporaryDirectory() as folder:
        warm_up(Path(folder), not options.no_peer)
        agreed = [measure(n, Path(folder), not options.no_peer) for n in options.names or CASES]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
