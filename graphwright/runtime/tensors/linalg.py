"""``torch.linalg``: norms, products and the determinant."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from graphwright.runtime.tensors import linear_algebra
from graphwright.runtime.tensors.core.errors import unsupported
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.linear_algebra import det, matmul
from graphwright.runtime.tensors.reductions.totals import vector_norm

__all__ = ["cross", "det", "matmul", "matrix_norm", "multi_dot", "norm", "vecdot", "vector_norm"]


def matrix_norm(
    input: Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, **options: Any
) -> Any:
    if ord == "fro":
        return vector_norm(input, 2, dim, keepdim, **options)
    if ord == "nuc" or abs(ord) not in (1, math.inf):
        raise unsupported(f"graphwright's runtime has no matrix norm of order {ord}")
    sums = vector_norm(input, 1, dim[abs(ord) != 1], True, **options)
    return sums.amax(dim, keepdim) if ord > 0 else sums.amin(dim, keepdim)


def norm(
    input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, **options: Any
) -> Any:
    axes = range(input.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    if ord is not None and len(axes) != 1:
        return matrix_norm(input, ord, tuple(axes), keepdim, **options)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, **options)


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Any:
    return linear_algebra.cross(input, other, dim)


def vecdot(x: Any, y: Tensor, *, dim: int = -1) -> Any:
    return (x * y).sum(dim)


def multi_dot(tensors: Sequence[Tensor]) -> Any:
    return functools.reduce(matmul, tensors)
