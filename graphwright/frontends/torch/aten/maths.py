"""Arithmetic and reductions, where ATen's form differs from the Python API's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.frontends.torch.aten.registry import Lowering, lowers
from graphwright.runtime import torch as api
from graphwright.runtime.torch import Tensor

Axes = Sequence[int] | None

lowers("add")(lambda x, other, alpha=1: api.add(x, other, alpha=alpha))
lowers("sub", "subtract")(lambda x, other, alpha=1: api.sub(x, other, alpha=alpha))
lowers("rsub")(lambda x, other, alpha=1: api.sub(other, x, alpha=alpha))
lowers("einsum")(lambda equation, tensors, path=None: api.einsum(equation, *tensors))
lowers("tensordot")(lambda a, b, left, right: api.tensordot(a, b, dims=(left, right)))


def _axes(x: Tensor, dim: Axes) -> tuple[int, ...]:
    """To ATen, an empty list means every axis."""
    return tuple(dim or range(max(x.ndim, 1)))


def _reduction(name: str) -> Lowering:
    def lowering(x: Tensor, dim: Axes = None, keepdim: bool = False, **keywords: Any) -> Any:
        return getattr(api, name)(x, _axes(x, dim), keepdim=keepdim, **keywords)

    return lowering


for _name in ("sum", "mean", "amax", "amin", "nansum"):
    lowers(_name)(_reduction(_name))


def _register_spread(name: str) -> None:
    corrected = _reduction(name)

    @lowers(f"{name}.correction")
    def with_correction(x: Tensor, dim: Axes = None, correction: Any = None, **rest: Any) -> Any:
        return corrected(x, dim, correction=1 if correction is None else correction, **rest)

    @lowers(f"{name}.dim")
    def along(x: Tensor, dim: Axes, unbiased: bool = True, keepdim: bool = False) -> Any:
        return corrected(x, dim, keepdim, correction=int(unbiased))

    lowers(f"{name}.default")(lambda x, unbiased=True: along(x, None, unbiased))


for _name in ("var", "std", "var_mean", "std_mean"):
    _register_spread(_name)


@lowers("linalg_vector_norm", "norm")
def _vector_norm(
    x: Tensor, order: Any = 2, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    x = x if dtype is None else x.to(dtype)
    return api.norm(x, 2 if order is None else order, _axes(x, dim), keepdim)


@lowers("softmax", "_softmax", "special_softmax")
def _softmax(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return _widened(x, dtype).softmax(dim)


@lowers("log_softmax", "_log_softmax", "special_log_softmax")
def _log_softmax(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    return _widened(x, dtype).log_softmax(dim)


@lowers("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    is_masked = api.eq(x, float("-inf")).all(dim, keepdim=True)
    return _softmax(x, dim, dtype).masked_fill(is_masked, 0)


def _widened(x: Tensor, dtype: Any) -> Tensor:
    """The core ops have a flag ``half_to_float`` in the place of the dtype."""
    return x.to(api.float32 if dtype is True else dtype) if dtype else x
