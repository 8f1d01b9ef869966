"""Whether the model can tell that one item of a list stands for all that a Loop has appended.

Python indexes, slices and reverses a list without asking us, so only the source can show that.
"""

from __future__ import annotations

import ast
import linecache
import math
from types import FrameType
from typing import Any

_JOINS = ("stack", "cat", "concat", "concatenate")


def is_only_joined(items: list[Any], frame: FrameType) -> bool:
    """Whether the looping function made the list, and only appends, reads ``[-1]`` and joins."""
    names = [name for name, x in frame.f_locals.items() if x is items]
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    except SyntaxError:
        return False
    functions = [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef) and _has(x, frame)]
    if len(names) != 1 or not functions or names[0] in frame.f_code.co_freevars:
        return False
    function, name = functions[-1], names[0]
    nodes, end = list(ast.walk(function)), _last_line(function, name, frame)
    harmless = {use for node in nodes for use in _harmless(node)}
    uses = (x for x in nodes if isinstance(x, ast.Name) and x.id == name and x.lineno <= end)
    is_given = any(isinstance(x, ast.arg) and x.arg == name for x in nodes)
    return not is_given and all(use in harmless for use in uses)


def _has(node: Any, frame: FrameType) -> bool:
    return bool(node.lineno <= frame.f_lineno <= node.end_lineno)


def _last_line(function: ast.FunctionDef, name: str, frame: FrameType) -> float:
    """Where a statement that always follows the loop gives the name to something else."""
    for node in ast.walk(function):
        for block in (getattr(node, field, None) for field in ("body", "orelse")):
            if isinstance(block, list) and any(_has(statement, frame) for statement in block):
                for later in (x for x in block if x.lineno > frame.f_lineno):
                    if isinstance(later, ast.Assign) and ast.unparse(later.targets[0]) == name:
                        return later.end_lineno or later.lineno
    return math.inf


def _harmless(node: ast.AST) -> list[ast.expr]:
    """The expressions in ``node`` that neither share a list nor depend on its length."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            return [target for target, x in zip(targets, values) if isinstance(x, ast.List)]
        case ast.Assign([target], x) | ast.AnnAssign(target, _, x):
            is_joined = any(_is_join(part) for part in ast.walk(node))
            return [target] if is_joined or isinstance(x, ast.List) else []
        case ast.Call(ast.Attribute(owner, "append")):
            return [owner]
        case ast.Call(_, [first, *_]) if _is_join(node):
            return [first]
        case ast.Subscript(owner, ast.UnaryOp(ast.USub(), ast.Constant(1)), ast.Load()):
            return [owner]
    return []


def _is_join(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _JOINS
