"""The functions of complex numbers that are not linear, by their formulas."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from graphwright.runtime.tensors.complex_numbers.tensor import (
    ComplexTensor,
    from_parts,
    standing_for_view,
)
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.creation.filled import full, zeros_like
from graphwright.runtime.tensors.pointwise.logic import where

__all__ = ["angle", "conj", "conj_physical", "imag", "real"]


def parts(x: Any) -> tuple[Any, Any]:
    """The real and imaginary parts of a tensor or number of any kind, or of each in a list."""
    if isinstance(x, list | tuple):
        pairs = [parts(item) for item in x]
        return [a for a, _ in pairs], [b for _, b in pairs]
    if isinstance(x, ComplexTensor | builtins.complex | np.complexfloating):
        return x.real, x.imag
    return x, None if x is None else zeros_like(x) if isinstance(x, Tensor) else 0


def _as_complex(x: Any, beside: Any = None) -> Any:
    """A number takes the precision of the tensor ``beside`` it."""
    a, b = parts(x)
    if isinstance(a, Tensor):
        return ComplexTensor(a, b) if a.dtype.is_floating_point else _as_complex(x * 1.0)
    dtype = _as_complex(beside).real.dtype
    return ComplexTensor(full((), a, dtype=dtype), full((), b, dtype=dtype))


def real(input: Any) -> Any:
    return input.real if isinstance(input, ComplexTensor) else input


def imag(input: Any) -> Any:
    if not isinstance(input, ComplexTensor):
        raise TorchError("imag needs a complex tensor")
    return input.imag


@method()
def conj(input: Any) -> Any:
    if not isinstance(input, ComplexTensor):
        return input
    return ComplexTensor(input.real, standing_for_view(-input.imag, input.imag))


@method()
def conj_physical(input: Any) -> Any:
    if not isinstance(input, ComplexTensor):
        return input
    return from_parts(input.real.clone(), -input.imag)


@method()
def angle(input: Any) -> Any:
    if isinstance(input, ComplexTensor):
        return input.imag.atan2(input.real)
    x = input if input.dtype.is_floating_point else input.float()
    return where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


def absolute(z: Any) -> Any:
    return z.real.hypot(z.imag)


def divide(x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    """Scaled by the divisor's larger part, so that no square overflows."""
    if rounding_mode is not None:
        raise TorchError("a complex quotient cannot be rounded")
    a, b = parts(x)
    if not isinstance(y, ComplexTensor | builtins.complex | np.complexfloating):
        return from_parts(a / y, b / y)
    c, d = parts(_as_complex(y, x))
    scale = c.abs().maximum(d.abs())
    is_zero, is_infinite = scale == 0, scale.isinf()
    c, d = (where(is_infinite, v.isinf() * v.sign(), v / scale) for v in (c, d))
    c, d = c.masked_fill(is_zero, 1), d.masked_fill(is_zero, 0)
    size = c * c + d * d
    return from_parts((a * c + b * d) / size / scale, (b * c - a * d) / size / scale)


def exp(z: Any) -> Any:
    size = z.real.exp()
    return from_parts(size * z.imag.cos(), where(z.imag == 0, z.imag, size * z.imag.sin()))


def log(z: Any) -> Any:
    return from_parts(absolute(z).log(), angle(z))


def sqrt(z: Any) -> Any:
    larger = (z.real.abs() / 2 + absolute(z) / 2).sqrt()
    smaller = (z.imag.abs() / (2 * larger)).masked_fill(larger == 0, 0)
    is_left = z.real < 0
    rise = where(is_left, larger, smaller).copysign(z.imag)
    return from_parts(where(is_left, smaller, larger), rise)


def power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int | float) and exponent in (2, 3):
        return base * base if exponent == 2 else base * base * base
    z = _as_complex(base, exponent)
    y = exp(log(z) * exponent)
    a, b = parts(_as_complex(exponent, z))
    is_one, is_zero = (a == 0) & (b == 0), (absolute(z) == 0) & (a > 0)
    is_exact = is_one | is_zero
    return from_parts(
        where(is_exact, is_one.to(y.real.dtype), y.real), y.imag.masked_fill(is_exact, 0)
    )


def sign(z: Any) -> Any:
    size = absolute(z)
    return divide(z, size.masked_fill(size == 0, 1))


def sin(z: Any) -> Any:
    return from_parts(z.real.sin() * z.imag.cosh(), z.real.cos() * z.imag.sinh())


def cos(z: Any) -> Any:
    return from_parts(z.real.cos() * z.imag.cosh(), -z.real.sin() * z.imag.sinh())


def tanh(z: Any) -> Any:
    """Kahan's form, in terms that stay finite for a large real part."""
    h, t = z.real.tanh(), z.imag.tan()
    size = 1 + (h * t).square()
    return from_parts(h * (1 + t * t) / size, t / z.real.cosh().square() / size)


def equal(x: Any, y: Any) -> Any:
    (a, b), (c, d) = parts(x), parts(y)
    return (a == c) & (b == d)
