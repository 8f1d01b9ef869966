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

``contents`` alone takes the node: it gives the symbolic items of a small integer result.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from graphwright.errors import UnsupportedError

Rule = Callable[..., Any]
F = TypeVar("F", bound=Rule)

REQUIRED = inspect.Parameter.empty


@dataclass(eq=False)
class Op:
    """An operator's signature and rules."""

    name: str
    kernel: Rule | None = None
    decompose: Rule | None = None
    shape: Rule | None = None
    dtype: Any = None
    types: Rule | None = None
    normalize: Rule | None = None
    contents: Rule | None = None
    outputs: int | Rule = 1
    """The number of outputs, or a rule for it. A node always has them all."""
    alike: tuple[int, ...] = ()
    """Operands that share one dtype, which Python numbers given for them take too."""
    elementwise: bool = False
    """Each output item depends only on the matching items of the broadcast operands."""
    exact: bool = False
    """The kernel takes half-precision operands as they are, not widened to float32."""
    random: bool = False
    """Two runs differ, so the node is never folded or merged."""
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

    def __reduce__(self) -> tuple[Rule, tuple[str]]:
        return lookup, (self.name,)


OPS: dict[str, Op] = {}


def lookup(name: str) -> Op:
    """The op called ``name``."""
    if name not in OPS:
        raise UnsupportedError(f"graphwright has no operator {name}")
    return OPS[name]


def primitive(name: str, **rules: Any) -> Callable[[F], F]:
    """Define an op by its kernel: a plain function that needs only NumPy and others like it."""

    def define(kernel: F) -> F:
        OPS[name] = Op(name, kernel=kernel, **rules)
        return kernel

    return define


def composite(name: str, **rules: Any) -> Callable[[F], F]:
    """Define an op by its decomposition. A ``shape`` rule is optional, and saves tracing it."""

    def define(decompose: F) -> F:
        OPS[name] = Op(name, decompose=decompose, **rules)
        return decompose

    return define
