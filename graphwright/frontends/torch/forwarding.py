"""Giving a module another ``forward`` for a while. Its paths, and so its names, stay the same."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.frontends.torch.stateless import device_of, is_real
from graphwright.runtime.frameworks.torch import to_torch

_OPEN = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@contextmanager
def replaced_forward(
    module: Any, forward: Callable[..., Any], parameters: Sequence[Parameter]
) -> Iterator[None]:
    own = vars(module)
    before = {"forward": own["forward"]} if "forward" in own else {}
    vars(forward)["__signature__"] = inspect.Signature(sorted(parameters, key=lambda p: p.kind))
    own["forward"] = forward
    try:
        yield
    finally:
        own.pop("forward", None)
        own.update(before)


def fixable(module: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of ``values`` that are for parameters of ``forward``."""
    parameters = inspect.signature(module.forward).parameters
    named = [name for name, parameter in parameters.items() if parameter.kind not in _OPEN]
    return {name: value for name, value in values.items() if name in named}


@contextmanager
def fixed_arguments(module: Any, values: Mapping[str, Any]) -> Iterator[None]:
    """Inside the block, ``forward`` lacks these parameters and always gets ``values`` for them.

    Each is passed as it is, unless it is an array or its parameter is annotated as a tensor.
    """
    if not values:
        yield
        return
    original = module.forward
    whole = inspect.signature(original)
    rest = whole.replace(parameters=[p for p in whole.parameters.values() if p.name not in values])
    constants = {name: _constant(module, whole.parameters[name], x) for name, x in values.items()}

    def forward(*args: Any, **kwargs: Any) -> Any:
        given = {**rest.bind(*args, **kwargs).arguments, **constants}
        call = whole.bind_partial()
        call.arguments.update(given)
        return original(*call.args, **call.kwargs)

    with replaced_forward(module, forward, list(rest.parameters.values())):
        yield


def _constant(module: Any, parameter: Parameter, value: Any) -> Any:
    from graphwright.runtime.torch import Tensor

    if not hasattr(value, "shape") and "Tensor" not in str(parameter.annotation):
        return value
    array = np.array(value)
    if array.dtype.kind in "OSU":
        raise InputError(f"--fix: {parameter.name!r} is a tensor, which cannot hold {value!r:.80}")
    if array.dtype == np.float64 and not hasattr(value, "dtype"):
        array = array.astype(np.float32)
    return to_torch(array, device_of(module)) if is_real(module) else Tensor.from_array(array)
