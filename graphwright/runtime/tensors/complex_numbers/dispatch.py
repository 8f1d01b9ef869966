"""Sending the calls that have a complex argument to their rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, MutableMapping
from typing import Any

from graphwright.runtime.tensors.complex_numbers import maths
from graphwright.runtime.tensors.complex_numbers.rules import RESHAPE_IN_PLACE, RULES, written
from graphwright.runtime.tensors.complex_numbers.tensor import (
    ComplexTensor,
    cdouble,
    cfloat,
    is_complex,
)
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.tensor import Tensor, method

Function = Callable[..., Any]

_OPERATORS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "pow": "pow"}


def _dispatching(rule: Function, function: Function) -> Function:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if is_complex(arguments) or is_complex(tuple(keywords.values())):
            return rule(function, *arguments, **keywords)
        return function(*arguments, **keywords)

    return call


def extend_functions(namespace: MutableMapping[str, Any], prefix: str = "") -> None:
    """Let each function of a public module take complex operands, if it has a rule."""
    for name, function in list(namespace.items()):
        if prefix + name in RULES and callable(function):
            namespace[name] = _dispatching(RULES[prefix + name], function)


def _in_place(pure: Function) -> Function:
    return lambda self, *rest, **keywords: written(self, pure(self, *rest, **keywords))


def _reflected(function: Function) -> Function:
    return lambda self, other: function(other, self)


def _set_items(self: Any, index: Any, value: Any) -> None:
    real, imag = maths.parts(value)
    self.real[index], self.imag[index] = real, imag


def _copy(self: Any, source: Any, non_blocking: bool = False) -> Any:
    self.real, self.imag = maths.parts(source)
    return self


def _where(self: Any, condition: Any, other: Any) -> Any:
    return RULES["where"](lambda mask, a, b: a.where(mask, b), condition, self, other)


def _refuse_write(self: Any, *_: Any) -> None:
    raise TorchError(f"a complex number cannot be written into a {self.dtype} tensor")


def extend_tensors() -> None:
    """Give complex tensors their methods. It needs every method of real tensors to be there."""
    real = dict(vars(Tensor))
    methods: dict[str, Any] = {}
    for name in RULES.keys() & real.keys() - {"mT", "where", "__setitem__"}:
        methods[name] = _dispatching(RULES[name], real[name])
        if not name.startswith("__"):
            method(name)(methods[name])
        if name + "_" in real and name not in RESHAPE_IN_PLACE:
            methods[name + "_"] = _in_place(methods[name])
    for symbol, name in (_OPERATORS | {"matmul": "matmul"}).items():
        for form, rule in ((symbol, methods[name]), (f"r{symbol}", _reflected(methods[name]))):
            methods[f"__{form}__"] = rule
            if symbol in _OPERATORS:
                on_reals = real[f"__{form}__"]
                method(f"__{form}__")(_dispatching(lambda _, x, y, f=rule: f(x, y), on_reals))
    for symbol, name in _OPERATORS.items():
        methods[f"__i{symbol}__"] = methods[name + "_"]
        method(f"__i{symbol}__")(
            _dispatching(lambda _, x, y: _refuse_write(x), real[f"__i{symbol}__"])
        )
    methods |= {f"__{name}__": methods[name] for name in ("neg", "abs", "eq", "ne")}
    methods |= {
        name: real[name] for name in ("angle", "conj", "conj_physical", "cfloat", "cdouble")
    }
    methods |= {
        "__setitem__": _set_items,
        "copy_": _copy,
        "where": _where,
        "zero_": lambda self: _copy(self, self.new_zeros(())),
        "fill_": lambda self, value: _copy(self, self.new_zeros(()) + value),
        "resolve_conj": lambda self: self,
        "T": property(lambda self: ComplexTensor(self.real.T, self.imag.T)),
        "mT": property(lambda self: self.transpose(-2, -1)),
        "mH": property(lambda self: self.mT.conj()),
    }
    for name, function in methods.items():
        setattr(ComplexTensor, name, function)


method("cfloat")(lambda self: self.to(cfloat))
method("cdouble")(lambda self: self.to(cdouble))
