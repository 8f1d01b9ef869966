"""``trace`` reads a live module."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from graphwright.errors import InputError
from graphwright.frontends.torch import script
from graphwright.frontends.torch.limits import limits_of
from graphwright.frontends.torch.stateful import Example, trace_stateful
from graphwright.frontends.torch.stateless import device_of
from graphwright.ir import Graph, TensorType, Type, dims
from graphwright.ir.ports import note_fixed_sizes
from graphwright.runtime.frameworks.torch import to_torch

Dynamic = Mapping[str, Any]


def trace(
    module: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Dynamic | None = None,
) -> Graph:
    """The graph of ``module(*args, **kwargs)``, for a module of real torch or of our own.

    ``dynamic`` names the axes that may vary, by parameter of ``forward``: ``{"x": {0: "batch"}}``.
    For a list or a dict of tensors it is nested alike. A warning names any sizes that are lost.
    """
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    if script.is_live(module):
        from graphwright.frontends.torch.script.source import trace_live

        return trace_live(module, args, kwargs or {}, dynamic or {})
    real = sys.modules.get("torch")
    if real is not None and isinstance(module, real.nn.Module):
        graph = _trace_real(module, args, kwargs or {}, dynamic)
        for limit in limits_of(graph):
            warnings.warn(limit, stacklevel=2)
        return note_fixed_sizes(graph)
    return note_fixed_sizes(_trace_own(module, args, kwargs or {}, dynamic or {}))


def _trace_real(
    module: Any, args: Any, kwargs: Mapping[str, Any], dynamic: Dynamic | None
) -> Graph:
    from graphwright.frontends.torch import export
    from graphwright.frontends.torch.export.capture import call_with, named_examples

    def tracing(state: Mapping[str, Example]) -> Graph:
        tensors = {name: to_torch(x.array, device_of(module)) for name, x in state.items()}
        axes = {name: x.named_axes for name, x in state.items() if x.named_axes}
        return export.trace(module, args, {**kwargs, **tensors}, {**(dynamic or {}), **axes})

    examples = [Example(*pair) for pair in named_examples(module, args, kwargs, dynamic or {})]
    return trace_stateful(module, tracing, partial(call_with, module, args, kwargs), examples)[0]


def _trace_own(module: Any, args: Any, kwargs: Mapping[str, Any], dynamic: Dynamic) -> Graph:
    from graphwright.frontends.torch.tracer import call_module, trace_module
    from graphwright.runtime import torch

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"trace takes an nn.Module, not a {type(module).__name__}")
    signature = inspect.signature(module.forward)
    try:
        bound = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise InputError(f"the arguments do not suit forward: {error}") from None
    given: dict[str, Any] = {}
    for name, item in bound.items():
        match signature.parameters[name].kind:
            case inspect.Parameter.VAR_POSITIONAL:
                given |= {f"{name}_{index}": x for index, x in enumerate(item)}
            case inspect.Parameter.VAR_KEYWORD:
                given |= item
            case _ if item is not signature.parameters[name].default:
                given[name] = item
    for name, item in given.items():
        if not isinstance(item, torch.Tensor):
            raise InputError(
                f"our own tracer takes only tensors as arguments, and {name!r} is a "
                f"{type(item).__name__}. Wrap the module in one that supplies it"
            )
    for name in dynamic.keys() - given.keys():
        raise InputError(f"dynamic names {name!r}, but the inputs are {', '.join(given)}")
    types = {name: _type(name, x.numpy(), dynamic.get(name, {})) for name, x in given.items()}
    examples = [
        Example(x.numpy(), {axis % x.ndim: size for axis, size in dynamic.get(name, {}).items()})
        for name, x in given.items()
    ]

    def tracing(state: Mapping[str, Example]) -> Graph:
        return trace_module(module, types | {name: x.type for name, x in state.items()})

    return trace_stateful(module, tracing, partial(call_module, module, list(types)), examples)[0]


def _type(name: str, example: Any, named: Mapping[int, str]) -> Type:
    shape = list(example.shape)
    for axis, size in named.items():
        if not -len(shape) <= axis < len(shape):
            raise InputError(f"dynamic names axis {axis} of {name!r}, which has {len(shape)} axes")
        shape[axis] = dims.symbol(size)
    return TensorType(example.dtype, tuple(shape))
