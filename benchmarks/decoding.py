"""Convert models that generate, compare their greedy tokens with transformers', and time that."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers

import graphwright as gw
from graphwright import frontends
from graphwright.emitters import TARGETS
from graphwright.frontends.common.source import ReadOptions
from graphwright.frontends.transformers import PARTS, checkpoint, decoders, loading, tracing
from graphwright.ir.ports import Ports
from graphwright.runtime.runner import RunOptions

MODELS = {
    "smollm2": "hf://HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilgpt2": "hf://distilbert/distilgpt2",
    "t5": "hf://google-t5/t5-small",
    "whisper": "hf://openai/whisper-tiny",
}
TEXTS = ["translate English to German: The house by the river is older than the town.", "Once upon"]

Arrays = dict[str, Any]
Step = Callable[[Arrays], Arrays]
"""One call of a model. A decoder's takes only what is not its cache, and remembers that."""


def with_cache(run: Step, ports: Ports) -> Step:
    """What code for optimum's exports does: an empty past first, and then each call's present."""
    past: Arrays = {}

    def step(inputs: Arrays) -> Arrays:
        rows = len(next(iter(inputs.values())))
        for name, type_ in ports.inputs if not past else ():
            if name.startswith("past_key_values"):
                shape = [size if isinstance(size, int) else 0 for size in type_.shape[1:]]
                past[name] = np.zeros([rows, *shape], type_.dtype)
        outputs = run({**inputs, **past})
        past.update({name: outputs[name.replace("past_key_values", "present")] for name in past})
        return outputs

    return step


def in_onnx_runtime(graph: Any, path: Path) -> Step:
    gw.emit(graph, path.with_suffix(".onnx"))
    session = onnxruntime.InferenceSession(path.with_suffix(".onnx"))
    names = [output.name for output in session.get_outputs()]
    ports = Ports.of(graph)
    return with_cache(lambda x: dict(zip(names, session.run(None, _taken(x, ports)))), ports)


def in_pytorch(graph: Any, path: Path) -> Step:
    gw.emit(graph, path)
    ports = Ports.of(graph)
    runner = frontends.open_written(path, TARGETS["pytorch"], ports).runner(RunOptions())

    def run(inputs: Arrays) -> Arrays:
        return dict(zip(ports.output_names, runner.run([inputs[x] for x in ports.input_names])))

    return with_cache(run, ports)


def in_stream(graph: Any, _: Path) -> Step:
    """The stream is left to count the positions."""
    stream, ports = gw.compile(graph, "native").stream(), Ports.of(graph)
    return lambda x: stream.run({k: v for k, v in _taken(x, ports).items() if k != "position_ids"})


ROUTES = {"ONNX Runtime": in_onnx_runtime, "PyTorch": in_pytorch, "native": in_stream}


def _taken(inputs: Arrays, ports: Ports) -> Arrays:
    return {name: x for name, x in inputs.items() if name in ports.input_names}


def greedy(steps: list[Step], prompt: Arrays, count: int, start: int | None) -> Any:
    """``steps`` is a decoder, perhaps after an encoder. ``start`` is then its first token."""
    *encoders, decoder = steps
    mask, context = prompt.get("attention_mask"), {}
    if encoders:
        hidden = encoders[0](prompt)["last_hidden_state"]
        context = {"encoder_hidden_states": hidden, "encoder_attention_mask": mask}
        ids, mask = np.full((len(hidden), 1), start), np.ones((len(hidden), 1), np.int64)
    else:
        ids = prompt["input_ids"]
    chosen = []
    for _ in range(count):
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, **context}
        ids = decoder(inputs)["logits"][:, -1:].argmax(-1)
        mask = np.concatenate([mask, np.ones_like(ids)], axis=1)
        chosen.append(ids)
    return np.concatenate(chosen, axis=1)


def generated(model: Any, prompt: Arrays, count: int, start: int | None) -> Any:
    """transformers' tokens, with its own cache, no end of text and no token suppressed."""
    model.generation_config = transformers.GenerationConfig(
        max_new_tokens=count, do_sample=False, decoder_start_token_id=start
    )
    inputs = {name: torch.from_numpy(x) for name, x in prompt.items()}
    return transformers.GenerationMixin.generate(model, **inputs)[:, -count:].numpy()


def equal_tokens(source: str, model: Any, prompt: Arrays, count: int, folder: Path) -> Arrays:
    """For each route, how many of the tokens equal transformers' in every row."""
    is_pair = model.config.is_encoder_decoder
    start = model.generation_config.decoder_start_token_id if is_pair else None
    expected = generated(model, prompt, count, start)
    graphs = [part.graph for part in frontends.open_parts(source, ReadOptions()).values()]
    found = {}
    for name, route in ROUTES.items():
        steps = [route(graph, folder / f"part{index}") for index, graph in enumerate(graphs)]
        found[name] = int((greedy(steps, prompt, count, start) == expected).all(axis=0).sum())
    return found


