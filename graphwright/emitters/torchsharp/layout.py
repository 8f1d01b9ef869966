"""Indenting lines of C#, and breaking the long ones at their brackets."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise

_WIDTH = 110
_INDENT = "    "
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def _widest_bracket(line: str) -> list[int]:
    """Where the longest outermost bracket opens, has its own commas, and closes."""
    widest: list[int] = []
    marks, depth = [], 0
    for position, character in enumerate(_STRING.sub(lambda text: " " * len(text[0]), line)):
        depth -= character in ")]}"
        if depth == 0 and character in "([{":
            marks = [position]
        elif depth == 1 and character == ",":
            marks.append(position)
        elif depth == 0 and character in ")]}":
            widest = max(widest, [*marks, position], key=lambda x: x[-1] - x[0] if x else 0)
        depth += character in "([{"
    return widest


def _wrapped(line: str, depth: int) -> list[str]:
    margin = _INDENT * depth
    marks = _widest_bracket(line) if len(margin + line) > _WIDTH else []
    if not marks or marks[-1] - marks[0] < _WIDTH // 4:
        return [margin + line if line else ""]
    head, tail = line[: marks[0] + 1], line[marks[-1] :]
    items = [line[start + 1 : end].strip() for start, end in pairwise(marks)]
    is_block = head.endswith("{")
    items = [f"{item}," for item in items[:-1]] + [items[-1] + ("," if is_block else tail)]
    inner = [part for item in items for part in _wrapped(item, depth + 1)]
    if is_block:
        return [margin + head[:-2], margin + "{", *inner, margin + tail]
    return [margin + head, *inner]


def laid_out(lines: Iterable[str]) -> str:
    """The lines, of which a lone brace opens or closes a level."""
    result, depth = [], 0
    for line in lines:
        depth -= line == "}"
        result += _wrapped(line, depth)
        depth += line == "{"
    return "\n".join(result)
