"""Telling our own untouched output from files that are somebody's work.

A folder holds a manifest of digests. A single file ends in a seal: the digest of all before it, and
of the files written beside it, in a place where its format allows free text.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

_MARK = b"sha256:"
_DIGITS = 64
_CHUNK = 1 << 20

BLANK_SEAL = _MARK + b"0" * _DIGITS
"""What a file has to end in before ``seal`` fills it."""


def digest(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(path: Path, companions: Sequence[Path]) -> None:
    """Fill the blank seal at the end of ``path``."""
    value = _seal_of(path, companions)
    with path.open("r+b") as file:
        file.seek(-len(value), 2)
        file.write(value)


def is_sealed(path: Path, companions: Sequence[Path]) -> bool:
    """Whether these files are as they were when ``path`` was sealed."""
    if not path.is_file() or path.stat().st_size < len(BLANK_SEAL):
        return False
    with path.open("rb") as file:
        file.seek(-len(BLANK_SEAL), 2)
        found = file.read()
    return found.startswith(_MARK) and found == _seal_of(path, companions)


def _seal_of(path: Path, companions: Sequence[Path]) -> bytes:
    total = hashlib.sha256("".join(map(digest, companions)).encode())
    sealed = path.stat().st_size - len(BLANK_SEAL)
    with path.open("rb") as file:
        for start in range(0, sealed, _CHUNK):
            total.update(file.read(min(_CHUNK, sealed - start)))
    return _MARK + total.hexdigest().encode()
