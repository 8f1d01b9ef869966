"""Writing a graph as TFLite, and running that on LiteRT with nothing of ours in between."""

from collections import Counter

import pytest

import graphwright as gw
from graphwright.emitters import TARGETS
from graphwright.ir import Graph
from tests.support.models import assert_matches, run_onnxruntime

litert = pytest.importorskip("ai_edge_litert.interpreter")
KERNELS = ("AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def write(source, folder, **reading):
    """The file, and how often each operator is in it."""
    graph = source if isinstance(source, Graph) else gw.load(source, **reading)
    model = TARGETS["tflite"].emit(graph, path := folder / "model.tflite").model
    return path, Counter(x.name for subgraph in model.subgraphs for x in subgraph.operators)


def start(path, kernels="AUTO"):
    """The signature's runner, once the file has been allocated at its default sizes."""
    resolver = litert.OpResolverType[kernels]
    interpreter = litert.Interpreter(
        model_content=path.read_bytes(), experimental_op_resolver_type=resolver
    )
    interpreter.allocate_tensors()
    return interpreter.get_signature_runner()


def assert_right(model, folder, *input_sets, tolerance=1e-5):
    """Compare both kinds of kernel with ONNX Runtime, and return the counts of operators."""
    path, counts = write(model, folder)
    runners = [start(path, kernels) for kernels in KERNELS]
    for inputs in input_sets:
        expected = run_onnxruntime(model, inputs)
        for runner in runners:
            results = runner(**inputs)
            assert_matches([results[y.name] for y in model.graph.output], expected, tolerance)
    return counts
