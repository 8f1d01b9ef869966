"""The rate of a dropout that the model's own code turns off outside training.

A trace runs in eval mode, where ``dropout_p=self.p if self.training else 0.0`` hands over a zero.
The rate is read from the source of the calls that are under way. Nothing in it is run, and no
result at inference depends on it.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import operator
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType
from typing import Any

_LIBRARIES = ("graphwright", "torch")
_ARITHMETIC = {ast.Mult: operator.mul, ast.Add: operator.add, ast.Sub: operator.sub}


class Zero(float):
    """The zero that stands outside training for ``rate``, where an interpreter sees both."""

    rate = 0.0


def rate_in_training(function: str, position: int, keyword: str) -> float:
    """What training would give as this argument of the call of ``function``, or else 0."""
    passed_on: set[str] = set()
    for frame in _callers():
        scope = _function_at(frame)
        if scope is None:
            break
        calls = [x for x in ast.walk(scope) if isinstance(x, ast.Call) and _spans(x, frame)]
        if passed_on:
            given = [x.value for call in calls for x in call.keywords if x.arg in passed_on]
        else:
            calls = [x for x in calls if ast.unparse(x.func).rpartition(".")[2] == function]
            given = [x.value for call in calls for x in call.keywords if x.arg == keyword]
            given += [x for call in calls for x in call.args[position : position + 1]]
        for argument in given:
            rate = _evaluate(argument, scope, frame)
            if isinstance(rate, float) and 0 < rate <= 1:
                return rate
        # The rate may be a keyword argument of this function, which its caller gives.
        if given:
            passed_on = {x.id for x in given if isinstance(x, ast.Name)}
        if frame.f_code.co_name == "forward" or not passed_on:
            break
    return 0.0


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        is_library = str(frame.f_globals.get("__package__")).partition(".")[0] in _LIBRARIES
        if not is_library:
            yield frame
        frame = frame.f_back


def _spans(node: ast.expr | ast.stmt, frame: FrameType) -> bool:
    return node.lineno <= frame.f_lineno <= (node.end_lineno or node.lineno)


@lru_cache(maxsize=8)
def _functions(source: str) -> list[ast.FunctionDef]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:
        return []  # The file has changed since it was imported.


def _function_at(frame: FrameType) -> ast.FunctionDef | None:
    linecache.checkcache(frame.f_code.co_filename)
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return next((node for node in reversed(_functions(source)) if _spans(node, frame)), None)


def _evaluate(node: ast.expr, scope: ast.FunctionDef, frame: FrameType) -> Any:
    """The value in training of a simple expression, and None for any other."""

    def value(part: ast.expr) -> Any:
        return _evaluate(part, scope, frame)

    match node:
        case ast.Constant():
            return node.value
        case ast.Attribute(attr="training"):
            return True
        case ast.Attribute():
            return getattr(value(node.value), node.attr, None)
        case ast.Name():
            assigned = _last_assigned(node, scope.body, scope, frame)
            known = frame.f_locals.get(node.id, frame.f_globals.get(node.id))
            found = None if assigned is None else value(assigned)
            return known if found is None else found
        case ast.UnaryOp(op=ast.Not()) if isinstance(test := value(node.operand), bool):
            return not test
        case ast.IfExp() if isinstance(test := value(node.test), bool):
            return value(node.body if test else node.orelse)
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            sides = value(node.left), value(node.right)
            if all(isinstance(side, int | float) for side in sides):
                return _ARITHMETIC[type(node.op)](*sides)
    return None


def _last_assigned(
    name: ast.Name, block: list[ast.stmt], scope: ast.FunctionDef, frame: FrameType
) -> ast.expr | None:
    """What ``block`` last assigns to the variable before this use of it, in training."""
    for statement in reversed([x for x in block if x.lineno < name.lineno]):
        is_around = (statement.end_lineno or 0) >= name.lineno
        inner: list[ast.stmt] = []
        match statement:
            case ast.Assign(targets=[ast.Name(id=name.id)]) if not is_around:
                return statement.value
            case ast.If(orelse=[first, *_]) if is_around and first.lineno <= name.lineno:
                inner = statement.orelse
            case ast.If() | ast.With() | ast.For() if is_around:
                inner = statement.body
            case ast.If() if "training" in ast.unparse(statement.test):
                test = _evaluate(statement.test, scope, frame)
                inner = statement.body if test is True else statement.orelse
        if found := _last_assigned(name, inner, scope, frame):
            return found
    return None
