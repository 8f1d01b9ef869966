"""Running an emitted NumPy folder."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.ir.ports import Ports
from graphwright.runtime.containers import leaves, take_flat_ports
from graphwright.runtime.importing import imported
from graphwright.runtime.runner import Runner, Watcher


class NumpyRunner(Runner):
    name = "NumPy"

    def __init__(self, file: Path, ports: Ports) -> None:
        with imported(file) as code:
            self._model = take_flat_ports(code.load(), code)
        self._is_single = len(ports.outputs) == 1

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        result = self._model(*map(deepcopy, inputs))  # Edited code may write to its arguments.
        return [result] if self._is_single else list(result)

    @contextmanager
    def watch(self, see: Watcher) -> Iterator[None]:
        def watched(path: str, module: Any) -> Callable[..., Any]:
            forward = module.forward

            def report(items: Any, has_ended: bool) -> Any:
                arrays = [x for x in leaves(items) if isinstance(x, np.ndarray)]
                see(path, type(module).__name__, arrays, has_ended)
                return items

            return lambda *args, **kwargs: report(forward(*report(args, False), **kwargs), True)

        modules = {id(self._model): ("", self._model)}
        for path, _, _, item in members(self._model):
            if _is_module(item) and hasattr(item, "forward"):
                modules.setdefault(id(item), (".".join(path), item))
        forwards = [module.forward for _, module in modules.values()]
        for name, module in modules.values():
            module.forward = watched(name, module)
        try:
            yield
        finally:
            for (_, module), forward in zip(modules.values(), forwards):
                module.forward = forward


def members(
    owner: Any, path: tuple[str, ...] = (), around: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any, Any, Any]]:
    """The path, the table, the key and the value of each attribute or item below ``owner``."""
    table, around = owner if isinstance(owner, list | dict) else vars(owner), (*around, id(owner))
    for key, item in list(enumerate(table) if isinstance(table, list) else table.items()):
        yield (*path, str(key)), table, key, item
        if (isinstance(item, list | dict) or _is_module(item)) and id(item) not in around:
            yield from members(item, (*path, str(key)), around)


def _is_module(item: object) -> bool:
    """Each file has a ``Module`` class of its own."""
    return any(base.__name__ == "Module" for base in type(item).__mro__)
