"""Numbers, dtypes and sizes as expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphwright.emitters.program.tree import Expr, Global, Literal, builtins, helpers
from graphwright.ir import Dim, Value
from graphwright.ir.types import FLOAT32, FLOAT64, Array, DType, is_float

_FUNCTIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "min": builtins.min,
    "max": builtins.max,
    "broadcast": helpers.broadcast_size,
}


def number(item: Any, dtype: DType = FLOAT32) -> Any:
    """The shortest Python number that is ``item`` once torch has rounded it to ``dtype``."""
    if not is_float(dtype):
        return item
    if dtype == FLOAT64 or not abs(item) < float(np.finfo(np.float32).max):
        return float(item)
    return float(str(np.float32(item)))


def nested_numbers(array: Array) -> Any:
    """An array as nested lists of numbers."""
    return [nested_numbers(x) for x in array] if array.ndim else number(array.item(), array.dtype)


def torch_dtype(dtype: DType) -> Expr:
    return Global("torch", dtype.name)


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
