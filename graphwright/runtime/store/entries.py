"""Entries of JSON and arrays. One that is missing, damaged or cannot be written is only a miss.

A file holds a checksum of the rest, the length of the JSON, the JSON, and the bytes of arrays. An
array that lies inside one of the caller's ``owners`` is kept as a place in that owner instead.
"""

from __future__ import annotations

import gc
import hashlib
import json
import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from graphwright.errors import ModelError
from graphwright.ir.mapped import aligned_pieces, bytes_of, map_bytes, padded
from graphwright.ir.types import Array, dtype_named, is_numpy_dtype
from graphwright.runtime.store import keys
from graphwright.runtime.store.libraries import cache_folder, trim

MAX_BYTES = 1 << 30
MAX_ENTRIES = 1000
"""Past either limit, the entries that were used longest ago are removed."""
MIN_NODES = 24
"""A smaller graph is worked out again sooner than its weights are digested."""

_CHECKSUM, _HEADER = 64, 72
_STORED = -1


@dataclass(eq=False, repr=False)
class Entry:
    """A sound entry, whose ``content`` tells which owners its arrays need."""

    content: Any
    _places: list[list[Any]]
    _stored: Array

    def arrays(self, owners: Sequence[Array]) -> list[Array]:
        """The arrays that were written, given owners with the same items as then."""
        buffers = [*owners, self._stored]
        return [
            np.ndarray(shape, dtype_named(dtype), bytes_of(buffers[owner]), offset, strides)
            for owner, offset, dtype, shape, strides in self._places
        ]


def folder() -> Path:
    """Where the entries are kept, beside the libraries."""
    return cache_folder().with_name("graphs")


@contextmanager
def collector_paused() -> Iterator[None]:
    """Spare the garbage collector its passes over the many small objects of a graph's tables."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def read(key: str) -> Entry | None:
    """The entry that this very code wrote for ``key``, now marked as just used."""
    if keys.running_code() is None:
        return None
    try:
        path = _path(key)
        data = map_bytes(path)
    except (OSError, ModelError):
        return None
    if data[:_CHECKSUM].tobytes() != keys.digest_array(data[_CHECKSUM:]).encode():
        return None
    end = _HEADER + int.from_bytes(data[_CHECKSUM:_HEADER].tobytes(), "little")
    name, content, places = json.loads(data[_HEADER:end].tobytes())
    if name != path.name:
        return None
    with suppress(OSError):  # A read-only cache still serves.
        os.utime(path)
    return Entry(content, places, data[end:])


def exists(key: str) -> bool:
    """Whether there is an entry for ``key``, sound or not."""
    return _path(key).is_file()


def write(key: str, content: Any, arrays: Sequence[Array], owners: Sequence[Array]) -> None:
    """Keep ``content`` and ``arrays`` under ``key``, if they fit and the folder can be written."""
    if keys.running_code() is None or keys.scan_code() != keys.running_code():
        return
    try:
        path = _path(key)
    except OSError:
        return
    places, stored = _place(arrays, owners)
    text = json.dumps([path.name, content, places]).encode()
    text = text.ljust(padded(_HEADER + len(text)) - _HEADER)
    if len(text) + sum(array.nbytes for array in stored) > MAX_BYTES // 2:
        return
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with open(handle, "wb") as file:
                file.seek(_CHECKSUM)
                checksum = hashlib.sha256()
                head = len(text).to_bytes(_HEADER - _CHECKSUM, "little") + text
                for piece in chain([head], aligned_pieces(stored)):
                    checksum.update(piece)
                    file.write(piece)
                file.seek(0)
                file.write(checksum.hexdigest().encode())
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        trim(path.parent.iterdir(), MAX_BYTES, MAX_ENTRIES)  # In time, killed writers' drafts too.


def _path(key: str) -> Path:
    return folder() / keys.digest(keys.running_code(), key)


def _place(arrays: Sequence[Array], owners: Sequence[Array]) -> tuple[list[Any], list[Array]]:
    """Where each array is to be found, and those that no owner holds."""
    spans = sorted((*byte_bounds(x), i) for i, x in enumerate(owners) if x.flags.c_contiguous)
    starts = [start for start, _, _ in spans]
    places: dict[int, list[Any]] = {}
    stored, size = [], 0
    for array in {id(array): array for array in arrays}.values():
        low, high = byte_bounds(array)
        before = bisect_right(starts, low)
        if array.size and before and high <= spans[before - 1][1]:
            start, _, owner = spans[before - 1]
            offset, strides = array.ctypes.data - start, array.strides
        else:
            owner, offset, strides = _STORED, size, None
            stored.append(array)
            size += padded(array.nbytes)
        places[id(array)] = [owner, offset, dtype_text(array), array.shape, strides]
    return [places[id(array)] for array in arrays], stored


def dtype_text(array: Array) -> str:
    """The dtype as ``np.dtype`` reads it, byte order included."""
    dtype = array.dtype
    return str(dtype.str if is_numpy_dtype(dtype) else dtype.name)
