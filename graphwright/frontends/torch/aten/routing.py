"""Distinct items, bags of embeddings, and the grouped products of a mixture of experts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.frontends.torch.aten.registry import lowers
from graphwright.runtime import torch as api
from graphwright.runtime.torch import Tensor
from graphwright.runtime.torch.nn import functional as F

_MODES = ("sum", "mean", "max")


def _asked(found: Sequence[Any], *wanted: bool) -> list[Any]:
    """ATen has a place for each result, and leaves those empty that are not asked for."""
    nothing = api.zeros(0, dtype=api.int64)
    return [y if is_wanted else nothing for y, is_wanted in zip(found, (True, *wanted))]


@lowers("_unique2")
def _unique(
    x: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> list[Any]:
    return _asked(api.unique(x, True, True, True), return_inverse, return_counts)


@lowers("unique_consecutive")
def _runs(x: Tensor, inverse: bool = False, counts: bool = False, dim: Any = None) -> list[Any]:
    found = api.unique_consecutive(x, True, True, dim)
    return _asked(found, inverse, counts) if dim is None else list(found)


lowers("_unique")(lambda *arguments: _unique(*arguments)[:2])
lowers("unique_dim")(lambda x, dim, *_: api.unique(x, True, True, True, dim))
lowers("unique_dim_consecutive")(lambda x, dim, *_: api.unique_consecutive(x, True, True, dim))


@lowers("embedding_bag")
def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Any, ...]:
    """The other results serve only the backward pass."""
    options = _MODES[mode], sparse, per_sample_weights, include_last_offset, padding_idx
    return F.embedding_bag(indices, weight, offsets, None, 2, False, *options), None, None, None


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def _decomposed_bag(*arguments: Any) -> tuple[Any, ...]:
    """Here a ``padding_idx`` of -1 means none."""
    return _embedding_bag(*arguments[:8], *(index for index in arguments[8:] if index >= 0))


@lowers("embedding_renorm")
def _renormalised(weight: Any, indices: Any, max_norm: float, norm_type: float) -> Tensor:
    """The table, in which the rows that are looked up are no longer than ``max_norm``."""
    places = indices.flatten().long()
    rows = weight[places]
    norms = rows.norm(norm_type, 1, keepdim=True)
    shortened = api.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return weight.index_copy(0, places, shortened)


@lowers("_grouped_mm", "graphwright::grouped_mm", "transformers::grouped_mm_fallback")
def _grouped_mm(
    x: Tensor, weight: Tensor, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Any:
    return F.grouped_mm(x, weight, offs=offs, bias=bias, out_dtype=out_dtype)
