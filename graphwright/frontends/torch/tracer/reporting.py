"""Turning whatever a model's code raises into one message with its file and line."""

from __future__ import annotations

import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from graphwright import errors
from graphwright.errors import GraphwrightError, ModelError, UnsupportedError

HOOKS = "__graphwright__"
"""The builtin through which rewritten code reaches the ``hooks`` module."""

_NOT_THE_USERS = (Path(errors.__file__).parent, Path(traceback.__file__).parent)
_dropped: ContextVar[dict[str, str]] = ContextVar("dropped")


def note_dropped(variable: str, reason: str) -> None:
    """Remember why control flow left a variable with no value, in case it is read."""
    _dropped.get({})[variable] = reason


@contextmanager
def reporting(subject: object) -> Iterator[None]:
    """Raise only ``GraphwrightError``. ``subject`` is named if no line is to blame."""
    token = _dropped.set({})
    try:
        yield
    except SyntaxError as error:
        raise ModelError(f"{error.filename}:{error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        place, text = _place(error), str(error)
        if isinstance(error, GraphwrightError):
            if place and "\n  " not in text:
                error.args = (text + place,)
            raise
        if isinstance(error, NameError) and (reason := _dropped.get().get(error.name or "")):
            raise UnsupportedError(f"{error.name} cannot be traced: {reason}{place}") from error
        raise ModelError(f"{type(error).__name__}: {text}{place or f' (in {subject})'}") from error
    finally:
        _dropped.reset(token)


def _place(error: BaseException) -> str:
    """The innermost line of a loaded file, or else of any code but graphwright's."""
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [(frame.f_code.co_filename, line) for frame, line in frames]
    loaded = [at for at, (frame, _) in zip(lines, frames) if HOOKS in frame.f_builtins]
    foreign = [at for at in lines if not any(map(Path(at[0]).is_relative_to, _NOT_THE_USERS))]
    if not (candidates := loaded or foreign):
        return ""
    file, line = candidates[-1]
    linecache.checkcache(file)
    return f"\n  {file}:{line}: {linecache.getline(file, line).strip()}"
