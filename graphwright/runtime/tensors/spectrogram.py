"""The short-time Fourier transform."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, guards, op
from graphwright.ir.types import INT64
from graphwright.runtime.tensors.complex_numbers import ComplexTensor
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.nn.functional.padding import PAD_MODES

__all__ = ["stft"]


@lowered
def _spectra(
    x: Value, size: Any, hop: Any, window: Value, length: Any, pad_mode: str | None, onesided: bool
) -> Value:
    guards.same(window.shape[0], length, "the length of the window")
    if spare := guards.no_less(size - length, 0, "n_fft less the length of the window"):
        window = op.Pad(window, [spare // 2, spare - spare // 2])
    if pad_mode is not None:
        x = op.Pad(x, [0, size // 2] * 2, mode=PAD_MODES[pad_mode])
    return op.STFT(op.Unsqueeze(x, [-1]), scalar(hop, INT64), window, onesided=onesided)


@method()
def stft(
    input: Tensor,
    n_fft: Any,
    hop_length: Any = None,
    win_length: Any = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Any:
    if input.ndim not in (1, 2) or return_complex is None or pad_mode not in PAD_MODES:
        raise TorchError("stft needs a 1-D or 2-D signal, return_complex= and a known pad_mode")
    length = n_fft if win_length is None else win_length
    y = _spectra(
        input if input.ndim == 2 else input.unsqueeze(0),
        n_fft,
        n_fft // 4 if hop_length is None else hop_length,
        input.new_ones(length) if window is None else window,
        length,
        pad_mode if center else None,
        onesided is not False,
    )
    y = (y / n_fft**0.5 if normalized else y).transpose(1, 2)
    y = y if input.ndim == 2 else y.squeeze(0)
    return ComplexTensor(y) if return_complex else y
