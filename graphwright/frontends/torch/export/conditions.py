"""What a traced model assumes of its symbolic sizes.

``torch.export`` follows one side of an ``if`` on a size. Each such test becomes a Check, so that
sizes which would take the other side stop the run instead of giving a wrong result.
"""

from __future__ import annotations

import functools
import linecache
import math
import operator
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import sympy
import torch
from torch._subclasses import fake_impls

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.numbers import require
from graphwright.frontends.torch.aten.registry import find
from graphwright.frontends.torch.aten.tensors import NO_END
from graphwright.frontends.torch.limits import BRANCH, FIXED
from graphwright.ir import Dim
from graphwright.runtime.tensors.core.numbers import number

_SMALLEST = 2
"""torch reasons as if no symbolic size were less than this."""

_SLICE_BOUND = "_compute_slice_index"
_RELATIONS = {
    "__eq__": sympy.Eq,
    "__ne__": sympy.Ne,
    "__lt__": sympy.Lt,
    "__le__": sympy.Le,
    "__gt__": sympy.Gt,
    "__ge__": sympy.Ge,
}
_FUNCTIONS = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Max": torch.sym_max,
    "Min": torch.sym_min,
    "And": operator.and_,
    "Or": operator.or_,
    "Not": torch.sym_not,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Pow": operator.pow,
    "PowByNatural": operator.pow,
    "FloatPow": operator.pow,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "ToFloat": torch.sym_float,
    "TruncToInt": torch.sym_int,
    "FloorToInt": math.floor,
    "CeilToInt": math.ceil,
    "RoundToInt": round,
    "Abs": operator.abs,
    "OpaqueUnaryFn_sqrt": math.sqrt,
}


@dataclass(frozen=True)
class Condition:
    """A SymPy truth about torch's symbols, and where it comes from."""

    truth: Any
    source: str
    line: str = ""
    """The model's line, as the end of a message."""


@contextmanager
def watching_branches() -> Iterator[list[Condition]]:
    """Collect the tests of symbolic sizes that code outside torch makes inside the block."""
    conditions: list[Condition] = []
    decide, fix = torch.SymBool.__bool__, torch.SymInt.__int__

    def watched(test: Any) -> bool:
        outcome = decide(test)
        asked = vars(test).get("asked", test.node._expr)
        note(asked if outcome else sympy.Not(asked), BRANCH)
        return outcome

    def fixed(size: Any) -> int:
        expression, value = size.node._expr, fix(size)
        note(sympy.Eq(expression, value), FIXED)
        return value

    def note(truth: Any, kind: str) -> None:
        frame: Any = sys._getframe(2)
        while frame.f_globals is vars(torch):
            frame = frame.f_back
        file, line = frame.f_code.co_filename, frame.f_lineno
        # To compile a body of torch.while_loop, torch evaluates guards that it has written itself.
        caller = frame.f_back if file == "<string>" else frame
        caller = caller if "L" in (*frame.f_code.co_names, *frame.f_code.co_varnames) else frame
        if caller.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "graphwright"):
            text = f"\n  {file}:{line}: {linecache.getline(file, line).strip()}"
            conditions.append(Condition(truth, f"{kind} {Path(file).name}:{line}", text))

    with ExitStack() as stack:
        for name in ("__int__", "__index__"):
            stack.enter_context(mock.patch.object(torch.SymInt, name, fixed))
        stack.enter_context(mock.patch.object(torch.SymBool, "__bool__", watched))
        for name, relation in _RELATIONS.items():
            compare = _remembering(getattr(torch.SymInt, name), relation)
            stack.enter_context(mock.patch.object(torch.SymInt, name, compare))
        yield conditions


def _remembering(compare: Any, relation: Any) -> Any:
    """A comparison that keeps what was asked. To torch, ``n > 0`` is simply true."""

    def remembered(left: Any, right: Any) -> Any:
        result = compare(left, right)
        is_decided = isinstance(result, torch.SymBool) and not result.node._expr.free_symbols
        if is_decided and isinstance(right, int | torch.SymInt):
            other = sympy.Integer(right) if isinstance(right, int) else right.node._expr
            vars(result)["asked"] = relation(left.node._expr, other, evaluate=False)
        return result

    return remembered


