"""Printing the tree as Python, laid out as ``ruff format`` would leave it.

Only brackets are ever broken over lines: a call's arguments on one line if they fit there, and else
an item to a line with a trailing comma. ``fits`` says whether that is enough for a statement.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from graphwright.emitters.program import tree as t
from graphwright.ir import SequenceType, TensorType, Type

WIDTH = 88
INDENT = "    "
BODY_DEPTH = 2
"""How deep the statements of a method are indented."""

_COMPARISON, _SIGN, _ATOM = 4, 11, 12
_LEVELS = {
    "or": 1,
    "and": 2,
    "not": 3,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!=", "is", "is not"], _COMPARISON),
    "|": 5,
    "^": 6,
    "&": 7,
    **dict.fromkeys(["<<", ">>"], 8),
    **dict.fromkeys(["+", "-"], 9),
    **dict.fromkeys(["*", "/", "//", "%", "@"], 10),
}


def _literal(value: object, library: str = "") -> str:
    if isinstance(value, str):
        quote = "'" if value.count('"') > value.count("'") else '"'
        escaped = value.encode("unicode_escape").decode()
        return quote + escaped.replace(quote, "\\" + quote) + quote
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (value < 0)}{library}.{abs(value)}" if library else f'float("{value}")'
    return "..." if value is ... else repr(value).replace("e+", "e")


def _level(expr: t.Expr) -> int:
    if isinstance(expr, t.Binary):
        return _LEVELS[expr.operator]
    if isinstance(expr, t.Unary):
        return _LEVELS["not"] if expr.operator == "not" else _SIGN
    return 0 if isinstance(expr, t.Conditional) else _ATOM


def _operand(expr: t.Expr, least: int) -> str:
    return text(expr) if _level(expr) >= least else f"({text(expr)})"


def _is_plain(bound: t.Expr | None) -> bool:
    if isinstance(bound, t.Unary):
        return _is_plain(bound.operand)
    return bound is None or isinstance(bound, t.Variable | t.Literal)


def _slice(expr: t.Slice) -> str:
    bounds = [expr.start, expr.stop] + ([] if expr.step is None else [expr.step])
    gap = "" if all(map(_is_plain, bounds)) else " "
    return ":".join("" if bound is None else gap + text(bound) + gap for bound in bounds).strip()


def _joined(items: Sequence[t.Expr]) -> str:
    return ", ".join(map(text, items))


def text(expr: t.Expr) -> str:
    """An expression on one line."""
    match expr:
        case t.Variable(name) | t.Member(access=name) | t.Code(name) | t.ClassName(t.Class(name)):
            return name
        case t.Repeat(item, count):
            return f"{text(item)} for _ in range({text(count)})"
        case t.Starred(items):
            return f"*({text(items)})" if isinstance(items, t.Repeat) else f"*{text(items)}"
        case t.Pair(key, value):
            return f"{_literal(key)}: {text(value)}"
        case t.Dict(pairs):
            return f"{{{_joined(pairs)}}}"
        case t.Literal(value, library):
            return _literal(value, library)
        case t.Global(module, name):
            return name if module in ("builtins", "helpers") else f"{module}.{name}"
        case t.Attribute(owner, name):
            return f"{_operand(owner, _ATOM)}.{name}"
        case t.Keyword(name, value):
            return f"{name}={text(value)}"
        case t.Call(function, arguments):
            return f"{text(function)}({_joined(arguments)})"
        case t.Unary("not", operand):
            return f"not {_operand(operand, _SIGN)}"
        case t.Unary(operator, operand):
            return operator + _operand(operand, _ATOM)
        case t.Binary(left, operator, right):
            level = _level(expr)
            first = _operand(left, level + (level == _COMPARISON))
            return f"{first} {operator} {_operand(right, level + 1)}"
        case t.Conditional(value, test, otherwise):
            return f"{_operand(value, 1)} if {_operand(test, 1)} else {text(otherwise)}"
        case t.Index(owner, items):
            return f"{_operand(owner, _ATOM)}[{_joined(items)}]"
        case t.Slice():
            return _slice(expr)
        case t.Items(items, True):
            return f"[{_joined(items)}]"
        case t.Items(items):
            return f"({_joined(items)}{',' * (len(items) == 1)})"
    raise TypeError(expr)


def _is_path(expr: t.Expr) -> bool:
    is_layer = isinstance(expr, t.Index) and isinstance(expr.owner, t.Member)
    if is_layer or isinstance(expr, t.Attribute):
        return _is_path(expr.children[0])
    return not expr.children


def wrapped(prefix: str, expr: t.Expr, suffix: str, depth: int) -> list[str]:
    """``expr`` between two texts, with its brackets broken open if it is too long for a line."""
    margin = INDENT * depth
    line = margin + prefix + text(expr) + suffix
    if len(line) > WIDTH:
        match expr:
            case t.Keyword(name, value):
                return wrapped(f"{prefix}{name}=", value, suffix, depth)
            case t.Pair(key, value):
                return wrapped(f"{prefix}{_literal(key)}: ", value, suffix, depth)
            case t.Repeat(item, count):
                return [*wrapped("", item, "", depth), f"{margin}for _ in range({text(count)})"]
            case t.Starred(t.Repeat() as only):
                return [f"{margin}{prefix}*(", *_inside(only, depth), f"{margin}){suffix}"]
            case t.Call(f, (t.Repeat() | t.Dict() | t.Items(_, True) as only,)) if _is_path(f):
                return [f"{margin}{prefix}{text(f)}(", *_inside(only, depth), f"{margin}){suffix}"]
            case t.Items((t.Repeat() as only,), True):
                return [f"{margin}{prefix}[", *_inside(only, depth), f"{margin}]{suffix}"]
            case t.Conditional(value, test, otherwise) if not prefix:
                rest = [f"{margin}if {text(test)}", f"{margin}else {text(otherwise)}{suffix}"]
                return [*wrapped("", value, "", depth), *rest]
            case t.Dict(pairs):
                return _broken(prefix + "{", pairs, "}" + suffix, depth)
            case t.Call(function, items) if items and _is_path(function):
                opening = f"{prefix}{text(function)}("
                if len(together := margin + INDENT + _joined(items)) <= WIDTH:
                    return [margin + opening, together, f"{margin}){suffix}"]
                return _broken(opening, items, ")" + suffix, depth)
            case t.Items(items, is_list) if items:
                opening, closing = "[]" if is_list else "()"
                return _broken(prefix + opening, items, closing + suffix, depth)
    return [line]


def source(prefix: str, value: object, depth: int = 1) -> str:
    """A statement that ends in ``value``, which is an expression or plain data."""
    return "\n".join(wrapped(prefix, t.lift(value), "", depth))


def _inside(expr: t.Expr, depth: int) -> list[str]:
    return wrapped("", expr, "", depth + 1)


def _broken(opening: str, items: Sequence[t.Expr], closing: str, depth: int) -> list[str]:
    inner = [line for item in items for line in wrapped("", item, ",", depth + 1)]
    return [INDENT * depth + opening, *inner, INDENT * depth + closing]


def _string_parts(value: str, width: int) -> list[str]:
    """Literals that Python joins to ``value``, cut after spaces where that is possible."""
    parts = [""]
    for word in re.findall(r" +|[^ ]{1,24} ?", value):
        for piece in [word] if len(_literal(word)) <= width else word:
            if parts[-1] and len(_literal(parts[-1] + piece)) > width:
                parts.append("")
            parts[-1] += piece
    return list(map(_literal, parts))


def head(statement: t.Statement, depth: int) -> list[str]:
    """The lines of a statement, without its blocks."""
    value, margin = statement.value, INDENT * depth
    names = _joined(statement.targets)
    if statement.place and statement.targets:
        names = statement.place.format(*map(text, statement.targets))
    match statement:
        case t.If() | t.While():
            return [f"{margin}{'if' if isinstance(statement, t.If) else 'while'} {text(value)}:"]
        case t.For():
            return wrapped(f"for {names} in ", value, ":", depth)
        case t.Raise(t.Call(error, (t.Literal(str(message)),))) if (
            len(margin + INDENT + _literal(message)) > WIDTH
        ):
            parts = _string_parts(message, WIDTH - len(margin + INDENT))
            lines = [margin + INDENT + part for part in parts]
            return [f"{margin}raise {text(error)}(", *lines, f"{margin})"]
        case t.Unpack():
            prefix = f"({names},) = " if len(statement.targets) == 1 else f"{names} = "
        case t.Store():
            prefix = f"{statement.place} = "
        case t.Assign():
            prefix = f"{names} = "
        case _:
            prefix = {t.Return: "return ", t.Raise: "raise "}.get(type(statement), "")
    is_tuple = isinstance(value, t.Items) and not value.is_list and len(value.items) > 1
    bare = margin + prefix + text(value)[1:-1]
    if is_tuple and isinstance(statement, t.Return | t.Unpack) and len(bare) <= WIDTH:
        return [bare]
    is_plain = isinstance(statement, t.Unpack) and not statement.place
    has_many_targets = is_plain and len(margin + prefix) > WIDTH // 2
    lines = wrapped(prefix, value, "", depth)
    if has_many_targets and (len(lines[0]) > WIDTH or len(lines) > len(statement.targets)):
        opened = _broken("(", statement.targets, "", depth)[:-1]
        return opened + wrapped(") = ", value, "", depth)
    if isinstance(statement, t.Store) and len(lines[0]) > WIDTH:
        return [f"{margin}{prefix}(", *_inside(value, depth), f"{margin})"]
    return lines


def target_layout(target: t.Expr) -> str:
    """The target of a loop or an assignment, with ``{}`` in the place of each variable."""

    def blank(expr: t.Expr) -> t.Expr:
        return t.Code("{}") if isinstance(expr, t.Variable) else expr.map(blank)

    layout = text(blank(target))
    return layout[1:-1] if len(target.children) > 1 else layout


def fits(statement: t.Statement, depth: int) -> bool:
    return all(len(line) <= WIDTH for line in head(statement, depth))


def _block(block: list[t.Statement], depth: int) -> list[str]:
    lines = []
    for statement in block:
        lines += head(statement, depth)
        for index, inner in enumerate(statement.blocks):
            if index and inner:
                lines.append(INDENT * depth + "else:")
            if inner or not index:
                lines += _block(inner, depth + 1) or [INDENT * (depth + 1) + "pass"]
    return lines


def _annotation(type_: Type | t.TensorList | None, tensor: str) -> str:
    if type_ is None:
        return "int"
    if isinstance(type_, t.TensorList):
        entry = f"tuple[{tensor}, {tensor if type_.widths == {2} else '...'}]"
        return f"list[{tensor if type_.is_bare else entry}]" + " | None = None" * type_.optional
    if isinstance(type_, TensorType):
        return tensor
    inner = _annotation(type_.element, tensor)
    return f"list[{inner}]" if isinstance(type_, SequenceType) else f"{inner} | None"


def _signature(module: t.Class, tensor: str) -> list[str]:
    results = [_annotation(type_, tensor) for type_ in module.results]
    returned = results[0] if len(results) == 1 else f"tuple[{', '.join(results) or '()'}]"
    if len(returned) > WIDTH // 2 and len(results) > 2:
        returned = f"tuple[{tensor}, ...]" if set(results) == {tensor} else "tuple"
    parameters = [f"{p.name}: {_annotation(p.type, tensor)}" for p in module.parameters]
    return _definition("forward", parameters, returned)


def _definition(name: str, parameters: list[str], returned: str) -> list[str]:
    joined = ", ".join(["self", *parameters])
    if len(line := f"{INDENT}def {name}({joined}) -> {returned}:") <= WIDTH:
        return [line]
    inner = [INDENT * 2 + joined]
    if len(inner[0]) > WIDTH:
        inner = [f"{INDENT * 2}{parameter}," for parameter in ("self", *parameters)]
    return [f"{INDENT}def {name}(", *inner, f"{INDENT}) -> {returned}:"]


def class_source(module: t.Class, base: str, tensor: str) -> str:
    lines = [f"class {module.name}({base}):"]
    if module.setup:
        defaults = {name: f" = {text(value)}" for name, value in module.defaults.items()}
        arguments = [
            f"{x.name}: {kind}{defaults.get(x.name, '')}"
            for x, kind in zip(module.arguments, module.annotations)
        ]
        lines += [*_definition("__init__", arguments, "None"), f"{INDENT * 2}super().__init__()"]
        lines += [*_block(module.setup, BODY_DEPTH), ""]
    return "\n".join(lines + _signature(module, tensor) + _block(module.body, BODY_DEPTH))
