"""Comparing expressions on real torch and on our runtime: values, dtypes, strides and errors."""

import re
import warnings

import numpy as np
import pytest
import torch

from graphwright.errors import GraphwrightError
from tests.runtime.tensors.strided_runs import MODES, on_ours

_random = np.random.default_rng(0)
INPUTS = {
    "x": _random.standard_normal((4, 3, 5), np.float32),
    "y": _random.standard_normal((4, 3, 5), np.float32),
    "m": _random.standard_normal((4, 5), np.float32),
    "v": _random.standard_normal(5, np.float32),
    "p": _random.uniform(0.1, 0.9, (4, 5)).astype(np.float32),
    "i": _random.integers(-6, 7, (4, 5)),
    "k": np.array([2, 0, 3, 1]),
    "b": _random.random((4, 5)) > 0.5,
    "s": np.array(1.5, np.float32),
    "e": np.float32([0, -0.0, 1, -1, 0.5, -2.5, 1e-4, 3, 8, 1000, np.inf, -np.inf, np.nan]),
}


def rows(table):
    """The expressions of a table, which semicolons and line ends separate."""
    return [cell.strip() for cell in re.split("[;\n]", table) if cell.strip()]


def _strides(x):
    return [stride for size, stride in zip(x.shape, x.stride()) if size > 1 and x.numel()]


def check(expression, inputs=INPUTS, modes=MODES):
    names = [name for name in inputs if re.search(rf"\b{name}\b", expression)]
    arrays = [inputs[name] for name in names]

    def run(library, *tensors):
        result = eval(expression, {"torch": library, **dict(zip(names, tensors))})
        return list(result) if isinstance(result, tuple | list) else [result]

    try:
        with warnings.catch_warnings(action="ignore"):
            expected = run(torch, *(torch.from_numpy(array.copy()) for array in arrays))
    except (RuntimeError, IndexError, ValueError):
        with pytest.raises(GraphwrightError):
            on_ours("eager", run, *arrays)
        return

    def run_with_strides(library, *tensors):
        results = run(library, *tensors)
        assert list(map(_strides, results)) == list(map(_strides, expected)), expression
        return results

    for mode in modes:
        found = on_ours(mode, run_with_strides if mode == "eager" else run, *arrays)
        for got, want in zip(found, (x.numpy() for x in expected), strict=True):
            rtol = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-7}.get(want.dtype.name, 0)
            note = f"{expression}, {mode}"
            np.testing.assert_allclose(got, want, rtol, rtol / 10, err_msg=note, strict=True)
