"""Constants that are views of files, and how to keep them from filling the process's memory."""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from graphwright.ir.types import Array

ALIGNMENT = 64
"""Arrays in our own files start at a multiple of this many bytes."""

_MAPPED_TOGETHER = 2 << 20
"""On a page fault the system may map the neighbours of the page too, within a block this large."""


class MappedFile(mmap.mmap):
    """A read-only mapping of a file. Pages that are dropped come back when they are next read."""

    def __new__(cls, file: BinaryIO) -> MappedFile:
        return super().__new__(cls, file.fileno(), 0, access=mmap.ACCESS_READ)

    def drop_pages(self, part: Array | None = None) -> None:
        """Take the pages around a view of this file, or all of them, out of resident memory."""
        start, end = 0, len(self)
        if part is not None:
            origin = np.frombuffer(self, np.uint8).ctypes.data
            low, high = np.lib.array_utils.byte_bounds(part)
            start = max(low - low % _MAPPED_TOGETHER - origin, start)
            end = min(high + -high % _MAPPED_TOGETHER - origin, end)
        with contextlib.suppress(OSError):  # A process that locks its memory keeps them.
            self.madvise(mmap.MADV_DONTNEED, start, end - start)


def map_bytes(path: Path) -> Array:
    """The bytes of a file, read on demand."""
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return np.empty(0, np.uint8)
        return np.frombuffer(MappedFile(file), np.uint8)


def bytes_of(array: Array) -> Array:
    """The bytes of the items in order, which are copied only if they do not lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def padded(size: int) -> int:
    """``size`` rounded up to the alignment."""
    return size + -size % ALIGNMENT


def aligned_pieces(arrays: Iterable[Array]) -> Iterator[bytes | memoryview]:
    """What to write so that each array takes its ``padded`` size."""
    for array in arrays:
        yield bytes_of(array).data
        yield bytes(padded(array.nbytes) - array.nbytes)


def file_of(array: Array) -> MappedFile | None:
    """The file that ``array`` is a view of, if there is one."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner if isinstance(owner, MappedFile) else None


def drop_pages(array: Array) -> None:
    """If ``array`` is a view of a file, take it out of resident memory."""
    if array.size and (file := file_of(array)) is not None:
        file.drop_pages(array)
