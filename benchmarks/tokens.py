"""Time one token of a decoder on one thread, beside ONNX Runtime and optionally llama.cpp."""

from __future__ import annotations

import argparse
import ctypes
import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import graphwright as gw
from benchmarks.tables import Table
from graphwright.emitters.c import generate
from graphwright.ir.graph import Graph
from graphwright.ir.ports import Ports
from graphwright.runtime.store.libraries import build_library
from graphwright.runtime.timing import median_seconds

SHORT_CONTEXT = 16
PROMPT_PIECE = 256
BUFFER_BYTES = 1 << 29

READER = """
#include <stddef.h>
typedef unsigned line __attribute__((vector_size(64)));
/* Reads several far-apart runs at a time, which on some processors is quicker than one. */
unsigned read_all(const line *data, size_t lines, size_t runs) {
    line seen = {0};
    size_t ahead = runs > 2 ? 32 : 128;
    for (size_t i = 0, length = lines / runs - 129; i < length; i++)
        for (size_t run = 0; run < runs; run++) {
            __builtin_prefetch(data + run * length + i + ahead, 0, 2);
            seen |= data[run * length + i];
        }
    unsigned all = 0;
    for (int lane = 0; lane < 16; lane++) all |= seen[lane];
    return all;
}
"""

INSTRUCTION_SETS = "sse3 ssse3 avx avx2 fma avx_vnni avx512 avx512_vnni amx_int8 neon dotprod sve"

Decoder = Callable[[Any], Any]
"""From new tokens to their logits. It remembers the tokens before."""


