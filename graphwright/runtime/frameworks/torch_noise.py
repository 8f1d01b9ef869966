"""Giving PyTorch's random functions the numbers of ``ir.passes.fix_noise``."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from graphwright.ir.passes.fix_noise import NORMAL, PERIOD, UNIFORM
from graphwright.ir.types import Array


class FixedNoise(TorchFunctionMode):
    """Inside it, each random function computes its result from the tables, as the IR's does."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "").partition(".")[0]
        redraw = _REDRAWS.get(name.removesuffix("_like"))
        if redraw is None:
            return func(*args, **kwargs)
        before = [x.clone() if torch.is_tensor(x) else x for x in args]
        drawn = func(*args, **kwargs)
        fixed = redraw(drawn, *before[name in _LEADING :], **kwargs)
        return drawn if fixed is None else drawn.copy_(fixed)


_LEADING = {"normal_", "uniform_", "randint_like"}
"""Their first argument gives only the shape."""


def _noise(table: Array, shape: Sequence[int], like: Any) -> Any:
    items = torch.from_numpy(table)[torch.arange(math.prod(shape)) % PERIOD]
    return items.reshape(tuple(shape)).to(like.device)


def _uniform(drawn: Any, low: Any = 0.0, to: Any = 1.0, **options: Any) -> Any:
    low = options.get("from", low)
    return _noise(UNIFORM, drawn.shape, drawn) * (to - low) + low


def _normal(drawn: Any, mean: Any = 0.0, std: Any = 1.0, *_: Any, **__: Any) -> Any:
    return _noise(NORMAL, drawn.shape, drawn) * std + mean


def _randint(drawn: Any, *args: Any, **options: Any) -> Any:
    bounds = [x for x in args if not isinstance(x, Sequence)]
    bounds += [options[key] for key in ("low", "high") if key in options]
    low, high = [0, *bounds][-2:]
    return (_uniform(drawn).double() * (high - low)).long() + low


def _bernoulli(drawn: Any, input: Any, p: Any = None, **_: Any) -> Any:
    return _uniform(drawn) < (input if p is None else p)


def _dropout(
    drawn: Any, input: Any, p: float = 0.5, training: bool = True, *_: Any, **options: Any
) -> Any:
    if not options.get("train", training) or p == 0:
        return None
    return torch.where(_uniform(drawn) >= p, input / (1 - p), 0)


def _multinomial(
    drawn: Any, input: Any, num_samples: int, replacement: bool = False, **_: Any
) -> Any:
    weights = input.double()
    if not replacement:
        return (weights / -_uniform(input).double().log()).topk(num_samples).indices
    totals = weights.cumsum(-1).unsqueeze(-2)
    return (totals <= _uniform(drawn).unsqueeze(-1) * totals.amax(-1, keepdim=True)).sum(-1)


_REDRAWS: dict[str, Callable[..., Any]] = {
    "rand": lambda drawn, *_, **__: _uniform(drawn),
    "randn": lambda drawn, *_, **__: _normal(drawn),
    "randperm": lambda drawn, *_, **__: _uniform(drawn).argsort(stable=True),
    "randint": _randint,
    "uniform_": _uniform,
    "normal": _normal,
    "normal_": _normal,
    "bernoulli": _bernoulli,
    "bernoulli_": lambda drawn, input, p=0.5, **_: _bernoulli(drawn, input, p),
    "dropout": _dropout,
    "dropout_": _dropout,
    "multinomial": _multinomial,
}
