"""``torch.fft``: discrete Fourier transforms, one axis at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.ir import Value, op
from graphwright.ir.types import INT64
from graphwright.runtime.tensors.complex_numbers.maths import conj, conj_physical, parts
from graphwright.runtime.tensors.complex_numbers.tensor import (
    ComplexTensor,
    from_parts,
    view_as_complex,
    view_as_real,
)
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import axis_of, lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.creation.filled import arange, zeros
from graphwright.runtime.tensors.pointwise.support import real

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

Transform = Callable[..., Any]

_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
"""The power of the length by which each ``norm`` divides the forward transform."""


@lowered
def _dft(x: Value, is_complex: bool, n: Any, axis: int, power: float, **attrs: bool) -> Value:
    x = x if is_complex else op.Unsqueeze(real(x), [-1])
    y = op.DFT(x, None if n is None else scalar(n, INT64), axis, precise=True, **attrs)
    if power:
        length = y.shape[axis] if attrs["inverse"] else x.shape[axis] if n is None else n
        factor = op.Pow(scalar(length, y.dtype), scalar(power, y.dtype))
        y = y * factor if attrs["inverse"] else y / factor
    return op.Squeeze(y, [-1]) if all(attrs.values()) else y


def _transform(inverse: bool, onesided: bool) -> Transform:
    def transform(input: Any, n: Any = None, dim: int = -1, norm: str | None = None) -> Any:
        if norm not in _POWERS:
            raise TorchError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
        if input.ndim == 0:
            raise TorchError("a Fourier transform needs a tensor with an axis")
        if inverse and onesided and not isinstance(input, ComplexTensor):
            input = from_parts(*parts(input * 1.0))
        is_complex = isinstance(input, ComplexTensor)
        if is_complex and onesided and not inverse:
            raise TorchError("this transform needs a real signal")
        x, axis = view_as_real(input) if is_complex else input, axis_of(dim, input.ndim)
        y = _dft(x, is_complex, n, axis, _POWERS[norm], inverse=inverse, onesided=onesided)
        return y if inverse and onesided else view_as_complex(y)

    return transform


fft, rfft = _transform(False, False), _transform(False, True)
ifft, irfft = _transform(True, False), _transform(True, True)


def _opposite(norm: str | None) -> str | None:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def hfft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None) -> Any:
    return irfft(conj(input), n, dim, _opposite(norm))


def ihfft(input: Any, n: Any = None, dim: int = -1, norm: str | None = None) -> Any:
    return conj_physical(rfft(input, n, dim, _opposite(norm)))


def _listed(x: Any) -> list[Any]:
    return list(x) if isinstance(x, Sequence) else [x]


def _over_axes(last: Transform, others: Transform, default: Any = None) -> Transform:
    """A real signal is transformed first along the last of the axes, and a real result last."""

    def transform(input: Any, s: Any = None, dim: Any = default, norm: str | None = None) -> Any:
        if dim is None:
            dim = range(-(input.ndim if s is None else len(_listed(s))), 0)
        axes = [axis_of(each, input.ndim) for each in _listed(dim)]
        sizes = [None] * len(axes) if s is None else _listed(s)
        if len(set(axes)) != len(axes) or len(sizes) != len(axes):
            raise TorchError("a transform needs distinct dimensions, and a size for each or none")
        if not axes and last is not others:
            raise TorchError("this transform needs at least one dimension")
        if not axes:
            return from_parts(*parts(input * 1.0))
        steps = list(zip([*[others] * (len(axes) - 1), last], sizes, axes))
        for function, n, axis in steps if last in (irfft, hfft) else reversed(steps):
            n = None if isinstance(n, int) and n == -1 else n
            input = function(input, n, axis, norm)
        return input

    return transform


def _forms(last: Transform, others: Transform) -> tuple[Transform, Transform]:
    return _over_axes(last, others, (-2, -1)), _over_axes(last, others)


fft2, fftn = _forms(fft, fft)
ifft2, ifftn = _forms(ifft, ifft)
rfft2, rfftn = _forms(rfft, fft)
irfft2, irfftn = _forms(irfft, ifft)
hfft2, hfftn = _forms(hfft, fft)
ihfft2, ihfftn = _forms(ihfft, ifft)


def _shifted(x: Any, dim: Any, extra: int) -> Any:
    axes = list(range(x.ndim)) if dim is None else _listed(dim)
    return x.roll([(x.shape[axis] + extra) // 2 for axis in axes], axes) if axes else x.clone()


def fftshift(input: Any, dim: Any = None) -> Any:
    return _shifted(input, dim, 0)


def ifftshift(input: Any, dim: Any = None) -> Any:
    return _shifted(input, dim, 1)


def fftfreq(n: Any, d: float = 1.0, **options: Any) -> Any:
    return (((arange(n) + n // 2) % n - n // 2).double() / (n * d)).to(zeros((), **options))


def rfftfreq(n: Any, d: float = 1.0, **options: Any) -> Any:
    return (arange(n // 2 + 1).double() / (n * d)).to(zeros((), **options))
