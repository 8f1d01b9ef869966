"""How ops are defined.

A *primitive* is a NumPy kernel with a shape rule, and perhaps a decomposition. A *composite* is a
decomposition alone: its shapes come from tracing it, and its results from running what it traced.
Either way the function's signature is the op's: positional parameters are operands (optional if
they default to None), and keyword-only parameters are attributes.

Every rule is called like the op itself, on ``Value`` operands:

``shape``      the output's shape, or a list of shapes. It may let ``UnknownRank`` escape.
``dtype``      a dtype, or a rule for one or for a list. The default is the first operand's.
``types``      a list of whole types, in place of those two.
``normalize``  attributes to overwrite with their canonical form, as far as the operands allow.
``decompose``  the same results from other ops. It may raise ``UnsupportedError`` or return None.

Three rules take the node instead:

``contents``   the symbolic items of a small integer result.
``cost``       given a function from a value to its shape, the multiply-adds in products of
               matrices: as defined, whatever a kernel saves by padding, masks or a transform.
``axes``       given an operand's index, the axes along which its items are combined or picked, or
               None if they are not known. Axes that never vary may stand in place of the rule.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from graphwright.errors import UnsupportedError

Rule = Callable[..., Any]
F = TypeVar("F", bound=Rule)

REQUIRED = inspect.Parameter.empty
EVERY_OPERAND = range(2**31)


@dataclass(eq=False)
class Op:
    """An operator's signature, rules and traits."""

    name: str
    kernel: Rule | None = None
    decompose: Rule | None = None
    shape: Rule | None = None
    dtype: Any = None
    types: Rule | None = None
    normalize: Rule | None = None
    contents: Rule | None = None
    cost: Rule | None = None
    axes: Rule | tuple[int, ...] | None = None
    outputs: int | Rule = 1
    """The number of outputs, or a rule for it. A node always has them all."""
    alike: tuple[int, ...] = ()
    """Operands that share one dtype, which Python numbers given for them take too."""
    weights: Container[int] = ()
    """Operands in which a float constant is a layer's weight."""
    untrained: Container[int] = ()
    """Operands that training leaves alone, even if the result is a float."""
    quantised: tuple[int, ...] = ()
    """Operands that may hold the codes of a quantised weight or bias, unlike scales and zeros."""
    sizes: tuple[int, ...] = ()
    """Operands that give the sizes of the result."""
    quantises: bool = False
    """The op is a quantiser, or ends in one."""
    reshapes: bool = False
    """The result has the first operand's items, in the same order. Implies ``rearranges``."""
    rearranges: bool = False
    """The result has each item of the first operand exactly once. Implies ``selects``."""
    selects: bool = False
    """The results have only items of the first operand. Implies ``moves_items``."""
    moves_items: bool = False
    """The results have only items of the operands, or padding. A kernel is then ``exact``."""
    elementwise: bool = False
    """Each output item depends only on the matching items of the broadcast operands."""
    exact: bool = False
    """The kernel takes half-precision operands as they are, not widened to float32."""
    random: bool = False
    """Two runs differ, so the node is never folded or merged."""
    idle: bool = False
    """The result is the operand, except in emitted source that is being trained."""
    unfolded: bool = False
    """The node stays although its operands are constants, as they are the smaller form."""
    effect: bool = False
    """The node must run even though nothing uses it."""

    operands: tuple[str, ...] = field(init=False)
    required: int = field(init=False)
    variadic: bool = field(init=False)
    attrs: dict[str, Any] = field(init=False)
    """Each attribute's default, or ``REQUIRED``."""

    def __post_init__(self) -> None:
        function = self.kernel or self.decompose
        assert function is not None
        parameters = inspect.signature(function).parameters.values()
        positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self.operands = tuple(p.name for p in positional)
        self.required = sum(p.default is REQUIRED for p in positional)
        self.variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self.attrs = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        self.rearranges |= self.reshapes
        self.selects |= self.rearranges
        self.moves_items |= self.selects
        self.exact |= self.moves_items and self.kernel is not None

    def __reduce__(self) -> tuple[Rule, tuple[str]]:
        return lookup, (self.name,)


_DEFINED: dict[str, Op] = {}


def _all_ops() -> dict[str, Op]:
    """The ops are imported on first use, as a model that starts from the cache needs none."""
    import_module("graphwright.ir.ops")
    return _DEFINED


if TYPE_CHECKING:
    OPS: dict[str, Op]
else:

    def __getattr__(name: str) -> dict[str, Op]:
        if name != "OPS":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _all_ops()


def lookup(name: str) -> Op:
    """The op called ``name``."""
    if name not in _DEFINED and name not in _all_ops():
        raise UnsupportedError(f"graphwright has no operator {name}")
    return _DEFINED[name]


def primitive(name: str, **rules: Any) -> Callable[[F], F]:
    """Define an op by its kernel: a plain function that needs only NumPy and others like it."""

    def define(kernel: F) -> F:
        _DEFINED[name] = Op(name, kernel=kernel, **rules)
        return kernel

    return define


def composite(name: str, **rules: Any) -> Callable[[F], F]:
    """Define an op by its decomposition. A ``shape`` rule is optional, and saves tracing it."""

    def define(decompose: F) -> F:
        _DEFINED[name] = Op(name, decompose=decompose, **rules)
        return decompose

    return define
