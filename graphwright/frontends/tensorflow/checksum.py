"""CRC-32C, which guards a checkpoint's tensors and which Python's library lacks."""

from __future__ import annotations

import math

import numpy as np

from graphwright.ir.types import Array

_ONES = 0xFFFFFFFF
_PIECE_BYTES = 1 << 22
_FEW_BYTES = 1 << 12


def _table() -> Array:
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * np.uint32(0x82F63B78)
    return table


_TABLE = _table()
_ENTRIES = _TABLE.tolist()


def masked_crc32c(data: Array) -> int:
    """The checksum of an array of bytes, rotated and offset as TensorFlow stores it."""
    crc = _ONES
    while len(data) > _FEW_BYTES:
        side = math.isqrt(min(len(data), _PIECE_BYTES))
        crc, data = _advance(crc, data[: side * side].reshape(side, side)), data[side * side :]
    for byte in data.tolist():
        crc = _ENTRIES[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= _ONES
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ONES


def _advance(crc: int, rows: Array) -> int:
    """A CRC is linear, so the rows are summed side by side, each from zero, and then joined.

    32 more rows of zeros, which each start from one bit, show what a row does to an earlier sum.
    """
    sums = np.concatenate([np.zeros(len(rows)), 2.0 ** np.arange(32)]).astype(np.uint32)
    for column in np.pad(rows.T, [(0, 0), (0, 32)]).copy():
        sums = _TABLE.take(sums.astype(np.uint8) ^ column) ^ sums >> 8
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    a, b, c, d = np.bitwise_xor.reduce(sums[-32:].reshape(4, 1, 8) * bits, axis=2).tolist()
    for own in sums[:-32].tolist():
        crc = own ^ a[crc & 0xFF] ^ b[crc >> 8 & 0xFF] ^ c[crc >> 16 & 0xFF] ^ d[crc >> 24]
    return crc
