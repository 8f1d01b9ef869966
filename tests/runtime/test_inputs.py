"""Checking and casting a call's inputs."""

import ml_dtypes
import numpy as np
import pytest

from graphwright.errors import InputError
from graphwright.ir import Graph, OptionalType, SequenceType, TensorType, dims
from graphwright.runtime.casting import as_array
from graphwright.runtime.inputs import Signature

ROWS = TensorType(np.dtype("float32"), (dims.symbol("n"), 2))
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def signature(**types):
    graph = Graph()
    for name, type_ in types.items():
        graph.add_input(name, type_)
    return Signature(graph)


@pytest.mark.parametrize(
    ("given", "dtype", "expected"),
    [
        (X.astype("float64"), "float32", X),
        (X.astype(">f4"), "float32", X),
        (np.asfortranarray(X), "float32", X),
        (np.frombuffer(b"?" + X.tobytes(), "float32", offset=1), "float32", X.ravel()),
        (X, ml_dtypes.bfloat16, X),
        (np.array([np.inf, np.nan]), "float16", [np.inf, np.nan]),
        ([1, 2], "float32", [1, 2]),
        ([], "int64", []),
        (2.5, "float32", 2.5),
        (True, "bool", True),
        (np.array([0, 255], ">i8"), "uint8", [0, 255]),
        ([-8, 7], ml_dtypes.int4, [-8, 7]),
        (np.array(["é".encode()]), object, ["é"]),
    ],
)
def test_ordinary_forms_become_dense_arrays(given, dtype, expected):
    array = as_array(given, np.dtype(dtype), "x")
    assert (array.dtype, array.shape) == (np.dtype(dtype), np.shape(expected))
    assert array.flags.c_contiguous and array.flags.aligned
    np.testing.assert_array_equal(array, np.array(expected, dtype))


def test_a_fit_array_is_not_copied():
    assert as_array(X, X.dtype, "x") is X


@pytest.mark.parametrize(
    ("given", "dtype", "message"),
    [
        (X, "int64", "must be int64, not float32"),
        (np.arange(2), "float32", "must be float32, not int64"),
        ([1.5], "int64", "must be int64"),
        ([2**31], "int32", "2147483648, which does not fit"),
        ([-1], "uint8", "-1, which does not fit"),
        ([8], ml_dtypes.int4, "8, which does not fit"),
        ([1e300], "float32", "does not fit"),
        ([[1.0], [1.0, 2.0]], "float32", "not an array"),
        (None, "float32", "not None"),
        (np.array([1], object), object, "must hold strings"),
    ],
)
def test_data_that_would_change_is_refused(given, dtype, message):
    with pytest.raises(InputError, match=message):
        as_array(given, np.dtype(dtype), "x")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": X}, "missing input 'b'"),
        ({"a": X, "B": X}, "missing input 'b'; unknown input 'B'"),
        ({"a": X, "b": X, "c": X}, "unknown input 'c'"),
        ({"a": X, "b": X[0]}, r"'b' must have shape \[n, 2\], not \[2\]"),
        ({"a": X, "b": X.T}, r"not \[2, 3\]"),
        ({"a": X, "b": X[:1]}, "'n' is 3 on axis 0 of input 'a', but 1 on axis 0 of input 'b'"),
        ([X, X], "dict by name"),
    ],
)
def test_wrong_names_and_shapes_are_refused_after_a_good_call(inputs, message):
    pair = signature(a=ROWS, b=ROWS)
    pair.by_position([X, X])
    with pytest.raises(InputError, match=message):
        pair.by_name(inputs)


def test_sequences_and_optionals():
    ragged = SequenceType(TensorType(X.dtype, (dims.fresh(), 2)))
    both = signature(items=ragged, extra=OptionalType(ROWS))
    items, extra = both.by_name({"items": (X, [[1, 2]])})
    assert ([item.shape for item in items], extra) == ([(3, 2), (1, 2)], None)
    with pytest.raises(InputError, match="item 1 of input 'items' must have shape"):
        both.by_position([[X, X.T], X])
    with pytest.raises(InputError, match="too many inputs"):
        both.by_position([[], X, X])
