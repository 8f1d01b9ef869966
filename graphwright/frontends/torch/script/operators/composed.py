"""Operators that torch itself writes with others. ``torch.export`` expands them, and so do we."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from graphwright.frontends.torch.aten.registry import Lowering
from graphwright.runtime import torch as api
from graphwright.runtime.torch.nn import functional as F

_REDUCTIONS = ("none", "mean", "sum")


def _at_least(rank: int, x: Any) -> Any:
    if isinstance(x, list):
        return [_at_least(rank, each) for each in x]
    while x.ndim < rank:
        x = x.unsqueeze(-1 if x.ndim == 2 else 0)
    return x


def _split_along(axis: int) -> Lowering:
    return lambda x, parts: list(api.tensor_split(x, parts, 0 if x.ndim == 1 else axis))


def _kron(a: Any, b: Any) -> Any:
    rank = max(a.ndim, b.ndim)
    left, right = ([*[1] * (rank - x.ndim), *x.shape] for x in (a, b))
    a = a.reshape([size for each in left for size in (each, 1)])
    b = b.reshape([size for each in right for size in (1, each)])
    return (a * b).reshape([m * n for m, n in zip(left, right)])


def _block_diag(tensors: list[Any]) -> Any:
    blocks = _at_least(2, tensors)
    widths = [x.shape[1] for x in blocks]
    rows = [F.pad(x, [sum(widths[:i]), sum(widths[i + 1 :])]) for i, x in enumerate(blocks)]
    return api.cat(rows)


def _cartesian_prod(tensors: Sequence[Any]) -> Any:
    if len(tensors) == 1:
        return tensors[0]
    return api.stack([x.flatten() for x in api.meshgrid(*tensors, indexing="ij")], 1)


def _max_unpool(x: Any, indices: Any, size: Sequence[Any], *_: Any) -> Any:
    """The indices count along all the pooled axes at once."""
    leading, first = x.shape[: -len(size)], -len(size)
    zeros = x.new_zeros([*leading, *size])
    flat = zeros.flatten(first).scatter(-1, indices.flatten(first), x.flatten(first))
    return flat.reshape(zeros.shape)


def _distance_loss(function: Callable[..., Any]) -> Lowering:
    return lambda x, target, reduction=1: function(x, target, reduction=_REDUCTIONS[reduction])


def _class_loss(
    function: Callable[..., Any],
    x: Any,
    target: Any,
    weight: Any = None,
    reduction: int = 1,
    ignore_index: int = -100,
    *smoothing: float,
) -> Any:
    options = dict(zip(["label_smoothing"], smoothing), ignore_index=ignore_index)
    return function(x, target, weight, reduction=_REDUCTIONS[reduction], **options)


OPERATORS: dict[str, Lowering] = {
    **{f"atleast_{rank}d": partial(_at_least, rank) for rank in (1, 2, 3)},
    **{f"{letter}split": _split_along(axis) for axis, letter in enumerate("vhd")},
    "block_diag": _block_diag,
    "cartesian_prod": _cartesian_prod,
    "cross_entropy_loss": partial(_class_loss, F.cross_entropy),
    "diagflat": lambda x, offset=0: api.diag(x.flatten(), offset),
    "dist": lambda a, b, p=2: api.norm(a - b, p),
    "kron": _kron,
    "l1_loss": _distance_loss(F.l1_loss),
    "max_unpool2d": _max_unpool,
    "max_unpool3d": _max_unpool,
    "mse_loss": _distance_loss(F.mse_loss),
    "msort": lambda x: api.sort(x, 0)[0],
    "nll_loss_nd": partial(_class_loss, F.nll_loss),
}
