"""The arithmetic between layers: operations of ``keras.ops``, and TensorFlow's in Keras 2.

Each is a function whose parameters have the names that Keras or TensorFlow gives them. An argument
that it has no parameter for is refused.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ml_dtypes import finfo

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import arithmetic, shaping, slicing
from graphwright.frontends.common.tf_ops.reductions import mean, reduce_all, reduce_any
from graphwright.frontends.keras.layers.activations import ACTIVATIONS
from graphwright.frontends.keras.layers.support import as_list, softmax_over
from graphwright.frontends.keras.registry import Call, Masked, converter
from graphwright.ir import Value, bind, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, FLOAT32, INT32, INT64, DType, dtype_named, is_float

_SYNONYMS = {
    "x1": "x",
    "x2": "y",
    "b": "y",
    "newshape": "shape",
    "axes": "perm",
    "x_min": "low",
    "x_max": "high",
    "clip_value_min": "low",
    "clip_value_max": "high",
    "alpha": "negative_slope",
    "slice_spec": "key",
}
_CONVERSIONS = ("tf.cast", "tf.convert_to_tensor")


def _convert(function: Callable[..., Any], call: Call) -> Any:
    settings = call.config if call.kind.startswith("ops.") else {}
    named = {
        _SYNONYMS.get(key, key): value
        for key, value in (settings | call.kwargs).items()
        if key != "name" and value is not None
    }
    try:
        inspect.signature(function).bind(*call.args, **named)
    except TypeError:
        call.refuse(f"{call.kind} with {len(call.args)} operand(s) and {sorted(named)}")
    y = function(*call.args, **named)
    # With nothing to convert, TensorFlow hands back the very tensor, which still has its mask.
    return Masked(y, call.mask_of(y)) if call.kind in _CONVERSIONS else y


def operation(keras: str, tensorflow: str = "") -> Callable[[Any], Any]:
    """Declare a function as each of these classes of ``keras.ops`` and functions of ``tf``."""
    kinds = [f"ops.{name}" for name in keras.split()]
    kinds += [f"tf.{name}" for name in tensorflow.split()]

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        converter(*kinds, casts=False)(partial(_convert, function))
        return function

    return declare


def promoted(*operands: Any, real: bool = False) -> list[Value]:
    """The operands in one dtype. Python's numbers follow the tensors, unless of a wider kind."""
    dtypes = [x.dtype for x in operands if isinstance(x, Value)]
    arrays = [np.asarray(x) for x in operands if not isinstance(x, Value)]
    if floats := [dtype for dtype in dtypes if is_float(dtype)]:
        dtype = np.result_type(*floats)
    elif real or any(is_float(array.dtype) for array in arrays):
        dtype = FLOAT32
    else:
        typed = (x.dtype for x in operands if isinstance(x, np.ndarray))
        dtypes += [INT32 if dtype == INT64 else dtype for dtype in typed]
        if all(dtype == BOOL for dtype in dtypes):
            dtypes += [BOOL if array.dtype == BOOL else INT32 for array in arrays]
        dtype = np.result_type(*dtypes)
    return [
        cast(x, dtype) if isinstance(x, Value) else as_value(np.asarray(x, dtype)) for x in operands
    ]


def _binary(kind: str, x: Any, y: Any) -> Value:
    if kind in ("And", "Or", "Xor"):
        return bind(kind, cast(as_value(x), BOOL), cast(as_value(y), BOOL))
    return bind(kind, *promoted(x, y, real=kind == "Div"))


def _unary(function: Callable[[Value], Value], real: bool, x: Any) -> Value:
    return function(*promoted(x, real=real))


def reduced_axes(x: Value, axis: Any) -> list[int]:
    return list(range(x.rank)) if axis is None else as_list(axis)


