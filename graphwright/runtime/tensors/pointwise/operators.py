"""Python's operators on tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import Sym
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.pointwise import arithmetic, logic, maths
from graphwright.runtime.tensors.pointwise.support import Function, in_place

_ARITHMETIC = {
    "add": arithmetic.add,
    "sub": arithmetic.sub,
    "mul": arithmetic.mul,
    "truediv": arithmetic.div,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": arithmetic.pow,
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "lshift": logic.bitwise_left_shift,
    "rshift": logic.bitwise_right_shift,
}


def _operator(function: Function, reflected: bool = False) -> Function:
    def call(self: Tensor, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            other = Tensor.from_array(other.copy())
        if not isinstance(other, Tensor | int | float | np.number | np.bool_ | Symbolic | Sym):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return call


for _name, _function in _ARITHMETIC.items():
    method(f"__{_name}__")(_operator(_function))
    method(f"__r{_name}__")(_operator(_function, reflected=True))
    method(f"__i{_name}__")(_operator(in_place(_function)))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    method(f"__{_name}__")(_operator(getattr(logic, _name)))
method("__neg__")(arithmetic.neg)
method("__abs__")(maths.abs)
method("__invert__")(logic.bitwise_not)
method("__pos__", "positive")(lambda self: self)
