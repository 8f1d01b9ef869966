"""The block formats of GGUF files. A decoder gets a row of bytes, as int32, for each block."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast
from graphwright.ir.registry import composite
from graphwright.ir.types import FLOAT16, FLOAT32, INT32, DType, Ints, Shape

_UNEVEN_STEPS = np.array(
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.float32
)
_DOUBLED_FLOAT4 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.float32)


def _bytes(rows: Value, start: int, count: int) -> Value:
    return op.Slice(rows, [start], [start + count], [1])


def _half(rows: Value, start: int = 0) -> Value:
    bits = _bytes(rows, start, 1) + _bytes(rows, start + 1, 1) * 256
    return cast(op.BitCast(cast(bits, np.dtype(np.int16)), to=FLOAT16), FLOAT32)


def _signed(rows: Value, start: int, count: int) -> Value:
    return cast(_bytes(rows, start, count), np.dtype(np.int8))


def _codes(rows: Value, start: int, count: int, bits: int, run: int) -> Value:
    """The lowest ``bits`` of each of ``run`` bytes, then their next bits, and so for each run."""
    runs = op.Reshape(_bytes(rows, start, count), [rows.shape[0], count // run, 1, run])
    places = (1 << np.arange(0, 8, bits, dtype=np.int32))[:, None]
    return op.Reshape(runs / places % (1 << bits), [rows.shape[0], count * 8 // bits])


def _scaled(codes: Value, scales: Value, offsets: Value | None = None) -> Value:
    """Each scale, and each offset to take off, serves an equal share of a row."""
    blocks, count = scales.shape
    shares = op.Reshape(cast(codes, FLOAT32), [blocks, count, codes.shape[1] // count])
    y = shares * op.Unsqueeze(scales, [2])
    return y if offsets is None else y - op.Unsqueeze(offsets, [2])


def _small_block(rows: Value, bits: int, has_minimum: bool) -> Value:
    start = 4 if has_minimum else 2
    codes = _codes(rows, start + 4 * (bits - 4), 16, 4, 16)
    if bits == 5:
        codes += _codes(rows, start, 4, 1, 1) * 16
    if has_minimum:
        return _scaled(codes, _half(rows), -_half(rows, 2))
    return _scaled(codes - (1 << bits - 1), _half(rows))


def _q8_k(rows: Value) -> Value:
    low = _bytes(rows, 0, 1) + _bytes(rows, 1, 1) * 2**8 + _bytes(rows, 2, 1) * 2**16
    scale = op.BitCast(low + cast(_signed(rows, 3, 1), INT32) * 2**24, to=FLOAT32)
    return _scaled(_signed(rows, 4, 256), scale)


def _times_half(steps: Value, rows: Value, start: int) -> Value:
    return cast(steps, FLOAT32) * _half(rows, start)


def _q2_k(rows: Value) -> Value:
    both = _bytes(rows, 0, 16)
    scales, offsets = _times_half(both % 16, rows, 80), _times_half(both / 16, rows, 82)
    return _scaled(_codes(rows, 16, 64, 2, 32), scales, offsets)


def _q3_k(rows: Value) -> Value:
    codes = _codes(rows, 32, 64, 2, 32) + _codes(rows, 0, 32, 1, 32) * 4 - 4
    steps = _codes(rows, 96, 8, 4, 8) + _codes(rows, 104, 4, 2, 4) * 16 - 32
    return _scaled(codes, _times_half(steps, rows, 108))


def _q4_k(rows: Value, fifth_bit: bool = False) -> Value:
    codes = _codes(rows, 48 if fifth_bit else 16, 128, 4, 32)
    if fifth_bit:
        codes += _codes(rows, 16, 32, 1, 32) * 16
    shared = _bytes(rows, 12, 4)
    scales, offsets = (
        op.Concat(own % 64, nibbles + own / 64 * 16, axis=1)
        for own, nibbles in ((_bytes(rows, 4, 4), shared % 16), (_bytes(rows, 8, 4), shared / 16))
    )
    return _scaled(codes, _times_half(scales, rows, 0), _times_half(offsets, rows, 2))


def _q6_k(rows: Value) -> Value:
    codes = _codes(rows, 0, 128, 4, 64) + _codes(rows, 128, 64, 2, 32) * 16 - 32
    return _scaled(codes, _times_half(_signed(rows, 192, 16), rows, 208))


def _iq4_nl(rows: Value) -> Value:
    return _scaled(op.Gather(_UNEVEN_STEPS, _codes(rows, 2, 16, 4, 16)), _half(rows))


def _iq4_xs(rows: Value) -> Value:
    steps = _codes(rows, 4, 4, 4, 1) + _codes(rows, 2, 2, 2, 1) * 16 - 32
    return _scaled(
        op.Gather(_UNEVEN_STEPS, _codes(rows, 8, 128, 4, 16)), _times_half(steps, rows, 0)
    )


def _tq1_0(rows: Value) -> Value:
    """A byte is a fraction of 256, whose leading digits in base three are the codes."""
    digits = [
        _bytes(rows, start, count) * 3**place % 256 * 3 / 256
        for start, count, places in ((0, 32, 5), (32, 16, 5), (48, 4, 4))
        for place in range(places)
    ]
    return _scaled(op.Concat(*digits, axis=1) - 1, _half(rows, 52))


def _mxfp4(rows: Value) -> Value:
    halved = np.exp2(np.arange(256) - 128.0).astype(np.float32)
    codes = op.Gather(_DOUBLED_FLOAT4, _codes(rows, 1, 16, 4, 16))
    return _scaled(codes, op.Gather(halved, _bytes(rows, 0, 1)))


def _nvfp4(rows: Value) -> Value:
    """Scales are float8 (e4m3) with the sign ignored, and with zero for the positive NaN."""
    exponent, fraction = np.divmod(np.arange(256) % 128, 8)
    halved = np.ldexp(fraction + 8.0 * (exponent > 0), np.maximum(exponent, 1) - 11)
    halved[127] = 0
    codes = op.Gather(_DOUBLED_FLOAT4, _codes(rows, 4, 32, 4, 8))
    return _scaled(codes, op.Gather(halved.astype(np.float32), _bytes(rows, 0, 4)))


FORMATS: dict[str, tuple[int, int, Callable[[Value], Value]]] = {
    "gguf:q4_0": (32, 18, partial(_small_block, bits=4, has_minimum=False)),
    "gguf:q4_1": (32, 20, partial(_small_block, bits=4, has_minimum=True)),
    "gguf:q5_0": (32, 22, partial(_small_block, bits=5, has_minimum=False)),
    "gguf:q5_1": (32, 24, partial(_small_block, bits=5, has_minimum=True)),
    "gguf:q8_0": (32, 34, lambda rows: _scaled(_signed(rows, 2, 32), _half(rows))),
    "gguf:q8_1": (32, 36, lambda rows: _scaled(_signed(rows, 4, 32), _half(rows))),
    "gguf:q2_k": (256, 84, _q2_k),
    "gguf:q3_k": (256, 110, _q3_k),
    "gguf:q4_k": (256, 144, _q4_k),
    "gguf:q5_k": (256, 176, partial(_q4_k, fifth_bit=True)),
    "gguf:q6_k": (256, 210, _q6_k),
    "gguf:q8_k": (256, 292, _q8_k),
    "gguf:iq4_nl": (32, 18, _iq4_nl),
    "gguf:iq4_xs": (256, 136, _iq4_xs),
    "gguf:tq1_0": (256, 54, _tq1_0),
    "gguf:tq2_0": (256, 66, lambda rows: _scaled(_codes(rows, 0, 64, 2, 32) - 1, _half(rows, 64))),
    "gguf:mxfp4": (32, 17, _mxfp4),
    "gguf:nvfp4": (64, 36, _nvfp4),
    "gguf:q1_0": (128, 18, lambda rows: _scaled(_codes(rows, 2, 16, 1, 1) * 2 - 1, _half(rows))),
    "gguf:q2_0": (64, 18, lambda rows: _scaled(_codes(rows, 2, 16, 2, 1) - 1, _half(rows))),
}
"""The items and the bytes in a block, and its decoder. Formats that need a codebook are absent."""


def _checked_shape(x: Value, *, format: str, shape: Ints, output_dtype: DType) -> Shape:
    if format not in FORMATS:
        raise UnsupportedError(f"the format {format!r} is not supported")
    items, size, _ = FORMATS[format]
    if x.dtype != np.uint8 or not shape or min(shape) < 0 or shape[-1] % items:
        raise ShapeError(f"it needs bytes, and a shape whose last size is a multiple of {items}")
    if x.has_rank:
        guards.same(x.rank, 1, "the rank of the input")
        guards.same(x.shape[0], math.prod(shape) // items * size, "the number of bytes")
    return shape


@composite(
    "DequantizePacked",
    shape=_checked_shape,
    dtype=lambda _, **attrs: attrs["output_dtype"],
    quantised=(0,),
)
def dequantize_packed(
    x: Value, *, format: str, shape: Ints, output_dtype: DType = FLOAT32
) -> Value:
    items, size, decode = FORMATS[format]
    if 0 in shape:
        return op.Reshape(cast(x, output_dtype), list(shape))
    rows = op.Reshape(cast(x, INT32), [math.prod(shape) // items, size])
    return cast(op.Reshape(decode(rows), list(shape)), output_dtype)
