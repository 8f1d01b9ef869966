"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, dims, guards, op
from graphwright.ir.types import INT64
from graphwright.runtime.tensors import fft
from graphwright.runtime.tensors.complex_numbers.maths import parts
from graphwright.runtime.tensors.complex_numbers.tensor import (
    ComplexTensor,
    from_parts,
    view_as_complex,
    view_as_real,
)
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import lowered, promote
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.matrices.factors import refuse_any
from graphwright.runtime.tensors.nn.functional.padding import PAD_MODES
from graphwright.runtime.tensors.pointwise.support import require_float

__all__ = ["istft", "stft"]

_LEAST_ENVELOPE = 1e-11


@lowered
def _centred(window: Value, length: Any, size: Any) -> Value:
    guards.same_sizes(window.shape, [length], "the window")
    spare = guards.no_less(size - length, 0, "n_fft less the length of the window")
    return window if spare == 0 else op.Pad(window, [spare // 2, spare - spare // 2])


def _window(window: Any, length: Any, size: Any, like: Any) -> Any:
    if isinstance(window, ComplexTensor):
        raise unsupported("graphwright has no short-time transform with a complex window")
    length = size if length is None else length
    return _centred(like.new_ones(length) if window is None else window, length, size)


@lowered
def _spectra(x: Value, hop: Any, window: Value, pad_mode: str | None, onesided: bool) -> Value:
    margin = window.shape[0] // 2
    if pad_mode == "reflect" and not dims.at_least(x.shape[1], margin + 1):
        message = f"stft reflects {margin} items, so the signal must be longer than that"
        op.Check(op.Greater(x.shape[1], margin), message=message)
    if pad_mode is not None:
        x = op.Pad(x, [0, margin, 0] * 2, mode=PAD_MODES[pad_mode])
    x, window = promote(x, window)
    return op.STFT(
        require_float(x, "stft"), scalar(hop, INT64), window, onesided=onesided, precise=True
    )


@method()
def stft(
    input: Any,
    n_fft: Any,
    hop_length: Any = None,
    win_length: Any = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Any:
    is_complex = isinstance(input, ComplexTensor)
    return_complex = True if is_complex and return_complex is None else return_complex
    if input.ndim not in (1, 2) or return_complex is None or pad_mode not in PAD_MODES:
        raise TorchError("stft needs a 1-D or 2-D signal, return_complex= and a known pad_mode")
    if is_complex and onesided:
        raise TorchError("a complex signal has no one-sided spectrum")
    if align_to_window:
        raise unsupported("graphwright has no stft with align_to_window")
    x = view_as_real(input) if is_complex else input.unsqueeze(-1)
    y = _spectra(
        x if input.ndim == 2 else x.unsqueeze(0),
        n_fft // 4 if hop_length is None else hop_length,
        _window(window, win_length, n_fft, x),
        pad_mode if center else None,
        not is_complex and onesided is not False,
    )
    y = (y / n_fft**0.5 if normalized else y).transpose(1, 2)
    y = y if input.ndim == 2 else y.squeeze(0)
    return view_as_complex(y) if return_complex else y


@lowered
def _overlapped(frames: Value, hop: int) -> Value:
    """The sum of frames of the shape (batch, size, count), each ``hop`` after the one before."""
    batch, size, count = frames.shape
    length = size + hop * (count - 1)
    return op.Reshape(op.Col2Im(frames, [1, length], [1, size], strides=(1, hop)), [batch, length])


@lowered
def _padded_to(x: Value, length: Any) -> Value:
    return op.Pad(x, [0, 0, 0, length - x.shape[1]])


@method()
def istft(
    input: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Any = None,
    return_complex: bool = False,
) -> Any:
    if not isinstance(input, ComplexTensor) or input.ndim not in (2, 3):
        raise TorchError("istft needs a complex tensor of 2 or 3 dimensions")
    hop, bins = n_fft // 4 if hop_length is None else hop_length, input.shape[-2]
    if not all(isinstance(size, int) for size in (n_fft, hop, bins)):
        raise unsupported("istft needs a fixed n_fft, hop_length and number of frequencies")
    onesided = bins != n_fft if onesided is None else onesided
    if bins != (n_fft // 2 + 1 if onesided else n_fft) or (onesided and return_complex):
        raise TorchError(f"{bins} frequencies do not suit n_fft, onesided and return_complex")
    if not 0 < hop <= (n_fft if win_length is None else win_length):
        raise TorchError("istft needs a hop_length from 1 to the length of the window")
    spectra = input if input.ndim == 3 else input.unsqueeze(0)
    inverse = fft.ifft if return_complex else fft.irfft
    frames = inverse(spectra, n_fft, 1, "ortho" if normalized else None)
    taper = _window(window, win_length, n_fft, input.real).unsqueeze(-1)
    start = n_fft // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    envelope = _overlapped(taper.square().expand(1, n_fft, input.shape[-1]), hop)[:, kept]
    refuse_any(envelope < _LEAST_ENVELOPE, "the windows of istft leave a gap in the signal")

    def signal(part: Any) -> Any:
        y = _overlapped(part * taper, hop)[:, kept] / envelope
        y = y if length is None else _padded_to(y, length)
        return y if input.ndim == 3 else y.squeeze(0)

    return from_parts(*map(signal, parts(frames))) if return_complex else signal(frames)


ComplexTensor.stft, ComplexTensor.istft = stft, istft  # type: ignore[attr-defined]
