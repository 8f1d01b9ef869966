"""The tensor that a real module is traced with: a ``torch.Tensor`` with one of ours inside."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from graphwright.frontends.torch.aten.squeezing import as_traced
from graphwright.frontends.torch.dispatch.explorer import explorer
from graphwright.frontends.torch.dispatch.formulas import Formula, size_at
from graphwright.frontends.torch.dispatch.numbers import Shape, for_torch
from graphwright.frontends.torch.export.tensors import shared_array
from graphwright.ir import Role, Value
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.types import Array
from graphwright.runtime.tensors.complex_numbers.tensor import (
    ComplexTensor,
    as_pairs,
    view_as_complex,
)
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.numbers import number
from graphwright.runtime.torch import Tensor

Pattern = tuple[tuple[int, ...], tuple[int, ...], Any]
"""The shape, strides and dtype of a tensor."""


class Weights:
    """The real tensors that a module holds or meets, as tensors of ours on the same memory."""

    def __init__(self, module: Any) -> None:
        self._names: dict[int, tuple[str, Role]] = {}
        self._lifted: dict[int, tuple[Any, Tensor]] = {}
        attributes = (
            (f"{path}.{name}".lstrip("."), x)
            for path, part in module.named_modules()
            for name, x in vars(part).items()
            if isinstance(x, torch.Tensor)
        )
        named = {
            Role.PARAMETER: module.named_parameters(),
            Role.BUFFER: module.named_buffers(),
            Role.LITERAL: attributes,
        }
        for role, tensors in named.items():
            for name, tensor in tensors:
                self._names.setdefault(id(tensor), (name, role))
        for part in module.modules():
            for name in part._non_persistent_buffers_set:
                if (x := part._buffers.get(name)) is not None and not x.is_floating_point():
                    # No checkpoint has such a table of indices, so source need not store it.
                    self._names[id(x)] = self._names[id(x)][0], Role.LITERAL

    def lift(self, tensor: Any) -> Any:
        name, role = self._names.get(id(tensor), ("", Role.LITERAL))
        if id(tensor) not in self._lifted:
            with untraced():
                array = as_pairs(shared_array(tensor if name else tensor.clone(), name))
            self._lifted[id(tensor)] = tensor, Tensor.from_array(array)
        ours, trace = self._lifted[id(tensor)][1], tracing.active()
        if name and trace is not None:
            trace.weights.setdefault(ours.identity, (name, role))
        return view_as_complex(ours) if tensor.dtype.is_complex else ours


weights: ContextVar[Weights] = ContextVar("weights")


@contextmanager
def untraced() -> Iterator[None]:
    """Let torch compute for itself inside the block."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


class Traced(torch.Tensor):
    """It has no data. ``pattern`` is what torch would have made, at the sizes of an example."""

    inner: Any
    pattern: Pattern | None

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def of(inner: Any, like: Any = None, pattern: Pattern | None = None) -> Traced:
        """A tensor on the device of ``like``, and by default in the same order in memory."""
        device = "cpu" if like is None else like if isinstance(like, torch.device) else like.device
        tensor = torch.Tensor._make_wrapper_subclass(
            Traced,
            (),
            dtype=getattr(torch, inner.numpy_dtype.name),
            device=device,
            dispatch_sizes_strides_policy="sizes",
        )
        vars(tensor).update(inner=inner, pattern=pattern or getattr(like, "pattern", None))
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        from graphwright.frontends.torch.dispatch.operators import dispatch

        return dispatch(func, args, kwargs or {})

    @property
    def _real(self) -> Any:
        return self.inner.real if isinstance(self.inner, ComplexTensor) else self.inner

    @property
    def last_value(self) -> Value | None:
        """Its value, unless that would settle a squeeze."""
        inner = self._real
        is_plain = as_traced(inner) is inner and inner.is_traced
        return inner.value if is_plain and not inner._storage.is_uncertain else None

    @property
    def made_as(self) -> Any:
        """The value that it was last seen to have. Asking for it adds no node."""
        inner = as_traced(self._real)
        if not inner.is_traced:
            return inner.identity
        return inner._replayed[1] if inner._steps and inner._replayed else inner._storage.value

    @property
    def shape(self) -> Any:
        sizes = self.inner.dims
        source = self._real.value if self._real.is_traced else None
        return Shape.of(for_torch(Formula.of(size, source)) for size in sizes)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.inner.ndim

    ndim = property(dim)
    ndimension = dim

    def numel(self) -> Any:
        return for_torch(Formula.of(math.prod(as_traced(self.inner).dims)))

    nelement = numel

    def __len__(self) -> int:
        if not self.dim():
            raise TypeError("len() of a 0-d tensor")
        return int(self.shape[0])

    def contiguous(self, memory_format: Any = torch.contiguous_format) -> Any:
        return torch.ops.aten.contiguous.default(self, memory_format=memory_format)

    def __getitem__(self, key: Any) -> Any:
        from graphwright.frontends.torch.dispatch.operators import subscript

        return subscript(self, key)

    def __iter__(self) -> Iterator[Any]:
        from graphwright.frontends.torch.dispatch.loops import counting

        if not self.dim():
            raise TypeError("iteration over a 0-d tensor")
        if isinstance(self.inner.dims[0], int):
            return iter(self.unbind(0))
        explorer().keep_symbolic()
        return map(self.__getitem__, counting(0, self.shape[0], 1))

    def __setitem__(self, key: Any, value: Any) -> None:
        from graphwright.frontends.torch.dispatch.operators import assign

        assign(self, key, value)

    def item(self) -> Any:
        value = self.inner.value
        if math.prod(value.shape) != 1:
            raise explorer().refusal(f"a tensor of shape {list(value.shape)} is used as one number")
        known = constant_items(value)
        return for_torch(Formula.of(number(value) if known is None else known.item()))

    def tolist(self) -> Any:
        if (known := constant_items(self.inner.value)) is not None:
            return known.tolist()
        return [self[index].tolist() for index in range(len(self))] if self.dim() else self.item()

    def numpy(self, *, force: bool = False) -> Array:
        if (known := constant_items(self.inner.value)) is None:
            raise explorer().refusal("NumPy needs a value from the data")
        array = known.view()
        array.flags.writeable = False  # A write would not reach the tensor.
        return array

    def data_ptr(self) -> int:
        raise explorer().refusal("a traced tensor has no address")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.clone()

    def __bool__(self) -> bool:
        return bool(self.item() != 0)

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.is_floating_point() or math.prod(self.inner.dims) != 1:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __repr__(self, *, tensor_contents: Any = None) -> str:
        return repr(as_traced(self.inner))

    def __format__(self, spec: str) -> str:
        return repr(self)


