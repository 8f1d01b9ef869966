"""Small ONNX models for tests, and ONNX Runtime as their oracle."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

CASES = Path(__file__).parent.parent / "data" / "cases"
CASE_NAMES = sorted(path.name for path in CASES.iterdir() if path.is_dir())


def load_case(name):
    """A case's model, and its (inputs, expected outputs) pairs."""
    folder = CASES / name
    pairs = [
        (dict(np.load(path)), dict(np.load(folder / path.name.replace("inputs", "expected"))))
        for path in sorted(folder.glob("inputs*.npz"))
    ]
    return onnx.load(folder / "model.onnx"), pairs


def parse(text, opset=21, domain=None):
    """A model from a graph in ONNX's text syntax, whose nodes may also be of ``domain``."""
    other = f', "{domain}": 1' if domain else ""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{other}]> {text}')


def make_model(nodes, inputs, outputs=("y",), constants=None, opset=21, symbolic=False):
    """A model over the example arrays ``inputs``; ``symbolic`` is True, or the axes to free."""

    def declare(name, array):
        free = range(array.ndim) if symbolic is True else symbolic or ()
        shape = [f"{name}_{axis}" if axis in free else n for axis, n in enumerate(array.shape)]
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, dtype, shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    domains = {node.domain: 1 for node in nodes} | {"": opset}
    imports = [helper.make_opsetid(*pair) for pair in domains.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def run_onnxruntime(model, inputs):
    """The outputs, in order, with no graph optimisation."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options).run(None, dict(inputs))


def assert_matches(actual, expected, tolerance=1e-5):
    """Equal shapes and dtypes; floats within ``tolerance`` of the largest value, the rest exact."""
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * float(largest))
        else:
            np.testing.assert_array_equal(got, wanted)
