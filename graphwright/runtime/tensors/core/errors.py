"""Errors that are graphwright's and also of the class that torch raises."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphwright import errors
from graphwright.errors import GraphwrightError, UnsupportedError

_PACKAGE = Path(errors.__file__).parent


class TorchError(GraphwrightError, RuntimeError):
    """A call that torch would refuse too."""


class TorchIndexError(GraphwrightError, IndexError):
    """An index or an axis is out of range."""


class TorchValueError(GraphwrightError, ValueError):
    """An argument has a value that torch refuses with a ValueError."""


class TorchTypeError(GraphwrightError, TypeError):
    """An argument is of a kind that torch refuses with a TypeError."""


class MissingError(UnsupportedError, AttributeError):
    """torch has this name, perhaps, but this runtime does not."""


def user_line() -> str:
    """The innermost line on the stack that is not graphwright's, as the end of a message."""
    for frame in reversed(traceback.extract_stack()):
        if not frame.filename.startswith("<") and _PACKAGE not in Path(frame.filename).parents:
            return f"\n  {frame.filename}:{frame.lineno}: {frame.line}"
    return ""


def unsupported(what: str) -> UnsupportedError:
    """An error that says ``what`` and names the user's line."""
    return UnsupportedError(what + user_line())


def missing(owner: str, name: str) -> AttributeError:
    """What ``__getattr__`` raises for a name that the runtime lacks."""
    if name.startswith("__"):
        return AttributeError(name)
    return MissingError(f"graphwright's runtime has no {owner}.{name}{user_line()}")


def lacking(owner: str) -> Callable[[str], Any]:
    """The ``__getattr__`` of a public module."""

    def refuse(name: str) -> Any:
        raise missing(owner, name)

    return refuse
