"""The tree of classes, statements and calls that a graph is lowered to.

Expressions are immutable and compare by structure, with every number a ``Literal`` of its own.
Python's operators build them, so a spelling reads like the code that it stands for:
``builtins.max(size, 0)``, ``x.method("flip", 0)[1:]``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from graphwright.ir import Node, Type, Value


def _operator(symbol: str, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    return lambda a, b: binary(b, symbol, a) if reflected else binary(a, symbol, b)


class Expr:
    """An expression."""

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __floordiv__, __mod__ = _operator("/"), _operator("//"), _operator("%")
    __iter__ = None

    def __neg__(self) -> Expr:
        return Unary("-", self)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Call:
        """A call, without the keywords that are None."""
        named = (Keyword(key, lift(x)) for key, x in keywords.items() if x is not None)
        return Call(self, (*map(lift, arguments), *named))

    def __getitem__(self, index: Any) -> Expr:
        return Index(self, tuple(map(lift, index if isinstance(index, tuple) else (index,))))

    def attribute(self, name: str) -> Expr:
        return Attribute(self, name)

    def method(self, name: str, /, *arguments: Any, **keywords: Any) -> Call:
        return Attribute(self, name)(*arguments, **keywords)

    @property
    def children(self) -> list[Expr]:
        groups = (x if isinstance(x, tuple) else (x,) for x in vars(self).values())
        return [child for group in groups for child in group if isinstance(child, Expr)]

    def map(self, function: Callable[[Expr], Expr]) -> Self:
        """This expression with ``function`` applied to each child."""
        changes = {
            key: tuple(map(function, x)) if isinstance(x, tuple) else function(x)
            for key, x in vars(self).items()
            if isinstance(x, Expr | tuple)
        }
        return replace(self, **changes) if changes else self  # type: ignore[type-var]

    def walk(self) -> Iterator[Expr]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class TensorList:
    """The type of a list whose entries are tuples of these lengths. One that may be left out of
    a call is ``optional``."""

    widths: frozenset[int]
    optional: bool = False

    @property
    def is_bare(self) -> bool:
        """Whether the entries are tensors, since each tuple would hold just one."""
        return self.widths == {1}


@dataclass(eq=False)
class Variable(Expr):
    """A local. ``type`` is that of its tensors, or None for sizes, dtypes and other plain objects.

    ``name`` starts as a hint. One that is ``telling`` says more than ``x`` would.
    """

    name: str
    type: Type | TensorList | None = None
    telling: bool = True


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Any
    """A number, a bool, a string, None or the ellipsis."""
    library: str = ""
    """The module whose ``inf`` or ``nan`` it is written as, if it is one of those."""

    def __neg__(self) -> Expr:
        return Literal(-self.value)

    def __eq__(self, other: object) -> bool:
        """1, 1.0 and True differ, since they give tensors different dtypes."""
        return isinstance(other, Literal) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True)
class Global(Expr):
    """A name in ``module``, which is ``helpers`` for the file's own."""

    module: str
    name: str


class LayerClass(Global):
    """The class of a layer, where the instances of a class may each have their own."""


@dataclass(eq=False)
class Member(Expr):
    """An attribute of the class; as an expression, ``self.name``.

    ``kind`` is layer, parameter or buffer. ``weights`` holds the constants by their key in the
    member's state, which is empty for a parameter or a buffer.
    """

    name: str
    kind: str
    initial: Expr
    weights: dict[str, Value]
    access: str = ""
    """How methods reach it, such as ``self.layers[0].norm``."""

    @property
    def children(self) -> list[Expr]:
        return []

    def map(self, function: Callable[[Expr], Expr]) -> Self:
        return self


@dataclass(frozen=True)
class Attribute(Expr):
    owner: Expr
    name: str


@dataclass(frozen=True)
class Keyword(Expr):
    name: str
    value: Expr


@dataclass(frozen=True)
class Call(Expr):
    function: Expr
    arguments: tuple[Expr, ...]


@dataclass(frozen=True)
class Unary(Expr):
    operator: str
    operand: Expr


@dataclass(frozen=True)
class Binary(Expr):
    left: Expr
    operator: str
    right: Expr


@dataclass(frozen=True)
class Conditional(Expr):
    value: Expr
    test: Expr
    otherwise: Expr
    flag: str = "activation"
    """What to call ``test``, if that becomes an argument."""


@dataclass(frozen=True)
class Index(Expr):
    owner: Expr
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Slice(Expr):
    start: Expr | None
    stop: Expr | None
    step: Expr | None


@dataclass(frozen=True)
class Items(Expr):
    """A list or a tuple."""

    items: tuple[Expr, ...]
    is_list: bool


