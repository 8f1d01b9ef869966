"""The table of custom ops, and running the files that fill it."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from graphwright.errors import GraphwrightError, PluginError
from graphwright.runtime.importing import imported

F = TypeVar("F", bound=Callable[..., Any])
_STANDARD_DOMAIN = "ai.onnx"


@dataclass(frozen=True)
class Definition:
    """A user's function, and the opset of the standard ops that it calls."""

    function: Callable[..., Any]
    opset: int

    @property
    def place(self) -> tuple[str, int]:
        """The file and line where the function starts."""
        code = inspect.unwrap(self.function).__code__
        return code.co_filename, code.co_firstlineno


DEFINITIONS: dict[str, Definition] = {}
"""By operator, as ``Step.operator`` names it."""


def custom_op(name: str, *, opset: int = 21) -> Callable[[F], F]:
    """Define the operator "domain::Name" by a function ``(op, *inputs, **attributes)``.

    The function computes the node's outputs with ``op``, which has ONNX's standard operators as
    of ``opset``. It holds for every model that is read afterwards.
    """
    from onnx import defs  # A model from the graph cache is read without onnx.

    domain, _, op_type = name.rpartition("::") if isinstance(name, str) else ("", "", "")
    if not domain or not op_type:
        raise PluginError('name the operator with its domain, as in @custom_op("domain::Name")')
    if domain == _STANDARD_DOMAIN and defs.has(op_type):
        raise PluginError(f"{op_type} is a standard operator, which a plug-in cannot redefine")
    if opset not in range(7, defs.onnx_opset_version() + 1):
        raise PluginError(f"the opset must be from 7 to {defs.onnx_opset_version()}, not {opset!r}")
    operator = op_type if domain == _STANDARD_DOMAIN else name

    def define(function: F) -> F:
        if not inspect.isfunction(inspect.unwrap(function)):
            raise PluginError(f"{name} must be defined by a function, not by {function!r}")
        DEFINITIONS[operator] = Definition(function, opset)
        return function

    return define


@contextmanager
def plugged_in(files: Sequence[str]) -> Iterator[None]:
    """Run plug-in files, whose definitions hold inside the block."""
    before = dict(DEFINITIONS)
    try:
        homes: dict[str, Path] = {}
        for path in {p.resolve(): p for p in (Path(f).expanduser() for f in files)}.values():
            for operator in _run(path):
                if homes.setdefault(operator, path) != path:
                    raise PluginError(f"{homes[operator]} and {path} both define {operator}")
        yield
    finally:
        DEFINITIONS.clear()
        DEFINITIONS.update(before)


def _run(path: Path) -> list[str]:
    """Run one file, which like a script can import its neighbours, and say what it defined."""
    if not path.is_file():
        raise PluginError(f"there is no plug-in file {path}")
    before = dict(DEFINITIONS)
    with blaming(str(path.absolute())), imported(path):
        pass
    defined = [name for name, found in DEFINITIONS.items() if found is not before.get(name)]
    if not defined:
        raise PluginError(f"{path} defines no operator. Mark each with @graphwright.custom_op")
    return defined


@contextmanager
def blaming(file: str, line: int | None = None) -> Iterator[None]:
    """Report a failure at the last line of ``file`` that it passed through, or else at ``line``."""
    try:
        yield
    except (Exception, SystemExit) as error:
        for frame, number in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == file:
                line = number
        cause = str(error)
        if isinstance(error, SyntaxError) and error.filename == file:
            line, cause = error.lineno, error.msg
        if not isinstance(error, GraphwrightError):
            cause = f"{type(error).__name__}: {cause}".removesuffix(": ")
        shown = Path(file).relative_to(Path.cwd()) if Path.cwd() in Path(file).parents else file
        raise PluginError(f"{shown}{f', line {line}' if line else ''}: {cause}") from error
