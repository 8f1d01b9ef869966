"""Symbolic sizes: canonical integer polynomials over named symbols.

A dim is an ``int`` or a ``Sym``. Equal polynomials compare equal, so ``a == b`` means "provably
the same" and ``a != b`` means only "not provably the same". Every symbol is a size, so it is at
least zero. Sizes that depend on data get a ``fresh`` symbol.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

from graphwright.errors import ShapeError

Dim: TypeAlias = "int | Sym"
Monomial: TypeAlias = "tuple[Atom, ...]"

_FRESH_PREFIX = "?"
_PROOF_DEPTH = 4
_DEEPEST = 64
_MOST_FACTORS = 500
_LONGEST = 100_000
_serials = itertools.count(1)


@dataclass(frozen=True, order=True)
class Atom:
    """A factor of a polynomial: a symbol, or a function of two dims.

    ``kind`` is "symbol" or a key of ``FUNCTIONS``. ``key`` identifies the atom and orders it.
    """

    key: str
    kind: str = field(compare=False)
    name: str = field(compare=False, default="")
    args: tuple[Dim, ...] = field(compare=False, default=())
    depth: int = field(compare=False, default=0)


@dataclass(frozen=True)
class Sym:
    """A polynomial that is not a constant: (monomial, coefficient) terms, highest degree first."""

    terms: tuple[tuple[Monomial, int], ...]

    @property
    def atom(self) -> Atom | None:
        """The single atom that this polynomial is, if it is one."""
        (monomial, coefficient), *rest = self.terms
        return monomial[0] if not rest and coefficient == 1 and len(monomial) == 1 else None

    @property
    def name(self) -> str | None:
        """The name, if this is a bare symbol."""
        atom = self.atom
        return atom.name if atom and atom.kind == "symbol" else None

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Sym):
            return NotImplemented
        return _collect(self.terms + terms(other))

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Sym):
            return NotImplemented
        pairs = itertools.product(self.terms, terms(other))
        return _collect((tuple(sorted(m + n)), c * d) for (m, c), (n, d) in pairs)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return mod(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return mod(other, self)

    def __bool__(self) -> bool:
        raise TypeError(f"the truth of the symbolic size {self} is unknown")

    def __repr__(self) -> str:
        return render(self)


def symbol(name: str) -> Sym:
    """The size called ``name``."""
    return from_atom(Atom(repr(name), "symbol", name))


def fresh() -> Sym:
    """A new symbol for a size that is known only once its node has run."""
    return symbol(f"{_FRESH_PREFIX}{next(_serials)}")


def watermark() -> int:
    """A number below the serial of every fresh symbol that is made from now on."""
    return next(_serials)


def is_fresh(name: str, since: int = 0) -> bool:
    """Whether ``name`` is that of a fresh symbol made after the watermark ``since``."""
    return name.startswith(_FRESH_PREFIX) and name[1:].isdecimal() and int(name[1:]) > since


def depends_on_data(dim: Dim, since: int = 0) -> bool:
    """Whether ``dim`` has a fresh symbol, and so is not settled by the sizes of the inputs.

    Only symbols made after the watermark ``since`` count.
    """
    return any(is_fresh(name, since) for name in symbols(dim))


def label(dim: Dim) -> int | str | None:
    """A size as a number or a formula, or None if it depends on data."""
    if isinstance(dim, int):
        return dim
    return None if depends_on_data(dim) else str(dim)


def is_unwieldy(dim: Dim) -> bool:
    """Whether ``dim`` is so deep or so long that a fresh symbol had better stand for it."""
    if isinstance(dim, int):
        return False
    atoms = _atoms(dim)
    is_long = len(atoms) > _MOST_FACTORS or sum(len(atom.key) for atom in atoms) > _LONGEST
    return is_long or any(atom.depth > _DEEPEST for atom in atoms)


def total(dims: Iterable[Dim]) -> Dim:
    """The sum of ``dims``, in one step however many they are."""
    return _collect(term for dim in dims for term in terms(dim))


def terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    """The (monomial, coefficient) terms of any dim."""
    if isinstance(dim, Sym):
        return dim.terms
    return (((), dim),) if dim else ()


def symbols(dim: Dim) -> frozenset[str]:
    """The names of the symbols that ``dim`` depends on."""
    return _symbols(dim) if isinstance(dim, Sym) else frozenset()


@lru_cache(maxsize=4096)
def _symbols(dim: Sym) -> frozenset[str]:
    found: set[str] = set()
    for monomial, _ in dim.terms:
        for atom in monomial:
            found.update([atom.name] if atom.kind == "symbol" else [], *map(symbols, atom.args))
    return frozenset(found)


def rebuild(dim: Dim, replace: Callable[[Sym], Dim | None]) -> Dim:
    """Recompute ``dim``, taking what ``replace`` gives for the whole or for any atom."""
    if isinstance(dim, int):
        return dim
    whole = replace(dim)
    if whole is not None:
        return whole
    if atom := dim.atom:
        args = [rebuild(arg, replace) for arg in atom.args]
        return FUNCTIONS[atom.kind](*args) if args else dim
    return total(c * product(rebuild(from_atom(a), replace) for a in m) for m, c in dim.terms)


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """Put ``values`` in place of the symbols that they name."""
    return rebuild(dim, lambda part: None if part.name is None else values.get(part.name))


def product(dims: Iterable[Dim]) -> Dim:
    """The product of ``dims``; 1 for none."""
    return math.prod(dims)


def floordiv(a: Dim, b: Dim) -> Dim:
    """Python's ``a // b``."""
    if b == 0:
        raise ShapeError("a size is divided by zero")
    if isinstance(b, Sym):
        quotient = exact_quotient(a, b)
        return _apply("floordiv", a, b) if quotient is None else quotient
    if isinstance(a, int):
        return a // b
    if b < 0:
        return floordiv(-a, -b)
    whole = _collect((m, c // b) for m, c in a.terms)
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    common = math.gcd(b, *(c for m, c in rest.terms if m))
    if common > 1:
        return whole + floordiv(_collect((m, c // common) for m, c in rest.terms), b // common)
    for monomial, coefficient in rest.terms:
        if coefficient == 1 and len(monomial) == 1 and monomial[0].kind == "floordiv":
            inner, divisor = monomial[0].args
            if isinstance(divisor, int):
                others = rest - from_atom(monomial[0])
                return whole + floordiv(inner + others * divisor, divisor * b)
    low, high = bounds(rest)
    return whole if low >= 0 and high < b else whole + _apply("floordiv", rest, b)


def ceildiv(a: Dim, b: Dim) -> Dim:
    """``a / b`` rounded up, for a positive ``b``."""
    return floordiv(a + b - 1, b)


def mod(a: Dim, b: Dim) -> Dim:
    """Python's ``a % b``."""
    if b == 0:
        raise ShapeError("a size is divided by zero")
    if isinstance(b, Sym):
        return _apply("mod", a, b) if exact_quotient(a, b) is None else 0
    rest = _collect((m, c % b) for m, c in terms(a))
    return rest if isinstance(rest, int) else _apply("mod", rest, b)


def minimum(a: Dim, b: Dim) -> Dim:
    """The smaller of two dims."""
    if at_least(a, b):
        return b
    return a if at_least(b, a) else _apply("min", *sorted((a, b), key=_key))


def maximum(a: Dim, b: Dim) -> Dim:
    """The larger of two dims."""
    if at_least(a, b):
        return a
    return b if at_least(b, a) else _apply("max", *sorted((a, b), key=_key))


def broadcast(a: Dim, b: Dim) -> Dim:
    """``b if a == 1 else a``: the size that two compatible sizes broadcast to."""
    if a == 1:
        return b
    if b == 1 or a == b or isinstance(a, int):
        return a
    if isinstance(b, int):
        return b
    for first, second in ((a, b), (b, a)):
        if _absorbs(first, second):
            return first
    return _apply("broadcast", *sorted((a, b), key=_key))


def _absorbs(a: Sym, b: Sym) -> bool:
    """Whether ``b`` is 1 whenever ``a`` is, so that broadcasting can only give ``a``."""
    if all(c % 2 == 0 for _, c in a.terms) or bounds(a)[0] > 1:
        return True
    if a.name is not None:
        return a.name in symbols(b) and substitute(b, {a.name: 1}) == 1
    return a.atom is not None and a.atom.kind == "broadcast" and b in a.atom.args


FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """``a / b`` if the polynomial ``b`` divides ``a`` without a remainder."""
    lead, lead_coefficient = terms(b)[0]
    quotient: Dim = 0
    while a != 0:
        monomial, coefficient = terms(a)[0]
        if Counter(lead) - Counter(monomial) or coefficient % lead_coefficient:
            return None
        left = tuple(sorted((Counter(monomial) - Counter(lead)).elements()))
        step = _collect([(left, coefficient // lead_coefficient)])
        quotient, a = quotient + step, a - step * b
    return quotient


@lru_cache(maxsize=4096)
def bounds(dim: Dim) -> tuple[float, float]:
    """Lower and upper limits on ``dim``, which may be infinite."""
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms(dim):
        span: tuple[float, float] = (coefficient, coefficient)
        for atom in monomial:
            corners = [x * y if x and y else 0 for x in span for y in _atom_bounds(atom)]
            span = (min(corners), max(corners))
        low, high = low + span[0], high + span[1]
    return low, high


def _atom_bounds(atom: Atom) -> tuple[float, float]:
    if atom.kind == "symbol":
        return 0, math.inf
    (a_low, a_high), (b_low, b_high) = map(bounds, atom.args)
    if atom.kind == "min":
        return min(a_low, b_low), min(a_high, b_high)
    if atom.kind == "max":
        return max(a_low, b_low), max(a_high, b_high)
    if atom.kind == "broadcast":
        return max(0, min(a_low, b_low)), max(a_high, b_high)
    if b_low < 0:
        return -math.inf, math.inf
    if atom.kind == "mod":
        return 0, b_high - 1
    if b_low != b_high:
        return min(a_low, 0), max(a_high, 0)
    low, high = (x if math.isinf(x) else x // b_low for x in (a_low, a_high))
    return low, high


def at_least(a: Dim, b: Dim) -> bool:
    """Whether ``a >= b`` can be proved."""
    gap = a - b
    return gap >= 0 if isinstance(gap, int) else _never_negative(gap, _PROOF_DEPTH)


@lru_cache(maxsize=4096)
def _never_negative(dim: Dim, depth: int) -> bool:
    """Try the bounds, then open the first min, max or floordiv that hides a cancellation."""
    if bounds(dim)[0] >= 0:
        return True
    for monomial, coefficient in terms(dim) if depth else ():
        if len(monomial) != 1 or not monomial[0].args:
            continue
        atom = monomial[0]
        rest = dim - coefficient * from_atom(atom)
        if atom.kind in ("min", "max"):
            either = any if (atom.kind == "max") == (coefficient > 0) else all
            return either(_never_negative(rest + coefficient * x, depth - 1) for x in atom.args)
        inner, divisor = atom.args
        if atom.kind == "floordiv" and isinstance(divisor, int):
            worst = inner - (divisor - 1) if coefficient > 0 else inner
            return _never_negative(rest * divisor + coefficient * worst + divisor - 1, depth - 1)
    return False


_SPELLINGS = {
    "floordiv": "{} // {}",
    "mod": "{} % {}",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "broadcast": "broadcast({}, {})",
}


def render(dim: Dim) -> str:
    """Write ``dim`` as an expression in Python's syntax."""

    def factor(atom: Atom, alone: bool) -> str:
        if atom.kind == "symbol":
            return atom.name
        spelling = _SPELLINGS[atom.kind]
        texts = [render(arg) for arg in atom.args]
        if spelling.endswith(")"):
            return spelling.format(*texts)
        simple = [isinstance(arg, int) or arg.name is not None for arg in atom.args]
        text = spelling.format(*(t if s else f"({t})" for t, s in zip(texts, simple)))
        return text if alone else f"({text})"

    text = ""
    for monomial, coefficient in sorted(terms(dim), key=lambda term: term[1] < 0):
        scaled = abs(coefficient) != 1 or not monomial
        alone = len(monomial) == 1 and not scaled and (coefficient > 0 or bool(text))
        parts = [str(abs(coefficient))] * scaled + [factor(atom, alone) for atom in monomial]
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + " * ".join(parts)
    return text or "0"


def _key(dim: Dim) -> str:
    if isinstance(dim, int):
        return f"~{dim}"
    return "+".join("*".join([str(c), *(atom.key for atom in m)]) for m, c in dim.terms)


def _apply(kind: str, *args: Dim) -> Sym:
    key = f"{kind}({','.join(map(_key, args))})"
    inner = max((atom.depth for arg in args for atom in _atoms(arg)), default=0)
    return from_atom(Atom(key, kind, args=args, depth=inner + 1))


def _atoms(dim: Dim) -> list[Atom]:
    return [atom for monomial, _ in terms(dim) for atom in monomial]


def from_atom(atom: Atom) -> Sym:
    return Sym((((atom,), 1),))


def _collect(parts: Iterable[tuple[Monomial, int]]) -> Dim:
    totals: dict[Monomial, int] = {}
    for monomial, coefficient in parts:
        totals[monomial] = totals.get(monomial, 0) + coefficient
    kept = sorted(((m, c) for m, c in totals.items() if c), key=lambda t: (-len(t[0]), t[0]))
    if not kept or not kept[0][0]:
        return totals.get((), 0)
    return Sym(tuple(kept))
