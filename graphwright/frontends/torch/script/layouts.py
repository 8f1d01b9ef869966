"""How the value of an attribute that is state lies in a graph's ports.

A layout holds every value that the attribute has been seen to take. A port has one dtype and one
number of axes, so None takes a flag, and ``torch.zeros([0])`` takes 0 for each size that varies.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphwright.frontends.torch.script.values import Emptiable, Maybe, items_of, like
from graphwright.frontends.torch.tracer.forms import Mismatch
from graphwright.ir import dims
from graphwright.ir.types import BOOL, FLOAT64, INT64, Array, DType
from graphwright.runtime import torch as api
from graphwright.runtime.tensors.core.dtypes import DTYPES
from graphwright.runtime.tensors.core.numbers import Symbolic, scalar
from graphwright.runtime.torch import Tensor

Sizes = tuple[int | None, ...]


class Layout:
    """On its own, that of an attribute which has only been None."""

    def ports(self, name: str) -> list[tuple[str, DType, Sizes]]:
        return []

    def build(self, tensors: Iterator[Tensor]) -> Any:
        """The value that the code sees, from the graph's inputs."""
        return None

    def fit(self, value: Any) -> Any:
        """A value that the code assigns, in the form that ``build`` gives."""
        return None

    def take(self, fitted: Any) -> list[Tensor]:
        """The graph's outputs."""
        return []

    def encode(self, value: Any) -> list[Array]:
        """The ports' arrays for a value that has arrays for tensors. None gives placeholders."""
        return []

    def decode(self, arrays: Iterator[Array]) -> Any:
        return None


_NONE = Layout()


@dataclass(frozen=True)
class _Number(Layout):
    dtype: DType

    def ports(self, name: str) -> list[tuple[str, DType, Sizes]]:
        return [(name, self.dtype, ())]

    def build(self, tensors: Iterator[Any]) -> Any:
        return next(tensors).item()

    def fit(self, value: Any) -> Any:
        return self.dtype.type(0).item() if value is None else value

    def take(self, fitted: Any) -> list[Tensor]:
        return [Tensor.from_value(scalar(fitted, self.dtype))]

    def encode(self, value: Any) -> list[Array]:
        return [np.array(self.fit(value), self.dtype)]

    def decode(self, arrays: Iterator[Array]) -> Any:
        return next(arrays).item()


@dataclass(frozen=True)
class _Tensor(Layout):
    dtype: DType
    sizes: Sizes
    is_emptiable: bool = False

    @property
    def _least(self) -> list[int]:
        return [size or 0 for size in self.sizes]

    def _varying(self, x: Any) -> list[Any]:
        return [size for size, fixed in zip(x.shape, self.sizes) if fixed is None]

    def ports(self, name: str) -> list[tuple[str, DType, Sizes]]:
        return [(name, self.dtype, self.sizes)]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        x = next(tensors)
        return Emptiable(sum(self._varying(x)) == 0, x) if self.is_emptiable else x

    def fit(self, value: Any) -> Any:
        if isinstance(value, Emptiable):
            return value
        is_absent = value is None or value.ndim != len(self.sizes)
        x = api.zeros(self._least, dtype=DTYPES[self.dtype]) if is_absent else value
        return Emptiable(is_absent, x) if self.is_emptiable else x

    def take(self, fitted: Any) -> list[Tensor]:
        return [fitted.tensor if self.is_emptiable else fitted]

    def encode(self, value: Any) -> list[Array]:
        is_absent = value is None or value.ndim != len(self.sizes)
        return [np.zeros(self._least, self.dtype) if is_absent else value]

    def decode(self, arrays: Iterator[Array]) -> Any:
        x = next(arrays)
        return np.zeros(0, self.dtype) if self.is_emptiable and not any(self._varying(x)) else x


@dataclass(frozen=True)
class _Optional(Layout):
    inner: Layout

    def ports(self, name: str) -> list[tuple[str, DType, Sizes]]:
        return [(f"{name}_is_set", BOOL, ()), *self.inner.ports(name)]

    def build(self, tensors: Iterator[Any]) -> Any:
        return Maybe(next(tensors).item(), self.inner.build(tensors))

    def fit(self, value: Any) -> Any:
        is_set, inner = value if isinstance(value, Maybe) else (value is not None, value)
        return Maybe(is_set, self.inner.fit(inner))

    def take(self, fitted: Any) -> list[Tensor]:
        return [*_Number(BOOL).take(fitted.is_set), *self.inner.take(fitted.value)]

    def encode(self, value: Any) -> list[Array]:
        return [np.array(value is not None), *self.inner.encode(value)]

    def decode(self, arrays: Iterator[Array]) -> Any:
        is_set, inner = next(arrays), self.inner.decode(arrays)
        return inner if is_set else None