def _reduce(kind: str, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    x = promoted(x, real=kind == "ReduceMean")[0]
    return bind(kind, x, reduced_axes(x, axis), keepdims=keepdims)


def widened_integers(x: Value) -> Value:
    """Unlike TensorFlow, Keras 3 adds and multiplies narrow integers in 32 bits."""
    if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        return cast(x, np.dtype(np.uint32) if x.dtype.kind == "u" else INT32)
    return x


def _accumulate(kind: str, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return _reduce(kind, widened_integers(x), axis, keepdims)


for _kind, _keras, _tensorflow in [
    ("Add", "Add", "math.add __operators__.add"),
    ("Sub", "Subtract", "math.subtract"),
    ("Mul", "Multiply", "math.multiply"),
    ("Div", "Divide TrueDivide", "math.divide math.truediv"),
    ("Pow", "Power", "math.pow"),
    ("Max", "Maximum", "math.maximum"),
    ("Min", "Minimum", "math.minimum"),
    ("Equal", "Equal", "math.equal __operators__.eq"),
    ("Less", "Less", "math.less"),
    ("LessOrEqual", "LessEqual", "math.less_equal"),
    ("Greater", "Greater", "math.greater"),
    ("GreaterOrEqual", "GreaterEqual", "math.greater_equal"),
    ("And", "LogicalAnd", "math.logical_and"),
    ("Or", "LogicalOr", "math.logical_or"),
    ("Xor", "LogicalXor", ""),
    *((f"Bitwise{name}", f"Bitwise{name}", "") for name in ("And", "Or", "Xor")),
]:
    operation(_keras, _tensorflow)(partial(_binary, _kind))

for _function, _keras, _tensorflow in [
    (op.Abs, "Abs Absolute", "math.abs"),
    (op.Neg, "Negative", "math.negative"),
    (op.Sign, "Sign", "math.sign"),
    (lambda x: x * x, "Square", "math.square"),
    (lambda x: ~cast(x, BOOL), "LogicalNot", "math.logical_not"),
    (lambda x: x, "StopGradient Copy", "stop_gradient identity"),
]:
    operation(_keras, _tensorflow)(partial(_unary, _function, False))

for _name in ("Exp", "Log", "Sqrt", "Sin", "Cos", "Erf", "Floor", "Ceil", "Reciprocal"):
    operation(_name, f"math.{_name.lower()}")(partial(_unary, getattr(op, _name), True))

for _name in ("Tan", "Sinh", "Cosh", "Log1p", "Expm1", "Erfc"):
    operation(_name)(partial(_unary, getattr(op, _name), True))

for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    operation(f"Arc{_name}")(partial(_unary, getattr(op, f"A{_name}"), True))

for _function, _keras in [
    (op.ErfInv, "Erfinv"),
    (op.IsNaN, "Isnan"),
    (op.IsInf, "Isinf"),
    (lambda x: ~(op.IsNaN(x) | op.IsInf(x)), "Isfinite"),
    (lambda x: op.Log(x) / math.log(2), "Log2"),
    (lambda x: op.Log(x) / math.log(10), "Log10"),
    (lambda x: op.Exp(x * math.log(2)), "Exp2"),
    (lambda x: x * (math.pi / 180), "Deg2rad"),
    (lambda x: x * (180 / math.pi), "Rad2deg"),
]:
    operation(_keras)(partial(_unary, _function, True))

for _name in ("Relu", "Relu6", "Sigmoid", "Tanh", "Softplus", "Softsign", "Silu", "Selu"):
    _spellings = f"nn.{_name.lower()} math.{_name.lower()}"
    operation(_name, _spellings)(partial(_unary, ACTIVATIONS[_name.lower()], True))

for _name in ("Sum", "Prod"):
    operation(_name)(partial(_accumulate, f"Reduce{_name}"))
    operation("", f"math.reduce_{_name.lower()}")(partial(_reduce, f"Reduce{_name}"))

for _name in ("Max", "Min"):
    operation(_name, f"math.reduce_{_name.lower()}")(partial(_reduce, f"Reduce{_name}"))

operation("Mean")(partial(_reduce, "ReduceMean"))
operation("Amax")(partial(_reduce, "ReduceMax"))
operation("Amin")(partial(_reduce, "ReduceMin"))
operation("Mod")(lambda x, y: arithmetic.floor_mod(*promoted(x, y)))
operation("FloorDivide")(lambda x, y: arithmetic.floor_div(*promoted(x, y)))
operation("Arctan2")(lambda x, y: arithmetic.atan2(*promoted(x, y, real=True)))
operation("Rsqrt", "math.rsqrt")(partial(_unary, lambda x: 1 / op.Sqrt(x), True))
operation("HardSilu")(partial(_unary, op.HardSwish, True))
operation("HardSigmoid")(partial(_unary, partial(op.HardSigmoid, alpha=1 / 6), True))


@operation("NotEqual", "math.not_equal __operators__.ne")
def not_equal(x: Any, y: Any) -> Value:
    return ~_binary("Equal", x, y)


@operation("DivideNoNan")
def divide_no_nan(x: Any, y: Any) -> Value:
    a, b = promoted(x, y, real=True)
    return op.Where(op.Equal(b, 0), 0, a / b)


@operation("Round")
def rounded(x: Value, decimals: int = 0) -> Value:
    if not decimals:
        return op.Round(x) if is_float(x.dtype) else x
    if not is_float(x.dtype):
        raise UnsupportedError("rounding integers to other places is not supported")
    return op.Round(x * 10.0**decimals) / 10.0**decimals


@operation("NanToNum")
def nan_to_num(x: Value, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    if not is_float(x.dtype):
        return x
    largest = float(finfo(x.dtype).max)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    y = op.Where(x > largest, high, op.Where(x < -largest, low, x))
    return op.Where(op.IsNaN(x), nan, y)


@operation("", "math.reduce_mean")
def tensorflow_mean(x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    """Integers stay integers, where Keras 3's mean gives floats."""
    return mean(promoted(x)[0], reduced_axes(x, axis), keepdims)


@operation("Any", "math.reduce_any")
def any_of(x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return reduce_any(x, reduced_axes(x, axis), keepdims)


@operation("All", "math.reduce_all")
def all_of(x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return reduce_all(x, reduced_axes(x, axis), keepdims)


@converter("ops.Softmax", casts=False)
def keras_softmax(call: Call) -> Value:
    """An axis of None means all of them, where to TensorFlow it means the last."""
    return softmax_over(call.input, reduced_axes(call.input, call.config.get("axis", -1)))


@operation("", "nn.softmax")
def softmax(x: Value, axis: int = -1) -> Value:
    return op.Softmax(x, axis=axis)


@operation("Gelu", "nn.gelu")
def gelu(x: Value, approximate: bool = False) -> Value:
    return op.Gelu(x, approximate="tanh" if approximate else "none")


@operation("LeakyRelu", "nn.leaky_relu")
def leaky_relu(x: Value, negative_slope: float = 0.2) -> Value:
    return op.LeakyRelu(x, alpha=negative_slope)


@operation("Clip", "clip_by_value")
def clip(x: Value, low: Any, high: Any) -> Value:
    return op.Clip(*promoted(x, low, high))


@operation("Where", "where")
def where(condition: Value, x: Any, y: Any) -> Value:
    return op.Where(cast(condition, BOOL), *promoted(x, y))


@operation("Matmul", "linalg.matmul")
def matmul(x: Any, y: Any, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    a, b = promoted(x, y)
    return (swap_last_axes(a) if transpose_a else a) @ (swap_last_axes(b) if transpose_b else b)


def as_dtype(name: Any) -> DType:
    if not isinstance(name, str):
        raise UnsupportedError(f"the dtype {name!r} is not supported")
    return dtype_named(name)


@operation("Cast ConvertToTensor", "cast convert_to_tensor")
def convert(x: Any, dtype: Any = None) -> Value:
    return promoted(x)[0] if dtype is None else cast(as_value(x), as_dtype(dtype))


def _filled(item: float, x: Value, dtype: Any = None) -> Value:
    return op.Expand(np.array(item, x.dtype if dtype is None else as_dtype(dtype)), list(x.shape))


operation("ZerosLike", "zeros_like")(partial(_filled, 0))
operation("FullLike")(lambda x, fill_value, dtype=None: _filled(fill_value, x, dtype))
operation("OnesLike", "ones_like")(partial(_filled, 1))


def _sizes(shape: Any) -> list[int]:
    if not all(isinstance(size, int) for size in as_list(shape)):
        raise UnsupportedError("a shape that is not a list of integers is not supported")
    return as_list(shape)


@operation("Reshape", "reshape")
def reshape(x: Value, shape: Any) -> Value:
    return op.Reshape(x, _sizes(shape))


@operation("BroadcastTo", "broadcast_to")
def broadcast_to(x: Value, shape: Any) -> Value:
    return op.Expand(x, _sizes(shape))


@operation("Transpose", "transpose compat.v1.transpose")
def transpose(x: Value, perm: Any = None, conjugate: bool = False) -> Value:
    """Real numbers are their own conjugates."""
    return op.Transpose(x, perm=perm and [axis % x.rank for axis in perm])


@operation("ExpandDims", "expand_dims")
def expand_dims(x: Value, axis: Any) -> Value:
    return op.Unsqueeze(x, as_list(axis))


@operation("Squeeze", "squeeze compat.v1.squeeze")
def squeeze(x: Value, axis: Any) -> Value:
    return op.Squeeze(x, as_list(axis))


@operation("Concatenate", "concat")
def concatenate(parts: list[Any], axis: int = 0) -> Value:
    return op.Concat(*promoted(*parts), axis=axis)


@operation("Stack", "stack")
def stack(parts: list[Any], axis: int = 0) -> Value:
    return shaping.pack(promoted(*parts), axis)


@operation("GetItem", "__operators__.getitem")
def get_item(x: Value, key: Any) -> Value:
    """Integers, slices, None and the ellipsis. Keras 2 writes a slice as a dict."""
    items = [
        slice(item["start"], item["stop"], item["step"]) if isinstance(item, dict) else item
        for item in as_list(key)
    ]
    for item in items:
        parts = (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)
        if not all(part is Ellipsis or isinstance(part, int | None) for part in parts):
            raise UnsupportedError("an index that is a tensor is not supported")
    return slicing.index(x, items)
