"""An array that appends nodes instead of computing, with NumPy's operators and indexing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.ir import Value, bind, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.elementwise import UFUNCS
from graphwright.ir.ops.rules import cast
from graphwright.ir.ops.slicing import ENDLESS
from graphwright.ir.types import BOOL, INT64, DType, is_float
from graphwright.runtime.tensors.core.numbers import Symbolic, integers, number, scalar

_KINDS = {ufunc: kind for kind, ufunc in UFUNCS.items()} | {
    np.divide: "Div",
    np.power: "Pow",
    np.matmul: "MatMul",
}
_ON_BOOLS = {np.bitwise_and: "And", np.bitwise_or: "Or", np.bitwise_xor: "Xor", np.invert: "Not"}
_COMPOSED: dict[np.ufunc, Callable[..., Value]] = {
    np.square: lambda x: x * x,
    np.positive: lambda x: x,
    np.not_equal: lambda a, b: ~op.Equal(a, b),
}
_ON_INTEGERS: dict[np.ufunc, Callable[..., Value]] = {
    np.remainder: lambda a, b: a % b,
    np.floor_divide: lambda a, b: (a - a % b) / b,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""NumPy's functions that can be traced, by name. ``functions`` fills it."""

_METHODS = ("sum", "mean", "max", "min", "argmax", "argmin", "clip", "squeeze", "swapaxes", "take")


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"{what} cannot be traced in NumPy source")


