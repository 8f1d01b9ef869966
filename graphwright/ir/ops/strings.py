"""Ops on strings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import dims
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import broadcast_shape, check_choice
from graphwright.ir.registry import primitive
from graphwright.ir.types import BOOL, INT64, STRING, Array, Shape


def _strings(*operands: Value, **_: Any) -> Any:
    if any(x.dtype != STRING for x in operands):
        raise ShapeError("strings are needed")
    return STRING


@primitive("StringConcat", shape=broadcast_shape, dtype=_strings, axes=())
def string_concat(a: Array, b: Array) -> Array:
    return np.array(a + b, STRING)


def _split_text(text: str, delimiter: str, limit: int) -> list[str]:
    """As ONNX Runtime splits: only the space is white, and an empty string has no parts."""
    if delimiter:
        return text.split(delimiter, limit) if text else []
    if not (text := text.strip(" ")):
        return []
    return [text] if limit == 0 else re.split(" +", text, maxsplit=max(limit, 0))


@primitive(
    "StringSplit",
    shape=lambda x, **_: [(*x.shape, dims.fresh()), x.shape],
    dtype=lambda x, **_: [_strings(x), INT64],
    outputs=2,
)
def string_split(x: Array, *, delimiter: str = "", maxsplit: int | None = None) -> list[Array]:
    """The parts along a new last axis, padded with empty strings, and how many each item has."""
    rows = [_split_text(text, delimiter, -1 if maxsplit is None else maxsplit) for text in x.flat]
    width = max(map(len, rows), default=0)
    parts = np.array([row + [""] * (width - len(row)) for row in rows], STRING)
    return [parts.reshape(*x.shape, width), np.array(list(map(len, rows))).reshape(x.shape)]


def _recased(text: str, action: str) -> str:
    """One character for each, as in C: the capital of "ß" is not "SS"."""
    if action == "NONE":
        return text
    changed = map(str.lower if action == "LOWER" else str.upper, text)
    return "".join(new if len(new) == 1 else old for old, new in zip(text, changed))


def _normalized_shape(x: Value, *, case_change_action: str, locale: str, **_: Any) -> Shape:
    check_choice("case_change_action", case_change_action, ("NONE", "LOWER", "UPPER"))
    if re.match("(tr|az)(?![a-z])", locale):
        raise UnsupportedError(f"the cases of the locale {locale!r} are not supported")
    return (*x.shape[:-1], dims.fresh())


@primitive("StringNormalizer", shape=_normalized_shape, dtype=_strings)
def normalize_strings(
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: bool = False,
    locale: str = "",
    stopwords: tuple[str, ...] = (),
) -> Array:
    """Drop the stop words, then change the case. If nothing is left, one empty string is."""
    if x.ndim == 0 or x.shape[:-1] not in ((), (1,)):
        raise ValueError(f"the shape must be [C] or [1, C], not {list(x.shape)}")
    folding = "NONE" if is_case_sensitive else "LOWER"
    dropped = {_recased(word, folding) for word in stopwords}
    kept = [_recased(s, case_change_action) for s in x.flat if _recased(s, folding) not in dropped]
    return np.array(kept or [""], STRING).reshape(*x.shape[:-1], -1)


_TOKEN = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|\{,|.", re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_SPACE = r"\t\n\f\r\x20"
_NOT_SPACE = r"\x00-\x08\x0b\x0e-\x1f\x21-\U0010ffff"
_IN_SETS = {r"\s": _SPACE, r"\S": _NOT_SPACE}
_OUTSIDE_SETS = {r"\s": f"[{_SPACE}]", r"\S": f"[{_NOT_SPACE}]", r"\z": r"\Z", "{,": r"\{,"}


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    """An RE2 pattern for Python's engine. What that would read differently is refused."""
    flags = "".join(re.findall(r"\(\?([a-zA-Z-]+)[:)]", pattern))
    ends = {} if "m" in flags else {"$": r"\Z"}

    def translate(match: re.Match[str]) -> str:
        if match[0].startswith("["):
            return _ESCAPE.sub(lambda escape: _IN_SETS.get(escape[0], escape[0]), match[0])
        return (_OUTSIDE_SETS | ends).get(match[0], match[0])

    try:
        if re.search(r"\[:\^?[a-z]+:\]", pattern):
            raise re.error("it has a POSIX class")
        if "i" in flags and not pattern.isascii():
            raise re.error("it ignores the case of letters outside ASCII")
        return re.compile(_TOKEN.sub(translate, pattern), re.ASCII)
    except (re.error, RecursionError, OverflowError) as error:
        raise UnsupportedError(f"the pattern {pattern!r:.80} is not supported: {error}") from None


def _match_dtype(x: Value, *, pattern: str) -> Any:
    _strings(x)
    _compiled(pattern)
    return BOOL


@primitive("RegexFullMatch", shape=lambda x, **_: x.shape, dtype=_match_dtype, axes=())
def full_match(x: Array, *, pattern: str) -> Array:
    matches = map(_compiled(pattern).fullmatch, x.flat)
    return np.array([match is not None for match in matches], BOOL).reshape(x.shape)


def _longest(pattern: str) -> re.Pattern[str]:
    """A pattern whose first match is its longest, which is the one that Tokenizer takes."""
    tokens = _TOKEN.findall(re.sub(r"\(\?[a-zA-Z-]*[:)]", "", pattern))
    if "|" in tokens or sum(token in ("*", "+", "?", "{") for token in tokens) > 1:
        raise UnsupportedError(
            f"the pattern {pattern!r:.80} is not supported: it has alternatives or several repeats"
        )
    compiled = _compiled(pattern)
    if compiled.fullmatch(""):
        raise UnsupportedError(f"the pattern {pattern!r:.80} is not supported: it can be empty")
    return compiled


def _is_by_character(separators: tuple[str, ...], tokenexp: str) -> bool:
    return separators == ("",) if separators else tokenexp == "."


def _tokens_shape(
    x: Value, *, separators: tuple[str, ...], tokenexp: str, mincharnum: int, **_: Any
) -> Shape:
    if mincharnum < 1 or not (separators or tokenexp):
        raise ShapeError("it needs separators or tokenexp, and a positive mincharnum")
    if not _is_by_character(separators, tokenexp):
        for pattern in separators or [tokenexp]:
            _longest(pattern)
    return (*x.shape, dims.fresh())


def _between(separator: re.Pattern[str], text: str) -> Iterator[str]:
    start = 0
    for match in separator.finditer(text):
        yield text[start : match.start()]
        start = match.end()
    yield text[start:]


@primitive("com.microsoft::Tokenizer", shape=_tokens_shape, dtype=_strings)
def tokenize(
    x: Array,
    *,
    mark: bool,
    mincharnum: int,
    pad_value: str,
    separators: tuple[str, ...] = (),
    tokenexp: str = "",
) -> Array:
    """The tokens of each text along a new last axis. ``mark`` puts STX and ETX around them."""

    def tokens(text: str) -> list[str]:
        if _is_by_character(separators, tokenexp):
            return list(text)
        parts = [text] if separators else [match[0] for match in _compiled(tokenexp).finditer(text)]
        for separator in map(_compiled, separators):
            parts = [piece for part in parts for piece in _between(separator, part)]
        return [part for part in parts if len(part) >= mincharnum]

    rows = list(map(tokens, x.flat))
    if mark and any(rows):
        rows = [["\x02", *row, "\x03"] for row in rows]
    width = max(map(len, rows), default=0)
    padded = [row + [pad_value] * (width - len(row)) for row in rows]
    return np.array(padded, STRING).reshape(*x.shape, width)
