"""Running a model's Python file without leaving a trace in the interpreter."""

from __future__ import annotations

import ast
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any


@contextmanager
def imported(path: Path, syntax: ast.Module | None = None) -> Iterator[Any]:
    """Run a Python file, or its ``syntax``, as a module, which can import its neighbours.

    Neither it nor they stay in ``sys.modules``: the next file may have neighbours of the same name.
    """
    module = ModuleType("graphwright_model_source")
    folder, before = path.absolute().parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        with _spelled_in_utf8(folder) as home:
            module.__file__ = str(home / path.name)
            with executed(module, path.absolute(), syntax):
                yield module
    finally:
        sys.path.remove(str(folder))
        new = [name for name in sys.modules if name.partition(".")[0] not in before]
        for name in [name for name in new if _lies_in(name, folder)]:
            del sys.modules[name]


@contextmanager
def executed(module: ModuleType, path: Path, syntax: ast.Module | None = None) -> Iterator[None]:
    """Run a file in ``module``, which is in ``sys.modules`` meanwhile, as dataclasses need."""
    code = compile(syntax or path.read_bytes(), str(path), "exec", dont_inherit=True)
    sys.modules[module.__name__] = module
    try:
        exec(code, vars(module))
        yield
    finally:
        sys.modules.pop(module.__name__, None)


@contextmanager
def _spelled_in_utf8(folder: Path) -> Iterator[Path]:
    """``folder``, or a link to it if its path is not UTF-8, which safetensors demands."""
    if str(folder).isprintable():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, "link")).symlink_to(folder)
        yield link


def _lies_in(name: str, folder: Path) -> bool:
    """Whether the module ``name`` was found through ``folder``."""
    top = name.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__dict__", {}).get("__spec__")
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return str(folder / f"{top}.py") in places or str(folder / top) in places
