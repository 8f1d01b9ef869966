"""What follows from singular values: ranks, pseudo-inverses, least squares and norms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.ops.spectral import symmetric
from graphwright.ir.types import FLOAT64
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import axis_of, lowered
from graphwright.runtime.tensors.core.numbers import maximum, minimum, scalar
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.matrices.factors import refuse_any
from graphwright.runtime.tensors.matrices.support import named, on_matrices, require_matrices
from graphwright.runtime.tensors.matrices.systems import inv_ex, is_vectors
from graphwright.runtime.tensors.reductions.totals import vector_norm


def svdvals(A: Tensor, *, driver: str | None = None) -> Any:
    return on_matrices(op.SingularValues, A)


def eigvalsh(input: Any, UPLO: str = "L") -> Any:
    if UPLO.upper() not in ("L", "U"):
        raise TorchError(f"UPLO is 'L' or 'U', not {UPLO!r}")
    require_matrices(input)
    return on_matrices(op.SymmetricEigenvalues, input if UPLO.upper() == "L" else input.mT)


@lowered
def _tolerance(x: Any) -> Value:
    return op.Cast(x, to=FLOAT64) if isinstance(x, Value) else scalar(x, FLOAT64)


def _tolerances(x: Tensor, atol: Any, rtol: Any) -> tuple[Any, Any]:
    """Without ``rtol``, rounding error counts as zero, unless ``atol`` is positive."""
    require_matrices(x)
    absolute = _tolerance(0 if atol is None else atol)
    if rtol is not None:
        return absolute, _tolerance(rtol)
    rounding = maximum(*x.shape[-2:]) * float(np.finfo(x.numpy_dtype).eps)
    return absolute, _tolerance(rounding) * (absolute <= 0)


@lowered
def _pseudo_inverse(x: Value, atol: Value, rtol: Value, hermitian: bool) -> Value:
    return op.PseudoInverse(symmetric(x) if hermitian else x, atol, rtol)


def pinv(
    input: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Any:
    tolerances = _tolerances(input, atol, rtol if rcond is None else rcond)
    return _pseudo_inverse(input, *tolerances, hermitian)


def matrix_rank(
    input: Any, tol: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Any:
    atol, rtol = _tolerances(input, atol, rtol) if tol is None else _tolerances(input, tol, 0)
    if 0 in input.dims[-2:]:
        return input.new_zeros(input.shape[:-2]).long()
    values = eigvalsh(input).abs() if hermitian else svdvals(input)
    least = atol.unsqueeze(-1).maximum(rtol.unsqueeze(-1) * values.amax(-1, keepdim=True))
    return (values > least).sum(-1)


def lstsq(input: Any, b: Any, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The solution of least norm. Whatever the driver, singular values decide the rank."""
    driver = (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise TorchError(f"lstsq has no driver {driver!r}")
    require_matrices(input)
    are_vectors, nothing = is_vectors(input, b), input.new_zeros(0)
    right = b.unsqueeze(-1) if are_vectors else b
    if rcond is not None and rcond < 0:
        rcond = float(np.finfo(input.numpy_dtype).eps) / 2
    rcond = 0 if driver == "gels" else rcond
    solution = pinv(input, rcond) @ right
    matrices = input.expand(*solution.shape[:-2], -1, -1)
    rank, residuals = matrix_rank(matrices, rtol=rcond), nothing
    height, width = input.shape[-2:]
    if driver == "gels":
        refuse_any(rank < minimum(height, width), "the matrix does not have full rank")
    elif driver != "gelsy" and height > width:
        refuse_any(rank < width, "a matrix without full rank gives residuals of another shape")
    if driver != "gelsy" and height > width:
        residuals = (input @ solution - right).square().sum(-2)
    return named(
        solution=solution.squeeze(-1) if are_vectors else solution,
        residuals=residuals,
        rank=nothing.long() if driver == "gels" else rank,
        singular_values=svdvals(matrices) if driver in ("gelsd", "gelss") else nothing,
    )


def _magnitudes(x: Any) -> Any:
    return x.abs() if x.is_complex() else x


def matrix_norm(
    input: Any, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> Any:
    axes = [axis_of(each, input.ndim) for each in dim]
    if len(axes) != 2 or axes[0] == axes[1]:
        raise TorchError("a matrix norm needs two different dimensions")
    if ord == "fro":
        return vector_norm(_magnitudes(input), 2, axes, keepdim, dtype=dtype)
    if ord in (1, -1, math.inf, -math.inf):
        sizes = vector_norm(_magnitudes(input), 1, axes[abs(ord) != 1], True, dtype=dtype)
    elif ord in (2, -2, "nuc"):
        values = svdvals((input if dtype is None else input.to(dtype)).movedim(axes, [-2, -1]))
        sizes = values.unsqueeze(-1).movedim([-2, -1], axes)
    else:
        raise TorchError(f"there is no matrix norm of order {ord!r}")
    if ord == "nuc" or (ord > 0 and any(sizes.dims[axis] == 0 for axis in axes)):
        return sizes.sum(axes, keepdim)
    return sizes.amax(axes, keepdim) if ord > 0 else sizes.amin(axes, keepdim)


def norm(
    input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    axes = range(input.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    if isinstance(ord, str) or (ord is not None and len(axes) != 1):
        return matrix_norm(input, ord, tuple(axes), keepdim, dtype=dtype)
    return vector_norm(_magnitudes(input), 2 if ord is None else ord, dim, keepdim, dtype=dtype)


def cond(input: Any, p: Any = None) -> Any:
    require_matrices(input)
    if 0 in input.dims:
        return input.new_zeros(input.shape[:-2])
    if p in (None, 2, -2):
        values = svdvals(input)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    inverse, info = inv_ex(input)
    is_singular = info > 0
    inverse = inverse.masked_fill(is_singular[..., None, None], 0)
    product = matrix_norm(input, p) * matrix_norm(inverse, p)
    return product.masked_fill(is_singular | product.isnan(), math.inf)
