"""The DFT. RFFT2D takes real signals whose length is a power of two, and a product the rest."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.tflite.writer import Writer, spelling
from graphwright.ir import Node, Value, bind, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.signal import signal_axis
from graphwright.ir.registry import composite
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


@composite("tflite.Fft", outputs=2, shape=lambda x, length: [(*x.shape[:-1], length // 2 + 1)] * 2)
def fft(x: Value, *, length: int) -> list[Value]:
    """The real and the imaginary parts, so that a part which nothing reads is never made."""
    spectrum = op.DFT(op.Unsqueeze(x, [-1]), length, -2, onesided=True)
    return [op.Gather(spectrum, part, axis=-1) for part in (0, 1)]


@spelling("tflite.Fft")
def rfft(w: Writer, node: Node) -> None:
    x, (*outer, bins) = node.inputs[0], node.output.shape
    operands = w.reshaped(x, [*outer, 1, x.shape[-1]]), w.vector([1, node.attrs["length"]])
    spectrum = w.add("RFFT2D", operands, w.blank(COMPLEX64, [*outer, 1, bins]))
    for name, y in zip(("REAL", "IMAG"), node.outputs):
        w.define(y, w.reshaped(w.add(name, [spectrum], spectrum.like(FLOAT32)), y.shape))


def lower_dft(node: Node) -> Value | None:
    if node.kind != "DFT" or node.output.dtype != FLOAT32:
        return None
    (x, length, axis), y = node.inputs, node.output
    if (index := signal_axis(x, axis)) is None:
        return None
    x = move_axis(x, index, -2)
    if _has_fft(node):
        halves = bind("tflite.Fft", op.Squeeze(x, [-1]), length=2 * (y.shape[index] - 1))
        columns = (op.Unsqueeze(move_axis(half, -1, index), [-1]) for half in halves)
        return op.Concat(*columns, axis=-1)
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
