"""Answering what torch's C++ asks about a traced tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from graphwright.frontends.torch.aten.squeezing import as_traced
from graphwright.frontends.torch.dispatch.examples import frozen, thawed
from graphwright.frontends.torch.dispatch.explorer import explorer
from graphwright.frontends.torch.dispatch.formulas import Formula
from graphwright.frontends.torch.dispatch.numbers import for_torch, is_symbolic
from graphwright.frontends.torch.dispatch.tensors import (
    Rows,
    Traced,
    pattern_of,
    untraced,
)

_aten = torch.ops.aten


def _strides(x: Traced) -> list[Any]:
    """Symbolic strides, which a tensor has if its items lie side by side in some order."""
    (shape, strides, _), sizes = pattern_of(x), x.shape
    if not any(map(is_symbolic, sizes)):
        return list(strides)
    order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], axis))
    inner = {axis: order[index + 1 :] for index, axis in enumerate(order)}
    if any(strides[a] != math.prod(shape[b] for b in inner[a]) for a in order if shape[a] > 1):
        raise explorer().refusal("the strides of a tensor with gaps and symbolic sizes are unknown")
    return [math.prod(sizes[other] for other in inner[axis]) for axis in range(len(shape))]


def _ask_example(name: str) -> Callable[..., Any]:
    def answer(x: Traced, *args: Any, **kwargs: Any) -> Any:
        with untraced():
            return getattr(_aten, name)(thawed(frozen(x)), *args, **kwargs)

    return answer


def _sizes(x: Traced, dim: int | None = None) -> Any:
    sizes = [for_torch(Formula.of(size)) for size in as_traced(x.inner).dims]
    return sizes if dim is None else sizes[dim]


QUERIES: dict[str, Callable[..., Any]] = {
    "dim": lambda x: x.dim() if isinstance(x, Rows) else as_traced(x.inner).ndim,
    "sym_size": _sizes,
    "size": lambda x: list(map(int, _sizes(x))),
    "sym_numel": Traced.numel,
    "numel": lambda x: int(x.numel()),
    "sym_stride": _strides,
    "stride": lambda x: list(map(int, _strides(x))),
    "is_contiguous": _ask_example("is_contiguous"),
    "sym_is_contiguous": _ask_example("is_contiguous"),
    "is_strides_like_format": _ask_example("is_strides_like_format"),
    "is_non_overlapping_and_dense": _ask_example("is_non_overlapping_and_dense"),
    "item": Traced.item,
    "_local_scalar_dense": Traced.item,
    "is_nonzero": bool,
}
"""The ops by which torch's own C++ learns about a tensor."""
