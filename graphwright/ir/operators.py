"""Python's operators on values, so that a decomposition reads as ordinary code."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphwright.ir.graph import Value


def _operator(kind: str, reflected: bool = False) -> Callable[..., Value]:
    def method(*operands: Any) -> Value:
        from graphwright.ir.builder import bind

        return bind(kind, *(operands[::-1] if reflected else operands))

    return method


class Operators:
    """Each operator appends a node. ``==`` stays identity: write ``op.Equal``.

    ``/`` is ONNX's Div, which truncates integers; ``&``, ``|`` and ``~`` are for bools.
    """

    __slots__ = ()
    __array_ufunc__ = None

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __mod__, __pow__ = _operator("Mod"), _operator("Pow")
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")
    __neg__, __invert__ = _operator("Neg"), _operator("Not")
