"""The tensor: a storage and a layout.

An eager tensor's storage is a flat NumPy array. A traced tensor's is a ``TracedStorage``, and it
also keeps the steps that lead from the storage's value to its own, to replay after each write.
torch's methods are attached by the modules that define them, with ``method``.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from graphwright.ir import Graph, Role, Value, constant, dims, op
from graphwright.ir.builder import current
from graphwright.ir.types import Array, DType, Shape
from graphwright.runtime.tensors.core import dtypes, tracing
from graphwright.runtime.tensors.core.errors import TorchError, missing, unsupported
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.numbers import Symbolic, number
from graphwright.runtime.tensors.core.tracing import TracedStorage

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Step:
    """How a view's value follows from its base's.

    ``restore(base, view)`` gives the base with the view's items replaced. Without it, a write
    goes through a scatter, which is right for any view but slower.
    """

    replay: Callable[[Value], Value]
    restore: Callable[[Value, Value], Value] | None = None


class Size(tuple[Any, ...]):
    """A shape: ints, and under tracing ``Symbolic`` sizes."""

    def numel(self) -> Any:
        return dims.product(self)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Size(item) if isinstance(index, slice) else item

    def __eq__(self, other: object) -> Any:
        """``Symbolic`` where only a run can tell."""
        if not isinstance(other, tuple):
            return NotImplemented
        tests = [a == b for a, b in zip(self, other)]
        if len(self) != len(other) or not all(isinstance(x, Symbolic) or x for x in tests):
            return False
        unknown: list[Any] = [x for x in tests if isinstance(x, Symbolic)]
        return functools.reduce(operator.and_, unknown or [True])

    def __ne__(self, other: object) -> Any:
        is_equal = self == other
        return number(~is_equal.value) if isinstance(is_equal, Symbolic) else not is_equal

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Tensor:
    """Build one with ``from_array``, ``from_value`` or ``viewed``."""

    __array_ufunc__ = None

    _storage: Array | TracedStorage
    _layout: Layout
    _steps: tuple[Step, ...] = ()
    _replayed: tuple[Value, Value] | None = None

    @classmethod
    def on(cls, storage: Array | TracedStorage, layout: Layout) -> Self:
        tensor = object.__new__(cls)
        tensor._storage, tensor._layout = storage, layout
        return tensor

    @classmethod
    def from_array(cls, array: Array) -> Self:
        """A tensor on the memory of ``array``."""
        if array.dtype not in dtypes.DTYPES:
            raise TorchError(f"a tensor cannot hold {array.dtype} items")
        if array.size == 0:
            return cls.on(np.empty(0, array.dtype), Layout.dense(array.shape))
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            raise TorchError("a tensor cannot have negative or fractional strides: copy the array")
        strides = tuple(stride // array.itemsize for stride in array.strides)
        span = 1 + sum((size - 1) * stride for size, stride in zip(array.shape, strides))
        return cls.on(_strided(array, (span,), (1,)), Layout(array.shape, strides))

    @classmethod
    def from_value(cls, value: Value) -> Self:
        """A traced tensor with a storage of its own."""
        if not value.has_rank:
            raise unsupported("the number of axes of this tensor depends on the data")
        return cls.on(TracedStorage(value), Layout.dense(value.shape))

    def become(self, other: Tensor) -> Self:
        """Take the storage and the layout of ``other``, as ``transpose_`` and ``.data =`` do."""
        trace = tracing.active()
        is_eager = isinstance(vars(self).get("_storage"), np.ndarray)
        if trace is not None and is_eager and other.is_traced and self.identity in trace.weights:
            raise unsupported(tracing.KEEPS_NO_STATE)
        self._storage, self._layout = other._storage, other._layout
        self._steps, self._replayed = other._steps, other._replayed
        return self

    @property
    def is_traced(self) -> bool:
        return isinstance(self._storage, TracedStorage)

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for eager tensors that are the same items of the same memory."""
        array = self.array
        place = array.__array_interface__["data"][0] if array.size else id(self)
        return place, array.dtype, array.shape, array.strides

    @property
    def array(self) -> Array:
        """An eager tensor's items, on its own memory."""
        if isinstance(self._storage, TracedStorage):
            raise unsupported(
                "the items of a traced tensor are not known, so NumPy cannot see them"
            )
        layout: Any = self._layout
        return _strided(self._storage[layout.offset :], layout.shape, layout.strides)

    @property
    def value(self) -> Value:
        """The tensor as it is now, in the current graph."""
        storage = self.traced_storage
        if not self._steps or not self.is_traced:
            return storage.value
        cached = self._replayed
        if cached is None or cached[0] is not storage.value or not _in_reach(cached[1]):
            cached = self._replayed = storage.value, _replay(self._steps, storage.value)
        return cached[1]

    @property
    def traced_storage(self) -> TracedStorage:
        """The storage in the active trace, to which an eager tensor is a constant."""
        trace = tracing.active()
        if trace is None:
            raise TorchError("a traced tensor is used after its trace has ended")
        if isinstance(self._storage, TracedStorage):
            return self._storage.checked()
        identity = self.identity
        if identity not in trace.lifted:
            name, role = trace.weights.get(identity, ("", Role.LITERAL))
            trace.lifted[identity] = TracedStorage(constant(self.array, role, name), stored=True)
        return trace.lifted[identity]

    def viewed(self, restride: Callable[[Shape | None], Layout], step: Step) -> Tensor:
        """A view of this tensor.

        ``restride`` gives its layout. Under tracing it is told the shape that ``step`` gave, since
        sizes may come from the data; strides then serve only to tell a view from a copy.
        """
        if tracing.active() is None:
            return Tensor.on(self._storage, restride(None))
        storage, value = self.traced_storage, step.replay(self.value)
        view = Tensor.on(storage, restride(value.shape))
        view._steps, view._replayed = (*self._steps, step), (storage.value, value)
        return view

    def write(self, source: Tensor) -> Self:
        """Replace the items by those of ``source``, which has this shape and dtype."""
        layout = self._layout
        repeats = any(s == 0 and n != 1 for n, s in zip(layout.shape, layout.strides))
        if repeats and 0 not in layout.shape:
            raise TorchError("several items of the written-to tensor share one place: clone it")
        trace = tracing.active()
        if trace is None:
            if not self.array.flags.writeable:
                raise TorchError("the tensor is on read-only memory: clone it before writing")
            self.array[...] = source.array
            return self
        storage, new = self.traced_storage, source.value
        storage.prepare_write()
        trace.writes.append((storage, storage.value))
        storage.value = _restore(self._steps, storage.value, new)
        self._replayed = storage.value, new
        return self

    @property
    def layout_(self) -> Layout:
        """The layout; torch's own ``layout`` attribute means something else."""
        return self._layout

    @property
    def numpy_dtype(self) -> DType:
        storage = self._storage
        if not isinstance(storage, TracedStorage):
            return storage.dtype
        return (storage.value if self._replayed is None else self._replayed[1]).dtype

    @property
    def dtype(self) -> dtypes.dtype:
        return dtypes.DTYPES[self.numpy_dtype]

    @property
    def dims(self) -> Shape:
        """The shape as the IR's dims."""
        return self.value.shape if self.is_traced else self._layout.shape

    @property
    def shape(self) -> Size:
        return Size(map(number, self.dims))

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    def __getattr__(self, name: str) -> Any:
        raise missing("Tensor", name)

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        if self.is_traced:
            return f"tensor(<traced {list(self._layout.shape)}>, dtype={self.dtype})"
        return f"tensor({np.array2string(self.array, separator=', ')}, dtype={self.dtype})"


