"""A checkpoint: ``PREFIX.index``, a LevelDB table, says where each tensor lies in the shards."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.files import check_expansion, check_file
from graphwright.frontends.tensorflow.checksum import masked_crc32c
from graphwright.frontends.tensorflow.protos import BundleEntry, BundleHeader
from graphwright.frontends.tensorflow.tensors import dtype_of, fixed_shape, from_bytes
from graphwright.ir.mapped import map_bytes
from graphwright.ir.types import STRING, Array

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48


class Bundle:
    """The tensors of one checkpoint. A shard is opened when it is first needed."""

    def __init__(self, prefix: Path) -> None:
        self._prefix, self._index = prefix, Path(f"{prefix}.index")
        check_file(self._index)
        try:
            self._entries = dict(_table(self._index.read_bytes()))
            self._header = BundleHeader.FromString(self._entries[b""])
        except (ValueError, LookupError) as error:
            raise ModelError(f"{self._index} is damaged: {error}") from None
        if self._header.endianness:
            raise UnsupportedError(f"{self._index} was written on a big-endian machine")
        self._shards: dict[Path, Array] = {}

    @property
    def files(self) -> list[Path]:
        return [self._index, *self._shards]

    def read(self, key: str, part: str = "") -> Array:
        """A tensor, or the ``part`` of it that one piece of a partitioned variable holds."""
        stored = self._entries.get(_slice_key(key, part) if part else key.encode())
        if stored is None:
            raise ModelError(f"{self._index} lacks the variable {key!r}")
        entry = BundleEntry.FromString(stored)
        if (dtype := dtype_of(entry.dtype)) == STRING:
            raise UnsupportedError(f"the variable {key!r} holds strings, which is not supported")
        path = Path(f"{self._prefix}.data-{entry.shard_id:05}-of-{self._header.num_shards:05}")
        if path not in self._shards:
            check_file(path, may_be_empty=True)
            self._shards[path] = map_bytes(path) if os.path.getsize(path) else np.zeros(0, np.uint8)
        data = self._shards[path][entry.offset : entry.offset + entry.size]
        if len(data) != entry.size or masked_crc32c(data) != entry.crc32c:
            raise ModelError(f"{path} is truncated or damaged: the checksum of {key!r} is wrong")
        return from_bytes(data, dtype, fixed_shape(entry.shape))


def _table(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ValueError("it does not end as a checkpoint's index does")
    (_, _, offset, size), _ = _varints(data, len(data) - _FOOTER_BYTES, 4)
    end, unpacked = 0, 0
    for _, handle in _block(data, offset, size):
        (start, length), _ = _varints(handle, 0, 2)
        if start < end:
            raise ValueError("its blocks overlap")
        end = start + length
        for key, value in _block(data, start, length):
            check_expansion("the checkpoint's index", unpacked := unpacked + len(key), len(data))
            yield key, value


def _block(data: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as the length that it shares with the one before, and the rest."""
    block, crc = data[offset : offset + size + 1], data[offset + size + 1 : offset + size + 5]
    if masked_crc32c(np.frombuffer(block, np.uint8)).to_bytes(4, "little") != crc:
        raise ValueError("a checksum is wrong")
    if block[size]:
        raise UnsupportedError("checkpoints with a compressed index are not supported")
    end = size - 4 - 4 * int.from_bytes(block[size - 4 : size], "little")
    at, key = 0, b""
    while at < end:
        (shared, rest, length), at = _varints(block, at, 3)
        key, at = key[:shared] + block[at : at + rest], at + rest + length
        yield key, block[at - length : at]


def _varints(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    numbers = []
    for _ in range(count):
        number = 0
        for shift in range(0, 70, 7):
            number, at = number | (data[at] & 0x7F) << shift, at + 1
            if data[at - 1] < 0x80:
                break
        numbers.append(number)
    return numbers, at


def _slice_key(key: str, part: str) -> bytes:
    """``part`` is the whole shape and then a start and a length for each axis: ``8 4 0,2:-``."""
    extents = ["0,-1" if x == "-" else x for x in part.rpartition(" ")[2].split(":")]
    numbers = (int(number) for extent in extents for number in extent.split(","))
    return b"\0%b\0\1\1%c%b" % (key.encode(), len(extents), b"".join(map(_ordered, numbers)))


def _ordered(number: int) -> bytes:
    """A signed number in bytes that sort as the numbers do. Leading ones count the bytes."""
    size = (max(number, ~number).bit_length() + 7) // 7
    return (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size)
