"""``torch.fft``: discrete Fourier transforms along one or two axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.types import INT64
from graphwright.runtime.tensors.complex_numbers import ComplexTensor
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import axis_of, lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.pointwise.support import real

__all__ = ["fft", "fft2", "ifft", "ifft2", "irfft", "irfft2", "rfft", "rfft2"]

_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
"""The power of the length by which each ``norm`` divides the forward transform."""


@lowered
def _dft(x: Value, is_complex: bool, n: Any, dim: int, power: float, **attrs: bool) -> Value:
    x = x if is_complex else op.Unsqueeze(real(x), [-1])
    axis = axis_of(dim, x.rank - 1)
    y = op.DFT(x, None if n is None else scalar(n, INT64), axis, **attrs)
    if power:
        length = y.shape[axis] if attrs["inverse"] else x.shape[axis] if n is None else n
        factor = op.Pow(scalar(length, y.dtype), scalar(power, y.dtype))
        y = y * factor if attrs["inverse"] else y / factor
    return op.Squeeze(y, [-1]) if all(attrs.values()) else y


def _transform(inverse: bool, onesided: bool) -> Callable[..., Any]:
    def transform(input: Any, n: Any = None, dim: int = -1, norm: str | None = None) -> Any:
        is_complex = isinstance(input, ComplexTensor)
        if norm not in _POWERS:
            raise TorchError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
        if is_complex and onesided and not inverse:
            raise TorchError("rfft needs a real signal")
        x = input.parts if is_complex else input
        y = _dft(x, is_complex, n, dim, _POWERS[norm], inverse=inverse, onesided=onesided)
        return y if inverse and onesided else ComplexTensor(y)

    return transform


def _over_two_axes(*steps: tuple[Callable[..., Any], int]) -> Callable[..., Any]:
    def transform(input: Any, s: Any = None, dim: Any = (-2, -1), norm: str | None = None) -> Any:
        if len(dim) != 2:
            raise TorchError("this transform needs two dimensions")
        for function, index in steps:
            n = None if s is None or (isinstance(s[index], int) and s[index] == -1) else s[index]
            input = function(input, n, dim[index], norm)
        return input

    return transform


fft, rfft = _transform(False, False), _transform(False, True)
ifft, irfft = _transform(True, False), _transform(True, True)
fft2, rfft2 = _over_two_axes((fft, 1), (fft, 0)), _over_two_axes((rfft, 1), (fft, 0))
ifft2, irfft2 = _over_two_axes((ifft, 0), (ifft, 1)), _over_two_axes((ifft, 0), (irfft, 1))
