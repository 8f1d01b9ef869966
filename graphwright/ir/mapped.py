"""Constants that are views of files, and how to keep them from filling the process's memory."""

from __future__ import annotations

import contextlib
import mmap
from typing import Any, BinaryIO

import numpy as np

from graphwright.ir.types import Array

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
