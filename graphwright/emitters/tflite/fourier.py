"""The DFT. RFFT2D takes real signals whose length is a power of two, and a product the rest."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.tflite.writer import Writer, spelling
from graphwright.ir import Node, Value, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.signal import signal_axis
from graphwright.ir.types import FLOAT32

MAX_MATRIX_ITEMS = 1 << 25
COMPLEX64 = np.dtype(np.complex64)


def _has_fft(node: Node) -> bool:
    x, length, axis = node.inputs
    if (
        not node.attrs["onesided"]
        or node.attrs["inverse"]
        or (index := signal_axis(x, axis)) is None
    ):
        return False
    count = length.scalar if length else x.shape[index]
    return isinstance(count, int) and count > 1 and count.bit_count() == 1


def _is_plain_fft(node: Node) -> bool:
    return _has_fft(node) and signal_axis(node.inputs[0], node.inputs[2]) == node.output.rank - 2


@spelling("DFT", supports=_is_plain_fft)
def rfft(w: Writer, node: Node) -> None:
    x, (*outer, bins, _) = node.inputs[0], node.output.shape
    operands = w.reshaped(x, [*outer, 1, x.shape[-2]]), w.vector([1, 2 * (bins - 1)])
    spectrum = w.add("RFFT2D", operands, w.blank(COMPLEX64, [*outer, 1, bins]))
    parts = [w.add(name, [spectrum], spectrum.like(FLOAT32)) for name in ("REAL", "IMAG")]
    columns = [w.reshaped(part, [*outer, bins, 1]) for part in parts]
    w.add("CONCATENATION", columns, node.output, Axis=len(outer) + 1)


def lower_dft(node: Node) -> Value | None:
    if node.kind != "DFT" or node.output.dtype != FLOAT32:
        return None
    (x, length, axis), y = node.inputs, node.output
    if (index := signal_axis(x, axis)) is None:
        return None
    x = move_axis(x, index, -2)
    if _has_fft(node):
        return move_axis(op.DFT(x, length, -2, **node.attrs), -2, index)
    sizes = *x.shape[-2:], y.shape[index], y.shape[-1]
    count, parts, bins, new_parts = (size if isinstance(size, int) else 0 for size in sizes)
    if not 0 < count * parts * bins * new_parts <= MAX_MATRIX_ITEMS or (length and not length.ints):
        return None
    assert node.op.kernel is not None
    impulses = np.eye(count * parts).reshape(-1, count, parts)
    responses = node.op.kernel(impulses, length and length.known, **node.attrs)
    matrix = responses.reshape(count * parts, -1).T.astype(FLOAT32)
    flat = op.Linear(op.Reshape(x, [*x.shape[:-2], count * parts]), matrix)
    return move_axis(op.Reshape(flat, [*x.shape[:-2], bins, new_parts]), -2, index)
