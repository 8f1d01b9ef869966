"""Seeing each module's arguments and results while PyTorch or NumPy source runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from graphwright.runtime.engines.torch import to_numpy
from graphwright.runtime.extras import require
from graphwright.runtime.importing import is_numpy_module

Watcher = Callable[[str, str, list[Any], bool], None]
"""Gets a module's path and class: with its arguments and False, then its results and True."""


def leaves(result: Any) -> list[Any]:
    """The tensors and numbers in what a module returned, in order."""
    if is_dataclass(result) and not isinstance(result, Mapping):
        result = vars(result)
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in leaves(item)]
    return [] if result is None else [result]


@contextmanager
def watching_torch(see: Watcher) -> Iterator[None]:
    """Watch every module of real torch. The first one to be called is taken to be the model."""
    torch = require("torch")
    paths: dict[int, str] = {}

    def report(module: Any, items: Any, has_ended: bool) -> None:
        if not paths:
            paths.update((id(inner), path) for path, inner in module.named_modules())
        if id(module) in paths:
            arrays = [to_numpy(x) for x in leaves(items) if isinstance(x, torch.Tensor)]
            see(paths[id(module)], type(module).__name__, arrays, has_ended)

    hooks = torch.nn.modules.module
    with (
        hooks.register_module_forward_pre_hook(lambda m, args: report(m, args, False)),
        hooks.register_module_forward_hook(lambda m, _, result: report(m, result, True)),
    ):
        yield


@contextmanager
def watching_numpy(model: Any, see: Watcher) -> Iterator[None]:
    """Watch the modules of an emitted NumPy model."""

    def watched(path: str, module: Any) -> Callable[..., Any]:
        forward = module.forward

        def report(items: Any, has_ended: bool) -> Any:
            arrays = [x for x in leaves(items) if isinstance(x, np.ndarray)]
            see(path, type(module).__name__, arrays, has_ended)
            return items

        return lambda *args, **kwargs: report(forward(*report(args, False), **kwargs), True)

    modules: dict[int, tuple[str, Any]] = {}
    _collect(model, (), modules)
    for path, module in modules.values():
        module.forward = watched(path, module)
    try:
        yield
    finally:
        for _, module in modules.values():
            del module.forward


def _collect(item: Any, path: tuple[str, ...], found: dict[int, tuple[str, Any]]) -> None:
    children: Any = enumerate(item) if isinstance(item, list) else ()
    if is_numpy_module(item) and id(item) not in found:
        if hasattr(item, "forward"):
            found[id(item)] = ".".join(path), item
        children = vars(item).items()
    for name, child in children:
        _collect(child, (*path, str(name)), found)
