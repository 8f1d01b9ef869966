"""The model's Python frames: where a test stands, and intercepting the function around it."""

from __future__ import annotations

import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LIBRARIES = ("torch", "graphwright", "contextlib", "numpy", "collections")
_TORCH_LAYERS = ("torch.nn.functional", "torch.nn.modules.")


@dataclass(frozen=True)
class Place:
    """An instruction of the model."""

    code: CodeType
    offset: int
    line: int

    def __str__(self) -> str:
        return f"{Path(self.code.co_filename).name}:{self.line}"

    @property
    def quoted(self) -> str:
        """The file, the number and the text of the line, as the end of a message."""
        text = linecache.getline(self.code.co_filename, self.line).strip()
        return f"\n  {self.code.co_filename}:{self.line}: {text}".rstrip(": ")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_library(frame: FrameType) -> bool:
    return _module(frame).partition(".")[0] in _LIBRARIES


def is_layer(frame: FrameType) -> bool:
    name = _module(frame)
    return name.startswith(_TORCH_LAYERS) and name != "torch.nn.modules.module"


def callers(outermost: CodeType) -> Iterator[FrameType]:
    """The frames from the caller's outwards, until one that runs ``outermost``."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not outermost:
        yield frame
        frame = frame.f_back


def place_of(frame: FrameType) -> Place:
    return Place(frame.f_code, frame.f_lasti, frame.f_lineno)


def function_of(frame: FrameType) -> FunctionType | None:
    """The function or method that runs in ``frame``, if it has a name by which to find it."""
    code = frame.f_code
    if code.co_flags & _SUSPENDS or len(code.co_freevars) > 1:
        return None
    first, *rest = code.co_qualname.split(".")
    found = frame.f_globals.get(first)
    if found is None and rest and code.co_argcount:  # A method of a class that a function made.
        owners = type(frame.f_locals.get(code.co_varnames[0])).__mro__
        found = next(
            (x for x in owners if x.__qualname__ == code.co_qualname.rpartition(".")[0]), None
        )
        rest = rest[-1:]
    for name in rest:
        found = getattr(found, "__dict__", {}).get(name)
    while found is not None and getattr(found, "__code__", None) is not code:
        found = getattr(found, "fget", None) or getattr(found, "__wrapped__", None)
    return found if isinstance(found, FunctionType) else None


def _trampolines(cell: None = None) -> tuple[CodeType, CodeType]:
    """Code that calls the constant ``...``, for a function without a closure and with one."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        target: Any = ...
        return target(*args, **kwargs)

    def closing(*args: Any, **kwargs: Any) -> Any:
        nonlocal cell
        target: Any = ...
        return target(*args, **kwargs)

    return plain.__code__, closing.__code__


@contextmanager
def intercepted(function: FunctionType, handle: Callable[..., Any]) -> Iterator[None]:
    """Have ``handle(original, args, kwargs)`` take each call of ``function`` inside the block.

    The function's code is swapped, since its callers may know it by any name or keep it in a table.
    """
    code, attributes = function.__code__, dict(vars(function))
    original = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__

    def target(*args: Any, **kwargs: Any) -> Any:
        return handle(original, args, kwargs)

    trampoline = _trampolines()[len(code.co_freevars)]
    constants = tuple(target if x is ... else x for x in trampoline.co_consts)
    function.__code__ = trampoline.replace(co_consts=constants)
    vars(function)["__wrapped__"] = original
    try:
        yield
    finally:
        function.__code__, function.__dict__ = code, attributes
