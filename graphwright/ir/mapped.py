"""Constants that are views of files, and how to keep them from filling the process's memory."""

from __future__ import annotations

import contextlib
import math
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from graphwright.ir.snapshots import snapshot
from graphwright.ir.types import Array, DType

ALIGNMENT = 64
"""Arrays in our own files start at a multiple of this many bytes."""

LARGE_BYTES = 1 << 30
"""From this many bytes of weights on, a second copy of them is avoided even at a cost in speed."""

PIECE_BYTES = 1 << 23
_TILE = 128

_MAPPED_TOGETHER = 2 << 20
"""On a page fault the system may map the neighbours of the page too, within a block this large."""


class MappedFile(mmap.mmap):
    """A read-only mapping of a private copy of a file, which may itself change or go afterwards.

    Pages that are dropped come back when they are next read.
    """

    name: str | int
    """The name of the original file, or its descriptor if it has no name."""
    real_path: str

    def __new__(cls, file: BinaryIO, *, copy: bool = True) -> Self:
        """``copy`` can be left off for a file that no other program can reach."""
        with snapshot(file) if copy else contextlib.nullcontext(file) as private:
            mapping = super().__new__(cls, private.fileno(), 0, access=mmap.ACCESS_READ)
        mapping.name, mapping.real_path = file.name, os.path.realpath(str(file.name))
        return mapping

    def drop_pages(self, part: Array | None = None) -> None:
        """Take the pages around a view of this file, or all of them, out of resident memory."""
        drop_around(self, part)


def drop_around(mapping: mmap.mmap, part: Array | None) -> None:
    """As ``MappedFile.drop_pages``, for any mapping whose file holds all that it does."""
    start, end = 0, len(mapping)
    if part is not None:
        origin = np.frombuffer(mapping, np.uint8).ctypes.data
        low, high = np.lib.array_utils.byte_bounds(part)
        start = max(low - low % _MAPPED_TOGETHER - origin, start)
        end = min(high + -high % _MAPPED_TOGETHER - origin, end)
    # A process that locks its memory keeps them, and Windows has no madvise.
    with contextlib.suppress(OSError, AttributeError):
        mapping.madvise(mmap.MADV_DONTNEED, start, end - start)


def map_bytes(path: Path) -> Array:
    """The bytes that a file has now, brought into memory on demand."""
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return np.empty(0, np.uint8)
        return np.frombuffer(MappedFile(file), np.uint8)


def bytes_of(array: Array) -> Array:
    """The bytes of the items in order, which are copied only if they do not lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def pieces(array: Array) -> Iterator[Array]:
    """Views of a bounded size that hold the items in order. Pages are dropped once they are passed.

    Each piece of a transposed view lies all over it, so there the pages stay until the end.
    """
    for piece in _split(array):
        yield piece
        if array.flags.c_contiguous:
            drop_pages(piece)
    drop_pages(array)


def _split(array: Array) -> Iterator[Array]:
    row_bytes = math.prod(array.shape[1:]) * array.itemsize
    if array.nbytes <= PIECE_BYTES:
        yield array
    elif row_bytes > PIECE_BYTES:
        for row in array:
            yield from _split(row)
    else:
        rows = PIECE_BYTES // row_bytes
        yield from (array[start : start + rows] for start in range(0, len(array), rows))


def dense_bytes(array: Array, dtype: DType | None = None) -> Iterator[memoryview]:
    """What to write for the items of ``array`` in order, little-endian, and as ``dtype``."""
    dtype = array.dtype if dtype is None else dtype
    dtype = dtype.newbyteorder("<") if dtype.byteorder == ">" else dtype
    for piece in pieces(array):
        if piece.ndim != 2 or piece.strides[0] >= piece.strides[1]:
            yield bytes_of(piece.astype(dtype, copy=False)).data
            continue
        dense = np.empty(piece.shape, dtype)
        for start in range(0, piece.shape[1], _TILE):  # Tile by tile, a transpose stays in cache.
            dense[:, start : start + _TILE] = piece[:, start : start + _TILE]
        yield bytes_of(dense).data


def is_large(arrays: Iterable[Array | None]) -> bool:
    """Whether these weights reach ``LARGE_BYTES``."""
    return sum(array.nbytes for array in arrays if array is not None) >= LARGE_BYTES


def padded(size: int) -> int:
    """``size`` rounded up to the alignment."""
    return size + -size % ALIGNMENT


def aligned_pieces(arrays: Iterable[Array]) -> Iterator[bytes | memoryview]:
    """What to write so that each array takes its ``padded`` size."""
    for array in arrays:
        yield from dense_bytes(array)
        yield bytes(padded(array.nbytes) - array.nbytes)


def file_of(array: Array) -> MappedFile | None:
    """The file that ``array`` is a view of, if there is one."""
    owner: Any = array
    while isinstance(owner, memoryview) or hasattr(owner, "base"):  # as_strided adds a holder.
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner if isinstance(owner, MappedFile) else None


def drop_pages(array: Array) -> None:
    """If ``array`` is a view of a file, take it out of resident memory."""
    if array.size and (file := file_of(array)) is not None:
        file.drop_pages(array)
