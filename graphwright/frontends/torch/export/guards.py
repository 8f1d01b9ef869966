"""The guards of an exported program: lines of Python such as ``L['x'].size()[0] % 2 == 0``.

They say which sizes take the branches that export took. Each is read as a syntax tree, never run,
and becomes a Check.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.numbers import require
from graphwright.frontends.torch.aten.registry import find
from graphwright.runtime.tensors.core.numbers import Symbolic

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.USub: operator.neg,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.And: operator.and_,
    ast.Or: operator.or_, ast.Not: torch.sym_not, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_FUNCTIONS = {
    "abs": operator.abs, "float": torch.sym_float, "max": torch.sym_max, "min": torch.sym_min,
    "round": round, "math.ceil": math.ceil, "math.floor": math.floor, "math.sqrt": math.sqrt,
    "math.trunc": math.trunc, "torch._sym_sqrt": math.sqrt, "torch.sym_float": torch.sym_float,
    "torch.sym_max": torch.sym_max, "torch.sym_min": torch.sym_min,
}  # fmt: skip
_ON_MEMORY = re.compile(r"\.(stride|storage_offset)\(\)|\._base\b")
"""A graph's inputs have no strides, so these guards do not concern it."""


def enforce_guards(guards: Sequence[str], inputs: Mapping[str, Any]) -> None:
    """``inputs`` are the traced tensors and numbers, under the names of their placeholders."""
    for guard in guards:
        if "L[" not in guard or _ON_MEMORY.search(guard):
            continue
        text = re.sub(r"L\['(\w+)'\]", r"\1", guard).replace(".size()[", ".shape[")
        message = f"the exported program needs {text[:200]}"
        try:
            truth = _evaluate(ast.parse(guard, mode="eval").body, inputs)
        except (SyntaxError, LookupError, ValueError, TypeError, ArithmeticError, RecursionError):
            raise UnsupportedError(f"{message}, which a graph cannot check") from None
        require(truth, message)


def _evaluate(node: ast.expr, inputs: Mapping[str, Any]) -> Any:
    def apply(function: Any, *nodes: ast.expr) -> Any:
        lowering: Any = find(function)
        result, *others = (_evaluate(each, inputs) for each in nodes)
        for other in others:
            result = lowering(result, other)
        return result if others else lowering(result)

    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.BinOp(left, ast.Pow(), right):
            # In floats, since a power of integers can take any amount of time and memory.
            return (_evaluate(left, inputs) * 1.0) ** _evaluate(right, inputs)
        case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
            return apply(_OPERATORS[type(kind)], left, right)
        case ast.UnaryOp(sign, operand):
            return apply(_OPERATORS[type(sign)], operand)
        case ast.BoolOp(link, operands):
            return apply(_OPERATORS[type(link)], *operands)
        case ast.Call(function, arguments, []):
            return apply(_FUNCTIONS[ast.unparse(function)], *arguments)
        case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(int(axis))):
            return getattr(_input(tensor, inputs), "shape", ())[axis]
    if not isinstance(given := _input(node, inputs), Symbolic | int | float):
        raise TypeError(given)
    return given


def _input(node: ast.expr, inputs: Mapping[str, Any]) -> Any:
    """torch calls the placeholder for ``L['pair'][0]`` ``pair_0``, and leaves out ``**kwargs``."""
    words = re.findall(r"[^\W_]+", ast.unparse(node).removeprefix("L").lower())
    if words[:2] == ["flat", "args"]:
        return list(inputs.values())[int(words[2])]
    by_words = {tuple(re.findall(r"[^\W_]+", name.lower())): x for name, x in inputs.items()}
    return by_words[tuple(words if tuple(words) in by_words else words[1:])]
