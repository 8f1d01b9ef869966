"""Where in the printed ``__init__`` of a class each of its layers and weights is made."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t

_LAYOUT = re.compile(r"[\s,]")
"""All that the printer adds inside an expression when it breaks it over lines."""
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv}


@dataclass(eq=False)
class Declaration:
    """The expression that makes what ``key`` names, and the items in it if it is a container."""

    key: str
    value: t.Expr
    lines: range
    items: list[Declaration] = field(default_factory=list)

    def walk(self) -> Iterator[Declaration]:
        yield self
        for item in self.items:
            yield from item.walk()

    @property
    def own_lines(self) -> list[int]:
        """Those on which none of its items stands."""
        inner = {line for item in self.items for line in item.lines}
        return [line for line in self.lines if line not in inner]


class PrintedStatement:
    """A statement of ``__init__`` that is printed as ``text``, from the line ``first`` on."""

    def __init__(self, statement: t.Statement, text: list[str], first: int) -> None:
        self._statement = statement
        parts = [_LAYOUT.sub("", line) for line in text]
        self._text = "".join(parts)
        self._line_of = [line for line, part in enumerate(parts, first) for _ in part]
        self._lines = range(first, first + len(text))

    def declaration(self, arguments: Mapping[str, t.Expr]) -> Declaration | None:
        """What it declares, if anything, in the instance that is made with ``arguments``."""
        statement, value = self._statement, self._statement.value
        match value:
            case _ if isinstance(statement, t.Store):
                place = statement.place
            case t.Call(t.Attribute(t.Code(owner), "register_buffer"), (t.Literal(name), *_)):
                place = f"{owner}.{name}"
            case _:
                return None
        key = ".".join(re.findall(r"\w+", place)[1:])
        items = self._items(key, value, self._find(value, 0).start, arguments)
        return Declaration(key, value, self._lines, items)

    def _find(self, expr: t.Expr, start: int) -> range:
        text = _LAYOUT.sub("", printer.text(expr))
        start = self._text.index(text, start)
        return range(start, start + len(text))

    def _items(
        self, key: str, container: t.Expr, start: int, arguments: Mapping[str, t.Expr]
    ) -> list[Declaration]:
        items: list[Declaration] = []
        for entry in _entries(container):
            span = self._find(entry, start)
            start = span.stop
            lines = range(self._line_of[span.start], self._line_of[span[-1]] + 1)
            if isinstance(entry, t.Pair):
                names, value = [entry.key], entry.value
            else:
                count = _number(entry.count, arguments) if isinstance(entry, t.Repeat) else 1
                names = [str(len(items) + index) for index in range(count)]
                value = entry.item if isinstance(entry, t.Repeat) else entry
            for name in names:
                inner = self._items(f"{key}.{name}", value, span.start, arguments)
                items.append(Declaration(f"{key}.{name}", value, lines, inner))
        return items


def _entries(expr: t.Expr) -> list[t.Expr]:
    """The modules, pairs and repeats that a container is given."""

    def spread(part: t.Expr) -> list[t.Expr]:
        is_group = isinstance(part, t.Items | t.Dict | t.Starred)
        return [x for child in part.children for x in spread(child)] if is_group else [part]

    match expr:
        case t.Call(t.Global(_, name), given) if name in _CONTAINERS:
            return [entry for part in given for entry in spread(part)]
    return []


def _number(expr: t.Expr, arguments: Mapping[str, t.Expr]) -> int:
    match expr:
        case t.Variable(name):
            return _number(arguments[name], arguments)
        case t.Binary(left, symbol, right):
            return int(_ARITHMETIC[symbol](_number(left, arguments), _number(right, arguments)))
    assert isinstance(expr, t.Literal)
    return int(expr.value)
