"""Linear systems, inverses and powers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from graphwright.ir import op
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import axis_of
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.creation.filled import eye
from graphwright.runtime.tensors.matrices.factors import lu_factor_ex, permutation, refuse_any
from graphwright.runtime.tensors.matrices.support import named, on_matrices, require_matrices


def is_vectors(a: Tensor, b: Any) -> bool:
    """Whether torch takes the right-hand side ``b`` for one vector to each matrix of ``a``."""
    if b.ndim == 1 or b.ndim != a.ndim - 1:
        return b.ndim == 1
    is_equal = b.shape == a.shape[:-1]
    if not isinstance(is_equal, Symbolic):
        return bool(is_equal)
    if b.dims[-2] == a.dims[-1]:
        message = "the right-hand side was traced as a matrix, but these sizes make it vectors"
        refuse_any(b.new_full((), is_equal).bool(), message)
        return False
    raise unsupported("the right-hand side may be vectors or a matrix: give it the matrix's rank")


def _solution(a: Any, b: Any, left: bool, check: bool) -> Any:
    require_matrices(a)
    if is_vectors(a, b):
        if not left:
            raise TorchError("solve with left=False needs a matrix on the right-hand side")
        return on_matrices(op.Solve, a, b.unsqueeze(-1), check=check).squeeze(-1)
    if left:
        return on_matrices(op.Solve, a, b, check=check)
    return on_matrices(op.Solve, a.mT, b.mT, check=check).mT


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Any:
    return _solution(A, B, left, True)


def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    return named(result=_solution(A, B, left, check_errors), info=lu_factor_ex(A).info)


@method("inverse")
def inv(A: Tensor) -> Any:
    return on_matrices(op.Inverse, A)


def inv_ex(A: Tensor, *, check_errors: bool = False) -> Any:
    return named(inverse=on_matrices(op.Inverse, A, check=check_errors), info=lu_factor_ex(A).info)


def solve_triangular(
    A: Any, B: Any, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    require_matrices(A, B)
    if left:
        return on_matrices(op.SolveTriangular, A, B, upper=upper, unitriangular=unitriangular)
    return solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT


def lu_solve(LU: Any, pivots: Tensor, B: Any, *, left: bool = True, adjoint: bool = False) -> Any:
    require_matrices(LU, B)
    if not left:
        return lu_solve(LU, pivots, B.mT, adjoint=not adjoint).mT
    p = permutation(LU, pivots)
    if adjoint:
        y = solve_triangular(LU.mT, B, upper=False)
        return _permuted(p, solve_triangular(LU.mT, y, upper=True, unitriangular=True))
    y = solve_triangular(LU, _permuted(p.mT, B), upper=False, unitriangular=True)
    return solve_triangular(LU, y, upper=True)


def _permuted(p: Any, x: Any) -> Any:
    """``p @ x``, by picking rows."""
    order = p.argmax(-1, keepdim=True) if p.dims[-1] != 0 else p.sum(-1, keepdim=True).long()
    order = order + x.new_zeros(x.shape).long()
    return x.expand_as(order).gather(-2, order)


@method()
def cholesky_solve(input: Tensor, input2: Any, upper: bool = False) -> Any:
    require_matrices(input2)
    lower = input2.mT if upper else input2
    return solve_triangular(lower.mT, solve_triangular(lower, input, upper=False), upper=True)


def _identity_like(x: Any) -> Any:
    require_matrices(x)
    return eye(x.shape[-1], dtype=x.dtype).expand_as(x)


@method()
def cholesky_inverse(input: Any, upper: bool = False) -> Any:
    identity = _identity_like(input)
    refuse_any(input.diagonal(0, -2, -1) == 0, "the matrix is singular")
    return cholesky_solve(identity, input, upper)


@method()
def matrix_power(input: Any, n: int) -> Any:
    if input.ndim < 2 or (input.shape[-1] == input.shape[-2]) is False:
        raise TorchError("matrix_power needs square matrices")
    if n < 0:
        return matrix_power(inv(input), -n)
    if n == 0:
        return eye(input.shape[-1], dtype=input.dtype).expand_as(input).clone()
    if n == 1:
        return input.clone()
    half = matrix_power(input, n // 2)
    return half @ half @ input if n % 2 else half @ half


@method()
def matrix_exp(A: Tensor) -> Any:
    return on_matrices(op.MatrixExp, A)


def tensorinv(A: Any, ind: int = 2) -> Any:
    if ind < 1:
        raise TorchError(f"tensorinv needs a positive ind, not {ind}")
    front, back = A.shape[:ind], A.shape[ind:]
    return inv(A.reshape(math.prod(front), math.prod(back))).reshape((*back, *front))


def tensorsolve(A: Any, B: Any, dims: Sequence[int] | None = None) -> Any:
    moved = [axis_of(dim, A.ndim) for dim in dims or ()]
    a = A.permute([axis for axis in range(A.ndim) if axis not in moved] + moved)
    front, back = a.shape[: B.ndim], a.shape[B.ndim :]
    return solve(a.reshape(math.prod(front), math.prod(back)), B.flatten()).reshape(back)
