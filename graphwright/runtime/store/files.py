"""A model's files as the owners of an entry's arrays, for as long as their bytes are the same."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from graphwright.ir.mapped import file_of, map_bytes
from graphwright.ir.types import Array
from graphwright.runtime.store import keys

Described = dict[str, list[str]]
"""For each file, where its links lead and what it holds."""


def are_settled(files: Sequence[Path], start_ns: int) -> bool:
    """Whether no file can have changed since just before ``start_ns``."""
    changes = (status.st_ctime_ns for path in files for status in (path.stat(), path.lstat()))
    return max(changes) < start_ns - keys.COARSEST_TICK_NS


def describe(
    files: Sequence[Path], arrays: Sequence[Array], start_ns: int
) -> tuple[Described, list[Array]] | None:
    """The files that ``arrays`` were read from after ``start_ns``, and their bytes.

    None if a file may have changed since.
    """
    mapped = {os.path.abspath(str(file.name)): file for x in arrays if (file := file_of(x))}
    files = list(dict.fromkeys(path.absolute() for path in files))
    contents = [
        np.frombuffer(file, np.uint8) if (file := mapped.get(os.path.abspath(x))) else map_bytes(x)
        for x in files
    ]
    described = _describe(files, contents)
    return (described, contents) if are_settled(files, start_ns) else None


def reopen(described: Described) -> list[Array] | None:
    """The bytes of the files, if they are still as described."""
    files = list(map(Path, described))
    if not all(path.is_file() for path in files):
        return None
    contents = list(map(map_bytes, files))
    return contents if _describe(files, contents) == described else None


def _describe(files: Sequence[Path], contents: Sequence[Array]) -> Described:
    return {
        str(path): [os.path.realpath(path), keys.digest_array(data)]
        for path, data in zip(files, contents)
    }
