"""Numbers that depend on sizes or on data, kept as expressions until an op needs them.

A formula can be evaluated at given sizes, compared with another, and added to any graph.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from graphwright.frontends.torch.aten.registry import find
from graphwright.ir import Dim, Sym, Value, dims, op
from graphwright.ir.types import BOOL, FLOAT64, INT64
from graphwright.runtime.tensors.core.numbers import Symbolic, number, scalar

Sizes = Mapping[str, int]
Function = Callable[..., Any]

RELATIONS: dict[Function, str] = {
    operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.le: "<=", operator.gt: ">",
    operator.ge: ">=",
}  # fmt: skip
_OPPOSITES = {operator.eq: operator.ne, operator.lt: operator.ge, operator.gt: operator.le}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}
_INFIXES = RELATIONS | {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/",
    operator.floordiv: "//", operator.mod: "%", operator.pow: "**", operator.and_: "&",
    operator.or_: "|",
}  # fmt: skip
_ON_DIMS: dict[Function, Function] = {
    operator.add: operator.add, operator.sub: operator.sub, operator.mul: operator.mul,
    operator.floordiv: dims.floordiv, operator.mod: dims.mod, min: dims.minimum, max: dims.maximum,
    operator.neg: operator.neg, operator.abs: lambda size: dims.maximum(size, -size),
}  # fmt: skip
_ON_INTS: dict[str, Function] = {
    "floordiv": operator.floordiv, "mod": operator.mod, "min": min, "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
}  # fmt: skip
_ROUNDINGS = (math.floor, math.ceil, math.trunc, round)
_IN_TORCH: dict[Function, Function] = {
    min: torch.sym_min, max: torch.sym_max, float: torch.sym_float, operator.not_: torch.sym_not,
}  # fmt: skip


@dataclass(frozen=True)
class Formula:
    """A ``function`` of ``operands``, or a ``leaf``: a number, a dim, or a scalar of the graph."""

    kind: type
    leaf: Any = None
    function: Function | None = None
    operands: tuple[Formula, ...] = ()
    source: Value | None = field(default=None, compare=False)
    """The tensor that a size was read from."""

    @staticmethod
    def of(x: Any, source: Value | None = None) -> Formula:
        if isinstance(x, Symbolic) and x.dim is None:
            return Formula({BOOL: bool, INT64: int, FLOAT64: float}[x.dtype], x.value)
        x = x.dim if isinstance(x, Symbolic) else x
        return Formula(int if isinstance(x, Sym) else type(x), x, source=source)

    @property
    def dim(self) -> Dim | None:
        return self.leaf if self.kind is int and isinstance(self.leaf, int | Sym) else None

    @property
    def is_constant(self) -> bool:
        return isinstance(self.leaf, int | float)

    def parts(self) -> Iterator[Formula]:
        yield self
        for operand in self.operands:
            yield from operand.parts()

    @cached_property
    def symbols(self) -> frozenset[str]:
        own = dims.symbols(self.leaf) if isinstance(self.leaf, Sym) else frozenset()
        return own.union(*(operand.symbols for operand in self.operands))

    @cached_property
    def reads_data(self) -> bool:
        return any(isinstance(part.leaf, Value) for part in self.parts())

    def at(self, sizes: Sizes) -> Any:
        """What it is at these sizes. It must not read data."""
        if self.function is not None:
            return self.function(*(operand.at(sizes) for operand in self.operands))
        return size_at(self.leaf, sizes) if isinstance(self.leaf, Sym) else self.leaf

    def traced(self) -> Any:
        """The number for graphwright's torch API, computed in the current graph."""
        if self.function is None:
            return self.leaf if self.is_constant else number(self.leaf)
        operands = [operand.traced() for operand in self.operands]
        if self.function is math.log:
            return number(op.Log(scalar(operands[0], FLOAT64)))
        return (find(_IN_TORCH.get(self.function, self.function)) or self.function)(*operands)

    def negated(self) -> Formula:
        if self.function in _OPPOSITES:
            return Formula(bool, None, _OPPOSITES[self.function], self.operands)
        return self.operands[0] if self.function is operator.not_ else apply(operator.not_, self)

    def renamed(self, symbols: Mapping[str, Dim], values: Mapping[Value, Value]) -> Formula:
        if self.function is not None:
            return apply(self.function, *(x.renamed(symbols, values) for x in self.operands))
        if isinstance(self.leaf, Sym):
            return Formula(int, dims.substitute(self.leaf, symbols))
        return Formula(self.kind, values.get(self.leaf, self.leaf))

    def __str__(self) -> str:
        if self.function is None:
            return "a value from the data" if self.reads_data else str(self.leaf)
        if self.function not in _INFIXES:
            return f"{self.function.__name__.rstrip('_')}({', '.join(map(str, self.operands))})"
        is_plain = self.function in RELATIONS
        texts = (str(x) if is_plain or x.is_constant else f"({x})" for x in self.operands)
        return f" {_INFIXES[self.function]} ".join(texts)


