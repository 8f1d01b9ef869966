"""Rewrites as data: a pattern of nodes, and a function that builds their replacement.

    RULES = [(P.Mul("x", P.Sigmoid("x")), lambda x: op.Swish(x))]
    rewrite(graph, first_match(RULES))

In a pattern, a string binds an operand to that name (the same value wherever the name recurs), a
number matches a one-item constant that is close to it, None matches an absent operand, and
operands left off the end match anything. ``name=`` binds the node itself; other keywords must equal
the node's attributes. Commutative ops match in either order. The function gets the bindings as
keyword arguments, and may decline by returning None.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.errors import ShapeError
from graphwright.ir.graph import Node, Role, Value
from graphwright.ir.rewrite import Rewrite
from graphwright.ir.types import HALVES

COMMUTATIVE = frozenset({"Add", "Mul", "Max", "Min", "And", "Or", "Xor", "Equal"})
Bindings = dict[str, Any]


@dataclass(frozen=True)
class Pattern:
    kind: str
    operands: tuple[Any, ...]
    attrs: dict[str, Any]
    name: str | None


class _Namespace:
    def __getattr__(self, kind: str) -> Callable[..., Pattern]:
        return lambda *operands, name=None, **attrs: Pattern(kind, operands, attrs, name)


P = _Namespace()
Rule = tuple[Pattern, Callable[..., Any]]


def matches(pattern: Pattern, node: Node, bound: Bindings) -> Iterator[Bindings]:
    """Each way in which ``pattern`` fits the nodes that end in ``node``."""
    if node.kind != pattern.kind or any(node.attrs[k] != v for k, v in pattern.attrs.items()):
        return
    if pattern.name is not None:
        if bound.get(pattern.name, node) is not node:
            return
        bound = bound | {pattern.name: node}
    yield from _match_all(pattern.operands, node.inputs, bound)
    if node.kind in COMMUTATIVE:
        yield from _match_all(pattern.operands, node.inputs[::-1], bound)


def _match_all(wanted: Sequence[Any], values: Sequence[Any], bound: Bindings) -> Iterator[Bindings]:
    if not wanted:
        yield bound
    elif values:
        for extended in _match_one(wanted[0], values[0], bound):
            yield from _match_all(wanted[1:], values[1:], extended)


def _match_one(wanted: Any, value: Value | None, bound: Bindings) -> Iterator[Bindings]:
    if isinstance(wanted, str):
        if bound.get(wanted, value) is value:
            yield bound | {wanted: value}
    elif wanted is None or value is None:
        if wanted is value:
            yield bound
    elif isinstance(wanted, Pattern):
        if value.producer is not None and value.producer.output is value:
            yield from matches(wanted, value.producer, bound)
    elif value.role is not Role.PARAMETER and isinstance(value.scalar, int | float):
        rounding = 1e-3 if value.dtype in HALVES else 1e-6
        if math.isclose(value.scalar, wanted, rel_tol=rounding):
            yield bound


def first_match(rules: Iterable[Rule]) -> Rewrite:
    """A rewrite that applies the first rule which fits and does not decline.

    A replacement of another dtype or rank, or whose shapes do not fit, counts as declining: a
    one-item constant in the pattern can broadcast a value to more axes.
    """
    by_kind: dict[str, list[Rule]] = defaultdict(list)
    for rule in rules:
        by_kind[rule[0].kind].append(rule)

    def apply(node: Node) -> Any:
        for pattern, build in by_kind.get(node.kind, ()):
            for bound in matches(pattern, node, {}):
                try:
                    result = build(**bound)
                except ShapeError:
                    continue
                if result is not None and _can_replace(result, node.output):
                    return result
        return None

    return apply


def _can_replace(result: Any, old: Value) -> bool:
    if not isinstance(result, Value):
        return True
    return result.dtype == old.dtype and (not old.has_rank or result.rank == old.rank)
