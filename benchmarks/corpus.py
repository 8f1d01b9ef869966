"""A folder of models with their inputs, and ONNX Runtime as the judge of results."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 3e-4
QUANTISED_TOLERANCE = 0.1
_QUANTISERS = ("QuantizeLinear", "DynamicQuantize")


def model_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser for the arguments that choose models."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds NAME.onnx, NAME.0.npz, NAME.1.npz, ...")
    parser.add_argument("names", nargs="*", help="the models to take (default: all)")
    return parser


def find_models(folder: Path, names: Sequence[str]) -> list[Path]:
    """The chosen models, each of which has inputs."""
    paths = [folder / f"{name}.onnx" for name in names] or sorted(folder.glob("*.onnx"))
    if not paths:
        raise SystemExit(f"error: {folder} holds no .onnx file")
    for path in paths:
        for needed in (path, path.with_suffix(".0.npz")):
            if not needed.is_file():
                raise SystemExit(f"error: {needed} is missing")
    return paths


def input_sets(model: Path) -> list[dict[str, Any]]:
    """The inputs in NAME.0.npz, NAME.1.npz and so on."""
    sets: list[dict[str, Any]] = []
    while (path := model.with_suffix(f".{len(sets)}.npz")).is_file():
        sets.append(dict(np.load(path)))
    return sets


def open_session(model: Path, threads: int, optimised: bool = True) -> Any:
    """ONNX Runtime with all of its optimisations, or none."""
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if optimised else levels.ORT_DISABLE_ALL
    )
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def difference(actual: Any, expected: Any) -> float:
    """The largest gap as a share of the largest expected value; infinite if they are unlike."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    wanted = expected[finite].astype(np.float64)
    gap = float(np.abs(actual[finite] - wanted).max(initial=0))
    return math.inf if math.isnan(gap) else gap / (float(np.abs(wanted).max(initial=0)) or 1.0)


class Reference:
    """ONNX Runtime's unoptimised results for one set of inputs, and how far others may stray.

    An output may differ by ``TOLERANCE`` of its largest value, or by ten times the gap between ONNX
    Runtime's own optimised and unoptimised runs where that is more. Rounding in a quantiser
    magnifies any difference, so a quantised model gets ``QUANTISED_TOLERANCE`` instead.
    """

    def __init__(self, model: Path, inputs: dict[str, Any]) -> None:
        self._expected = open_session(model, 1, optimised=False).run(None, inputs)
        nodes = onnx.load(model, load_external_data=False).graph.node
        if any(node.op_type.startswith(_QUANTISERS) for node in nodes):
            self._limits = [QUANTISED_TOLERANCE] * len(self._expected)
        else:
            gaps = map(difference, open_session(model, 1).run(None, inputs), self._expected)
            self._limits = [max(TOLERANCE, 10 * gap if gap < math.inf else 0) for gap in gaps]

    def worst(self, outputs: Sequence[Any]) -> tuple[float, float]:
        """The difference and the limit of the output that fares worst against its limit."""
        gaps = [difference(*pair) for pair in zip(outputs, self._expected, strict=True)]
        return max(zip(gaps, self._limits), key=lambda pair: pair[0] / pair[1])
