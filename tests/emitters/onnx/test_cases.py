"""Stored cases whose ops changed form between opsets, converted down and up."""

import onnx
import pytest

from graphwright.emitters.onnx import to_model
from graphwright.frontends.onnx import load
from tests.support.models import CASE_NAMES, assert_matches, load_case, run_onnxruntime

FAMILIES = ("control_flow", "conv", "graph", "matmul", "names", "norm", "pool", "shape", "softmax")


@pytest.mark.parametrize("name", [name for name in CASE_NAMES if name.startswith(FAMILIES)])
def test_case_at_other_opsets(name):
    source, pairs = load_case(name)
    graph = load(source)
    for opset in (7, 11, 13, 18, 28):
        model = to_model(graph, opset)
        onnx.checker.check_model(model, full_check=True)
        for inputs, expected in pairs:
            wanted = [expected[output] for output in graph.output_names]
            assert_matches(run_onnxruntime(model, inputs), wanted, 1e-4)
