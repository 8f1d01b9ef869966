"""Fourier transforms, in the forms that ONNX Runtime gets right."""

from __future__ import annotations

from functools import partial

from graphwright.emitters.onnx.calls import Call, Rebuild, adapter, require
from graphwright.ir import Dim, Node, Value, op
from graphwright.ir.ops.positions import as_dim, counting
from graphwright.ir.ops.rules import cast, per_channel, recomputed
from graphwright.ir.ops.signal import signal_axis
from graphwright.ir.types import FLOAT32, FLOAT64

_SHORT = 32


def _in_float64(node: Node, length: Dim | None) -> Rebuild | None:
    """In float32, a length that is no power of 2 loses digits: it is off by 1e-2 at 16,000."""
    is_exact = isinstance(length, int) and (length <= _SHORT or length.bit_count() == 1)
    if is_exact or node.output.dtype != FLOAT32:
        return None
    return lambda: recomputed(
        node, [cast(x, FLOAT64) if x and x.dtype == FLOAT32 else x for x in node.inputs]
    )


def _length(given: Value | None, default: Dim) -> Dim | None:
    return default if given is None else given.dims[0] if given.dims else None


def _from_whole_spectrum(x: Value, length: Value, axis: int) -> Value:
    """The real signal of half a spectrum that has too few or too many frequencies for it."""
    count = as_dim(length)
    places = counting(count)
    mirrored = op.Min(op.Min(places, count - places), x.shape[axis])
    padded = op.Pad(x, [0] * x.rank + [int(each == axis) for each in range(x.rank)])
    whole = op.Gather(padded, mirrored, axis=axis)
    is_mirrored = per_channel(places * 2 > count, x.rank - axis + 1)
    whole = op.Where(is_mirrored, whole * [1, -1], whole)
    return op.Gather(op.DFT(whole, None, axis, inverse=True, precise=True), [0], axis=x.rank - 1)


@adapter("DFT")
def dft(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, length, axis = node.inputs
    if call.attrs.pop("precise") and (index := signal_axis(x, axis)) is not None:
        is_halved, size = node.attrs["inverse"] and node.attrs["onesided"], x.shape[index]
        count = _length(length, 2 * (size - 1) if is_halved else size)
        if is_halved and length is not None and (count is None or count // 2 + 1 != size):
            return partial(_from_whole_spectrum, x, length, index)
        if rebuild := _in_float64(node, count):
            return rebuild
    if opset < 20:
        index = signal_axis(x, axis)
        require(index is not None, "this opset needs a constant for the axis")
        call.attrs["axis"] = index
        del call.inputs[2]
    return None


@adapter("STFT")
def stft(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, _, window, length = node.inputs
    if not call.attrs.pop("precise"):
        return None
    return _in_float64(node, _length(length, x.shape[1]) if window is None else window.shape[0])
