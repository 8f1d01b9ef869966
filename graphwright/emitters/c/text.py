"""Reading and laying out generated C by its tokens, so that strings and comments stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

WIDTH = 100

_TEXT = r'"(?:[^"\\]|\\.)*"|/\*.*?\*/'
_WORDS = re.compile(rf"{_TEXT}|(\w+)", re.DOTALL)
_PUNCTUATION = re.compile(rf'{_TEXT}|[(){{}}]|, |(?<=") (?=")| (?:[-+*=]|&&|\|\|) ')
_LONGEST_STRING = 80


def identifiers(code: str) -> set[str]:
    """The words that the compiler sees in ``code``: none from a string or a comment."""
    return set(_WORDS.findall(code)) - {""}


def bare(expression: str) -> str:
    """``expression`` as one item of a list, where it needs no brackets round the whole."""
    if not expression.startswith("(") or "," in expression or '"' in expression:
        return expression
    depth = 0
    for character in expression[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return expression
    return expression[1:-1]


def indented(lines: Iterable[str]) -> str:
    """The body of a function, with its long lines broken."""
    body: list[str] = []
    opener = shift = 0
    for line in lines:
        if _margin(line) <= opener and not line.startswith(" " * opener + "})"):
            shift = 0
        body += _broken(" " * (4 + shift) + line) if line else [""]
        if not shift and line.endswith("){"):
            # The fields of a literal follow the line on which it opens, if that has moved.
            opener, shift = _margin(line), _margin(body[-1]) - _margin(line) - 4
    return "\n".join(body)


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def _broken(line: str) -> list[str]:
    """Fill lines with whole arguments, and break inside only those that fit on no line."""
    if len(line) <= WIDTH:
        return [line]
    margin = _margin(line)
    pieces = list(_pieces(re.sub(_TEXT, _adjacent_literals, line)))
    lines, broken_at = [pieces[0][1]], 0
    for index, (depth, text) in enumerate(pieces[1:], 1):
        end, length = index + 1, len(lines[-1]) + len(text)
        while end < len(pieces) and pieces[end][0] > depth and length <= WIDTH + 1:
            end, length = end + 1, length + len(pieces[end][1])
        if length - pieces[end - 1][1].endswith(" ") > WIDTH or depth < broken_at:
            lines.append(" " * (margin + 4 * max(depth, 1)))
            broken_at = depth
        lines[-1] += text
    return [line.rstrip() for line in lines]


def _adjacent_literals(match: re.Match[str]) -> str:
    """A long string as several, which C joins. A cut at a space never falls inside an escape."""
    text = match.group()
    if not text.startswith('"') or len(text) <= _LONGEST_STRING:
        return text
    parts = [""]
    for word in re.split("(?<= )", text[1:-1]):
        if parts[-1] and len(parts[-1] + word) > _LONGEST_STRING:
            parts.append("")
        parts[-1] += word
    return " ".join(f'"{part}"' for part in parts)


def _pieces(line: str) -> Iterator[tuple[int, str]]:
    """``line``, cut wherever it may break. Each piece has the nesting depth of the cut before."""
    start = depth = cut_at = 0
    for match in _PUNCTUATION.finditer(line):
        token = match.group()
        if token in "(){}":
            depth += 1 if token in "({" else -1
        elif token.endswith(" "):
            yield cut_at, line[start : match.end()]
            start, cut_at = match.end(), depth + (token not in (", ", " "))
    yield cut_at, line[start:]
