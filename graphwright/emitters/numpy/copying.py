"""Copying a definition out of its module, together with whatever it uses."""

from __future__ import annotations

import ast
import inspect
import sys
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

from graphwright.errors import UnsupportedError
from graphwright.ir.registry import OPS


@dataclass(frozen=True)
class _Definition:
    text: str
    uses: tuple[str, ...]
    is_block: bool


@dataclass(frozen=True)
class _Import:
    module: str
    name: str | None = None
    alias: str | None = None


def _definition(statement: ast.stmt, lines: list[str], is_kernel: bool) -> _Definition:
    """A kernel leaves behind its outermost decorator, which only registers it."""
    decorators = getattr(statement, "decorator_list", [])
    del decorators[:is_kernel]
    first = (decorators[0] if decorators else statement).lineno
    parts = list(ast.walk(statement))
    names = [part for part in parts if isinstance(part, ast.Name)]
    local = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    local |= {part.arg for part in parts if isinstance(part, ast.arg)}
    return _Definition(
        "\n".join(lines[first - 1 : statement.end_lineno]),
        tuple(dict.fromkeys(name.id for name in names if name.id not in local)),
        isinstance(statement, ast.FunctionDef | ast.ClassDef),
    )


def _has_import(statement: ast.stmt) -> bool:
    return any(isinstance(part, ast.Import | ast.ImportFrom) for part in ast.walk(statement))


@cache
def _top_level(module: str) -> dict[str, _Definition | _Import]:
    try:
        text = inspect.getsource(import_module(module))
    except (OSError, TypeError, ImportError):
        raise UnsupportedError(f"the source of {module} cannot be read") from None
    found: dict[str, _Definition | _Import] = {}
    lines = text.split("\n")
    own = (op.kernel for op in OPS.values() if getattr(op.kernel, "__module__", "") == module)
    kernels = {getattr(kernel, "__name__", "") for kernel in own}
    for statement in ast.parse(text).body:
        match statement:
            case ast.Import(names):
                found |= {x.asname or x.name: _Import(x.name, None, x.asname) for x in names}
            case ast.ImportFrom(str(source), names, 0):
                found |= {x.asname or x.name: _Import(source, x.name, x.asname) for x in names}
            case (
                ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.Assign([ast.Name(name)])
                | ast.AnnAssign(ast.Name(name))
            ) if not _has_import(statement):
                found[name] = _definition(statement, lines, name in kernels)
    return found


@dataclass
class Copies:
    """Definitions for one file, each after those that it uses, and the imports that they need."""

    items: dict[str, _Definition | _Import] = field(default_factory=dict)

    def add(self, module: str, name: str) -> None:
        """Take ``name`` from ``module``, or raise if it needs more than NumPy and Python."""
        item = _top_level(module).get(name)
        if item is None:
            raise UnsupportedError(f"{module}.{name} cannot be copied")
        if isinstance(item, _Import):
            package = item.module.partition(".")[0]
            if package != "numpy" and package not in sys.stdlib_module_names:
                if package != "graphwright" or item.name != name:
                    raise UnsupportedError(f"{module} needs {item.module}")
                return self.add(item.module, name)
        if name in self.items:
            if self.items[name] != item:
                raise UnsupportedError(f"two kernels mean different things by {name}")
            return None
        self.items[name] = item
        for used in item.uses if isinstance(item, _Definition) else ():
            if used in vars(import_module(module)):
                self.add(module, used)
        self.items[name] = self.items.pop(name)

    def imports(self, *, standard: bool) -> list[str]:
        """The import lines of Python's own library, or else those of NumPy."""
        plain, taken = [], dict[str, list[str]]()
        for item in self.items.values():
            if isinstance(item, _Import) and standard != item.module.startswith("numpy"):
                alias = f" as {item.alias}" if item.alias else ""
                if item.name is None:
                    plain.append(f"import {item.module}{alias}")
                else:
                    taken.setdefault(item.module, []).append(item.name + alias)
        lists = (f"from {key} import {', '.join(sorted(taken[key]))}" for key in sorted(taken))
        return [*sorted(plain), *lists]

    def source(self) -> str:
        text, after_block = "", False
        for item in self.items.values():
            if isinstance(item, _Definition):
                text += ("\n\n\n" if item.is_block or after_block else "\n") + item.text
                after_block = item.is_block
        return text.lstrip()
