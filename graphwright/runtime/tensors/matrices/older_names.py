"""The functions of matrices that ``torch`` itself has, some with other arguments."""

from __future__ import annotations

from typing import Any

from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.matrices import factors, spectra, systems
from graphwright.runtime.tensors.matrices.factors import (
    cholesky,
    geqrf,
    logdet,
    lu_unpack,
    ormqr,
    slogdet,
)
from graphwright.runtime.tensors.matrices.support import named, require_matrices
from graphwright.runtime.tensors.matrices.systems import (
    cholesky_inverse,
    cholesky_solve,
    matrix_exp,
    matrix_power,
)

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "geqrf", "inverse", "logdet", "lu",
    "lu_solve", "lu_unpack", "matrix_exp", "matrix_power", "orgqr", "ormqr", "pinverse", "qr",
    "slogdet", "triangular_solve",
]  # fmt: skip

inverse, orgqr = systems.inv, factors.householder_product


@method()
def pinverse(input: Tensor, rcond: float = 1e-15) -> Any:
    return spectra.pinv(input, rcond)


@method()
def qr(input: Tensor, some: bool = True) -> Any:
    return factors.qr(input, "reduced" if some else "complete")


@method()
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> Any:
    return tuple(factors.lu_factor_ex(A, pivot=pivot))[: 2 + get_infos]


@method()
def lu_solve(b: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Any:
    return systems.lu_solve(LU_data, LU_pivots, b)


@method()
def triangular_solve(
    b: Tensor, A: Any, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    require_matrices(A)
    a = A.mT if transpose else A
    solution = systems.solve_triangular(a, b, upper=upper != transpose, unitriangular=unitriangular)
    return named(
        solution=solution, cloned_coefficient=A.expand(*solution.shape[:-2], -1, -1).clone()
    )