def bandwidth() -> float:
    """The most bytes a second that one thread reads from memory, over several ways to read."""
    read = ctypes.CDLL(str(build_library(READER))).read_all
    read.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
    buffer = np.ones(BUFFER_BYTES + 64, np.uint8)
    start = buffer.ctypes.data + -buffer.ctypes.data % 64
    readers = [partial(read, start, BUFFER_BYTES // 64, runs) for runs in (1, 2, 4, 8, 16)]
    return BUFFER_BYTES / min(median_seconds(readers, 3))


def empty_cache(graph: Graph) -> dict[str, Any]:
    ports, cache = Ports.of(graph), {}
    types: dict[str, Any] = dict(ports.inputs)
    for pair in ports.state:
        shape = [size if isinstance(size, int) else 0 for size in types[pair.input].shape[1:]]
        cache[pair.input] = np.zeros([1, *shape], types[pair.input].dtype)
    return cache


def bytes_read(graph: Graph, context: int) -> int:
    """What a token must read: the matrices of the products, as we store them, and the cache."""
    products = (node for node in generate(graph).graph.walk() if "MatMul" in node.kind)
    factors = {node.inputs[1] for node in products}
    stored = {x.producer.inputs[0] if x.made_by("c.Decompress") else x for x in factors}
    cache = (
        x.itemsize * np.prod([n or context for n in x.shape]) for x in empty_cache(graph).values()
    )
    return sum(x.data.nbytes for x in stored if x.data is not None) + int(sum(cache))


def in_stream(model: Any) -> Decoder:
    stream = model.stream()
    return lambda tokens: stream.run({"input_ids": tokens})["logits"]


def in_onnx_runtime(session: Any, graph: Graph) -> Decoder:
    """The cache stays in ONNX Runtime's own values, so nothing is converted between calls."""
    wrap, ports = onnxruntime.OrtValue.ortvalue_from_numpy, Ports.of(graph)
    cache = {name: wrap(x) for name, x in empty_cache(graph).items()}
    outputs, seen = ["logits", *(pair.output for pair in ports.state)], 0

    def step(tokens: Any) -> Any:
        nonlocal cache, seen
        positions = np.arange(seen, seen + tokens.shape[1])[None]
        seen += tokens.shape[1]
        mask = np.ones((1, seen), np.int64)
        given = {"input_ids": tokens, "attention_mask": mask, "position_ids": positions}
        inputs = {name: wrap(x) for name, x in given.items() if name in ports.input_names}
        logits, *present = session.run_with_ort_values(outputs, inputs | cache)
        cache = dict(zip(cache, present))
        return logits.numpy()

    return step


def session_of(path: Path, optimised: bool) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    if not optimised:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, settings)


def measure(path: Path, contexts: list[int], rounds: int, fastest: float, table: Table) -> None:
    graph = gw.load(path)
    model, session = gw.compile(graph, "native", 1), session_of(path, optimised=True)
    for context in contexts:
        decoders = [in_stream(model), in_onnx_runtime(session, graph)]
        tokens = np.random.default_rng(0).integers(100, 1000, (1, context))
        for decoder in decoders:
            for start in range(0, context - 1, PROMPT_PIECE):
                decoder(tokens[:, :-1][:, start : start + PROMPT_PIECE])
        runs = [partial(decoder, tokens[:, -1:]) for decoder in decoders]
        logits, expected = (run() for run in runs)
        ours, theirs = median_seconds(runs, rounds)
        row, rate = f"{path.name}, {context} tokens", bytes_read(graph, context) / ours
        table.amount(row, "graphwright ms", ours * 1e3)
        table.amount(row, "ONNX Runtime ms", theirs * 1e3)
        table.ratio(row, "÷ ONNX Runtime", ours / theirs)
        table.amount(row, "GB/s", rate / 1e9)
        table.ratio(row, "share of bandwidth", rate / fastest, ".0%")
        table.amount(row, "logits differ by", float(np.abs(logits - expected).max()))
        if context == SHORT_CONTEXT:
            # Its optimiser may round the activations of a product with quantised weights.
            plain = in_onnx_runtime(session_of(path, optimised=False), graph)
            plain(tokens[:, :-1])
            stated = plain(tokens[:, -1:])
            table.amount(row, "unoptimised, by", float(np.abs(logits - stated).max()))


def instruction_sets(program: Path) -> str:
    """What the CPU library beside llama-bench says that it was built for."""
    libraries = sorted(program.resolve().parent.parent.glob("*/libggml-cpu*"))
    if len({path.resolve() for path in libraries}) != 1:
        return "unknown, as it has no single CPU library"
    library = ctypes.CDLL(str(libraries[0]))
    used = [x for x in INSTRUCTION_SETS.split() if getattr(library, f"ggml_cpu_has_{x}", int)()]
    return " ".join(used) or "none beyond the baseline"


def measure_llama(program: Path, path: Path, contexts: list[int], table: Table) -> None:
    """It is a program of its own, so it runs after the others and not in turns with them."""
    for context in contexts:
        command = f"-t 1 -ngl 0 -p 0 -n 16 -r 3 -d {context} -o json".split()
        printed = subprocess.run([program, "-m", path, *command], capture_output=True, check=True)
        (result,) = json.loads(printed.stdout)
        milliseconds = 1e3 / float(np.median(result["samples_ts"]))
        table.amount(f"{path.name}, {context} tokens", "llama.cpp ms", milliseconds)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help=".onnx decoders, and .gguf files")
    parser.add_argument(
        "--context",
        type=int,
        default=2048,
        help="a long context for the first file of each kind, or 0 (default: 2048)",
    )
    parser.add_argument("--llama-bench", type=Path, help="the program that runs .gguf files")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each (default: 7)")
    options, table, kinds = parser.parse_args(arguments), Table(), set()
    if options.llama_bench is None and any(path.suffix == ".gguf" for path in options.files):
        parser.error(".gguf files need --llama-bench")
    fastest = bandwidth()
    for path in options.files:
        contexts = [SHORT_CONTEXT] + [options.context] * (path.suffix not in kinds)
        contexts = list(filter(None, contexts))
        kinds.add(path.suffix)
        if path.suffix == ".gguf":
            measure_llama(options.llama_bench, path, contexts, table)
        else:
            measure(path, contexts, options.rounds, fastest, table)
    print(table, f"\nOne thread reads {fastest / 1e9:.1f} GB/s from memory.", sep="\n")
    if options.llama_bench is not None:
        print(f"llama.cpp's instruction sets: {instruction_sets(options.llama_bench)}.")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
