"""Loading the cases that the onnx package generates, and judging one on one route."""

import functools
import pickle
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from graphwright.errors import GraphwrightError
from graphwright.frontends import onnx as onnx_frontend
from graphwright.ir import check
from graphwright.ir.types import is_float
from graphwright.runtime.model import CompiledModel
from tests.conformance.rounding import ExactKernels, within_rounding
from tests.support.models import run_onnxruntime
from tests.support.routes import prepare

_PLAIN = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 FLOAT16 FLOAT DOUBLE"
_PLAIN_TYPES = {TensorProto.DataType.Value(name) for name in _PLAIN.split()}
_STORE = Path(__file__).parents[2] / "build" / f"conformance-{onnx.__version__}.pickle"


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: list
    rtol: float
    atol: float

    @property
    def is_plain(self):
        ports = [*self.model.graph.input, *self.model.graph.output]
        return all(port.type.tensor_type.elem_type in _PLAIN_TYPES for port in ports)


@dataclass
class Outcome:
    """``status`` is passed, refused (a clear error), imprecise, wrong, crashed or skipped.

    A result is imprecise if it misses the case's tolerance by rounding alone.
    """

    status: str
    detail: str = ""
    fallbacks: tuple = ()


def _as_data(item):
    if isinstance(item, TensorProto):
        return numpy_helper.to_array(item)
    if isinstance(item, list):
        return [_as_data(part) for part in item]
    return None if item is None else np.asarray(item)


@functools.cache
def load_cases():
    """The cases by name. Generating them takes seconds, so they are kept under build/."""
    if _STORE.exists():
        return pickle.loads(_STORE.read_bytes())
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = load_model_tests(kind="node")
    cases = {}
    for test in sorted(tests, key=lambda test: test.name):
        inputs, expected = map(_as_data, map(list, test.data_sets[0]))
        named = dict(zip((port.name for port in test.model.graph.input), inputs))
        name = test.name.removeprefix("test_")
        cases[name] = Case(name, test.model, named, expected, test.rtol, test.atol)
    _STORE.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=_STORE.parent, delete=False) as file:
        pickle.dump(cases, file)
    Path(file.name).replace(_STORE)
    return cases


def compare(actual, expected, case):
    """The comparison of onnx's own runner, with shapes and dtypes exact."""
    if expected is None:
        assert actual is None, "a value where none is expected"
    elif isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), "the lengths differ"
        for got, wanted in zip(actual, expected):
            compare(got, wanted, case)
    elif expected.dtype.kind in "OUS":
        assert actual.shape == expected.shape and actual.tolist() == expected.tolist()
    else:
        assert actual.dtype == expected.dtype, f"{actual.dtype}, not {expected.dtype}"
        assert actual.shape == expected.shape, f"{actual.shape}, not {expected.shape}"
        if not is_float(expected.dtype):
            return np.testing.assert_array_equal(actual, expected)
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        wide = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(*wide, rtol=rtol, atol=case.atol)


def passes_with_exact_kernels(run, inputs, actual, case):
    """Whether emitted PyTorch misses only because of how torch's kernels round on this processor.

    With exact kernels it must meet the case's tolerance, and give ``actual`` but for rounding.
    """
    with ExactKernels():
        exact = run(inputs)
    try:
        compare(exact, case.expected, case)
    except AssertionError:
        return False
    return within_rounding(actual, exact)


def onnxruntime_is_right(case):
    """Whether ONNX Runtime passes the original."""
    try:
        compare(run_onnxruntime(case.model, case.inputs), case.expected, case)
    except Exception:
        return False
    return True


def applies(case, route):
    """The numpy engine takes every case, and the other routes the plain ones."""
    if route == "numpy":
        return True
    return case.is_plain and (route != "onnx" or onnxruntime_is_right(case))


def judge(case, route):
    if not applies(case, route):
        return Outcome("skipped")
    fallbacks = ()
    try:
        graph = onnx_frontend.load(case.model)
        check(graph)
        inputs = {value.name: case.inputs[value.name] for value in graph.inputs}
        if route in ("numpy", "native"):
            compiled = CompiledModel(graph, engine=route, threads=1)
            actual, fallbacks = list(compiled.run(inputs).values()), tuple(compiled.fallbacks)
        else:
            with tempfile.TemporaryDirectory() as folder:
                run = prepare(graph, route, Path(folder))
                actual = run(inputs)
    except GraphwrightError as error:
        return Outcome("refused", str(error))
    except Exception:
        return Outcome("crashed", traceback.format_exc(limit=-2))
    try:
        compare(actual, case.expected, case)
    except AssertionError as error:
        if route == "pytorch" and passes_with_exact_kernels(run, inputs, actual, case):
            return Outcome("passed")
        is_close = within_rounding(actual, case.expected)
        return Outcome("imprecise" if is_close else "wrong", str(error))
    return Outcome("passed", fallbacks=fallbacks if route == "native" else ())