@contextmanager
def watching_slices(conditions: list[Condition]) -> Iterator[None]:
    """Keep the length of a slice true where its bounds are clamped, or add to ``conditions``.

    torch takes ``x[:3]`` to be 3 long if the example's is, and a model that reads that size would
    get a constant.
    """
    assumed: Any = getattr(fake_impls, _SLICE_BOUND, None)
    if assumed is None:
        raise UnsupportedError(
            f"torch {torch.__version__} has no {_SLICE_BOUND}, without which graphwright cannot "
            "tell what a slice assumes of its sizes. Install torch 2.13, or use --tracer own"
        )

    def bound(size: Any, index: Any) -> Any:
        symbolic: Any = next((x for x in (size, index) if isinstance(x, torch.SymInt)), None)
        if symbolic is size and isinstance(index, int) and 1 < abs(index) < NO_END:
            return torch.sym_min(index, size) if index > 0 else torch.sym_max(size + index, 0)
        guards = [] if symbolic is None else symbolic.node.shape_env.guards
        before, place = len(guards), assumed(size, index)
        conditions.extend(Condition(g.expr, "a slice of the traced model") for g in guards[before:])
        return place

    with mock.patch.object(fake_impls, _SLICE_BOUND, bound):
        yield


def range_conditions(program: Any) -> list[Condition]:
    """The bounds that a program states for the sizes of its inputs."""
    bounds = []
    for size, allowed in program.range_constraints.items():
        if any(symbol.name.startswith("u") for symbol in size.free_symbols):
            continue
        if allowed.lower > _SMALLEST:
            bounds.append(size >= allowed.lower)
        if allowed.upper < sys.maxsize - 1:
            bounds.append(size <= allowed.upper)
    return [Condition(bound, "the exported program") for bound in bounds]


def equalities(program: Any) -> list[Condition]:
    """What torch took to be equal, as when ``int(n / 2)`` froze a size without fixing ``n``."""
    fakes = (node.meta.get("val") for node in program.graph.find_nodes(op="placeholder"))
    sizes = (size for fake in fakes for size in getattr(fake, "shape", ()))
    size = next((size for size in sizes if isinstance(size, torch.SymInt)), None)
    guards = [] if size is None else size.node.shape_env.guards
    return [Condition(g.expr, "the traced model") for g in guards if isinstance(g.expr, sympy.Eq)]


def enforce(conditions: Sequence[Condition], sizes: dict[Any, Dim]) -> None:
    """Add a Check for each condition on the inputs' sizes; ``sizes`` gives torch's symbols."""
    names = {
        key: sympy.Symbol(str(size), integer=True, nonnegative=True) for key, size in sizes.items()
    }
    sources = {condition.truth: condition.source for condition in reversed(conditions)}
    for truth, source in sources.items():
        # Any other symbol is a size that got fixed, or one for which torch adds an assertion.
        named = truth.xreplace(names)
        if (
            named is not sympy.true
            and truth.free_symbols
            and named.free_symbols <= {*names.values()}
        ):
            text = f"{named.lhs} {named.rel_op} {named.rhs}" if named.is_Relational else named
            message = f"{source} needs {text}"
            require(_evaluate(truth, sizes, message), message)


def _evaluate(expr: Any, sizes: dict[Any, Dim], message: str) -> Any:
    if expr in sizes:
        return number(sizes[expr])
    if expr.is_number:
        return int(expr) if expr.is_Integer else float(expr)
    function = find(_FUNCTIONS.get(type(expr).__name__))
    if function is None:
        raise UnsupportedError(f"{message}, which a graph cannot check")
    operands = [_evaluate(operand, sizes, message) for operand in expr.args]
    return function(*operands) if len(operands) == 1 else functools.reduce(function, operands)
