"""``torch.linalg``."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from graphwright.runtime.tensors import linear_algebra
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.linear_algebra import det, matmul
from graphwright.runtime.tensors.matrices.factors import (
    cholesky,
    cholesky_ex,
    householder_product,
    lu,
    lu_factor,
    lu_factor_ex,
    qr,
    slogdet,
)
from graphwright.runtime.tensors.matrices.spectra import (
    cond,
    eigvalsh,
    lstsq,
    matrix_norm,
    matrix_rank,
    norm,
    pinv,
    svdvals,
)
from graphwright.runtime.tensors.matrices.systems import (
    inv,
    inv_ex,
    lu_solve,
    matrix_exp,
    matrix_power,
    solve,
    solve_ex,
    solve_triangular,
    tensorinv,
    tensorsolve,
)
from graphwright.runtime.tensors.reductions.totals import vector_norm
from graphwright.runtime.tensors.shaping import cat

__all__ = [
    "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eigvalsh",
    "householder_product", "inv", "inv_ex", "lstsq", "lu", "lu_factor", "lu_factor_ex", "lu_solve",
    "matmul", "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm",
    "pinv", "qr", "slogdet", "solve", "solve_ex", "solve_triangular", "svdvals", "tensorinv",
    "tensorsolve", "vander", "vecdot", "vector_norm",
]  # fmt: skip


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Any:
    return linear_algebra.cross(input, other, dim)


def diagonal(A: Any, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    return A.diagonal(offset, dim1, dim2)


def vecdot(x: Any, y: Tensor, *, dim: int = -1) -> Any:
    return (x.conj() * y).sum(dim)


def multi_dot(tensors: Sequence[Tensor]) -> Any:
    return functools.reduce(matmul, tensors)


def vander(x: Any, *, N: Any = None) -> Any:
    x = x.unsqueeze(0) if x.ndim == 0 else x
    count = x.shape[-1] if N is None else N
    if isinstance(count, int) and count < 2:
        raise TorchError("vander needs an N above 1")
    powers = x.unsqueeze(-1).expand(*x.shape, count - 1).cumprod(-1)
    return cat([powers.new_ones((*x.shape, 1)), powers], -1)
