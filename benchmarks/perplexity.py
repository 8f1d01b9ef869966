"""A language model's perplexity with quantised weights, beside ONNX Runtime's 4-bit quantiser."""

from __future__ import annotations

import argparse
import logging
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
import transformers
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import graphwright as gw
from graphwright.ir import Graph
from graphwright.ir.types import Array
from graphwright.runtime.inputs import Signature

MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
OURS, PEERS = "int4-weights", {"ONNX Runtime, 4 bits": False, "the same, symmetric": True}
WINDOW = 256


def windows(model: str, text: str, tokens: int) -> Array:
    """Runs of tokens from evenly spaced places in the text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.removeprefix("hf://"))
    ids = np.array(tokenizer(text, verbose=False)["input_ids"])
    if len(ids) < WINDOW:
        raise SystemExit(f"the text has {len(ids)} tokens, and {WINDOW} are needed")
    starts = np.linspace(0, len(ids) - WINDOW, max(min(tokens, len(ids)) // WINDOW, 1), dtype=int)
    return ids[starts[:, None] + np.arange(WINDOW)]


def perplexity(path: Path, graph: Graph, rows: Array) -> float:
    """Every file runs on ONNX Runtime as it is written, so only the weights differ."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names, losses = {x.name for x in graph.inputs}, []
    for ids in rows[:, None]:
        given = {"attention_mask": np.ones_like(ids), "position_ids": np.arange(WINDOW)[None]}
        given = {"input_ids": ids} | {name: x for name, x in given.items() if name in names}
        logits = session.run(["logits"], dict(Signature(graph).named(given)))[0][0, :-1]
        logits -= logits.max(axis=1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(axis=1)) - logits[range(WINDOW - 1), ids[0, 1:]])
    return math.exp(np.mean(losses))


def files(graph: Graph, folder: Path) -> Iterator[tuple[str, Path]]:
    whole, path = folder / "float.onnx", folder / "quantised.onnx"
    gw.emit(graph, whole)
    yield "float32", whole
    for mode in ("int8-weights", OURS):
        gw.emit(gw.quantize(graph, mode), path)
        yield mode, path
    for name, is_symmetric in PEERS.items():
        quantiser = MatMulNBitsQuantizer(onnx.load(whole), block_size=32, is_symmetric=is_symmetric)
        quantiser.process()
        onnx.save(quantiser.model.model, path)
        yield name, path


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=MODEL, help="A causal language model.")
    parser.add_argument("--text", type=Path, help="Default: the topics of Python's help().")
    parser.add_argument("--tokens", type=int, default=2048)
    options = parser.parse_args(arguments)
    logging.disable(logging.INFO)
    text = options.text.read_text("utf-8") if options.text else "\n".join(topics.values())
    rows, graph = windows(options.model, text, options.tokens), gw.load(options.model)
    found = {}
    print("| weights | MB | perplexity | ÷ float32 |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for name, path in files(graph, Path(folder)):
            found[name] = own = perplexity(path, graph, rows)
            size = path.stat().st_size / 1e6
            print(f"| {name} | {size:.0f} | {own:.2f} | {own / found['float32']:.3f} |", flush=True)
    return int(found[OURS] > min(found[name] for name in PEERS))


if __name__ == "__main__":
    raise SystemExit(main())
