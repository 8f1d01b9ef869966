"""Time models on the native engine beside ONNX Runtime, and print the ratios."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.corpus import Reference, find_models, input_sets, model_parser, open_session
from graphwright.errors import GraphwrightError
from graphwright.frontends.onnx import load
from graphwright.runtime import compile_graph

_TURN_SECONDS = 0.2
_NAP_SECONDS = 0.02
_MOST_NAPS = 250


def wait_until_idle() -> None:
    """Sleep until no thread of this process spins. Each engine keeps its default spinning."""
    for _ in range(_MOST_NAPS):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 10:
            return
    raise SystemExit("error: a thread never stops spinning, so timings would be unfair")


def median_seconds(runners: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each runner's median time. They take turns, so that a change of load reaches them all."""
    samples: list[list[float]] = [[] for _ in runners]
    for _ in range(rounds):
        for run, times in zip(runners, samples):
            wait_until_idle()
            run()  # Wakes the threads and refills the caches.
            end = time.perf_counter() + _TURN_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]


def measure(model: Path, threads: int, rounds: int) -> float | None:
    """Print a model's row, and return our time over ONNX Runtime's if the results agree."""
    inputs = input_sets(model)[0]
    try:
        ours = compile_graph(load(model), "native", threads)
        gap, limit = Reference(model, inputs).worst(list(ours.run(inputs).values()))
    except GraphwrightError as error:
        print(f"{model.stem:<16} refused: {error}", flush=True)
        return None
    if gap > limit:
        print(f"{model.stem:<16} results differ by {gap:.1e} (limit {limit:.1e})", flush=True)
        return None
    peer = open_session(model, threads)
    our_time, peer_time = median_seconds(
        [lambda: ours.run(inputs), lambda: peer.run(None, inputs)], rounds
    )
    print(
        f"{model.stem:<16} {our_time * 1e3:>10.3f} {peer_time * 1e3:>16.3f}"
        f" {our_time / peer_time:>6.2f} {gap:>11.1e} {len(ours.fallbacks):>12}",
        flush=True,
    )
    return our_time / peer_time


def main(arguments: list[str] | None = None) -> int:
    parser = model_parser(__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for both engines (default: 1)")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each engine (default: 7)")
    options = parser.parse_args(arguments)
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    models = find_models(options.folder, options.names)
    print("model             native ms  ONNX Runtime ms  ratio  difference  NumPy nodes")
    results = [measure(model, options.threads, options.rounds) for model in models]
    ratios = [ratio for ratio in results if ratio is not None]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"geometric mean {mean:.2f}, over {len(ratios)} of {len(models)} models")
    return 0 if len(ratios) == len(models) else 1


if __name__ == "__main__":
    raise SystemExit(main())
