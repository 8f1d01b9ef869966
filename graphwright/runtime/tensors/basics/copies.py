"""Copying and filling tensors, and changing their dtype or the order of their memory."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from graphwright.ir import Value, dims, guards, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import DType, Shape
from graphwright.runtime.tensors.basics import devices
from graphwright.runtime.tensors.core import dtypes, tracing
from graphwright.runtime.tensors.core.aliasing import copy_of
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.squeezed import itemwise
from graphwright.runtime.tensors.core.tensor import Tensor, method

__all__ = [
    "channels_last", "channels_last_3d", "clone", "contiguous_format", "detach", "memory_format",
    "preserve_format",
]  # fmt: skip


class memory_format(Enum):
    """The value lists the axes from the outermost in, where the format fixes them."""

    contiguous_format = None
    preserve_format = ()
    channels_last = (0, 2, 3, 1)
    channels_last_3d = (0, 2, 3, 4, 1)


contiguous_format, preserve_format, channels_last, channels_last_3d = memory_format


def _copy_layout(x: Tensor, format: Any) -> tuple[Layout, tuple[int, ...]]:
    """The layout of a copy of ``x``, and the order of its axes in memory."""
    layout, shape = x.layout_, x.dims
    if format in (preserve_format, None):
        order = layout.order
        keeps = shape == layout.shape and layout.is_dense(order)
        return Layout(shape, layout.strides) if keeps else Layout.dense(shape, order), order
    order = format.value or tuple(range(x.ndim))
    if len(order) != x.ndim:
        raise TorchError(f"{format.name} needs a tensor with {len(order)} axes")
    return Layout.dense(shape, order), order


def _copy(x: Tensor, dtype: DType, format: Any) -> Tensor:
    layout, order = _copy_layout(x, format)
    if tracing.active() is not None:
        return Tensor.on(tracing.TracedStorage(cast(x.value, dtype), order=order), layout)
    count: Any = dims.product(layout.shape)
    source = x if dtype == x.numpy_dtype else fitted(x, x.dims, dtype)
    return Tensor.on(np.empty(count, dtype), layout).write(source)


@lowered
def fitted(source: Any, shape: Shape, dtype: DType) -> Value:
    return fit(source, shape, dtype)


def fit(source: Any, shape: Shape, dtype: DType) -> Value:
    """A value or a number, in ``dtype`` and broadcast to ``shape``."""
    value = cast(source, dtype) if isinstance(source, Value) else scalar(source, dtype)
    guards.broadcasts_to(value.shape, shape, "the source")
    if value.shape != tuple(shape):
        value = op.Expand(value, list(shape))
    return value if value.shape == tuple(shape) else op.Reshape(value, list(shape))


@method()
@itemwise
def clone(input: Tensor, *, memory_format: Any = preserve_format) -> Tensor:
    return _copy(input, input.numpy_dtype, memory_format)


@method()
def is_contiguous(self: Tensor, memory_format: Any = contiguous_format) -> bool:
    order = memory_format.value
    if not order:
        return self.layout_.is_contiguous
    return len(order) == self.ndim and self.layout_.is_dense(order)


@method()
def contiguous(self: Tensor, memory_format: Any = contiguous_format) -> Tensor:
    if is_contiguous(self, memory_format):
        return self
    copy = clone(self, memory_format=memory_format)
    return copy_of(self, copy, lambda old, _: old.is_dense(memory_format.value or None))


@method()
@itemwise
def detach(input: Tensor) -> Tensor:
    return object.__new__(Tensor).become(input)


Tensor.data = property(detach, Tensor.become)  # type: ignore[attr-defined]


@method("cpu", "detach_", "requires_grad_")
def _unchanged(self: Tensor, requires_grad: bool = False) -> Tensor:
    return self


@method()
@itemwise
def to(
    self: Tensor,
    *targets: Any,
    dtype: Any = None,
    device: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = preserve_format,
) -> Tensor:
    flags = [target for target in targets if isinstance(target, bool)]
    copy = copy or flags[1:] == [True]
    for target in targets[: len(targets) - len(flags)]:
        if isinstance(target, Tensor):
            dtype = target.dtype
        elif isinstance(target, dtypes.dtype | type):
            dtype = target
        elif target is not None:
            device = target
    if device is not None:
        devices.device(device)
    wanted = dtypes.numpy_dtype(dtype, self.numpy_dtype)
    in_order = memory_format in (preserve_format, None) or is_contiguous(self, memory_format)
    if wanted == self.numpy_dtype and in_order and not copy:
        return self
    return _copy(self, wanted, memory_format)


@method()
def type_as(self: Tensor, other: Tensor) -> Tensor:
    return to(self, other)


_LEGACY_NAMES = {
    "Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32",
    "Long": "int64", "Half": "float16", "BFloat16": "bfloat16", "Float": "float32",
    "Double": "float64",
}  # fmt: skip
_BY_TYPE_NAME = {
    f"torch.{old}Tensor": dtypes.DTYPES[np.dtype(new)] for old, new in _LEGACY_NAMES.items()
}


@method("type")
def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """``dtype`` may also be an old class such as ``torch.LongTensor``, or its name."""
    if dtype is None:
        return next(name for name, kind in _BY_TYPE_NAME.items() if kind == self.dtype)
    if isinstance(dtype, dtypes.dtype):
        return to(self, dtype)
    name = dtype if isinstance(dtype, str) else f"torch.{dtype.__name__}"
    if name not in _BY_TYPE_NAME:
        raise unsupported(f"graphwright's runtime has no tensor type {name}")
    return to(self, _BY_TYPE_NAME[name])


def _cast_method(dtype: dtypes.dtype) -> Callable[..., Tensor]:
    return lambda self, memory_format=preserve_format: to(self, dtype, memory_format=memory_format)


for _old, _dtype in zip(_LEGACY_NAMES, _BY_TYPE_NAME.values()):
    method(_old.lower())(_cast_method(_dtype))


@method()
def copy_(self: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    if isinstance(other, Tensor) and other.dtype == self.dtype:
        # x[i] += y ends by copying a view onto itself.
        if other._storage is self._storage and other.layout_ == self.layout_:
            return self
        if other.dims == self.dims:
            return self.write(other)
    return self.write(fitted(other, self.dims, self.numpy_dtype))


@method()
def fill_(self: Any, value: Any) -> Tensor:
    """Unlike other writes, this one is allowed on an expanded tensor."""
    if isinstance(value, Tensor) and value.ndim:
        raise TorchError("fill_ needs a number or a tensor with no axes")
    target = self
    for axis, stride in enumerate(self.layout_.strides):
        if stride == 0:
            target = target[(slice(None),) * axis + (slice(1),)]
    copy_(target, value)
    return self


@method()
def zero_(self: Tensor) -> Tensor:
    return fill_(self, 0)
