"""Built-in functions that export would refuse, or whose sizes it would fix, said another way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from graphwright.frontends.torch.aten.registry import around_export


def _conv_tbc(input: Any, weight: Any, bias: Any, pad: int = 0) -> Any:
    y = torch.conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, padding=pad)
    return y.permute(2, 0, 1).clone(memory_format=torch.contiguous_format)


def _max_pool1d(input: Any, *arguments: Any, return_indices: bool = False, **keywords: Any) -> Any:
    results = functional.max_pool1d_with_indices(input, *arguments, **keywords)
    return results if return_indices else results[0]


def _set_data(tensor: Any, data: Any) -> None:
    raise NotImplementedError("it would leave out this assignment to .data: use a new variable")


STAND_INS: dict[Any, Callable[..., Any]] = {
    # Export loses track of in-place changes to ``.data``, which is the same view.
    torch.Tensor.data.__get__: torch.Tensor.detach,
    torch.Tensor.data.__set__: _set_data,
    torch.conv_tbc: _conv_tbc,
    torch.max_pool1d: _max_pool1d,
    functional.max_pool1d: _max_pool1d,
}
"""What is called in place of a function, under whatever name the model knows it."""


class _Rerouting(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return STAND_INS.get(func, func)(*args, **(kwargs or {}))


around_export(lambda _: _Rerouting())
