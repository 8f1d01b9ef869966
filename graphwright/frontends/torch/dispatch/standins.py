"""Built-ins that keep a size symbolic, for code that gives one to ``int`` or ``max``."""

from __future__ import annotations

import builtins
import functools
import linecache
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from graphwright.frontends.torch.dispatch.explorer import active
from graphwright.frontends.torch.dispatch.formulas import Function, apply
from graphwright.frontends.torch.dispatch.loops import counting
from graphwright.frontends.torch.dispatch.numbers import for_torch, formula_of, is_symbolic
from graphwright.frontends.torch.dispatch.tensors import Rows, Traced


def _keeping(plain: Function, function: Function) -> Function:
    """``plain``, which is ``function`` where it is given one symbolic number."""

    def call(*args: Any, **kwargs: Any) -> Any:
        numbers = [x.item() if isinstance(x, Traced) else x for x in args]
        if len(numbers) == 1 and is_symbolic(numbers[0]):
            return for_torch(apply(function, formula_of(numbers[0])))
        return plain(*numbers, **kwargs)

    return call


def _number_class(plain: type, symbolic: type, function: Function) -> type:
    class Kind(type):
        __call__ = staticmethod(_keeping(plain, function))

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, plain | symbolic)

        def __subclasscheck__(cls, subclass: type) -> bool:
            return issubclass(subclass, plain)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is plain or other is symbolic

        def __hash__(cls) -> int:
            return hash(plain)

    return Kind(plain.__name__, (plain,), {"dtype": np.dtype(plain)})


def _extreme(plain: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        numbers = [x for x in items if is_symbolic(x) or isinstance(x, int | float)]
        if kwargs or len(numbers) < max(len(items), 2) or not any(map(is_symbolic, numbers)):
            return plain(*args, **kwargs)
        return for_torch(
            functools.reduce(functools.partial(apply, plain), map(formula_of, numbers))
        )

    return call


def _len(x: Any) -> Any:
    if isinstance(x, list) and (tracer := active.get()) is not None:
        tracer.measured.add(id(x))
        if any(isinstance(item, Rows) for item in x):
            raise tracer.refusal("Python needs the length of a list that a loop has filled")
    return x.shape[0] if isinstance(x, Traced) and x.dim() else len(x)


class _Counted:
    """A ``range`` with symbolic bounds. A ``for`` over it need not know its length."""

    def __init__(self, start: Any, count: Any, step: Any) -> None:
        self._start, self._count, self._step = start, count, step

    def __iter__(self) -> Iterator[Any]:
        return counting(self._start, self._count, self._step)

    def __reversed__(self) -> Iterator[Any]:
        return counting(self._start + (self._count - 1) * self._step, self._count, -self._step)

    def __len__(self) -> int:
        return int(self._count)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]


class _Range(type):
    def __call__(cls, *bounds: Any) -> Any:
        bounds = tuple(x.item() if isinstance(x, Traced) else x for x in bounds)
        if not any(isinstance(x, torch.SymInt) for x in bounds):
            return range(*bounds)
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        return _Counted(start, torch.sym_max(-((start - stop) // step), 0), step)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, range | _Counted)


def _pow(base: Any, exponent: Any) -> Any:
    is_plain = not (is_symbolic(base) or is_symbolic(exponent))
    return math.pow(base, exponent) if is_plain else torch.sym_float(base) ** exponent


_BUILTINS = {
    "int": _number_class(int, torch.SymInt, math.trunc),
    "float": _number_class(float, torch.SymFloat, float),
    "range": _Range("range", (), {}),
    "len": _len,
    "min": _extreme(min),
    "max": _extreme(max),
}
_MATH = SimpleNamespace(
    **vars(math)
    | {"sqrt": _keeping(math.sqrt, math.sqrt), "log": _keeping(math.log, math.log), "pow": _pow}
)


@contextmanager
def standing_in(namespace: dict[str, Any]) -> Iterator[None]:
    """Put the stand-ins among these globals. Code with ``type(x) is int`` keeps ``int``."""
    source = "".join(linecache.getlines(str(namespace.get("__file__")), namespace))
    names = {
        name: stand_in
        for name, stand_in in _BUILTINS.items()
        if namespace.get(name, vars(builtins)[name]) is vars(builtins)[name]
        and not re.search(rf"\bis\s+(not\s+)?{name}\b(?!\()\s*([:)\n]|and\b|or\b|else\b)", source)
    }
    names |= {"math": _MATH} if namespace.get("math") is math else {}
    if namespace.get("__name__", "").startswith("torch."):
        names = {name: names[name] for name in ("min", "max") if name in names}
    before = {name: namespace[name] for name in names if name in namespace}
    namespace.update(names)
    try:
        yield
    finally:
        for name in names:
            del namespace[name]
        namespace.update(before)
