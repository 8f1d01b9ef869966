"""The types of values. Element types are NumPy dtypes; strings are ``object``.

ml_dtypes, which defines bfloat16 and the narrower types, can take over a second to import. It is
imported only when one of them is met, so get a dtype from its name with ``dtype_named``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims
from graphwright.ir.dims import Dim

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Dim, ...]
Ints: TypeAlias = tuple[int, ...]
T = TypeVar("T")

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)

if TYPE_CHECKING:
    BFLOAT16: DType
else:

    def __getattr__(name: str) -> DType:
        if name != "BFLOAT16":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return dtype_named("bfloat16")


def dtype_named(name: str | DType) -> DType:
    """``np.dtype(name)``, also for the names that ml_dtypes adds."""
    try:
        return np.dtype(name)
    except TypeError:
        import_module("ml_dtypes")
        return np.dtype(name)


_text_of: Callable[[Any], str] = cache(str)


class DTypeTable(Mapping[DType, T]):
    """A mapping from dtypes that is given by their names. A look-up imports nothing."""

    def __init__(self, by_name: Mapping[str, T]) -> None:
        self._by_name = by_name

    def __getitem__(self, dtype: DType) -> T:
        return self._by_name[_text_of(dtype)]

    def __iter__(self) -> Iterator[DType]:
        return map(dtype_named, self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)


HALVES = DTypeTable(dict.fromkeys(["float16", "bfloat16"])).keys()


def is_float(dtype: DType) -> bool:
    """Whether ``dtype`` is a floating-point type of any width."""
    return dtype.kind == "f" or "float" in dtype.name


def is_integer(dtype: DType) -> bool:
    """Whether ``dtype`` is an integer type of any width; bool is not."""
    return dtype.kind in "iu" or "int" in dtype.name


def is_numpy_dtype(dtype: DType) -> bool:
    """Whether NumPy itself defines ``dtype``, unlike bfloat16 and the 8- and 4-bit types."""
    return dtype.type.__module__ == "numpy"


def iinfo(dtype: DType) -> Any:
    """``np.iinfo``, also for the narrow integers."""
    return (np if is_numpy_dtype(dtype) else import_module("ml_dtypes")).iinfo(dtype)


def finfo(dtype: DType) -> Any:
    """``np.finfo``, also for bfloat16 and the narrow floats."""
    return (np if is_numpy_dtype(dtype) else import_module("ml_dtypes")).finfo(dtype)


@dataclass(frozen=True)
class TensorType:
    """A tensor. ``shape`` is None where even the rank is unknown."""

    dtype: DType
    shape: Shape | None

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(map(str, self.shape))
        return f"{'string' if self.dtype == STRING else self.dtype.name}[{sizes}]"


@dataclass(frozen=True)
class SequenceType:
    """A list of tensors. A fresh symbol in ``element`` may differ from one item to the next."""

    element: Type
    empty: bool = False
    """It is known to have no items, so ``element`` tells only the dtype."""

    def __str__(self) -> str:
        return f"sequence<{self.element}>"


@dataclass(frozen=True)
class OptionalType:
    """A tensor or a sequence, or None."""

    element: Type

    def __str__(self) -> str:
        return f"optional<{self.element}>"


Type: TypeAlias = TensorType | SequenceType | OptionalType


def tensor_of(type_: Type) -> TensorType:
    """The tensor type inside any number of sequences and optionals."""
    return type_ if isinstance(type_, TensorType) else tensor_of(type_.element)


def fixed_sizes(type_: Type) -> list[int | None] | None:
    """The shape without its symbols."""
    shape = tensor_of(type_).shape
    return None if shape is None else [size if isinstance(size, int) else None for size in shape]


def map_dims(type_: Type, function: Callable[[Dim], Dim]) -> Type:
    """``type_`` with ``function`` applied to each of its sizes."""
    if not isinstance(type_, TensorType):
        return replace(type_, element=map_dims(type_.element, function))
    if type_.shape is None:
        return type_
    return TensorType(type_.dtype, tuple(map(function, type_.shape)))


def join(a: Type, b: Type) -> Type:
    """The narrowest type that holds values of both; sizes that differ get fresh symbols."""
    if isinstance(a, OptionalType) or isinstance(b, OptionalType):
        return OptionalType(
            join(*(t.element if isinstance(t, OptionalType) else t for t in (a, b)))
        )
    if isinstance(a, SequenceType) and isinstance(b, SequenceType):
        element = join(a.element, b.element)
        return b if a.empty else a if b.empty else SequenceType(element)
    if not (isinstance(a, TensorType) and isinstance(b, TensorType)) or a.dtype != b.dtype:
        raise ShapeError(f"one value cannot be both {a} and {b}")
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return TensorType(a.dtype, None)
    return TensorType(
        a.dtype, tuple(x if x == y else dims.fresh() for x, y in zip(a.shape, b.shape))
    )


def hide_inner_sizes(types: list[Type], since: int) -> list[Type]:
    """Give a fresh symbol to each size that depends on one made after the watermark ``since``.

    Sizes found inside a subgraph or a decomposition have no meaning outside it.
    """
    renamed: dict[Dim, Dim] = {}

    def hide(dim: Dim) -> Dim:
        if not dims.depends_on_data(dim, since):
            return dim
        if dim not in renamed:
            renamed[dim] = dims.fresh()
        return renamed[dim]

    return [map_dims(type_, hide) for type_ in types]
