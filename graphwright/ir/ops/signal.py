"""Fourier transforms, and the windows and filter banks that go with them.

The last axis of a signal holds its real part, or its real and imaginary parts.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.control import branch
from graphwright.ir.ops.positions import as_dim, as_scalar, counting, tap_positions
from graphwright.ir.ops.rules import cast, fresh_shape, widened, with_size
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import FLOAT32, FLOAT64, INT64, Array, DType, Shape

_MEL_KNEE = 700
"""In hertz. Mels are proportional to ``log(1 + hertz / knee)``."""


def signal_axis(x: Value, axis: Value | None) -> int | None:
    """The axis that a DFT transforms, counted from the front; None if it depends on data."""
    given = -2 if axis is None else axis.scalar
    if given is None:
        return None
    index = guards.axis_index(given, x.rank)
    if index == x.rank - 1:
        raise ShapeError("the last axis holds the parts of complex numbers, not the signal")
    return index


def _dft_shape(
    x: Value, length: Value | None, axis: Value | None, *, inverse: bool, onesided: bool, **_: Any
) -> Shape:
    guards.no_less(x.rank, 2, "the rank of the signal")
    subject = "the size of the signal's last axis"
    if onesided:
        guards.same(x.shape[-1], 2 if inverse else 1, subject)
    guards.require(guards.Guard("fits", x.shape[-1], 2, subject))
    parts, index = 1 if inverse and onesided else 2, signal_axis(x, axis)
    if index is None:
        return (*fresh_shape(x.rank - 1), parts)
    if length is not None and not length.dims:
        return (*with_size(x.shape[:-1], index, dims.fresh()), parts)
    count = 2 * (x.shape[index] - 1) if inverse and onesided else x.shape[index]
    if length is not None and length.dims:
        count = length.dims[0]
    guards.no_less(count, 1, "the length of the transform")
    count = count // 2 + 1 if onesided and not inverse else count
    return (*with_size(x.shape[:-1], index, count), parts)


def _on_fixed_axis(
    x: Value, length: Value | None, axis: Value | None, **attrs: Any
) -> Value | None:
    """A branch for each axis that a computed ``axis`` can name."""
    if axis is None or axis.scalar is not None:
        return None
    given = as_scalar(axis)
    index = op.Where(given < 0, given + x.rank, given)
    op.Check((index >= 0) & (index < x.rank - 1), message="the axis of a DFT is out of range")

    def from_axis(first: int) -> list[Value]:
        def transform() -> list[Value]:
            return [op.DFT(x, length, first, **attrs)]

        if first == x.rank - 2:
            return transform()
        return branch(op.Equal(index, first), transform, lambda: from_axis(first + 1))

    return from_axis(0)[0]


def _dft_axes(node: Node, _: int) -> list[int] | None:
    axes = [-2] if node.inputs[2] is None else node.inputs[2].ints
    return axes and [*axes, -1]


@primitive("DFT", shape=_dft_shape, decompose=_on_fixed_axis, axes=_dft_axes)
def dft(
    x: Array,
    length: Array | None = None,
    axis: Array | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
    precise: bool = False,
) -> Array:
    """Both ``inverse`` and ``onesided`` turn half a spectrum into a real signal.

    With ``precise``, emitted ONNX avoids the forms in which ONNX Runtime loses digits. A node that
    was read from ONNX lacks it, and is written as it was.
    """
    index = -2 if axis is None else axis.item()
    index += x.ndim * (index < 0)
    if not 0 <= index < x.ndim - 1:
        raise ValueError("the axis of a DFT is out of range")
    signal = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
    transforms: Any = (np.fft.rfft, np.fft.irfft) if onesided else (np.fft.fft, np.fft.ifft)
    y = transforms[bool(inverse)](signal, None if length is None else length.item(), index)
    return y[..., None] if inverse and onesided else np.stack([y.real, y.imag], -1)


@composite("STFT", alike=(0, 2), untrained=(1, 2, 3))
def stft(
    x: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: bool = True,
    precise: bool = False,
) -> Value:
    """A real signal may lack its last axis, as PyTorch exports it."""
    x = op.Unsqueeze(x, [2]) if x.rank == 2 else x
    guards.same(x.rank, 3, "the rank of the signal")
    width: Dim = x.shape[1]
    if window is not None:
        width = window.shape[0]
        if frame_length is not None and frame_length.dims:
            guards.same(frame_length.dims[0], width, "frame_length")
    elif frame_length is not None:
        width = as_dim(frame_length)
    guards.no_less(x.shape[1], width, "the length of the signal")
    step = frame_step.scalar
    if step is None:
        starts = op.Range(0, x.shape[1] - width + 1, cast(as_scalar(frame_step), INT64))
        places = op.Unsqueeze(starts, [1]) + counting(width)
    else:
        guards.no_less(step, 1, "frame_step")
        places = tap_positions((x.shape[1] - width) // step + 1, width, step, 1)
    frames = op.Gather(widened(x), places, axis=1)
    if window is not None:
        frames = frames * op.Unsqueeze(widened(window), [1])
    if onesided and x.shape[2] != 1:
        return cast(op.Slice(op.DFT(frames, precise=precise), [0], [width // 2 + 1], [2]), x.dtype)
    return cast(op.DFT(frames, onesided=onesided, precise=precise), x.dtype)


@composite("CosineWindow", dtype=lambda _, dtype, **__: dtype)
def cosine_window(
    size: Value, *, coefficients: tuple[float, ...], periodic: bool, dtype: DType
) -> Value:
    """A sum of the window's harmonics, each times its coefficient, from the constant one on."""
    count, real = cast(as_scalar(size), INT64), FLOAT64 if dtype == FLOAT64 else FLOAT32
    period = cast(count if periodic else count - 1, real)
    angles = cast(counting(count), real) * (math.tau / period)
    total: Any = coefficients[0]
    for harmonic, coefficient in enumerate(coefficients[1:], start=1):
        total = total + coefficient * op.Cos(angles * harmonic)
    return cast(total, dtype)


@composite("MelWeightMatrix", dtype=lambda *_, output_datatype: output_datatype, untrained=range(5))
def mel_weight_matrix(
    num_mel_bins: Value,
    dft_length: Value,
    sample_rate: Value,
    lower_edge_hertz: Value,
    upper_edge_hertz: Value,
    *,
    output_datatype: DType = FLOAT32,
) -> Value:
    """Triangular filters whose corners are evenly spaced in mels, and rounded down to bins."""
    count, length, rate, lower, upper = (
        cast(as_scalar(operand), FLOAT64)
        for operand in (num_mel_bins, dft_length, sample_rate, lower_edge_hertz, upper_edge_hertz)
    )
    low, high = op.Log(1 + lower / _MEL_KNEE), op.Log(1 + upper / _MEL_KNEE)
    filters = cast(counting(as_dim(num_mel_bins)), FLOAT64)

    def corner(offset: int) -> Value:
        hertz = _MEL_KNEE * (op.Exp(low + (filters + offset) * ((high - low) / (count + 2))) - 1)
        return op.Floor((length + 1) * hertz / rate)

    left, peak, right = map(corner, range(3))
    bins = op.Unsqueeze(cast(counting(as_dim(dft_length) // 2 + 1), FLOAT64), [1])
    rising, falling = (
        (bins - left) / op.Max(peak - left, 1),
        (right - bins) / op.Max(right - peak, 1),
    )
    weights = op.Where(op.Equal(bins, peak), 1, op.Max(op.Where(bins < peak, rising, falling), 0))
    return cast(weights, output_datatype)
