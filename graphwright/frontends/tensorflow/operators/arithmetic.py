"""Elementwise ops, reductions, products and Fourier transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import arithmetic, complex_numbers, matrices, reductions
from graphwright.frontends.tensorflow.registry import converter, register
from graphwright.ir import Value, bind, op
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64, DType, is_float

_SAME = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Cosh Div
    Elu Erf Erfc Exp Expm1 Floor Greater IsInf Less Log Log1p LogSoftmax Mul Neg Pow Reciprocal
    Relu Selu Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Sub Tan Tanh Ndtri Zeta"""
_RENAMED = {
    "Add AddV2": "Add",
    "RealDiv": "Div",
    "Erfinv": "ErfInv",
    "GreaterEqual": "GreaterOrEqual",
    "Inv": "Reciprocal",
    "Invert": "BitwiseNot",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "Lgamma": "LogGamma",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "MatrixDeterminant": "Det",
    "Maximum": "Max",
    "Minimum": "Min",
    "SelectV2": "Where",
}


def _unless_zero(x: Value, result: Value) -> Value:
    return op.Where(op.Equal(x, 0), 0, result)


def _rounded(x: Value) -> Value:
    return op.Round(x) if is_float(x.dtype) else x


def _truncated_quotient(a: Value, b: Value) -> Value:
    quotient = a / b
    return op.Sign(quotient) * op.Floor(op.Abs(quotient)) if is_float(a.dtype) else quotient


def _conjugate(x: Value) -> Value:
    if x.dtype.kind != "c":
        return x
    return complex_numbers.from_parts(complex_numbers.real(x), -complex_numbers.imag(x))


register({name: partial(bind, name) for name in _SAME.split()})
register({names: partial(bind, kind) for names, kind in _RENAMED.items()})
register(
    {
        "AddN": lambda *terms: functools.reduce(op.Add, terms),
        "Angle": lambda x: arithmetic.atan2(complex_numbers.imag(x), complex_numbers.real(x)),
        "Atan2": arithmetic.atan2,
        "ClipByValue": lambda x, low, high: op.Max(op.Min(x, high), low),
        "Complex": complex_numbers.from_parts,
        "ComplexAbs": complex_numbers.absolute,
        "Conj": _conjugate,
        "Digamma": lambda x: op.Polygamma(x),
        "DivNoNan": lambda a, b: _unless_zero(b, a / b),
        "FFT": complex_numbers.fft,
        "FFT2D": partial(complex_numbers.fft, rank=2),
        "FloorDiv": arithmetic.floor_div,
        "FloorMod": arithmetic.floor_mod,
        "IFFT": partial(complex_numbers.fft, inverse=True),
        "IFFT2D": partial(complex_numbers.fft, rank=2, inverse=True),
        "Imag": complex_numbers.imag,
        "IRFFT": complex_numbers.irfft,
        "IsFinite": lambda x: op.Abs(x) < np.inf,
        "L2Loss": lambda x: reductions.reduce("ReduceSum", x * x, range(x.rank)) / 2,
        "MatrixBandPart": matrices.matrix_band_part,
        "Mod TruncateMod": lambda a, b: op.Mod(a, b, fmod=True),
        "MulNoNan": lambda a, b: _unless_zero(b, a * b),
        "Real": complex_numbers.real,
        "Relu6": lambda x: op.Clip(x, 0, 6),
        "RFFT RFFT2D": complex_numbers.rfft,
        "RightShift": arithmetic.right_shift,
        "Round Rint": _rounded,
        "Rsqrt": arithmetic.rsqrt,
        "Select": arithmetic.select,
        "Square": lambda x: x * x,
        "SquaredDifference": arithmetic.squared_difference,
        "TruncateDiv": _truncated_quotient,
        "Xdivy": lambda x, y: _unless_zero(x, x / y),
        "Xlog1py": lambda x, y: _unless_zero(x, x * op.Log1p(y)),
        "Xlogy": lambda x, y: _unless_zero(x, x * op.Log(y)),
    }
)


@converter("Equal")
def equal(a: Value, b: Value) -> Value:
    return op.Equal(a, b)


@converter("NotEqual")
def not_equal(a: Value, b: Value) -> Value:
    return ~equal(a, b)


@converter("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.2) -> Value:
    return op.LeakyRelu(x, alpha=alpha)


@converter("Cast")
def convert(x: Value, *, DstT: DType, Truncate: bool = False) -> Value:
    if Truncate and is_float(x.dtype) and is_float(DstT) and DstT.itemsize < x.dtype.itemsize:
        raise UnsupportedError("a cast that truncates the mantissa is not supported")
    return arithmetic.convert(x, DstT)


def _reduction(function: Callable[..., Value]) -> Callable[..., Value]:
    def reduce(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        return function(x, axes, keep_dims)

    return reduce


def _extreme(kind: str) -> Callable[..., Value]:
    def extreme(x: Value, axis: Value, *, output_type: DType = INT64) -> Value:
        return reductions.arg_extreme(kind, x, axis, output_type)

    return extreme


def _running(kind: str) -> Callable[..., Value]:
    def running(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
        return reductions.cumulative(kind, x, axis, exclusive=exclusive, reverse=reverse)

    return running


for _name in ("Sum", "Prod", "Max", "Min"):
    converter(_name)(_reduction(partial(reductions.reduce, f"Reduce{_name}")))
converter("EuclideanNorm")(
    _reduction(lambda x, *rest: op.Sqrt(reductions.reduce("ReduceSum", x * x, *rest)))
)
converter("Mean")(_reduction(reductions.mean))
converter("All")(_reduction(reductions.reduce_all))
converter("Any")(_reduction(reductions.reduce_any))
converter("ArgMax")(_extreme("ArgMax"))
converter("ArgMin")(_extreme("ArgMin"))
converter("Cumsum")(_running("CumSum"))
converter("Cumprod")(_running("CumProd"))


@converter("MatMul")
def matmul(a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    return matrices.matmul(a, b, transpose_a, transpose_b)


@converter("BatchMatMul", "BatchMatMulV2")
def batch_matmul(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    a, b = _conjugate(a) if adj_x else a, _conjugate(b) if adj_y else b
    return matrices.matmul(a, b, adj_x, adj_y)


@converter("BatchMatMulV3")
def widening_matmul(
    a: Value, b: Value, *, Tout: DType, adj_x: bool = False, adj_y: bool = False
) -> Value:
    return batch_matmul(cast(a, Tout), cast(b, Tout), adj_x=adj_x, adj_y=adj_y)


@converter("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    return op.Einsum(*operands, equation=equation)


@converter("MatrixInverse")
def inverse(x: Value, *, adjoint: bool = False) -> Value:
    return op.Inverse(swap_last_axes(_conjugate(x)) if adjoint else x)
