"""The fields of a class and the statements that fill them.

TorchSharp takes a weight's key from the names of the fields that lead to it. Where PyTorch has a
ModuleDict, or a list of unlike modules, there is a small nested class, so that each keeps its type.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.torchsharp.expressions import Expressions
from graphwright.emitters.torchsharp.syntax import GLOBALS, KEYWORDS, Piece, joined, refusal

_INHERITED = """
    Dispose Equals GetHashCode GetName GetType RegisterComponents ToString boxedModule call forward
    handle has_buffer has_parameter load name save"""

Level = dict[str, Any]
"""Expressions, or further levels, by their keys."""


def _levels(setup: Sequence[t.Statement]) -> Level:
    root: Level = {}
    for statement in setup:
        match statement.value:
            case t.Call(t.Attribute(t.Code(owner), "register_buffer"), (t.Literal(key), value)):
                place = f"{owner}.{key}"
            case value if isinstance(statement, t.Store):
                place = statement.place
            case value:
                raise refusal(printer.text(value))
        _, *path, last = re.findall(r"\w+", place)
        level = root
        for key in path:
            level = level[key]
        level[last] = _opened(value)
    return root


def _opened(value: t.Expr) -> Level | t.Expr:
    """A container with keys as a level, and anything else as it is."""
    match value:
        case t.Call(t.Global("nn", "ModuleDict" | "ParameterDict"), (t.Dict(pairs),)):
            return {pair.key: _opened(pair.value) for pair in pairs}
        case t.Call(t.Global("helpers", "Buffers"), arguments):
            return {x.name: x.value for x in arguments if isinstance(x, t.Keyword)}
    return value


def _parts(arguments: Sequence[t.Expr]) -> Iterator[t.Expr]:
    """The items and the Repeats that a container is made of."""
    for argument in arguments:
        if isinstance(argument, t.Items | t.Starred):
            yield from _parts(argument.children)
        else:
            yield argument


class Fields:
    """``declarations``, ``assignments`` and ``nested`` are lines for the class called ``name``."""

    def __init__(self, module: t.Class, name: str, expressions: Expressions, types: Namespace):
        self._print, self._types = expressions, types
        self._leaves = {member.name for member in module.members}
        self._fields: dict[str, dict[str, tuple[str, str]]] = {}
        self._shapes: dict[tuple[str, ...], str] = {}
        self._name = name
        self.nested: list[str] = []
        values = self._values(_levels(module.setup), "")
        self.declarations = self._declare(name, values, "private")
        self.assignments = [
            f"this.{self._fields[name][key][0]} = {value.text};" for key, value in values.items()
        ]
        for key in (*values, *self._leaves):
            expressions.members[key] = self._reach(key)

    def _reach(self, key: str) -> Piece:
        text, kind = "this", self._name
        for step in key.split("."):
            if kind in self._fields:
                name, kind = self._fields[kind][step]
                text += f".{name}"
            else:
                text, kind = f"{text}[{step}]", kind.removeprefix("ModuleList<")[:-1]
        return Piece(text, "Tensor" if kind == "Parameter" else kind)

    def _values(self, level: Level, prefix: str) -> dict[str, Piece]:
        return {key: self._value(entry, prefix + key) for key, entry in level.items()}

    def _declare(self, owner: str, values: dict[str, Piece], access: str) -> list[str]:
        names = Namespace([owner, *KEYWORDS, *GLOBALS, *_INHERITED.split()])
        lines, fields = [], self._fields.setdefault(owner, {})
        for key, value in values.items():
            name = names.claim(f"_{key}" if key.isdecimal() else key)
            fields[key] = name, value.type
            renamed = "" if name == key else f'[ComponentName(Name = "{key}")] '
            # Moving a module to another device replaces its tensors.
            is_fixed = access == "private" and value.type not in ("Tensor", "Parameter")
            lines.append(f"{renamed}{access}{' readonly' * is_fixed} {value.type} {name};")
        return lines

    def _value(self, entry: Level | t.Expr, key: str) -> Piece:
        entry = entry if isinstance(entry, dict) else _opened(entry)
        match entry:
            case dict():
                return self._group(self._values(entry, f"{key}."), key)
            case t.Call(t.Global("nn", "ModuleList" | "Sequential" as kind), arguments):
                return self._list(kind, list(_parts(arguments)), key)
        return self._print(entry)

    def _group(self, values: dict[str, Piece], key: str) -> Piece:
        shape = tuple(f"{name} {value.type}" for name, value in values.items())
        if shape not in self._shapes:
            words = re.findall("[A-Za-z]+", key)[-2:]
            name = self._shapes[shape] = self._types.claim("".join(map(str.title, words)) + "Parts")
            self.nested += ["", f"private sealed class {name}() : nn.Module(nameof({name}))", "{"]
            self.nested += [*self._declare(name, values, "public"), "}"]
        name = self._shapes[shape]
        given = (f"{self._fields[name][k][0]} = {value.text}" for k, value in values.items())
        return Piece(f"new {name} {{ {', '.join(given)} }}", name)

    def _list(self, container: str, parts: list[t.Expr], key: str) -> Piece:
        runs = [(x.item, x.count) if isinstance(x, t.Repeat) else (x, None) for x in parts]
        items = [self._value(item, f"{key}.item") for item, _ in runs]
        types = {item.type for item in items}
        if len(types) > 1 and key not in self._leaves:
            spread = []
            for item, (_, count) in zip(items, runs):
                if count is not None and not isinstance(count, t.Literal):
                    raise refusal(f"{key}, a list of unlike modules whose length varies")
                spread += [item] * (1 if count is None else count.value)
            return self._group({str(index): item for index, item in enumerate(spread)}, key)
        if len(types) > 1:
            types = {x.base for x in self._print.interfaces.values() if x.name in types}
            if len(types) > 1 or "nn.Module" in types:
                raise refusal(f"{key}, a loop over unlike modules")
        for index, (_, count) in enumerate(runs):
            if count is not None:
                text = f".. Repeated({self._print(count).text}, () => {items[index].text})"
                items[index] = Piece(text, "")
        listed = joined(items)
        if any(count is not None for _, count in runs):
            listed = f"[{listed}]" if len(items) > 1 else listed.removeprefix(".. ")
        if container == "Sequential":
            return Piece(f"nn.Sequential({listed})", container)
        kind = f"ModuleList<{types.pop()}>"
        return Piece(f"nn.{kind}({listed})", kind)
