"""``squeeze`` on a symbolic axis, which torch traces as if the axis were never 1."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from graphwright.frontends.torch.aten.registry import Lowering, around_export, current_node, lowers
from graphwright.runtime.tensors.core.squeezed import Squeezed, axiswise, itemwise, rowwise
from graphwright.runtime.tensors.views.axes import squeezed
from graphwright.runtime.torch import Tensor

_ITEMWISE = {"dropout", "detach", "alias", "to", "_to_copy", "contiguous", "hardswish"}
_AXISWISE = {"softmax", "_softmax", "log_softmax", "_log_softmax", "argmax", "argmin"}
_SQUEEZES = {torch.squeeze, torch.Tensor.squeeze, torch.Tensor.squeeze_}
_SHAPE_READS = {
    torch.Tensor.shape.__get__,
    torch.Tensor.ndim.__get__,
    torch.Tensor.dim,
    torch.Tensor.size,
    torch.Tensor.stride,
    torch.Tensor.__len__,
}

torch.library.define("graphwright::read_shape", "(Tensor x) -> Tensor")
torch.library.register_fake("graphwright::read_shape", torch.empty_like)
_read_shape = torch.fx.node.has_side_effect(torch.ops.graphwright.read_shape.default)
"""Records that the model's Python has seen how many axes a tensor has."""


@lowers("graphwright::read_shape")
def _settle(x: Tensor) -> Tensor:
    return Tensor.from_value(x.value)


@lowers("squeeze")
def _squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """A symbolic axis that torch has dropped was 1 in the example, and must stay so."""
    sizes = current_node.get().args[0].meta["val"].shape
    named = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = [axis % x.ndim for axis in named] if x.ndim else []
    ones = [a for a in axes if (n if isinstance(n := sizes[a], int) else n.node.hint) == 1]
    return squeezed(x, axes, ones, drops=False)


def passing_squeezes(target: Any, lowering: Lowering) -> Lowering:
    """``lowering``, which leaves a squeezed operand unsettled if the op allows that."""
    if not isinstance(target, torch._ops.OpOverload):
        return lowering
    name = target._schema.name.removeprefix("aten::")
    if name in _ITEMWISE or torch.Tag.pointwise in target.tags:
        return itemwise(lowering)
    if name == "linear":
        return rowwise(lowering)
    return axiswise(lowering) if name in _AXISWISE else lowering


def as_traced(result: Any) -> Any:
    """A result with the axes that torch's own example has."""
    return result.whole if isinstance(result, Squeezed) else result


class _WatchingShapes(TorchFunctionMode):
    """After a squeeze, records each time that code outside torch reads a tensor's shape."""

    has_squeezed = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            if func in _SQUEEZES and args:
                self.has_squeezed |= any(isinstance(n, torch.SymInt) for n in args[0].shape)
            elif self.has_squeezed and func in _SHAPE_READS and _is_models_call():
                _read_shape(args[0])
        return func(*args, **(kwargs or {}))


def _is_models_call() -> bool:
    frame: Any = sys._getframe(1)
    while frame.f_code.co_name in ("__torch_function__", "handle_torch_function", "__len__"):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "graphwright")


around_export(lambda _: _WatchingShapes())
