"""Python numbers that are unknown while tracing: sizes, and items read out of tensors.

Arithmetic on sizes stays in the IR's symbolic dims for as long as it can, so that shapes remain
known. Anything else becomes nodes on scalars, with Python's meaning.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from graphwright.ir import Sym, Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.dims import Dim
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, FLOAT64, INT64, DType, is_float
from graphwright.runtime.tensors.core.errors import unsupported


def _operator(on_dims: Any, on_values: Any, reflected: bool = False) -> Callable[..., Any]:
    return lambda *pair: _arithmetic(on_dims, on_values, *(pair[::-1] if reflected else pair))


def floor_quotient(a: Value, b: Value) -> Value:
    """Python's ``//``. The floor of a rounded quotient can be one too high, as in ``4 // 0.1``."""
    if not is_float(a.dtype):
        return (a - op.Mod(a, b)) / b
    rest = op.Mod(a, b, fmod=True)
    whole = op.Round((a - rest) / b)
    floored = op.Where(rest * op.Sign(b) < 0, whole - 1, whole)
    return floored if b.scalar else op.Where(op.Equal(b, 0), a / b, floored)


class Symbolic:
    """An int, float or bool that only a run decides.

    It has a ``dim``, a ``ratio`` of two dims, or else a scalar value of int64, float64 or bool.
    """

    __array_ufunc__ = None

    def __init__(
        self,
        value: Value | None = None,
        dim: Sym | None = None,
        ratio: tuple[Dim, Dim] | None = None,
    ) -> None:
        self._value, self.dim, self.ratio = value, dim, ratio

    @property
    def dtype(self) -> DType:
        if self._value is not None:
            return self._value.dtype
        return INT64 if self.ratio is None else FLOAT64

    @property
    def value(self) -> Value:
        """The number as a scalar in the current graph."""
        if self._value is not None:
            return self._value
        if self.ratio is not None:
            return as_value(self.ratio[0], FLOAT64) / as_value(self.ratio[1], FLOAT64)
        return as_value(self.dim)

    __add__ = __radd__ = _operator(operator.add, operator.add)
    __mul__ = __rmul__ = _operator(operator.mul, operator.mul)
    __sub__ = _operator(operator.sub, operator.sub)
    __floordiv__ = _operator(dims.floordiv, floor_quotient)
    __rfloordiv__ = _operator(dims.floordiv, floor_quotient, reflected=True)
    __mod__ = _operator(dims.mod, op.Mod)
    __rmod__ = _operator(dims.mod, op.Mod, reflected=True)
    __eq__ = _operator(None, op.Equal)
    __ne__ = _operator(None, lambda a, b: ~op.Equal(a, b))
    __lt__, __le__ = _operator(None, op.Less), _operator(None, op.LessOrEqual)
    __gt__, __ge__ = _operator(None, op.Greater), _operator(None, op.GreaterOrEqual)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, other: Any) -> Any:
        return _divide(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _divide(other, self)

    def __pow__(self, other: Any) -> Any:
        if isinstance(other, int) and other >= 0 and self.dim is not None:
            return number(dims.product([self.dim] * other))
        return _power(self, other)

    def __rpow__(self, other: Any) -> Any:
        return _power(other, self)

    def __and__(self, other: Any) -> Any:
        return _bitwise(op.And, op.BitwiseAnd, self, other)

    def __or__(self, other: Any) -> Any:
        return _bitwise(op.Or, op.BitwiseOr, self, other)

    __rand__, __ror__ = __and__, __or__

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return maximum(self, -self)

    def __floor__(self) -> Any:
        if self.ratio is not None:
            return number(dims.floordiv(*self.ratio))
        return self._rounded(op.Floor)

    def __ceil__(self) -> Any:
        if self.ratio is not None and dims.at_least(self.ratio[1], 0):
            return number(dims.ceildiv(*self.ratio))
        return self._rounded(op.Ceil)

    def __trunc__(self) -> Any:
        if self.ratio is not None and all(dims.at_least(part, 0) for part in self.ratio):
            return self.__floor__()
        return self._rounded(op.Identity)

    def __round__(self) -> Any:
        return self._rounded(op.Round)

    def _rounded(self, function: Callable[[Value], Value]) -> Any:
        if self.dtype == INT64:
            return self
        return number(cast(function(cast(self.value, FLOAT64)), INT64))

    def _refuse(self) -> NoReturn:
        what = "a value from the data" if self.dim is None else f"the symbolic size {self.dim}"
        raise unsupported(f"Python needs {what} here, which tracing would freeze")

    __bool__ = __index__ = __int__ = __float__ = __hash__ = _refuse

    def __repr__(self) -> str:
        return "<unknown>" if self.dim is None else str(self.dim)


def number(source: Dim | Value) -> Any:
    """A dim or a one-item value as a Python number if it is known, else as a ``Symbolic``."""
    if isinstance(source, Value):
        if source.scalar is not None:
            return source.scalar
        if source.dtype != BOOL and source.is_symbolic and source.dims:
            return number(source.dims[0])
        wide = BOOL if source.dtype == BOOL else FLOAT64 if is_float(source.dtype) else INT64
        return Symbolic(cast(op.Reshape(source, []) if source.rank else source, wide))
    return Symbolic(dim=source) if isinstance(source, Sym) else source


def as_dim(x: Any) -> Dim | None:
    """``x`` as a dim, if it is an integer or a symbolic size."""
    if isinstance(x, Symbolic):
        return x.dim
    if isinstance(x, int | np.integer):
        return int(x)
    return x if isinstance(x, Sym) else None


def scalar(x: Any, dtype: DType) -> Value:
    """Any kind of number, or a one-item value, as a value of ``dtype``."""
    if (dim := as_dim(x)) is not None and dtype != BOOL:
        return as_value(dim, dtype)
    if isinstance(x, np.generic):
        x = x.item()
    if isinstance(x, complex):
        raise unsupported("graphwright takes only a real number here")
    return cast(x.value if isinstance(x, Symbolic) else as_value(x, dtype), dtype)


def integers(items: Sequence[Any]) -> Any:
    """A list of integers of any kind, as the int64 operand of an op."""
    if None not in (known := [as_dim(item) for item in items]):
        return known
    return op.Concat(*(op.Reshape(scalar(item, INT64), [1]) for item in items), axis=0)


def maximum(a: Any, b: Any) -> Any:
    return _arithmetic(dims.maximum, op.Max, a, b)


def minimum(a: Any, b: Any) -> Any:
    return _arithmetic(dims.minimum, op.Min, a, b)


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.number | Sym | Symbolic)


