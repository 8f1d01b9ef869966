"""torch's ``SymInt`` and ``SymFloat`` over our formulas, in place of SymPy's.

A comparison is decided at once and gives a plain bool, which any code can take.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from graphwright.frontends.torch.dispatch.explorer import explorer
from graphwright.frontends.torch.dispatch.formulas import Formula, Function, apply

_ARITHMETIC: dict[Function, str] = {
    operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.mod: "mod",
    operator.floordiv: "floordiv int_floordiv", operator.neg: "neg", operator.abs: "abs",
    operator.truediv: "truediv int_truediv float_truediv", min: "sym_min", max: "sym_max",
    operator.pow: "pow float_pow pow_by_natural", math.floor: "floor", math.ceil: "ceil",
    math.trunc: "trunc sym_int", float: "sym_float", math.sqrt: "sym_sqrt",
    operator.and_: "and_ sym_and bitwise_and", operator.or_: "or_ sym_or bitwise_or",
    operator.not_: "sym_not", operator.eq: "eq", operator.ne: "ne", operator.lt: "lt",
    operator.le: "le", operator.gt: "gt", operator.ge: "ge",
}  # fmt: skip
_CONVERSIONS = """
    int_ bool_ guard_int guard_float guard_bool guard_size_oblivious guard_or_false guard_or_true
    expect_true statically_known_true
"""


class SymNode:
    """What torch asks of the object inside a symbolic number."""

    shape_env = None

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    def is_int(self) -> bool:
        return self.formula.kind is int

    def is_float(self) -> bool:
        return self.formula.kind is float

    def is_bool(self) -> bool:
        return self.formula.kind is bool

    def is_nested_int(self) -> bool:
        return False

    def is_constant(self) -> bool:
        return self.formula.is_constant

    def is_symbolic(self) -> bool:
        return not self.formula.is_constant

    def has_hint(self) -> bool:
        return not self.formula.reads_data

    def maybe_as_int(self) -> int | None:
        return self.formula.leaf if self.formula.is_constant else None

    def wrap_int(self, number: float) -> SymNode:
        return SymNode(Formula.of(number))

    wrap_float = wrap_bool = wrap_int

    def clone(self) -> SymNode:
        return self

    pos = clone

    def round(self, digits: int | None = None) -> SymNode:
        if digits is not None:
            return SymNode(Formula.of(round(self._plain(), digits)))
        return SymNode(apply(round, self.formula))

    def lshift(self, other: SymNode) -> SymNode:
        power = apply(operator.pow, Formula.of(2), other.formula)
        return SymNode(apply(operator.mul, self.formula, power))

    def rshift(self, other: SymNode) -> SymNode:
        power = apply(operator.pow, Formula.of(2), other.formula)
        return SymNode(apply(operator.floordiv, self.formula, power))

    def _plain(self, *_: object) -> Any:
        return self.formula.leaf if self.formula.is_constant else explorer().fix(self.formula)

    def __str__(self) -> str:
        return str(self.formula)

    str = _graph_repr = __str__


def _method(function: Function) -> Any:
    def method(*nodes: SymNode) -> SymNode:
        result = apply(function, *(node.formula for node in nodes))
        return SymNode(Formula.of(explorer().decide(result)) if result.kind is bool else result)

    return method


for _function, _names in _ARITHMETIC.items():
    for _name in _names.split():
        setattr(SymNode, _name, _method(_function))
for _name in _CONVERSIONS.split():
    setattr(SymNode, _name, SymNode._plain)


def for_torch(formula: Formula) -> Any:
    """The number as the model sees it."""
    if formula.is_constant:
        return formula.leaf
    if formula.kind is bool:
        return explorer().decide(formula)
    return (torch.SymInt if formula.kind is int else torch.SymFloat)(SymNode(formula))


@contextmanager
def fuller_numbers() -> Iterator[None]:
    """Give torch's numbers what ``divmod``, ``np.sqrt`` and a dict ask of them."""
    methods: dict[str, Any] = {
        "__divmod__": lambda a, b: (a // b, a % b),
        "__rdivmod__": lambda b, a: (a // b, a % b),
        "__hash__": lambda x: hash(x.node._plain()),
        "sqrt": lambda x: for_torch(apply(math.sqrt, formula_of(x))),
    }
    with (
        mock.patch.multiple(torch.SymInt, create=True, **methods),
        mock.patch.multiple(torch.SymFloat, create=True, **methods),
    ):
        yield


def is_symbolic(x: Any) -> bool:
    return isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool)


def formula_of(x: Any) -> Formula:
    return x.node.formula if is_symbolic(x) else Formula.of(x)


class Shape(tuple[Any, ...]):
    """A ``torch.Size`` with symbolic sizes, which is compared in one test and not size by size."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return torch.Size

    @staticmethod
    def of(sizes: Iterable[Any]) -> Any:
        items = tuple(sizes)
        return Shape(items) if any(map(is_symbolic, items)) else torch.Size(items)

    def numel(self) -> Any:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Shape.of(item) if isinstance(index, slice) else item

    def __add__(self, other: Any) -> Any:
        return Shape.of((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, tuple) or len(other) != len(self):
            return False
        if not all(isinstance(size, int | torch.SymInt) for size in other):
            return super().__eq__(other)
        pairs = [(formula_of(a), formula_of(b)) for a, b in zip(self, other)]
        tests = [apply(operator.eq, a, b) for a, b in pairs if a != b]
        if any(test.is_constant for test in tests):
            return False
        return not tests or explorer().decide(
            functools.reduce(functools.partial(apply, operator.and_), tests)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"
