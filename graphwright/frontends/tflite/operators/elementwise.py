"""Arithmetic, comparisons, logic, activations and casts."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.common.tf_ops import arithmetic, complex_numbers
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, bind, dims, op
from graphwright.ir.ops.positions import as_scalar
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, FLOAT32, FLOAT64, INT32, DType

_UNARY = {
    "ABS": "Abs",
    "CEIL": "Ceil",
    "COS": "Cos",
    "ELU": "Elu",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "HARD_SWISH": "HardSwish",
    "LOG": "Log",
    "LOGICAL_NOT": "Not",
    "LOGISTIC": "Sigmoid",
    "NEG": "Neg",
    "RELU": "Relu",
    "ROUND": "Round",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "TANH": "Tanh",
}
_BINARY = {
    "ADD": "Add",
    "BITWISE_XOR": "BitwiseXor",
    "DIV": "Div",
    "EQUAL": "Equal",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOGICAL_AND": "And",
    "LOGICAL_OR": "Or",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MUL": "Mul",
    "POW": "Pow",
    "SUB": "Sub",
    "STABLEHLO_ADD": "Add",
    "STABLEHLO_MAXIMUM": "Max",
    "STABLEHLO_MINIMUM": "Min",
    "STABLEHLO_MULTIPLY": "Mul",
}
_FORMULAS: dict[str, Callable[..., Value]] = {
    "ADD_N": lambda first, *others: reduce(op.Add, others, first),
    "ATAN2": arithmetic.atan2,
    "COMPLEX_ABS": complex_numbers.absolute,
    "FLOOR_DIV": arithmetic.floor_div,
    "FLOOR_MOD": arithmetic.floor_mod,
    "IMAG": complex_numbers.imag,
    "NOT_EQUAL": lambda a, b: ~op.Equal(a, b),
    "REAL": complex_numbers.real,
    "RELU6": lambda x: op.Clip(x, 0, 6),
    "RELU_0_TO_1": lambda x: op.Clip(x, 0, 1),
    "RELU_N1_TO_1": lambda x: op.Clip(x, -1, 1),
    "RIGHT_SHIFT": arithmetic.right_shift,
    "RSQRT": arithmetic.rsqrt,
    "SQUARE": lambda x: x * x,
    "SQUARED_DIFFERENCE": arithmetic.squared_difference,
    "STABLEHLO_AND": lambda a, b: a & b if a.dtype == BOOL else op.BitwiseAnd(a, b),
}


def _unary(kind: str) -> Callable[[Value], Value]:
    return lambda x: bind(kind, x)


def _binary(kind: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: bind(kind, a, b)


for _name, _kind in _UNARY.items():
    converter(_name)(_unary(_kind))
for _name, _kind in _BINARY.items():
    converter(_name)(_binary(_kind))
for _name, _formula in _FORMULAS.items():
    converter(_name)(_formula)


def declared_dtype(operator: Operator, index: int = 0) -> DType:
    """The dtype that the file gives one of the operator's results."""
    dtype = operator.outputs[index].dtype
    if dtype is None:
        raise ModelError("its result is not a tensor")
    return dtype


@converter("LEAKY_RELU")
def leaky_relu(x: Value, *, alpha: float = 0.0) -> Value:
    return op.LeakyRelu(x, alpha=alpha)


@converter("GELU")
def gelu(x: Value, *, approximate: bool = False) -> Value:
    return op.Gelu(x, approximate="tanh" if approximate else "none")


@converter("SELECT", "SELECT_V2")
def select(condition: Value, a: Value, b: Value, *, operator: Operator) -> Value:
    """A single item loses its axes if the file declares a scalar."""
    y = (arithmetic.select if operator.kind == "SELECT" else op.Where)(condition, a, b)
    is_single = y.has_rank and dims.product(y.shape) == 1
    return as_scalar(y) if is_single and not operator.outputs[0].shape else y


@converter("CAST")
def convert(x: Value, *, operator: Operator, **_: DType) -> Value:
    """The options repeat the tensors' dtypes, and LiteRT does not read them."""
    return arithmetic.convert(x, declared_dtype(operator))


@converter("BITCAST")
def bitcast(x: Value, *, operator: Operator) -> Value:
    return arithmetic.bitcast(x, declared_dtype(operator))


@converter("BUCKETIZE")
def bucketize(x: Value, *, boundaries: tuple[float, ...] | None) -> Value:
    """The number of boundaries that each item has reached."""
    bounds = np.array(boundaries or (), FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
    return cast(op.SearchSorted(bounds, cast(x, bounds.dtype), right=True), INT32)
