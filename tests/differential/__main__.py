"""Compare random graphs with ONNX Runtime, and random modules with torch.

A wrong result or a traceback is a failure. A clear refusal is counted, and is none.
"""

import argparse
import os
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import onnx

from tests.differential.cases import ROUTES, TRACERS, graph_outcomes, module_outcomes
from tests.differential.graphs import random_graph
from tests.differential.modules import random_module


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("count", type=int, help="how many graphs, and how many modules")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--only", nargs="+", choices=ROUTES + TRACERS, default=ROUTES + TRACERS)
    parser.add_argument("--verbose", action="store_true", help="show the refusals too")
    return parser.parse_args()


def attempt(seed, way):
    is_graph = way in ROUTES
    with tempfile.TemporaryDirectory() as folder:
        try:
            return (graph_outcomes if is_graph else module_outcomes)(seed, way, Path(folder))
        except Exception:
            trace = traceback.format_exc()
    model = onnx.printer.to_text(random_graph(seed)[0]) if is_graph else random_module(seed)[0]
    return [f"failed: {trace[-2000:]}\n{model}"]


def run(arguments):
    """Report on each case that is worth a look, and give the number of failures."""
    tally = Counter()
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        for way in arguments.only:
            outcomes = attempt(seed, way)
            tally.update((way, outcome.partition(":")[0]) for outcome in outcomes)
            for outcome in dict.fromkeys(outcomes):
                if outcome.startswith("failed") or (arguments.verbose and outcome != "compared"):
                    print(f"== 1 --seed {seed} --only {way}\n{outcome}", flush=True)
    for (way, outcome), count in sorted(tally.items()):
        print(f"{way:16}{outcome:12}{count:6}")
    return sum(count for (_, outcome), count in tally.items() if outcome == "failed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHWRIGHT_CACHE"] = cache
        sys.exit(1 if run(parse_arguments()) else 0)
