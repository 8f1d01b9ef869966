"""Complex tensors, as far as spectra and rotary embeddings need them.

The IR has no complex dtype, so each is a real tensor whose last axis holds the two parts.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphwright.runtime.tensors.core.errors import TorchError, missing
from graphwright.runtime.tensors.core.lowering import axis_of
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.creation.filled import zeros_like
from graphwright.runtime.tensors.shaping import stack
from graphwright.runtime.tensors.views.making import listed

__all__ = ["angle", "complex", "conj", "imag", "polar", "real", "view_as_complex", "view_as_real"]


def _on_parts(name: str) -> Callable[..., ComplexTensor]:
    """A method that takes axes and treats both parts alike."""

    def call(self: ComplexTensor, *axes: int) -> ComplexTensor:
        rank = self.ndim + (name == "unsqueeze")
        return ComplexTensor(getattr(self.parts, name)(*(axis_of(dim, rank) for dim in axes)))

    return call


@dataclass(frozen=True, eq=False)
class ComplexTensor:
    """What the Fourier transforms, ``torch.complex`` and ``view_as_complex`` return."""

    parts: Any

    @property
    def real(self) -> Any:
        return self.parts.select(-1, 0)

    @property
    def imag(self) -> Any:
        return self.parts.select(-1, 1)

    @property
    def shape(self) -> Any:
        return self.parts.shape[:-1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def abs(self) -> Any:
        return self.real.hypot(self.imag)

    def angle(self) -> Any:
        return self.imag.atan2(self.real)

    def conj(self) -> ComplexTensor:
        return complex(self.real, -self.imag)

    def view(self, *shape: Any) -> ComplexTensor:
        return ComplexTensor(self.parts.view(*listed(shape), 2))

    def reshape(self, *shape: Any) -> ComplexTensor:
        return ComplexTensor(self.parts.reshape(*listed(shape), 2))

    transpose, unsqueeze = _on_parts("transpose"), _on_parts("unsqueeze")

    def __getitem__(self, index: Any) -> ComplexTensor:
        return ComplexTensor(self.parts[*(index if isinstance(index, tuple) else [index]), :])

    def __neg__(self) -> ComplexTensor:
        return ComplexTensor(-self.parts)

    def __add__(self, other: Any) -> ComplexTensor:
        if isinstance(other, ComplexTensor):
            return ComplexTensor(self.parts + other.parts)
        total = self.real + other
        return complex(total, self.imag.to(total).expand_as(total))

    def __sub__(self, other: Any) -> ComplexTensor:
        return self + -other

    def __mul__(self, other: Any) -> ComplexTensor:
        a, b = self.real, self.imag
        if isinstance(other, ComplexTensor):
            return complex(a * other.real - b * other.imag, a * other.imag + b * other.real)
        return complex(a * other, b * other)

    __radd__, __rmul__, __abs__ = __add__, __mul__, abs

    def __getattr__(self, name: str) -> Any:
        raise missing("complex Tensor", name)


def complex(real: Any, imag: Any) -> ComplexTensor:
    if real.dtype != imag.dtype:
        raise TorchError(f"the parts of a complex tensor are of {real.dtype} and {imag.dtype}")
    if real.dims != imag.dims:
        real, imag = real + zeros_like(imag), imag + zeros_like(real)
    return view_as_complex(stack([real, imag], -1))


def polar(abs: Any, angle: Any) -> ComplexTensor:
    return complex(abs * angle.cos(), abs * angle.sin())


def view_as_complex(input: Tensor) -> ComplexTensor:
    if not input.dtype.is_floating_point or input.dims[-1:] != (2,):
        raise TorchError("a complex tensor needs floats, in pairs along the last axis")
    return ComplexTensor(input)


def view_as_real(input: Any) -> Any:
    if not isinstance(input, ComplexTensor):
        raise TorchError("view_as_real needs a complex tensor")
    return input.parts


def real(input: Any) -> Any:
    return input.real if isinstance(input, ComplexTensor) else input


def imag(input: Any) -> Any:
    return view_as_real(input).select(-1, 1)


def angle(input: Any) -> Any:
    return input.angle()


def conj(input: Any) -> Any:
    return input.conj() if isinstance(input, ComplexTensor) else input
