"""Keeping the C allocator from hoarding memory that a batch has freed."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""The parameters of ``mallopt``."""

_LEAST, _MOST = 128 << 10, 32 << 20
"""glibc starts at the first, and moves towards the second as large blocks are freed."""

_SHARE = 128


@contextmanager
def frugal(budget: int | None) -> Iterator[None]:
    """Meanwhile, a block that is not tiny beside ``budget`` goes back to the system when freed.

    glibc would otherwise keep tensors in its heap, where the gaps between them can double the peak.
    """
    if budget is None or platform.libc_ver()[0] != "glibc":
        yield
        return
    _map_from(min(max(budget // _SHARE, _LEAST), _MOST))
    try:
        yield
    finally:
        _map_from(_MOST)


def _map_from(size: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, size)
    mallopt(_TRIM_THRESHOLD, 2 * size)
