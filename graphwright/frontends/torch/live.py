"""``trace`` reads a live module."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from graphwright.errors import InputError
from graphwright.frontends.torch import script
from graphwright.frontends.torch.stateless import trace_stateless
from graphwright.ir import Graph, TensorType, Type, dims
from graphwright.ir.ports import note_fixed_sizes

Dynamic = Mapping[str, Mapping[int, str]]


def trace(
    module: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Dynamic | None = None,
) -> Graph:
    """The graph of ``module(*args, **kwargs)``, for a module of real torch or of our own.

    ``dynamic`` names the axes that may vary, by parameter of ``forward``: ``{"x": {0: "batch"}}``.
    """
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    if script.is_live(module):
        from graphwright.frontends.torch.script.source import trace_live

        return trace_live(module, args, kwargs or {}, dynamic or {})
    real = sys.modules.get("torch")
    if real is not None and isinstance(module, real.nn.Module):
        return note_fixed_sizes(_trace_real(module, args, kwargs or {}, dynamic))
    return note_fixed_sizes(_trace_own(module, args, kwargs or {}, dynamic or {}))


def _trace_real(
    module: Any, args: Any, kwargs: Mapping[str, Any], dynamic: Dynamic | None
) -> Graph:
    from graphwright.frontends.torch import export
    from graphwright.frontends.torch.export.capture import call_with, example_sizes

    tracing = partial(export.trace, module, args, kwargs, dynamic)
    sizes = example_sizes(module, args, kwargs, dynamic or {})
    return trace_stateless(module, tracing, partial(call_with, module, args, kwargs), sizes)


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
    sizes = {
        size: given[name].shape[axis] for name in dynamic for axis, size in dynamic[name].items()
    }
    call = partial(call_module, module, list(types))
    return trace_stateless(module, partial(trace_module, module, types), call, sizes)


def _type(name: str, example: Any, named: Mapping[int, str]) -> Type:
    shape = list(example.shape)
    for axis, size in named.items():
        if not -len(shape) <= axis < len(shape):
            raise InputError(f"dynamic names axis {axis} of {name!r}, which has {len(shape)} axes")
        shape[axis] = dims.symbol(size)
    return TensorType(example.dtype, tuple(shape))
