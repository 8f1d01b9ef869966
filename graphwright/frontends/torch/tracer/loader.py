"""Executing a model's files with graphwright's API in the place of torch.

Each load has an ``__import__`` of its own, so a real torch in the same process is left alone.
"""

from __future__ import annotations

import ast
import builtins
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.torch.tracer import hooks, weights
from graphwright.frontends.torch.tracer.reporting import HOOKS, reporting
from graphwright.frontends.torch.tracer.rewriting import rewrite
from graphwright.runtime import torch
from graphwright.runtime.importing import executed

_serials = itertools.count()


def load_module(path: Path | str) -> ModuleType:
    """Run a Python file. Its classes and functions can then be called eagerly, or traced."""
    file = Path(path).absolute()
    if not file.is_file():
        raise ModelError(f"{path} is not a file")
    with reporting(file):
        return _Importer(file.parent).module_at(file)


class _Importer:
    """Serves torch, safetensors and the files around the model. Python serves the rest."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[Path, ModuleType] = {}
        self._builtins = {**vars(builtins), "__import__": self._import, HOOKS: hooks}

    def module_at(self, path: Path) -> ModuleType:
        """The module of a file, or the package of a folder."""
        if path in self._modules:
            return self._modules[path]
        module = self._modules[path] = ModuleType(f"{path.stem}@{next(_serials)}")
        file = path / "__init__.py" if path.is_dir() else path
        vars(module).update(__file__=str(file), __builtins__=self._builtins)
        if file.is_file():
            tree = rewrite(ast.parse(file.read_bytes(), str(file)))
            try:
                with executed(module, file, tree):
                    pass
            except BaseException:
                del self._modules[path]
                raise
        return module

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        parts = name.split(".") if name else []
        if level:
            folder = Path(globals["__file__"]).parents[level - 1]
            return self._local(folder, parts, fromlist or ())
        if parts[0] in ("torch", "safetensors"):
            top = torch if parts[0] == "torch" else weights.SAFETENSORS
            inner = _descend(top, parts[1:], fromlist or ())
            return inner if fromlist else top
        if (home := self._home_of(parts[0])) is not None:
            inner = self._local(home, parts, fromlist or ())
            return inner if fromlist else self._local(home, parts[:1], ())
        return builtins.__import__(name, globals, locals, fromlist or (), level)

    def _home_of(self, name: str) -> Path | None:
        """The model's folder, or the one above its package, if ``name`` is found there."""
        if name in sys.stdlib_module_names:
            return None
        folder = self._root
        while True:
            if (found := _find(folder, name)) and (found.is_file() or any(found.glob("*.py"))):
                return folder
            if not (folder / "__init__.py").is_file() or folder == folder.parent:
                return None
            folder = folder.parent

    def _local(self, path: Path, parts: list[str], names: Sequence[str]) -> ModuleType:
        module = None if parts else self.module_at(path)
        for part in parts:
            if (found := _find(path, part)) is None:
                raise ModuleNotFoundError(f"{path} has no module {part}")
            parent, module, path = module, self.module_at(found), found
            if parent is not None:
                vars(parent).setdefault(part, module)
        assert module is not None
        for name in names:
            if not hasattr(module, name) and (found := _find(path, name)):
                setattr(module, name, self.module_at(found))
        return module


def _find(folder: Path, name: str) -> Path | None:
    file, package = folder / f"{name}.py", folder / name
    if file.is_file() and not (package / "__init__.py").is_file():
        return file
    return package if package.is_dir() else None


def _descend(module: Any, parts: list[str], names: Sequence[str]) -> Any:
    """A submodule of one of our stand-ins, which must have ``names``."""
    for part in parts:
        module = _attribute(module, part)
    for name in names:
        if name != "*":
            _attribute(module, name)
    return module


def _attribute(module: Any, name: str) -> Any:
    if not hasattr(module, name):
        owner = module.__name__.removeprefix("graphwright.runtime.")
        raise ModuleNotFoundError(f"graphwright's runtime has no {owner}.{name}")
    return getattr(module, name)
