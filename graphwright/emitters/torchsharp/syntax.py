"""Pieces of C#, each with its static type, and the names that C# keeps for itself."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass

from graphwright.errors import UnsupportedError

SIGN, ATOM = 11, 12
"""The two tightest levels of precedence."""

_KEYWORDS = """
    abstract as await base bool break byte case catch char checked class const continue decimal
    default delegate do double else enum event explicit extern false finally fixed float for
    foreach goto if implicit in int interface internal is lock long nameof namespace new null
    object operator out override params private protected public readonly ref return sbyte
    sealed short sizeof stackalloc static string struct switch this throw true try typeof uint
    ulong unchecked unsafe ushort using var virtual void volatile while"""
KEYWORDS = _KEYWORDS.split()

_GLOBALS = """
    AppContext ArgumentException Array ComponentName Converted Device Enumerable F GELU Helpers
    InterpolationMode Load Math ModuleList PaddingModes Parameter Path Program RoundingMode
    Scalar ScalarType Sequential System Tensor TensorIndex TorchSharp TransposedLinear nn torch"""
GLOBALS = _GLOBALS.split()
"""What the file refers to by a bare name, besides the layers."""


@dataclass(frozen=True)
class Piece:
    """An expression. ``items`` are those of a list or a tuple that is written out."""

    text: str
    type: str
    level: int = ATOM
    items: tuple[Piece, ...] | None = None

    def operand(self, least: int = ATOM) -> str:
        """The text, in brackets if it binds less tightly than ``least``."""
        return self.text if self.level >= least else f"({self.text})"


def refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"the torchsharp target has no C# spelling for {what}")


def joined(pieces: Iterable[Piece]) -> str:
    return ", ".join(piece.text for piece in pieces)


def collection(items: Iterable[Piece], kind: str) -> Piece:
    items = tuple(items)
    return Piece(f"[{joined(items)}]", f"{kind}[]", items=items)


def tuple_type(types: Iterable[str]) -> str:
    return f"({', '.join(types)})"


def literal(value: object) -> Piece:
    """A number, a bool or None. A string here is only looked up, never printed."""
    if isinstance(value, bool):
        return Piece(str(value).lower(), "bool")
    if isinstance(value, float) and not math.isfinite(value):
        name = "NaN" if math.isnan(value) else f"{'Posi' if value > 0 else 'Nega'}tiveInfinity"
        return Piece(f"double.{name}", "double")
    if isinstance(value, int | float):
        text = repr(value)
        return Piece(text, "long" if isinstance(value, int) else "double", ATOM - (text[0] == "-"))
    return Piece("null", "null") if value is None else Piece(str(value), "string")


def string(text: str) -> str:
    """A string literal in plain ASCII. JSON's escapes are all C#'s too."""
    return json.dumps(text)