class Numbers(Items):
    """A list of numbers, perhaps nested, that a class takes as one argument if it varies."""


@dataclass(frozen=True)
class Code(Expr):
    """A path such as ``self.size``, made of identifiers that are known to be safe."""

    text: str


@dataclass(frozen=True)
class ClassName(Expr):
    """One of the file's own classes."""

    module: Class


@dataclass(frozen=True)
class Repeat(Expr):
    """A generator of ``count`` new items."""

    item: Expr
    count: Expr


@dataclass(frozen=True)
class Starred(Expr):
    items: Expr


@dataclass(frozen=True)
class Pair(Expr):
    key: str
    value: Expr


@dataclass(frozen=True)
class Dict(Expr):
    items: tuple[Pair, ...]


def lift(x: Any) -> Expr:
    """A Python value, which may hold expressions, as an expression."""
    if isinstance(x, Expr):
        return x
    if isinstance(x, list | tuple):
        return Items(tuple(map(lift, x)), isinstance(x, list))
    if isinstance(x, slice):
        return Slice(*(None if part is None else lift(part) for part in (x.start, x.stop, x.step)))
    return Literal(x)


def binary(left: Any, operator: str, right: Any) -> Expr:
    return Binary(lift(left), operator, lift(right))


class Library:
    """Its attributes are the names in a module of the emitted file."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Global:
        return Global(self._name, name)


math, builtins, helpers = map(Library, ("math", "builtins", "helpers"))


@dataclass(eq=False)
class Statement:
    """A statement that evaluates ``value``, binds ``targets`` and may run ``blocks``."""

    value: Expr
    node: Node | None = None
    targets: tuple[Variable, ...] = ()
    blocks: tuple[list[Statement], ...] = ()
    place: str = ""
    covers: list[Node] = field(default_factory=list)
    """The nodes besides ``node`` that it computes: inlined ones, and those of other instances."""

    @property
    def nodes(self) -> list[Node]:
        return self.covers if self.node is None else [self.node, *self.covers]

    @property
    def reads(self) -> list[Variable]:
        """The variables in ``value``, once for each time that they appear."""
        return [part for part in self.value.walk() if isinstance(part, Variable)]


class Assign(Statement):
    """Binds its one target to the value."""


class Store(Statement):
    """Sets the attribute ``place`` to the value."""


class Unpack(Statement):
    """Binds its targets to the items of the value. A starred one is laid out by ``place``."""


class Evaluate(Statement):
    """Evaluates the value for its effect."""


class If(Statement):
    """Has two blocks, of which the second may be empty."""


class For(Statement):
    """Runs its block for each item of the value. Several targets are laid out by ``place``."""


class While(Statement):
    """Runs its block as long as the value is true."""


class Raise(Statement):
    """Raises the value."""


class Return(Statement):
    """Returns the value."""


def with_depths(block: list[Statement], depth: int) -> Iterator[tuple[Statement, int]]:
    """Every statement, each before those of its blocks, which lie one level deeper."""
    for statement in block:
        yield statement, depth
        for inner in statement.blocks:
            yield from with_depths(inner, depth + 1)


def walk(block: list[Statement]) -> Iterator[Statement]:
    return (statement for statement, _ in with_depths(block, 0))


@dataclass(eq=False)
class Class:
    """A module. ``__init__`` takes ``arguments`` and runs ``setup``; the rest is ``forward``."""

    name: str = ""
    arguments: list[Variable] = field(default_factory=list)
    annotations: list[str] = field(default_factory=list)
    defaults: dict[str, Expr] = field(default_factory=dict)
    """For the last arguments, which calls give by name."""
    setup: list[Statement] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    parameters: list[Variable] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    results: list[Type | TensorList] = field(default_factory=list)

    @property
    def globals(self) -> list[Global]:
        parts = (part for s in walk(self.setup + self.body) for part in s.value.walk())
        return [part for part in parts if isinstance(part, Global)]

    def substitute(self, function: Callable[[Expr], Expr]) -> None:
        """Apply ``function`` to every expression, innermost first."""

        def visit(expr: Expr) -> Expr:
            return function(expr.map(visit))

        for statement in walk(self.setup + self.body):
            statement.value = visit(statement.value)


@dataclass(frozen=True)
class Dialect:
    """A target's names for what every program is made of."""

    name: str
    arrays: str
    """The module that has ``zeros``, ``ones``, ``full``, ``arange``, ``stack`` and ``inf``."""
    layers: Library
    """It has ``Module``, ``ModuleDict`` and ``Sequential``."""
    from_numbers: Expr
    copy: str
    parameter_dict: Expr
    module_list: Expr | None = None
    """None where Python's own list serves."""
    add_buffer: str = ""
    """The method that adds a buffer to a module, if an assignment does not."""