def method(*names: str) -> Callable[[F], F]:
    """Also make a function a method of tensors, under ``names`` or else its own name."""

    def attach(function: F) -> F:
        for name in names or (function.__name__,):
            setattr(Tensor, name, function)
        return function

    return attach


def _strided(array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    # as_strided goes through the array interface, which cannot name bfloat16.
    raw = array.view(f"u{array.itemsize}")
    steps = [stride * array.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(raw, shape, steps).view(array.dtype)


def _in_reach(value: Value) -> bool:
    """Whether ``value`` was made in the current graph or in one around it."""
    graph: Graph | None = current().graph
    while graph is not None and value.producer is not None:
        if value.producer.graph is graph:
            return True
        graph = graph.parent
    return value.producer is None


def _replay(steps: tuple[Step, ...], value: Value) -> Value:
    for step in steps:
        value = step.replay(value)
    return value


def _restore(steps: tuple[Step, ...], base: Value, new: Value) -> Value:
    """``base`` with ``new`` in the places that ``steps`` lead to."""
    if not steps:
        return new
    if steps[0].restore is not None:
        inner = _restore(steps[1:], steps[0].replay(base), new) if steps[1:] else new
        return steps[0].restore(base, inner)
    shape = list(base.shape)
    places = _replay(steps, op.Reshape(op.Range(0, dims.product(shape), 1), shape))
    flat = (op.Reshape(value, [dims.product(value.shape)]) for value in (base, places, new))
    return op.Reshape(op.ScatterElements(*flat), shape)
