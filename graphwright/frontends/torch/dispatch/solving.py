"""Whether conditions on sizes can hold together: a proof that they cannot, or sizes that do."""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from graphwright.frontends.torch.dispatch.formulas import RELATIONS, Formula, Function, Sizes
from graphwright.ir import Dim, dims

_SMALL = range(2, 67)
_LARGEST = 2**31
_DRAWS = 400
_UNKNOWN_SIZE = 7


class Example(dict[str, int]):
    """A number for each symbol. Any will do for a size that depends on data."""

    is_given = True
    """These are the sizes that the module was given, and not those of another path."""

    def __missing__(self, name: str) -> int:
        return _UNKNOWN_SIZE

    def copy(self) -> Example:
        twin = Example(self)
        twin.is_given = self.is_given
        return twin


def holds(conditions: Sequence[Formula], sizes: Sizes) -> bool:
    """Whether every condition on sizes alone is true."""
    try:
        return all(condition.reads_data or condition.at(sizes) for condition in conditions)
    except (ArithmeticError, ValueError):
        return False


def proved(condition: Formula, facts: Sequence[Formula]) -> bool | None:
    """The truth of ``condition`` wherever the facts hold, if that can be shown."""
    if condition.is_constant:
        return bool(condition.leaf)
    if condition in facts or condition.negated() in facts:
        return condition in facts
    if condition.function is operator.not_:
        inner = proved(condition.operands[0], facts)
        return None if inner is None else not inner
    if condition.function in (operator.and_, operator.or_):
        decisive = condition.function is operator.or_
        truths = {proved(operand, facts) for operand in condition.operands}
        return decisive if decisive in truths else None if None in truths else not decisive
    if (linear := _linear(condition)) is None:
        return None
    base = linear[0]
    related = [x for fact in _conjuncts(facts) if (x := _linear(fact)) and x[0] == base]
    # Each relation changes its truth at one value of the base, so those near them stand for all.
    edges = [-shift // scale for _, scale, shift, _ in (linear, *related) if scale] or [0]
    low, high = dims.bounds(base)
    values = {int(min(max(edge + step, low), high)) for edge in edges for step in (-1, 0, 1)}
    truths = {
        linear[3](linear[1] * n + linear[2], 0)
        for n in values
        if all(relation(scale * n + shift, 0) for _, scale, shift, relation in related)
    }
    if len(truths) == 1:
        return truths.pop()
    return _by_order(condition)


def _by_order(condition: Formula) -> bool | None:
    left, right = (operand.leaf for operand in condition.operands)
    signs = {0}
    signs |= set() if dims.at_least(left, right) else {-1}
    signs |= set() if dims.at_least(right, left) else {1}
    if dims.at_least(left, right + 1) or dims.at_least(right, left + 1):
        signs.remove(0)
    assert condition.function is not None
    truths = {condition.function(sign, 0) for sign in signs}
    return truths.pop() if len(truths) == 1 else None


def _conjuncts(facts: Sequence[Formula]) -> Iterator[Formula]:
    for fact in facts:
        yield from _conjuncts(fact.operands) if fact.function is operator.and_ else [fact]


@lru_cache(maxsize=1024)
def _gap(left: Dim, right: Dim) -> tuple[Dim, int, int]:
    """``left - right`` as ``base * scale + shift``, with the plainest base."""
    gap = left - right
    shift = sum(c for monomial, c in dims.terms(gap) if not monomial)
    factors = [c for monomial, c in dims.terms(gap) if monomial]
    scale = int(math.copysign(math.gcd(*factors), factors[0])) if factors else 0
    return dims.floordiv(gap - shift, scale) if scale else 0, scale, shift


def _linear(condition: Formula) -> tuple[Dim, int, int, Function] | None:
    sizes = [operand.dim for operand in condition.operands]
    if condition.function not in RELATIONS or None in sizes:
        return None
    return *_gap(*sizes), condition.function


def solve(
    condition: Formula,
    facts: Sequence[Formula],
    near: Sizes,
    may_be_zero: Collection[str] | None = None,
) -> Example | None:
    """Sizes at which ``condition`` and the facts hold, much like those ``near``, if any are found.

    Sizes of 1 and 0 come last. ``may_be_zero`` are the only symbols that may be 0, if it is given.
    """
    names, wanted = set(condition.symbols), [condition]
    while linked := [x for x in facts if x not in wanted and x.symbols & names]:
        wanted += linked
        names.update(*(fact.symbols for fact in linked))
    wanted = [x for x in wanted if not x.reads_data]
    positive = [] if may_be_zero is None else names - set(may_be_zero)
    sizes = {name: near[name] for name in names}
    for change in _changes(sorted(names), wanted, sizes):
        tried = {**sizes, **change}
        if holds(wanted, tried) and all(tried[name] for name in positive):
            return Example({**near, **tried})
    return None


def _changes(names: list[str], wanted: list[Formula], near: dict[str, int]) -> Iterator[Sizes]:
    yield {}
    gaps = [
        part.operands
        for condition in wanted
        for part in condition.parts()
        if part.function in RELATIONS
    ]
    groups = [[name] for name in names] + [names] * (len(names) > 1)
    for group in groups:
        start = near[group[0]]
        edges = [edge for pair in gaps for edge in _edges(pair, group, near)]
        values = {*_SMALL, *(n + step for n in (start, *edges) for step in range(-8, 9))}
        values |= {n for power in range(3, 13) for n in _multiples(2**power, [start, *edges])}
        for value in sorted((n for n in values if n > 1), key=lambda n: (abs(n - start), -n)):
            yield dict.fromkeys(group, value)
    for value in (1, 0):
        yield from (dict.fromkeys(group, value) for group in groups)
    draws = random.Random(0)
    for most in (8, 64, 512) * (len(names) > 1):
        for _ in range(_DRAWS):
            yield {name: draws.choice((near[name], draws.randint(0, most))) for name in names}


def _multiples(step: int, places: list[int]) -> Iterator[int]:
    return (place // step * step + extra for place in places for extra in (0, step))


def _edges(pair: Sequence[Formula], group: list[str], near: dict[str, int]) -> Iterator[int]:
    """The values of the symbols in ``group`` at which one number overtakes the other."""

    def gap(value: int) -> float:
        sizes = near | dict.fromkeys(group, value)
        return pair[0].at(sizes) - pair[1].at(sizes)

    for test in (operator.gt, operator.ge):
        with suppress(ArithmeticError, ValueError):
            low, high = 1, _LARGEST
            first = test(gap(low), 0)
            if first != test(gap(high), 0):
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if test(gap(middle), 0) == first else (low, middle)
                yield high