def prompt_for(loaded: loading.Loaded) -> Arrays:
    """Two texts of different lengths, or two sweeps of a tone."""
    folder = loaded.checkpoint.folder
    if loaded.model.main_input_name == "input_features":
        seconds = np.arange(48000) / 16000
        sounds = [np.sin(2 * np.pi * pitch * seconds**2) / 4 for pitch in (100, 700)]
        extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
        return dict(extractor(sounds, sampling_rate=16000, return_tensors="np"))
    side = "right" if loaded.model.config.is_encoder_decoder else "left"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side=side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    encoded = tokenizer(TEXTS, padding=True, return_tensors="np")
    return {name: encoded[name] for name in ("input_ids", "attention_mask")}


def peer_seconds(loaded: loading.Loaded, folder: Path) -> float:
    """The peer is given the loaded model, already wrapped to take the same flat inputs."""
    if loaded.model.config.is_encoder_decoder:
        calls = list(map(tracing.EncoderDecoder(loaded, ReadOptions()).call, PARTS))
    else:
        calls = [decoders.causal(loaded)]
    start = time.perf_counter()
    for call in calls:
        inputs = call.inputs.values()
        shapes = [
            {i: torch.export.Dim.AUTO for i, size in enumerate(x.axes) if isinstance(size, str)}
            for x in inputs
        ]
        examples = tuple(x.example.clone() for x in inputs)
        path = folder / "theirs.onnx"
        torch.onnx.export(call.module(), examples, path, dynamic_shapes=shapes, verbose=False)
    return time.perf_counter() - start


def timed_conversion(source: str, dest: Path) -> tuple[Any, tuple[float, float]]:
    """The verdict, and the seconds that it took without and with verification."""
    steps = [("", time.perf_counter())]
    verdict = gw.convert(source, dest, progress=lambda x: steps.append((x, time.perf_counter())))
    steps.append(("", time.perf_counter()))
    spans = [(step, end - start) for (step, start), (_, end) in pairwise(steps)]
    converting = sum(seconds for step, seconds in spans if step != "Verifying")
    return verdict, (converting, steps[-1][1] - steps[0][1])


def measure(name: str, count: int, with_peer: bool, folder: Path) -> bool:
    """Print a model's row, and say whether it verifies and gives transformers' tokens."""
    source = MODELS.get(name, name)
    loaded = loading.load(checkpoint.find(source), None, "float32")
    local = str(loaded.checkpoint.folder)
    verdict, seconds = timed_conversion(local, folder / "ours.onnx")
    cells = [name, verdict.status, *(f"{x:.1f}" for x in seconds), "", ""]
    if with_peer:
        try:
            theirs = peer_seconds(loaded, folder)
        except torch.onnx.OnnxExporterError:
            cells[-2] = "fails"
        else:
            cells[-2:] = f"{theirs:.1f}", " / ".join(f"{x / theirs:.2f}" for x in seconds)
    equal = equal_tokens(local, loaded.model, prompt_for(loaded), count, folder)
    print("|", " | ".join([*cells, *map(str, equal.values())]), "|", flush=True)
    return verdict.status == "verified" and set(equal.values()) == {count}


def warm_up(with_peer: bool, folder: Path) -> None:
    """Have each converter import what it needs, so that the first model does not pay for it."""
    module, example = torch.nn.Linear(2, 2).eval(), (torch.ones(2, 2),)
    gw.emit(gw.trace(module, example, dynamic={"input": {0: "batch"}}), folder / "ours.onnx")
    if with_peer:
        path = folder / "theirs.onnx"
        torch.onnx.export(module, example, path, dynamic_shapes=({0: "batch"},), verbose=False)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"sources, or of {', '.join(MODELS)} (default)")
    parser.add_argument("--tokens", type=int, default=64, help="how many to generate")
    parser.add_argument("--no-peer", action="store_true", help="skip the slow torch.onnx.export")
    options = parser.parse_args(arguments)
    headings = [
        "model",
        "verdict",
        "convert s",
        "with verifying s",
        "torch.onnx.export s",
        "ratios",
    ]
    headings += [f"equal tokens, {route}" for route in ROUTES]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    agreed = []
    with loading.quietly():
        with tempfile.TemporaryDirectory() as folder:
            warm_up(not options.no_peer, Path(folder))
        for name in options.names or MODELS:
            with tempfile.TemporaryDirectory() as folder:
                agreed.append(measure(name, options.tokens, not options.no_peer, Path(folder)))
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
