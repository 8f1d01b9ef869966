"""Numbers, sizes, subscripts and operators, in Python's own syntax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphwright.emitters.program.tree import Expr, Literal, builtins, helpers
from graphwright.ir import Dim, Value
from graphwright.ir.types import FLOAT32, FLOAT64, Array, DType, is_float

_FUNCTIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "min": builtins.min,
    "max": builtins.max,
    "broadcast": helpers.broadcast_size,
}
PREFIXES = {"Neg": "-", "Not": "~", "BitwiseNot": "~"}
OPERATORS = {"Add": "+", "Sub": "-", "Mul": "*", "And": "&", "Or": "|", "Xor": "^", "Equal": "=="}
OPERATORS |= {"Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">="}
OPERATORS |= {f"Bitwise{kind}": OPERATORS[kind] for kind in ("And", "Or", "Xor")}


def number(item: Any, dtype: DType = FLOAT32) -> Any:
    """The shortest Python number that is ``item`` once it is rounded to ``dtype``."""
    if not is_float(dtype):
        return item
    if dtype == FLOAT64 or not abs(item) < float(np.finfo(np.float32).max):
        return float(item)
    return float(str(np.float32(item)))


def nested_numbers(array: Array) -> Any:
    """An array as nested lists of numbers."""
    return [nested_numbers(x) for x in array] if array.ndim else number(array.item(), array.dtype)


def unless(default: Any, value: Any) -> Any:
    """``value``, or None to leave out a keyword that has its default."""
    return None if value == default else value


def per_axis(values: Sequence[Any]) -> Any:
    """One number where every axis has the same."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def from_end(axis: int, x: Value) -> int:
    """The last axis as -1, the way that people write it."""
    return -1 if x.has_rank and 0 < axis == x.rank - 1 else axis


def size_expression(dim: Dim, read: Callable[[str], Expr]) -> Expr:
    """``dim`` in integer arithmetic, given the expression for each symbol."""
    if isinstance(dim, int):
        return Literal(dim)
    total: Expr | None = None
    for monomial, coefficient in sorted(dim.terms, key=lambda term: term[1] < 0):
        factors = [
            _FUNCTIONS[atom.kind](*(size_expression(arg, read) for arg in atom.args))
            if atom.args
            else read(atom.name)
            for atom in monomial
        ]
        scale = coefficient if total is None else abs(coefficient)
        if scale == -1 and factors:
            factors[0] = -factors[0]
        elif scale != 1 or not factors:
            factors.insert(0, Literal(scale))
        term = reduce(lambda a, b: a * b, factors)
        total = term if total is None else total + term if coefficient > 0 else total - term
    assert total is not None
    return total


def indexed(x: Expr, picks: dict[int, Any], rank: int | None) -> Expr:
    """``x`` with an index or a slice on some axes. Without a rank, all count from one end."""
    whole = slice(None)
    if not picks:
        return x
    if rank is not None and min(picks) > 1 and max(picks) == rank - 1:
        picks = {axis - rank: pick for axis, pick in picks.items()}
    if min(picks) < 0:
        return x[(..., *(picks.get(axis, whole) for axis in range(min(picks), 0)))]
    return x[tuple(picks.get(axis, whole) for axis in range(max(picks) + 1))]