@dataclass(frozen=True)
class _Items(Layout):
    keys: tuple[Any, ...]
    parts: tuple[Layout, ...]
    model: Any = field(compare=False)

    def _paired(self, value: Any) -> Iterator[tuple[Layout, Any]]:
        return zip(self.parts, (None if value is None else value[key] for key in self.keys))

    def ports(self, name: str) -> list[tuple[str, DType, Sizes]]:
        return [x for key, part in zip(self.keys, self.parts) for x in part.ports(f"{name}.{key}")]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return like(self.model, [part.build(tensors) for part in self.parts])

    def fit(self, value: Any) -> Any:
        items = [part.fit(item) for part, item in self._paired(value)]
        is_same = value is not None and all(a is b for a, b in zip(items, items_of(value) or ()))
        return value if is_same else like(self.model, items)

    def take(self, fitted: Any) -> list[Tensor]:
        return [x for part, item in self._paired(fitted) for x in part.take(item)]

    def encode(self, value: Any) -> list[Array]:
        return [x for part, item in self._paired(value) for x in part.encode(item)]

    def decode(self, arrays: Iterator[Array]) -> Any:
        items = [part.decode(arrays) for part in self.parts]
        return tuple(items) if isinstance(self.model, tuple) else like(self.model, items)


def layout_of(value: Any) -> Layout:
    """Raises ``Mismatch`` for what no port can hold."""
    if value is None:
        return _NONE
    if isinstance(value, Maybe):
        return _Optional(layout_of(value.value))
    if isinstance(value, Emptiable):
        return replace(_of_tensor(value.tensor), is_emptiable=True)
    if isinstance(value, Tensor):
        return _of_tensor(value)
    if isinstance(value, Symbolic):
        return _Number(value.dtype)
    if isinstance(value, int | float):
        return _Number({bool: BOOL, int: INT64}.get(type(value), FLOAT64))
    if (items := items_of(value)) is None:
        raise Mismatch("only tensors, numbers and a fixed count of them can be state")
    keys = tuple(value if isinstance(value, dict) else range(len(items)))
    return _Items(keys, tuple(map(layout_of, items)), like(value, [None] * len(items)))


def _of_tensor(x: Tensor) -> _Tensor:
    return _Tensor(x.numpy_dtype, tuple(n if isinstance(n, int) else None for n in x.dims))


def merged(a: Layout, b: Layout) -> Layout:
    """The layout that holds the values of both. Raises ``Mismatch`` if there is none."""
    if a == b:
        return a
    if _NONE in (a, b) or isinstance(a, _Optional) or isinstance(b, _Optional):
        inner = [x.inner if isinstance(x, _Optional) else x for x in (a, b) if x is not _NONE]
        return _Optional(merged(inner[0], inner[-1]))
    if isinstance(a, _Items) and isinstance(b, _Items):
        if a.keys != b.keys:
            raise Mismatch("the number of its items changes")
        return replace(a, parts=tuple(map(merged, a.parts, b.parts)))
    if not (isinstance(a, _Tensor) and isinstance(b, _Tensor) and a.dtype == b.dtype):
        raise Mismatch("its dtype changes")
    if len(a.sizes) == len(b.sizes):
        sizes = tuple(x if x == y else None for x, y in zip(a.sizes, b.sizes))
        return _Tensor(a.dtype, sizes, a.is_emptiable or b.is_emptiable)
    empty, full = (a, b) if a.sizes == (0,) else (b, a)
    if empty.sizes != (0,) or not full.sizes:
        raise Mismatch("its number of axes changes")
    return _Tensor(a.dtype, (None, *full.sizes[1:]), is_emptiable=True)


def symbolic(name: str, sizes: Sizes) -> tuple[dims.Dim, ...]:
    """The shape of a port, with a size of its own for each that varies."""
    stem = "".join(letter if letter.isalnum() else "_" for letter in name).strip("_")
    stem = stem if stem.isidentifier() else f"state_{stem}"
    return tuple(dims.symbol(f"{stem}_{i}") if n is None else n for i, n in enumerate(sizes))
