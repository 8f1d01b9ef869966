"""Convert each model of a zoo file, and compare every target with PyTorch at four sets of sizes.

The file defines ``MODELS``, which maps a name to a function that takes a list of (batch, length)
and gives the module and a set of inputs for each, and ``dynamic(module, first, second)``.
"""

from __future__ import annotations

import argparse
import copy
import runpy
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

import graphwright as gw
from benchmarks.corpus import TOLERANCE, difference, open_session
from graphwright.errors import describe
from graphwright.runtime.containers import leaves

Run = Callable[[Sequence[Any]], Sequence[Any]]
_LONGEST_SEQUENCE = 16


def as_onnx(graph: Any, folder: Path) -> Run:
    gw.emit(graph, folder / "model.onnx")
    session = open_session(folder / "model.onnx", 1)
    names = [value.name for value in session.get_inputs()]
    return lambda inputs: session.run(None, {n: x.numpy() for n, x in zip(names, inputs)})


def as_pytorch(graph: Any, folder: Path) -> Run:
    gw.emit(graph, folder / "source", "pytorch")
    model = runpy.run_path(str(folder / "source" / "model.py"))["load"]()
    return lambda inputs: [y.numpy() for y in leaves(model(*inputs))]


def natively(graph: Any, folder: Path) -> Run:
    model = gw.compile(graph, "native")
    return lambda inputs: leaves(model(*(x.numpy() for x in inputs)))


TARGETS = {"onnx": as_onnx, "pytorch": as_pytorch, "native": natively}


def four_sizes(usual: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The model's own two, a batch of 1, and a length of 1 except for images and sound."""
    (_, short), (_, long) = usual
    return [*usual, (1, long), (2, 1) if long <= _LONGEST_SEQUENCE else (1, (short + long) // 2)]


def judge(run: Run, cases: Sequence[tuple[Any, list[Any]]]) -> str:
    """Right, or else where it is wrong or refused."""
    verdict = "right"
    for inputs, expected in cases:
        shape = "x".join(map(str, inputs[0].shape))
        try:
            outputs = run(inputs)
        except Exception as error:
            verdict = f"refused at {shape}: {describe(error)}"
            continue
        gaps = [difference(*pair) for pair in zip(outputs, expected)]
        if len(outputs) != len(expected) or max(gaps) > TOLERANCE:
            return f"wrong at {shape}: by {max(gaps):.1e}"
    return verdict


@torch.no_grad()
def measure(zoo: dict[str, Any], name: str, targets: Sequence[str]) -> tuple[float, list[str]]:
    """The seconds that tracing takes, and a verdict for each target."""
    make = zoo["MODELS"][name]
    module, *sets = make(four_sizes(make.sizes))
    cases = []
    for inputs in sets:  # A copy, since some models remember the sizes of earlier calls.
        try:
            cases.append((inputs, [y.numpy() for y in leaves(copy.deepcopy(module)(*inputs))]))
        except (RuntimeError, ValueError):
            print(f"{name}: PyTorch itself refuses {list(inputs[0].shape)}")
    start = time.perf_counter()
    try:
        graph = gw.trace(module, sets[0], dynamic=zoo["dynamic"](module, *sets[:2]))
    except gw.GraphwrightError as error:
        return time.perf_counter() - start, [f"refused: {error}"] * len(targets)
    seconds, verdicts = time.perf_counter() - start, []
    with tempfile.TemporaryDirectory() as folder:
        for target in targets:
            try:
                verdicts.append(judge(TARGETS[target](graph, Path(folder)), cases))
            except gw.GraphwrightError as error:
                verdicts.append(f"refused: {error}")
    return seconds, verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path, help="the Python file that builds the models")
    parser.add_argument("names", nargs="*", help="the models to take (default: all)")
    parser.add_argument("--targets", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    options = parser.parse_args()
    zoo = runpy.run_path(str(options.zoo))
    print(f"| model | tracing, s | in all, s | {' | '.join(options.targets)} |")
    print("| --- | ---: | ---: |" + " --- |" * len(options.targets))
    totals: Counter[str] = Counter()
    for name in options.names or zoo["MODELS"]:
        start = time.perf_counter()
        seconds, verdicts = measure(zoo, name, options.targets)
        cells = (" ".join(verdict.split())[:300] for verdict in verdicts)
        in_all = time.perf_counter() - start
        print(f"| {name} | {seconds:.1f} | {in_all:.1f} | {' | '.join(cells)} |", flush=True)
        kinds = (kind for kind in ("wrong", "refused") for x in verdicts if x.startswith(kind))
        totals[next(kinds, "right")] += 1
    print(f"\n{totals['right']} right, {totals['refused']} refused, {totals['wrong']} wrong")
    raise SystemExit(totals["wrong"] > 0)


if __name__ == "__main__":
    main()