class Traced:
    """``is_alone`` says that no other array shares its memory, so it may change in place."""

    def __init__(self, value: Value, is_alone: bool = False) -> None:
        self._value, self._is_alone = value, is_alone

    def viewed(self) -> Value:
        """The value, for an op whose result may be a view of it."""
        self._is_alone = False
        return self._value

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(number, self._value.shape))

    @property
    def ndim(self) -> int:
        return self._value.rank

    @property
    def T(self) -> Traced:
        return self.transpose()

    def transpose(self, *axes: Any) -> Traced:
        perm = _spread(axes) or range(self.ndim)[::-1]
        return Traced(op.Transpose(self.viewed(), perm=[range(self.ndim)[a] for a in perm]))

    def reshape(self, *sizes: Any) -> Traced:
        return Traced(op.Reshape(self.viewed(), size_list(_spread(sizes))))

    def ravel(self) -> Traced:
        return self.reshape(-1)

    def astype(self, dtype: Any) -> Traced:
        return Traced(cast(self._value, np.dtype(dtype)), is_alone=True)

    def copy(self) -> Traced:
        return self.astype(self.dtype)

    def view(self, dtype: Any) -> Traced:
        if np.dtype(dtype).itemsize != self.dtype.itemsize:
            refuse("a view as a dtype of another width")
        return Traced(op.BitCast(self.viewed(), to=np.dtype(dtype)))

    def item(self) -> Any:
        return number(self._value)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **kwargs: FUNCTIONS[name](self, *args, **kwargs)
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"an array's .{name}")

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __index__(self) -> int:
        return int(self.item().__index__())

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        refuse("code that needs an array's items")

    def __setitem__(self, key: Any, item: Any) -> NoReturn:
        refuse("writing to a part of an array")

    def __getitem__(self, key: Any) -> Traced:
        return Traced(_indexed(self.viewed(), list(key) if isinstance(key, tuple) else [key]))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            refuse(f"np.{ufunc.__name__} with {', '.join(options) or method}")
        return apply_ufunc(ufunc, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ not in FUNCTIONS or function.__module__ != "numpy":
            refuse(f"{function.__module__}.{function.__name__}")
        return FUNCTIONS[function.__name__](*args, **kwargs)

    def update(self, result: Traced) -> Traced:
        """Take the value of an operator that works in place."""
        if not self._is_alone:
            refuse("changing an input, a weight or a view in place")
        self._value = cast(result._value, self.dtype)
        return self


def _define_operators() -> None:
    unary = {"neg": np.negative, "pos": np.positive, "abs": np.abs, "invert": np.invert}
    tests = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    tests |= {"eq": np.equal, "ne": np.not_equal}
    binary: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
    binary |= {"truediv": np.divide, "floordiv": np.floor_divide, "mod": np.remainder}
    binary |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    binary |= {"pow": np.power, "matmul": np.matmul}
    for name, ufunc in {**unary, **tests, **binary}.items():
        setattr(Traced, f"__{name}__", lambda *operands, f=ufunc: apply_ufunc(f, *operands))
    for name, ufunc in binary.items():
        setattr(Traced, f"__r{name}__", lambda a, b, f=ufunc: apply_ufunc(f, b, a))
        setattr(Traced, f"__i{name}__", lambda a, b, f=ufunc: a.update(apply_ufunc(f, a, b)))


_define_operators()


def _spread(arguments: tuple[Any, ...]) -> Any:
    """Sizes or axes that are given one by one, or as one sequence."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], list | tuple)
    return arguments[0] if is_packed else arguments


def plain(x: Any) -> Any:
    """A traced array of one item as a number, and anything else as it is."""
    return x.item() if isinstance(x, Traced) else x


def size_list(sizes: Any) -> Any:
    """A shape as NumPy takes it, as an operand."""
    if isinstance(sizes, Traced) and sizes.ndim:
        return value_of(sizes, INT64)
    return integers([*map(plain, sizes if isinstance(sizes, list | tuple) else [sizes])])


def dtype_of(x: Any) -> Any:
    """A dtype, or a zero of the kind of a Python number, which adapts to the arrays beside it."""
    if isinstance(x, Symbolic):
        return x.dtype.type(0).item()
    return type(x)(0) if type(x) in (bool, int, float) else value_of(x).dtype


def value_of(x: Any, dtype: DType | None = None) -> Value:
    """Whatever NumPy would take for an array."""
    if isinstance(x, Symbolic):
        return scalar(x, x.dtype if dtype is None else dtype)
    if isinstance(x, Traced):
        return x._value if dtype is None else cast(x._value, dtype)
    if not is_traced(x):
        return as_value(np.array(x, dtype))
    dtype = np.result_type(*(value_of(item).dtype for item in x)) if dtype is None else dtype
    return op.Concat(*(op.Unsqueeze(value_of(item, dtype), [0]) for item in x), axis=0)


def is_traced(x: Any) -> bool:
    """Whether ``x``, or anything in it, is known only to the graph."""
    return (
        any(map(is_traced, x)) if isinstance(x, list | tuple) else isinstance(x, Traced | Symbolic)
    )


def apply_ufunc(ufunc: np.ufunc, *operands: Any) -> Traced:
    """The operands are cast as NumPy casts them."""
    if len(operands) != ufunc.nin or ufunc.nout != 1:
        refuse(f"np.{ufunc.__name__} with these arguments")
    kinds = [k if isinstance(k, np.dtype) else type(k) for k in map(dtype_of, operands)]
    *dtypes, result = ufunc.resolve_dtypes((*(BOOL if k is bool else k for k in kinds), None))
    values = list(map(value_of, operands, dtypes))
    if dtypes[0] == BOOL and ufunc in _ON_BOOLS:
        y = bind(_ON_BOOLS[ufunc], *values)
    elif ufunc in _KINDS:
        is_logical = ufunc.__name__.startswith("logical")
        y = bind(_KINDS[ufunc], *(cast(x, BOOL) if is_logical else x for x in values))
    elif compose := _COMPOSED.get(ufunc) or (not is_float(result) and _ON_INTEGERS.get(ufunc)):
        y = compose(*values)
    else:
        refuse(f"np.{ufunc.__name__} of {dtypes[0]}")
    return Traced(cast(y, result), is_alone=True)


def _indexed(x: Value, picks: list[Any]) -> Value:
    """Slices, new axes, and either integers or one array of them."""
    taken = sum(pick is not None and pick is not ... for pick in picks)
    if taken > x.rank:
        raise IndexError(f"{taken} indices are too many for {x.rank} axes")
    indices = [value_of(p) for p in picks if not (p is None or p is ... or isinstance(p, slice))]
    is_fancy = len(indices) > 1 and any(index.rank for index in indices)
    if is_fancy or any(index.dtype.kind not in "iu" for index in indices):
        refuse("indexing by a mask, or by an array beside other indices,")
    axis, spare = 0, x.rank - taken
    for pick in picks:
        rank = x.rank
        if pick is ...:
            axis += spare
            continue
        if pick is None:
            x = op.Unsqueeze(x, [axis])
        elif isinstance(pick, slice):
            x = _sliced(x, axis, *map(plain, (pick.start, pick.stop, pick.step)))
        else:
            x = op.Gather(x, cast(indices.pop(0), INT64), axis=axis)
        axis += x.rank - rank + (pick is not None)
    return x


def _sliced(x: Value, axis: int, start: Any, stop: Any, step: Any) -> Value:
    step = 1 if step is None else int(step)
    if start is None and stop is None and step == 1:
        return x
    if step < 0 and start is not None and int(start) < 0:
        refuse("a backward slice from a negative start")
    first, last = (0, ENDLESS) if step > 0 else (-1, -ENDLESS)
    bounds = [first if start is None else start], [last if stop is None else stop]
    return op.Slice(x, *map(integers, bounds), [axis], [step])
