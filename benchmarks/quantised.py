"""Check a model's quantised nodes one by one, on the values that ONNX Runtime gave them.

Rounding magnifies small differences, so agreement of a quantised model's outputs proves little.
Given the same operands, integer products must be exact and quantisers within one step.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from benchmarks.corpus import difference
from tests.support.models import run_onnxruntime

STEPS = {
    "MatMulInteger": 0,
    "ConvInteger": 0,
    "QuantizeLinear": 1,
    "DynamicQuantizeLinear": 1,
    "QLinearMatMul": 1,
    "QLinearConv": 1,
}
"""By how much the integers that each op gives may differ."""

SCALE_TOLERANCE = 1e-6


class IsolatedNodes:
    """``model`` holds the quantised nodes side by side, each with its operands as inputs."""

    def __init__(
        self, source: onnx.ModelProto, nodes: list[Any], input_sets: Sequence[dict[str, Any]]
    ) -> None:
        read = dict.fromkeys(name for node in nodes for name in node.input if name)
        stored = [tensor for tensor in source.graph.initializer if tensor.name in read]
        computed = sorted(read.keys() - {tensor.name for tensor in stored})
        made = [name for node in nodes for name in node.output]
        self._steps = [STEPS[node.op_type] for node in nodes for _ in node.output]
        self.count = len(nodes)

        watched = list(dict.fromkeys(computed + made))
        del source.graph.output[:]
        source.graph.output.extend(map(helper.make_empty_tensor_value_info, watched))
        runs = [dict(zip(watched, run_onnxruntime(source, inputs))) for inputs in input_sets]
        self.input_sets = [{name: run[name] for name in computed} for run in runs]
        self._expected = [[run[name] for name in made] for run in runs]

        for node in nodes:
            node.output[:] = [f"{name}.alone" for name in node.output]
        inputs = [_declare(name, [run[name] for run in runs]) for name in computed]
        outputs = [helper.make_empty_tensor_value_info(x) for node in nodes for x in node.output]
        self.model = helper.make_model(
            helper.make_graph(nodes, "quantised", inputs, outputs, stored),
            opset_imports=source.opset_import,
            ir_version=source.ir_version,
        )

    def misses(self, results: Sequence[Sequence[Any]]) -> int:
        """How many outputs stray too far, given the results for each set of inputs."""
        return sum(
            not _agrees(*triple)
            for actual, expected in zip(results, self._expected, strict=True)
            for triple in zip(actual, expected, self._steps, strict=True)
        )


def isolate(path: Path, input_sets: Sequence[dict[str, Any]]) -> IsolatedNodes | None:
    """The quantised nodes of a model's main graph, if it has any."""
    source = onnx.load(path, load_external_data=False)
    nodes = [node for node in source.graph.node if node.op_type in STEPS]
    if not nodes:
        return None
    onnx.load_external_data_for_model(source, str(path.parent))
    return IsolatedNodes(source, nodes, input_sets)


def _declare(name: str, examples: list[Any]) -> onnx.ValueInfoProto:
    axes = zip(*(example.shape for example in examples))
    shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
    dtype = helper.np_dtype_to_tensor_dtype(examples[0].dtype)
    return helper.make_tensor_value_info(name, dtype, shape)


def _agrees(actual: Any, expected: Any, steps: int) -> bool:
    if expected.dtype.kind == "f":
        return difference(actual, expected) <= SCALE_TOLERANCE
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    return bool(np.abs(actual.astype(np.int64) - expected).max(initial=0) <= steps)
