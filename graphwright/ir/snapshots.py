"""Private copies of files, which are safe to map.

A mapping shows whatever is later written to its file, and reading it after the file was cut short
kills the process with SIGBUS. A copy with no name is out of every other program's reach.
"""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from graphwright.errors import ModelError

_CHUNK = 1 << 18


def snapshot(file: BinaryIO) -> BinaryIO:
    """An open copy of ``file`` that is gone once it is closed and unmapped."""
    before = os.fstat(file.fileno())
    needed = min(before.st_size, 512 * getattr(before, "st_blocks", before.st_size))
    failure = os.strerror(errno.ENOSPC)
    for copy in _empty_files(needed, os.path.dirname(os.path.realpath(str(file.name)))):
        try:
            _copy(file, copy, before.st_size)
            after = os.fstat(file.fileno())
            if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
                raise ModelError(f"{file.name} changed while it was being read")
            return copy
        except BaseException as error:
            with suppress(OSError):
                copy.close()
            if not isinstance(error, OSError):
                raise
            failure = error.strerror or failure
    raise ModelError(
        f"cannot make a private copy of {file.name}: {failure}\n"
        f"Set TMPDIR to a folder with {needed:,} bytes free."
    )


def _empty_files(size: int, beside: str) -> Iterator[BinaryIO]:
    """A nameless file in each place that has room, the best first.

    /var/tmp comes before the usual temporary folder, which on many systems lies in memory.
    """
    folders = [os.environ.get("TMPDIR"), "/var/tmp"]
    with suppress(OSError):
        folders.append(tempfile.gettempdir())
    for folder in dict.fromkeys(filter(None, [*folders, beside])):
        with suppress(OSError):
            if shutil.disk_usage(folder).free > size:
                yield tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    with suppress(OSError, AttributeError):
        if 2 * size < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            yield open(os.memfd_create("graphwright"), "w+b")  # noqa: SIM115


def _copy(source: BinaryIO, target: BinaryIO, size: int) -> None:
    try:
        _copy_extents(source.fileno(), target.fileno(), size)
    except (OSError, AttributeError):  # Only Linux has that, and only within one file system.
        os.lseek(source.fileno(), 0, os.SEEK_SET)
        while chunk := os.read(source.fileno(), _CHUNK):
            target.write(chunk)
    target.truncate(size)
    target.flush()


def _copy_extents(source: int, target: int, size: int) -> None:
    """Holes stay holes, and a file system with reflinks shares the blocks instead of copying."""
    at = 0
    while at < size:
        try:
            at = os.lseek(source, at, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # The rest is a hole.
                return
            raise
        end = os.lseek(source, at, os.SEEK_HOLE)
        if not (count := os.copy_file_range(source, target, end - at, at, at)):
            raise OSError("nothing was copied")
        at += count
