"""The Cholesky, LU and QR factors, and determinants."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, dims, guards, op
from graphwright.ir.ops import householder
from graphwright.ir.ops.elimination import row_order
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.matrices import identity, row_numbers
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import anywhere, cast
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.matrices.support import (
    first_failure,
    named,
    on_matrices,
    require_matrices,
    require_precision,
)


@method()
def cholesky(input: Any, upper: bool = False) -> Any:
    require_matrices(input)
    return cholesky(input.mT).mT if upper else on_matrices(op.Cholesky, input)


def cholesky_ex(input: Any, *, upper: bool = False, check_errors: bool = False) -> Any:
    require_matrices(input)
    lower = on_matrices(op.Cholesky, input.mT if upper else input, check=check_errors)
    info = first_failure(~(lower.diagonal(0, -2, -1) > 0))
    return named(L=lower.mT if upper else lower, info=info)


@lowered
def refuse_any(failed: Value, message: str) -> None:
    op.Check(~anywhere(failed), message=message)


def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Any:
    if not pivot:
        raise TorchError("LU without pivoting is not implemented on the CPU")
    factors, pivots = on_matrices(op.LU, A)
    is_zero = factors.diagonal(0, -2, -1) == 0
    if check_errors:
        refuse_any(is_zero, "the matrix is singular")
    return named(LU=factors, pivots=pivots, info=first_failure(is_zero))


def lu_factor(A: Tensor, *, pivot: bool = True) -> Any:
    factors, pivots, _ = lu_factor_ex(A, pivot=pivot, check_errors=True)
    return named(LU=factors, pivots=pivots)


@lowered
def permutation(factors: Value, pivots: Value) -> Value:
    """The matrix P of ``P @ L @ U``."""
    *batch, height, width = factors.shape
    guards.same_sizes(pivots.shape, [*batch, dims.minimum(height, width)], "the pivots")
    order = swap_last_axes(row_order(pivots, height))
    return cast(op.Equal(order, row_numbers(height)), factors.dtype)


@lowered
def _triangles(factors: Value) -> list[Value]:
    height, width = factors.shape[-2:]
    count = dims.minimum(height, width)
    left, top = (op.Gather(factors, counting(count), axis=axis) for axis in (-1, -2))
    return [op.Trilu(left, -1, upper=False) + identity(height, count, factors), op.Trilu(top)]


def lu_unpack(
    LU_data: Any, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> Any:
    require_matrices(LU_data)
    nothing = LU_data.new_zeros(0)
    lower, upper = _triangles(LU_data) if unpack_data else (nothing, nothing)
    return named(P=permutation(LU_data, LU_pivots) if unpack_pivots else nothing, L=lower, U=upper)


def lu(A: Tensor, *, pivot: bool = True) -> Any:
    return lu_unpack(*lu_factor_ex(A, pivot=pivot)[:2])


def qr(A: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise TorchError(f"the mode of qr is 'reduced', 'complete' or 'r', not {mode!r}")
    q, r = on_matrices(op.QR, A, complete=mode == "complete")
    return named(Q=A.new_zeros(0) if mode == "r" else q, R=r)


@method()
def geqrf(input: Tensor) -> Any:
    packed, tau = on_matrices(op.Householder, input)
    return named(a=packed, tau=tau)


@method("orgqr")
def householder_product(input: Tensor, tau: Tensor) -> Any:
    require_precision(input, tau)
    return lowered(lambda x, factors: op.HouseholderProduct(x, factors))(input, tau)


@lowered
def _reflected(vectors: Value, tau: Value, x: Value, transpose: bool) -> Value:
    guards.same_sizes(x.shape[:-1], vectors.shape[:-1], "the other matrix")
    guards.same_sizes(tau.shape[:-1], vectors.shape[:-2], "tau's batch")
    guards.no_less(dims.minimum(*vectors.shape[-2:]), tau.shape[-1], "the number of reflectors")
    return householder.reflections_of(x, vectors, tau, transpose=transpose)


@method()
def ormqr(
    input: Tensor, tau: Tensor, other: Any, left: bool = True, transpose: bool = False
) -> Any:
    require_matrices(input, other)
    require_precision(input, tau)
    if left:
        return _reflected(input, tau, other, transpose)
    return _reflected(input, tau, other.mT, not transpose).mT


@method()
def slogdet(A: Tensor) -> Any:
    sign, logarithm = on_matrices(op.SignedLogDet, A)
    return named(sign=sign, logabsdet=logarithm)


@method()
def logdet(input: Tensor) -> Any:
    sign, logarithm = slogdet(input)
    return logarithm.masked_fill(sign < 0, float("nan"))
