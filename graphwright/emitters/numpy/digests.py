"""Digests by which to know a function of a file, together with all that it uses there.

Stored digests depend on every detail of this module, so what it computes must never change. Layout,
comments, docstrings and annotations do not count, and nor does the version of Python.
"""

from __future__ import annotations

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_IDLE_FIELDS = ("annotation", "returns", "type_comment", "kind")
_DIGITS = 32

Definitions = dict[str, list[ast.AST]]


def definitions_in(tree: ast.Module) -> Definitions:
    """The statements that bind each name of a module. An import is cut down to that name."""
    found: Definitions = defaultdict(list)
    for statement in tree.body:
        match statement:
            case ast.FunctionDef(name) | ast.ClassDef(name):
                found[name].append(statement)
            case ast.Import(aliases):
                for alias in aliases:
                    found[_bound(alias)].append(ast.Import([alias]))
            case ast.ImportFrom(module, aliases, level):
                for alias in aliases:
                    found[_bound(alias)].append(ast.ImportFrom(module, [alias], level))
            case _:
                for name in set(filter(None, map(_bound, _walk(statement)))):
                    found[name].append(statement)
    return dict(found)


def digest(name: str, definitions: Definitions) -> str:
    """The digest of ``name`` and of each definition that it reaches."""
    texts: dict[str, str] = {}
    pending = {name}
    while pending:
        name = pending.pop()
        texts[name] = _text(definitions[name])
        for statement in definitions[name]:
            parts = list(_walk(statement))
            used = {x.id for x in parts if isinstance(x, ast.Name)} - set(map(_bound, parts))
            pending |= (used & definitions.keys()) - texts.keys()
    whole = "\n".join(texts[key] for key in sorted(texts))
    return hashlib.sha256(whole.encode()).hexdigest()[:_DIGITS]


def _bound(node: ast.AST) -> str:
    """The name that ``node`` binds, if any."""
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
    return ""


def _fields(node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
    """The fields that say what ``node`` does. Those that a later Python adds are empty."""
    for key, value in sorted(ast.iter_fields(node)):
        items = value if isinstance(value, list) else [] if value is None else [value]
        items = [item for item in items if not _is_idle(item, node)]
        if items and key not in _IDLE_FIELDS:
            yield key, items


def _is_idle(item: Any, parent: ast.AST) -> bool:
    """A docstring, or one of the empty pieces that some parsers put in an f-string."""
    match parent, item:
        case (_, ast.Expr(ast.Constant())) | (ast.JoinedStr(), ast.Constant("")):
            return True
    return False


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for _, items in _fields(node):
        for item in items:
            if isinstance(item, ast.AST):
                yield from _walk(item)


def _text(item: Any) -> str:
    if isinstance(item, list):
        return f"[{','.join(map(_text, item))}]"
    if isinstance(item, ast.AST):
        fields = ",".join(f"{key}={_text(items)}" for key, items in _fields(item))
        return f"{type(item).__name__}({fields})"
    return ascii(item)
