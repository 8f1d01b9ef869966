"""Building a program's symbolic sizes from their syntax trees, where torch would use ``eval``."""

from __future__ import annotations

import ast
import dataclasses
from typing import Any

from graphwright.errors import ModelError

_SYMPY = [
    "Abs", "Add", "And", "Equality", "GreaterThan", "Integer", "LessThan", "Max", "Min", "Mul",
    "Not", "Or", "Pow", "Rational", "StrictGreaterThan", "StrictLessThan", "Unequality",
    "Piecewise", "ceiling", "floor",
]  # fmt: skip
_TORCH = [
    "CeilDiv", "CeilToInt", "CleanDiv", "FloatPow", "FloatTrueDiv", "FloorDiv", "FloorToInt",
    "Identity", "IntTrueDiv", "Mod", "ModularIndexing", "PowByNatural", "PythonMod", "RoundDecimal",
    "RoundToInt", "ToFloat", "TruncToFloat", "TruncToInt", "Where",
]  # fmt: skip
_POWERS = ("Pow", "PowByNatural", "FloatPow")
_LARGEST_EXPONENT = 64
_LARGEST_NUMBER = 2**64


def build_sizes(item: Any) -> None:
    """Replace the text of each size in a deserialised schema by its expression, in place."""
    if isinstance(item, list | dict):
        for part in item.values() if isinstance(item, dict) else item:
            build_sizes(part)
    elif dataclasses.is_dataclass(item):
        fields = vars(item)
        if "expr_str" in fields:
            fields["expr_str"] = _build(ast.parse(fields["expr_str"], mode="eval").body)
        else:
            build_sizes(fields)


def _build(node: ast.expr) -> Any:
    """The forms that ``sympy.srepr`` writes. Text reaches only Symbol and, as a number, Float."""
    import sympy
    from torch.utils._sympy import functions

    match node:
        case ast.Constant(int(number)) if abs(number) <= _LARGEST_NUMBER:
            return sympy.Integer(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_build(operand)
        case ast.Name("true" | "false" | "oo" as name):
            return getattr(sympy, name)
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))], facts) if name.isidentifier():
            return sympy.Symbol(
                name, **{str(f.arg): bool(ast.literal_eval(f.value)) for f in facts}
            )
        case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
            return sympy.Float(float(digits))
        case ast.Call(ast.Name("ExprCondPair"), [value, condition], []):
            return _build(value), _build(condition)
        case ast.Call(ast.Name(name), arguments, []) if name in _SYMPY or name in _TORCH:
            operands = [_build(argument) for argument in arguments]
            if name not in _POWERS or _is_modest_power(*operands):
                return getattr(sympy if name in _SYMPY else functions, name)(*operands)
    raise ModelError(f"it has a size that is not plain arithmetic: {ast.unparse(node)[:80]}")


def _is_modest_power(base: Any, exponent: Any) -> bool:
    """sympy computes a power of numbers at once, however long that takes."""
    limits = (base, _LARGEST_NUMBER), (exponent, _LARGEST_EXPONENT)
    return all(not x.is_number or abs(x) <= limit for x, limit in limits)
