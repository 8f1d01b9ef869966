"""The complex tensor, its dtypes, and the ways to and from real tensors."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.types import FLOAT32, FLOAT64, Array, DType
from graphwright.runtime.tensors.core import dtypes
from graphwright.runtime.tensors.core.errors import TorchError, missing
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.pointwise.broadcasting import broadcast_tensors
from graphwright.runtime.tensors.shaping import stack

__all__ = [
    "cdouble", "cfloat", "complex", "complex64", "complex128", "polar", "view_as_complex",
    "view_as_real",
]  # fmt: skip


@dataclass(frozen=True)
class ComplexDType:
    """No kind of ``dtype``, so that a function with no rule for complex numbers refuses it."""

    part: dtypes.dtype
    is_complex, is_floating_point = True, False

    @property
    def numpy(self) -> DType:
        return np.result_type(self.part.numpy, np.complex64)

    def __repr__(self) -> str:
        return f"torch.complex{16 * self.part.itemsize}"


complex64 = cfloat = ComplexDType(dtypes.DTYPES[FLOAT32])
complex128 = cdouble = ComplexDType(dtypes.DTYPES[FLOAT64])


class ComplexTensor:
    """A view of it is the same view of both parts. ``dispatch`` gives it its methods.

    ``pairs``, if there is one, is the real tensor whose last axis the parts are views of.
    """

    __array_ufunc__ = None

    def __init__(self, real: Any, imag: Any, pairs: Any = None) -> None:
        vars(self).update(real=real, imag=imag, pairs=pairs)

    @property
    def value(self) -> Value:
        """The tensor as a complex output of the current graph."""
        return op.ViewAsComplex(view_as_real(self).value)

    @property
    def dtype(self) -> ComplexDType:
        return ComplexDType(self.real.dtype)

    @property
    def numpy_dtype(self) -> DType:
        return self.dtype.numpy

    def numpy(self) -> Array:
        pairs = np.ascontiguousarray(view_as_real(self).numpy())
        return pairs.view(self.numpy_dtype)[..., 0]

    def __setattr__(self, name: str, part: Any) -> None:
        if name not in ("real", "imag"):
            raise missing("complex Tensor", name)
        vars(self)[name].copy_(part)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dims", "ndim", "size", "dim", "numel", "device", "requires_grad"):
            return getattr(self.real, name)
        raise missing("complex Tensor", name)

    def __len__(self) -> int:
        return len(self.real)

    def __bool__(self) -> bool:
        return bool((self.real != 0) | (self.imag != 0))

    def __repr__(self) -> str:
        return f"torch.complex({self.real}, {self.imag})"


def is_complex(x: Any) -> bool:
    """Whether ``x`` is, or lists, a complex tensor, number or dtype."""
    if isinstance(x, list | tuple):
        return any(map(is_complex, x))
    return isinstance(x, ComplexTensor | ComplexDType | builtins.complex | np.complexfloating)


def from_parts(real: Any, imag: Any) -> ComplexTensor:
    """A tensor of two new results. Eager parts are interleaved, as torch's are."""
    if real.dims != imag.dims:
        real, imag = (x.clone() for x in broadcast_tensors(real, imag))
    return ComplexTensor(real, imag) if real.is_traced else view_as_complex(stack([real, imag], -1))


def complex(real: Any, imag: Any) -> ComplexTensor:
    if real.dtype != imag.dtype or not real.dtype.is_floating_point:
        raise TorchError(f"the parts of a complex tensor are of {real.dtype} and {imag.dtype}")
    return from_parts(real.clone(), imag.clone())


def polar(abs: Any, angle: Any) -> ComplexTensor:
    if abs.dtype != angle.dtype or not abs.dtype.is_floating_point:
        raise TorchError(f"polar needs floats of one dtype, not {abs.dtype} and {angle.dtype}")
    return from_parts(abs * angle.cos(), abs * angle.sin())


def view_as_complex(input: Any) -> ComplexTensor:
    if not input.dtype.is_floating_point or input.dims[-1:] != (2,):
        raise TorchError("a complex tensor needs floats, in pairs along the last axis")
    return ComplexTensor(input.select(-1, 0), input.select(-1, 1), input)


def tensor_of_value(value: Value) -> Any:
    """A traced tensor for an input, which may be complex."""
    if value.dtype.kind != "c":
        return Tensor.from_value(value)
    return view_as_complex(Tensor.from_value(op.ViewAsReal(value)))


def as_pairs(array: Array) -> Array:
    """A view of a complex array with a last axis for its parts. A real array stays as it is."""
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def standing_for_view(copy: Any, *sources: Any) -> Any:
    """``copy``, where torch has a view. A trace refuses the writes that would tell them apart."""
    for source in sources:
        if source.is_traced:
            source.traced_storage.pair(copy.traced_storage, lambda: [()])
    return copy


def view_as_real(input: Any) -> Any:
    if not isinstance(input, ComplexTensor):
        raise TorchError("view_as_real needs a complex tensor")
    if input.pairs is not None:
        return input.pairs
    real, imag = input.real, input.imag
    if not real.is_traced and real._storage is imag._storage:
        old = real.layout_
        if (imag.layout_.strides, imag.layout_.offset) == (old.strides, old.offset + 1):
            return Tensor.on(real._storage, Layout((*old.shape, 2), (*old.strides, 1), old.offset))
    return standing_for_view(stack([real, imag], -1), real, imag)