def _is_float(x: Any) -> bool:
    return x.dtype == FLOAT64 if isinstance(x, Symbolic) else isinstance(x, float | np.floating)


def _arithmetic(on_dims: Any, on_values: Callable[..., Value], a: Any, b: Any) -> Any:
    if not (_is_number(a) and _is_number(b)):
        return NotImplemented
    if on_dims is not None and None not in (pair := (as_dim(a), as_dim(b))):
        return number(on_dims(*pair))
    dtype = FLOAT64 if _is_float(a) or _is_float(b) else INT64
    return number(on_values(scalar(a, dtype), scalar(b, dtype)))


def _bitwise(on_bools: Any, on_integers: Any, a: Symbolic, b: Any) -> Any:
    is_bool = b.dtype == BOOL if isinstance(b, Symbolic) else isinstance(b, bool)
    if is_bool and a.dtype == BOOL:
        return number(on_bools(a.value, scalar(b, BOOL)))
    return _arithmetic(None, on_integers, a, b)


def _power(base: Any, exponent: Any) -> Any:
    """Python's power of two integers is a float if the exponent is negative."""
    if _is_number(base) and _is_number(exponent) and not (_is_float(base) or _is_float(exponent)):
        dim = as_dim(exponent)
        if dim is None or not dims.at_least(dim, 0):
            if dim is not None and dims.at_least(0, dim):
                return _arithmetic(None, op.Pow, base * 1.0, exponent)
            message = "an integer is raised to a negative power: make the base a float"
            op.Check(scalar(exponent >= 0, BOOL), message=message)
    return _arithmetic(None, op.Pow, base, exponent)


def _divide(a: Any, b: Any) -> Any:
    whole = (as_dim(int(x) if isinstance(x, float) and x.is_integer() else x) for x in (a, b))
    top, bottom = whole
    if top is not None and bottom is not None:
        return Symbolic(ratio=(top, bottom))
    return _arithmetic(None, lambda x, y: cast(x, FLOAT64) / cast(y, FLOAT64), a, b)
