"""Digests of all that a stored result depends on."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

import graphwright
from graphwright.ir.mapped import bytes_of, drop_pages
from graphwright.ir.types import Array

_PACKAGE = os.path.dirname(graphwright.__file__)
_LIBRARIES = ("numpy", "ml_dtypes", "onnx", "torch")
COARSEST_TICK_NS = 2 * 10**9
"""Two changes to a file within this time may leave the same time stamp."""
_CHUNK = 4 << 20


def digest(*parts: Any) -> str:
    """A digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, check_circular=False).encode()).hexdigest()


def digest_array(array: Array) -> str:
    """A digest of the bytes of the items. A mapped file is read without staying in memory."""
    data = bytes_of(array)
    state = hashlib.sha256()
    for offset in range(0, data.size, _CHUNK):
        chunk = data[offset : offset + _CHUNK]
        state.update(chunk.data)
        drop_pages(chunk)
    return state.hexdigest()


def scan_code() -> str | None:
    """A digest of graphwright's files and of the libraries that it computes with.

    It is None if a file has changed since just before graphwright was imported: the code that runs
    may then not be that of the files, and a second change might leave the same time stamp.
    """
    origins = [spec.origin for spec in map(find_spec, _LIBRARIES) if spec and spec.origin]
    try:
        files = [(path, os.stat(path)) for path in (*sorted(_files_in(_PACKAGE)), *origins)]
    except OSError:
        return None
    changed = max(status.st_ctime_ns for _, status in files)
    if changed > graphwright._IMPORTED_NS - COARSEST_TICK_NS:
        return None
    return digest(sys.version, [(p, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p, s in files])


def _files_in(folder: str) -> Iterator[str]:
    """Every start lists them, and this takes half as long as ``os.walk``."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry.path
            elif entry.name != "__pycache__":
                yield from _files_in(entry.path)


@cache
def running_code() -> str | None:
    """``scan_code`` as it first was. That is enough to read entries, but not to write them."""
    return scan_code()
