"""Running a TorchScript model on real PyTorch, in a worker process.

``torch.jit.load`` runs the model's code, so the caller must have screened that.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from importlib.util import find_spec
from typing import Any

import numpy as np

from graphwright.runtime.extras import RejectedError, UnavailableError, require
from graphwright.runtime.frameworks.isolation import Isolated
from graphwright.runtime.frameworks.torch import library, to_numpy, to_torch
from graphwright.runtime.runner import RunOptions

NAME = "TorchScript"

Attributes = Mapping[tuple[str, ...], Any]
"""Values by the names that lead to them."""
Call = Callable[[Mapping[str, Any], Attributes], tuple[Any, Attributes]]
"""Takes the arguments and the attributes to set, and gives the result and those attributes."""


@dataclass(frozen=True)
class Model:
    archive: bytes
    method: str
    unknown_methods: Collection[str]
    """What the code calls as methods. If torch has an operator of such a name, it could be that."""
    needs_torchvision: bool


def start(model: Model, options: RunOptions) -> Call:
    """Load a model. Its function takes and gives arrays for tensors, in any containers."""
    if find_spec("torch") is None:
        library()
    if options.benchmark:
        return _load(model, options)
    return Isolated(NAME, _load, model, options, size=len(model.archive))


def _load(model: Model, options: RunOptions) -> Call:
    torch = library()
    for name in model.unknown_methods:
        if torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
            raise UnavailableError(
                f"PyTorch was not given the file: its code calls a method {name}, which may be the "
                "operator of that name, and graphwright does not know that to only compute"
            )
    if model.needs_torchvision:
        require("torchvision", "torch")
    if options.threads:
        torch.set_num_threads(options.threads)
    try:
        with warnings.catch_warnings(action="ignore"):  # torch.jit is deprecated.
            module = torch.jit.load(io.BytesIO(model.archive), map_location="cpu").eval()
    except Exception as error:
        raise RejectedError(f"PyTorch cannot load it: {_last_line(error)}") from None
    method = module if model.method == "forward" else getattr(module, model.method)
    has_hooks = bool(module._forward_pre_hooks or module._forward_hooks)

    def owner(path: tuple[str, ...]) -> Any:
        return reduce(lambda parent, name: parent.getattr(name), path[:-1], module._c)

    def call(arguments: Mapping[str, Any], state: Attributes) -> tuple[Any, Attributes]:
        given = _mapped(arguments, np.ndarray, to_torch)
        for path, value in state.items():
            owner(path).setattr(path[-1], _mapped(value, np.ndarray, to_torch))
        is_optimised = options.optimised or options.benchmark
        try:
            with torch.no_grad(), torch.jit.optimized_execution(is_optimised):
                result = method(*given.values()) if has_hooks else method(**given)
        except (RuntimeError, torch.jit.Error) as error:
            raise RuntimeError(_last_line(error)) from None
        after = {path: owner(path).getattr(path[-1]) for path in state}
        return _mapped(result, torch.Tensor, to_numpy), _mapped(after, torch.Tensor, to_numpy)

    return call


def _mapped(tree: Any, kind: type[Any], convert: Callable[[Any], Any]) -> Any:
    """Named tuples become plain ones, whose class the other process has."""
    if isinstance(tree, dict):
        return {key: _mapped(item, kind, convert) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_mapped(item, kind, convert) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    return convert(tree) if isinstance(tree, kind) else tree


def _last_line(error: Exception) -> str:
    """torch's message, without the traceback through the model's code."""
    lines = str(error).strip().splitlines() or [""]
    return lines[-1] if "Traceback of TorchScript" in str(error) else lines[0]