class Rows(Traced):
    """Stands in a list for the tensors that a Loop has appended, which can only be joined."""

    stack: Traced

    @staticmethod
    def of_stack(stack: Tensor, like: Traced) -> Traced:
        rows: Any = Traced.of(like.inner, like)
        rows.stack = Traced.of(stack, like.device)
        rows.__class__ = Rows
        return rows

    @property
    def inner(self) -> Any:
        raise explorer().refusal("a list that a loop has filled can only be stacked or joined")

    def dim(self) -> int:
        return self.stack.dim() - 1


def inner_of(tensor: Any) -> Any:
    return tensor.inner if isinstance(tensor, Traced) else weights.get().lift(tensor)


def constant_items(value: Value) -> Array | None:
    """The items of a value that depends on no input and on no random draw."""
    known: dict[Value | None, Any] = {None: None}
    pending = [value]
    while pending:
        last, node = pending[-1], pending[-1].producer
        if last in known or last.known is not None:
            known.setdefault(pending.pop(), last.known)
        elif node is None or node.op.random or node.subgraphs or node.kind == "Dims":
            return None
        elif missing := [x for x in node.operands if x not in known]:
            pending += missing
        else:
            known.update(zip(node.outputs, run_kernel(node, [known[x] for x in node.inputs])))
    return known[value]


def pattern_of(tensor: Any) -> Pattern:
    """What a tensor would be in torch at the sizes of the current example."""
    if not isinstance(tensor, Traced):
        return tuple(tensor.shape), tensor.stride(), tensor.dtype
    sizes = explorer().sizes
    shape = tuple(max(size_at(size, sizes), 0) for size in as_traced(tensor.inner).dims)
    if tensor.pattern is not None and tensor.pattern[0] == shape:
        return tensor.pattern
    return shape, _strides_like(tensor.pattern, shape), tensor.dtype


@lru_cache(maxsize=1024)
def _strides_like(model: Pattern | None, shape: Sequence[int]) -> tuple[int, ...]:
    """Strides for ``shape``, with the order, the gaps and the repeats that ``model`` has."""
    if model is None or len(model[0]) != len(shape):
        return tuple(math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))
    old_shape, old_strides, _ = model
    strides, old_extent, extent = [0] * len(shape), 1, 1
    for axis in sorted(range(len(shape)), key=lambda axis: (old_strides[axis], -axis)):
        if old_strides[axis]:
            strides[axis] = extent + (old_strides[axis] != old_extent and old_shape[axis] > 1)
            extent = strides[axis] * max(shape[axis], 1)
            old_extent = old_strides[axis] * old_shape[axis] if old_shape[axis] > 1 else old_extent
    return tuple(strides)
