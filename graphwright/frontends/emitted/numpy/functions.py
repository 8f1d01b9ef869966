"""NumPy's functions on traced arrays, and the ``np`` through which a file reaches them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphwright.frontends.emitted.numpy.arrays import (
    FUNCTIONS,
    Traced,
    apply_ufunc,
    dtype_of,
    is_traced,
    plain,
    refuse,
    size_list,
    value_of,
)
from graphwright.ir import Value, bind, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, INT64, is_float


class NumPy:
    """Stands in for the module. Whatever a function makes of plain arrays becomes a constant."""

    def __getattr__(self, name: str) -> Any:
        if name == "random":
            refuse("np.random")
        member = getattr(np, name)
        if isinstance(member, type) or not callable(member):
            return member

        def call(*args: Any, **kwargs: Any) -> Any:
            if not is_traced([args, list(kwargs.values())]):
                result = member(*args, **kwargs)
                return _new(value_of(result)) if isinstance(result, np.ndarray) else result
            if isinstance(member, np.ufunc) and not kwargs:
                return apply_ufunc(member, *args)
            return FUNCTIONS[name](*args, **kwargs) if name in FUNCTIONS else refuse(f"np.{name}")

        return call


def _new(value: Value) -> Traced:
    return Traced(value, is_alone=True)


def _viewed(x: Any) -> Value:
    return x.viewed() if isinstance(x, Traced) else value_of(x)


def _alike(*operands: Any) -> list[Value]:
    dtype = np.result_type(*map(dtype_of, operands))
    return [value_of(x, dtype) for x in operands]


def _axes(axis: Any) -> list[int]:
    return list(axis) if isinstance(axis, list | tuple) else [axis]


def array(x: Any, dtype: Any = None) -> Traced:
    return _new(value_of(x, None if dtype is None else np.dtype(dtype)))


def asarray(x: Any, dtype: Any = None) -> Traced:
    is_same = isinstance(x, Traced) and (dtype is None or x.dtype == dtype)
    return x if is_same else array(x, dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Traced:
    return _new(op.Expand(value_of(array(fill_value, dtype)), size_list(shape)))


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Traced:
    bounds = _alike(*map(plain, (0, start, step) if stop is None else (start, stop, step)))
    if is_float(bounds[0].dtype):
        refuse("np.arange of floats")
    return _new(cast(op.Range(*bounds), INT64 if dtype is None else np.dtype(dtype)))


def where(condition: Any, a: Any, b: Any) -> Traced:
    return _new(op.Where(value_of(condition, BOOL), *_alike(a, b)))


def clip(x: Any, min: Any = None, max: Any = None) -> Traced:
    y = array(x) if min is None else apply_ufunc(np.maximum, x, min)
    return y if max is None else apply_ufunc(np.minimum, y, max)


def concatenate(parts: Sequence[Any], axis: int = 0) -> Traced:
    return _new(op.Concat(*_alike(*parts), axis=int(axis)))


def stack(parts: Sequence[Any], axis: int = 0) -> Traced:
    return _new(op.Concat(*(op.Unsqueeze(x, [axis]) for x in _alike(*parts)), axis=axis))


def expand_dims(x: Any, axis: Any) -> Traced:
    return Traced(op.Unsqueeze(_viewed(x), _axes(axis)))


def squeeze(x: Any, axis: Any = None) -> Traced:
    return Traced(op.Squeeze(_viewed(x), None if axis is None else _axes(axis)))


def swapaxes(x: Traced, first: int, second: int) -> Traced:
    perm = list(range(x.ndim))
    perm[first], perm[second] = perm[second], perm[first]
    return x.transpose(perm)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Traced:
    if axis is None or not isinstance(repeats, int):
        refuse("np.repeat without an axis and one fixed count")
    value = value_of(x)
    axis %= value.rank
    before, size, after = value.shape[:axis], value.shape[axis], value.shape[axis + 1 :]
    copies = op.Expand(op.Unsqueeze(value, [axis + 1]), [*before, size, repeats, *after])
    return _new(op.Reshape(copies, [*before, size * repeats, *after], allowzero=True))


def take(x: Any, indices: Any, axis: int | None = None) -> Traced:
    table = op.Reshape(value_of(x), [-1]) if axis is None else value_of(x)
    return _new(op.Gather(table, value_of(indices, INT64), axis=axis or 0))


def _reduced(name: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> Traced:
    """NumPy itself says what dtype the result has."""
    value = value_of(x)
    dtype = getattr(np, name)(np.ones(1, value.dtype)).dtype
    axes = list(range(value.rank)) if axis is None else _axes(axis)
    return _new(bind(f"Reduce{name.title()}", cast(value, dtype), axes, keepdims=keepdims))


def _place(kind: str, x: Any, axis: int | None = None, *, keepdims: bool = False) -> Traced:
    if axis is None:
        refuse(f"np.{kind.lower()} with no axis")
    return _new(bind(kind, value_of(x), axis=axis, keepdims=keepdims))


def _filled(fill: int, shape: Any, dtype: Any = np.float64) -> Traced:
    return _new(op.ConstantOfShape(size_list(shape), value=np.dtype(dtype).type(fill)))


FUNCTIONS |= {f.__name__: f for f in (array, asarray, full, arange, where, clip, take, repeat)}
FUNCTIONS |= {f.__name__: f for f in (concatenate, stack, expand_dims, squeeze, swapaxes)}
FUNCTIONS |= {name: partial(_reduced, name) for name in ("sum", "mean", "max", "min", "prod")}
FUNCTIONS |= {
    "argmax": partial(_place, "ArgMax"),
    "argmin": partial(_place, "ArgMin"),
    "zeros": partial(_filled, 0),
    "ones": partial(_filled, 1),
    "zeros_like": lambda x: _filled(0, x.shape, x.dtype),
    "ones_like": lambda x: _filled(1, x.shape, x.dtype),
    "reshape": lambda x, shape: asarray(x).reshape(shape),
    "transpose": lambda x, axes=(): x.transpose(axes),
}