def apply(function: Function, *operands: Formula) -> Formula:
    """``function`` of the operands, as a constant or a dim where it is one."""
    if all(operand.is_constant for operand in operands):
        return Formula.of(function(*(operand.leaf for operand in operands)))
    first, sizes = operands[0], [operand.dim for operand in operands]
    if function in _ON_DIMS and None not in sizes:
        return Formula.of(_ON_DIMS[function](*sizes))
    if function is operator.pow and sizes[0] is not None and sizes[1] in (0, 1, 2, 3):
        return Formula.of(dims.product([sizes[0]] * operands[1].leaf))
    if function in _ROUNDINGS and first.kind is int:
        return first
    if function in _ROUNDINGS and (ratio := _ratio(first)) is not None:
        top, bottom = ratio
        if bottom == 1:
            return Formula.of(top)
        if function is math.floor or (function is math.trunc and _are_sizes(top, bottom)):
            return Formula.of(dims.floordiv(top, bottom))
        if function is math.ceil and _are_sizes(bottom):
            return Formula.of(dims.ceildiv(top, bottom))
    return Formula(_kind(function, operands), None, function, operands)


def _are_sizes(*sizes: Dim) -> bool:
    return all(dims.at_least(size, 0) for size in sizes)


def _kind(function: Function, operands: tuple[Formula, ...]) -> type:
    kinds = {operand.kind for operand in operands}
    if function in RELATIONS or function is operator.not_:
        return bool
    if function in _ROUNDINGS:
        return int
    if function in (operator.truediv, float, math.sqrt, math.log) or float in kinds:
        return float
    return bool if kinds == {bool} else int


def _ratio(x: Formula) -> tuple[Dim, Dim] | None:
    """``x`` as a quotient of dims, if floats compute it with at most one rounding."""
    if x.dim is not None:
        return x.dim, 1
    if x.is_constant:
        top, bottom = x.leaf.as_integer_ratio() if math.isfinite(x.leaf) else (0, 0)
        return (top, bottom) if 0 < bottom <= 1024 and abs(top) < 2**24 else None
    if x.function is float:
        return _ratio(x.operands[0])
    if x.function not in (operator.truediv, operator.mul):
        return None
    a, b = map(_ratio, x.operands)
    if (
        a is None
        or b is None
        or not all(isinstance(n, int) and n.bit_count() == 1 for _, n in (a, b))
    ):
        return None
    return (a[0] * b[0], a[1] * b[1]) if x.function is operator.mul else (a[0] * b[1], a[1] * b[0])


def size_at(size: Dim, sizes: Sizes) -> int:
    """``dims.substitute`` for when every symbol has a number, which is far faster."""
    if isinstance(size, int):
        return size
    total = 0
    for monomial, term in size.terms:
        for atom in monomial:
            if atom.args:
                term *= _ON_INTS[atom.kind](*(size_at(x, sizes) for x in atom.args))
            else:
                term *= sizes[atom.name]
        total += term
    return total
