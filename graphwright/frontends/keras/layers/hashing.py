"""TensorFlow's hashes of integers, in 64-bit arithmetic that wraps round.

Hashing takes FarmHash's Fingerprint64 of a number's decimal text, so the text is computed too.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64

_UINT64 = np.dtype(np.uint64)
_K0, _K1, _K2 = map(np.uint64, (0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F))
_CROSS_KEY, _CROSS_FACTOR = np.uint64(0xDECAFCAFFE), np.uint64(0xC6A4A7935BD1E995)
_POWERS_OF_TEN = 10 ** np.arange(19, dtype=INT64)


def _shifted(x: Value, bits: int, direction: str) -> Value:
    return op.BitShift(x, np.uint64(bits), direction=direction)


def _rotated(x: Value, bits: int) -> Value:
    return op.BitwiseOr(_shifted(x, bits, "RIGHT"), _shifted(x, 64 - bits, "LEFT"))


def _mixed(x: Value) -> Value:
    return op.BitwiseXor(x, _shifted(x, 47, "RIGHT"))


def _combined(u: Value, v: Value, factor: Value) -> Value:
    first = _mixed(op.BitwiseXor(u, v) * factor)
    return _mixed(op.BitwiseXor(v, first) * factor) * factor


def _decimal(x: Value) -> tuple[Value, Value]:
    """Each number's characters, last first, along a new axis; and how many of them there are."""
    x = op.Unsqueeze(x, [-1])
    leading = x / _POWERS_OF_TEN
    digits = op.Abs(leading - leading / 10 * 10) + ord("0")
    is_digit = ~op.Equal(leading, 0) | (_POWERS_OF_TEN == 1)
    text = op.Concat(op.Where(is_digit, digits, ord("-")), x * 0 + ord("-"), axis=-1)
    return text, op.ReduceSum(cast(is_digit, INT64), [-1]) + cast(x < 0, INT64)


def _fingerprint(x: Value) -> Value:
    """FarmHash has a formula for each range of lengths, and an int64 has up to 20 characters."""
    text, length = _decimal(x)

    def fetch(start: Value | int, count: int) -> Value:
        """The little-endian number in ``count`` characters. ASCII leaves the sign bit clear."""
        places = op.Clip(length - start - np.arange(1, count + 1), 0, len(_POWERS_OF_TEN))
        characters = cast(op.GatherElements(text, places, axis=-1), _UINT64)
        parts = op.Split(characters * 256 ** np.arange(count, dtype=_UINT64), [1] * count, axis=-1)
        return sum(parts[1:], parts[0])

    size = cast(length, _UINT64)
    factor = size * 2 + _K2
    y, z = fetch(0, 1) + fetch(length / 2, 1) * 256, size + fetch(length - 1, 1) * 4
    up_to_3 = _mixed(op.BitwiseXor(y * _K2, z * _K0)) * _K2
    up_to_7 = _combined(size + fetch(0, 4) * 8, fetch(length - 4, 4), factor)
    head, tail = fetch(0, 8), fetch(length - 8, 8)
    a = head + _K2
    up_to_16 = _combined(_rotated(tail, 37) * factor + a, (_rotated(a, 25) + tail) * factor, factor)
    a, b, c, d = head * _K1, fetch(8, 8), tail * factor, fetch(length - 16, 8) * _K2
    hashed = _combined(
        _rotated(a + b, 43) + _rotated(c, 30) + d, a + _rotated(b + _K2, 18) + c, factor
    )
    for longest, result in ((16, up_to_16), (7, up_to_7), (3, up_to_3)):
        hashed = op.Where(length <= longest, result, hashed)
    return op.Squeeze(hashed, [-1])


def hash_bucket(x: Value, buckets: int) -> Value:
    """``tf.strings.to_hash_bucket_fast`` of the text of each int64."""
    return cast(_fingerprint(x) % np.uint64(buckets), INT64)


def cross_bucket(features: Sequence[Value], buckets: int) -> Value:
    """``tf.sparse.cross_hashed``, which takes an integer as its own fingerprint."""
    hashed: Value | np.uint64 = _CROSS_KEY
    for feature in features:
        mixed = _mixed(cast(feature, _UINT64) * _CROSS_FACTOR) * _CROSS_FACTOR
        joined = op.BitwiseXor(op.BitwiseXor(mixed, _CROSS_FACTOR), hashed) * _CROSS_FACTOR
        hashed = _mixed(_mixed(joined) * _CROSS_FACTOR)
    return cast(op.Mod(hashed, np.uint64(buckets)), INT64)
