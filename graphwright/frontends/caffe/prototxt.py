"""Protobuf's text format, read without a schema.

Caffe's forks each add fields of their own. ``text_format`` can only fail on those or drop them
unseen, and here an unknown field has to be refused just where its layer is used.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args, get_origin

import numpy as np
from google.protobuf import text_encoding, text_format

from graphwright.errors import ModelError
from graphwright.files import check_file, guess_kind

MAX_BYTES = 8 << 20
MAX_NESTING = 16

Message: TypeAlias = dict[str, list[Any]]
"""The values of each field: messages, and scalars as they are written, with their quotes."""

_TOKEN = re.compile(
    r"""\s+|\#.*|("(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[-+.\w]+|.)""", re.ASCII
)
_NAME = re.compile(r"[A-Za-z_]\w*")
_SCALAR = re.compile(r"""["'].|[-+.\w]""", re.ASCII)
_CLOSING = {"{": "}", "<": ">"}


def read(path: Path) -> Message:
    check_file(path)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ModelError(f"{path} has {size:,} bytes, and the limit of a prototxt is {MAX_BYTES:,}")
    try:
        # Caffe takes any bytes in a comment, where editors leave text in other encodings.
        return _Parser(path.read_text("utf-8-sig", "replace")).message("", 0)
    except ModelError as error:
        raise ModelError(f"{path} is not a valid prototxt: {error}{guess_kind(path)}") from None


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = (match for match in _TOKEN.finditer(text) if match[1])
        self._token, self._place = "", 0
        self._take()

    def _take(self) -> str:
        taken, match = self._token, next(self._matches, None)
        self._token, self._place = (match[1], match.start()) if match else ("", len(self._text))
        return taken

    def _skip(self, *tokens: str) -> bool:
        return self._token in tokens and bool(self._take())

    def _error(self, expected: str) -> ModelError:
        line = self._text.count("\n", 0, self._place) + 1
        found = repr(self._token[:40]) if self._token else "the end of the file"
        hint = ". Save it as UTF-8" if self._token == "\ufffd" else ""
        return ModelError(f"line {line} has {found} in place of {expected}{hint}")

    def message(self, closing: str, depth: int) -> Message:
        if depth > MAX_NESTING:
            raise ModelError(f"its messages are nested more than {MAX_NESTING} deep")
        fields: Message = {}
        while self._token != closing:
            if not _NAME.fullmatch(self._token):
                raise self._error("a field's name" + f" or {closing!r}" * bool(closing))
            values = fields.setdefault(self._take(), [])
            if not self._skip(":") and self._token not in ("[", *_CLOSING):
                raise self._error("':' or '{'")
            if self._skip("["):
                while not self._skip("]"):
                    values.append(self._value(depth))
                    if not self._skip(",") and self._token != "]":
                        raise self._error("',' or ']'")
            else:
                values.append(self._value(depth))
            self._skip(",", ";")
        self._take()
        return fields

    def _value(self, depth: int) -> Message | str:
        if self._token in _CLOSING:
            return self.message(_CLOSING[self._take()], depth + 1)
        if not _SCALAR.match(self._token):
            raise self._error("a value")
        return self._take()


def get(message: Message, name: str, kind: Any, default: Any = None) -> Any:
    """A field as ``kind``: int, float, bool, str, dict, a Literal (an enum), or a tuple of one."""
    values = message.get(name, [])
    if get_origin(kind) is tuple:
        return tuple(_typed(value, get_args(kind)[0], name) for value in values)
    if len(values) > 1:
        raise ModelError(f"{name} is given {len(values)} times")
    return _typed(values[0], kind, name) if values else default


def _typed(value: Any, kind: Any, name: str) -> Any:
    if (get_origin(kind) or kind) is dict:
        if isinstance(value, dict):
            return value
        raise ModelError(f"{name} must be a message in braces, not {value[:40]}")
    if isinstance(value, dict):
        raise ModelError(f"{name} must be a single value, not a message")
    if get_origin(kind) is Literal:
        # The choices are listed in the order of their numbers, with "" for a gap.
        choices = {choice: str(number) for number, choice in enumerate(get_args(kind)) if choice}
        for choice, number in choices.items():
            if value in (choice, number):
                return choice
        raise ModelError(f"{name} must be one of {', '.join(choices)}, not {value[:40]}")
    with suppress(ValueError):
        return _READERS[kind][0](value)
    raise ModelError(f"{name} must be {_READERS[kind][1]}, not {value[:40]}")


def _float(text: str) -> float:
    """The shortest number that is the same float32, so that 0.10000000149 is 0.1."""
    with np.errstate(over="ignore"):
        return float(str(np.float32(text_format.ParseFloat(text))))


def _string(text: str) -> str:
    if text[0] not in "\"'":
        raise ValueError(text)
    return text_encoding.CUnescape(text[1:-1]).decode()


_READERS: dict[type, tuple[Any, str]] = {
    int: (lambda text: text_format.ParseInteger(text, is_signed=True), "a 32-bit integer"),
    float: (_float, "a number"),
    bool: (text_format.ParseBool, "true or false"),
    str: (_string, "text in quotes"),
}


def quoted(text: str) -> str:
    return f'"{text_encoding.CEscape(text.encode(), as_utf8=False)}"'


def lines(message: Message) -> Iterator[str]:
    """The message as text again."""
    for name, values in message.items():
        for value in values:
            if isinstance(value, dict):
                yield from (f"{name} {{", *lines(value), "}")
            else:
                yield f"{name}: {value}"
