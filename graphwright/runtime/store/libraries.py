"""The cache of compiled libraries.

An entry is one file, ``KEY-CHECKSUM.so``. It gets its name by a rename once it is whole, so a
killed compile leaves no entry, and the checksum shows any later damage before the file is loaded.
"""

from __future__ import annotations

import ctypes
import hashlib
import math
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from graphwright.runtime.toolchain import CompilerError, Toolchain, find_toolchain

MAX_BYTES = 256 << 20
"""Past this total size, the entries that were used longest ago are removed."""

_ABANDONED_SECONDS = 6 * 3600
_WORK_PREFIX = "building-"
_progress: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


class NoFolderError(CompilerError):
    """There is no folder in which a library can be built and loaded."""


@contextmanager
def reporting(progress: Callable[[str], None] | None) -> Iterator[None]:
    """Inside the block, call ``progress`` with a message whenever the cache lacks a library."""
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)


def cache_folder() -> Path:
    """Where the libraries are kept: under $GRAPHWRIGHT_CACHE, or the user's cache directory."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    default = os.path.join(os.environ.get("XDG_CACHE_HOME") or usual, "graphwright")
    root = os.path.expanduser(os.environ.get("GRAPHWRIGHT_CACHE") or default)
    if root.startswith("~"):
        raise FileNotFoundError("there is no home folder")
    return Path(root, "libraries").absolute()


def build_library(source: str) -> Path:
    """The shared library for the C text ``source``, compiled only if the cache lacks it."""
    toolchain = find_toolchain()
    key = _digest(f"{toolchain.fingerprint()}\n{source}".encode())
    for place in (cache_folder, _temporary_folder):
        try:
            return _find(place(), key) or _add(place(), key, source, toolchain)
        except OSError as error:
            cause = error.strerror or error
    raise NoFolderError(
        f"cannot keep compiled models in the cache or in a temporary folder: {cause}\n"
        "Set GRAPHWRIGHT_CACHE to a folder that you can write."
    )


@cache
def load_library(path: Path) -> ctypes.CDLL:
    """Load a private copy of a library, since writing over a loaded one crashes the process."""
    for folder in (path.parent, None):
        with suppress(OSError), tempfile.TemporaryDirectory("", _WORK_PREFIX, folder) as work:
            return ctypes.CDLL(shutil.copy(path, work))
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise NoFolderError(
            f"cannot load the compiled model: {error}\n"
            "Set GRAPHWRIGHT_CACHE to a folder from which programs may run."
        ) from None


def _temporary_folder() -> Path:
    """Stands in for a cache that cannot be written, until the process ends."""
    return Path(_temporary_root(os.getpid()).name, "libraries")


@cache
def _temporary_root(process: int) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="graphwright-", ignore_cleanup_errors=True)


def find_library(name: str) -> Path | None:
    """The library that ``build_library`` once gave under this file name, if it is still sound."""
    with suppress(OSError):
        return _find(cache_folder(), name.partition("-")[0])
    return None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _entry_name(key: str, library: Path) -> str:
    return f"{key}-{_digest(library.read_bytes())}.so"


def _find(folder: Path, key: str) -> Path | None:
    """A sound entry for ``key``, now marked as just used."""
    try:  # A glob would compile a pattern at every start.
        names = [name for name in os.listdir(folder) if name.startswith(key)]
    except OSError:
        return None
    for path in map(folder.joinpath, names):
        with suppress(OSError):  # Another process may have removed it since.
            if path.name == _entry_name(key, path):
                with suppress(OSError):  # A read-only cache still serves.
                    os.utime(path)
                return path
    return None


def _add(folder: Path, key: str, source: str, toolchain: Toolchain) -> Path:
    from filelock import FileLock

    if progress := _progress.get():
        progress(f"Compiling with {toolchain.name}")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The lock only saves doubled work. Keys share lock files, so that those stay few.
    with FileLock(folder / f"{key[:2]}.lock"):
        if entry := _find(folder, key):
            return entry
        with tempfile.TemporaryDirectory(prefix=_WORK_PREFIX, dir=folder) as work:
            text, library = Path(work, "model.c"), Path(work, "model.so")
            text.write_text(source, encoding="utf-8")
            toolchain.compile(text, library)
            entry = library.replace(folder / _entry_name(key, library))
    _remove_abandoned(folder)
    trim(folder.glob("*.so"), MAX_BYTES, keep=entry)
    return entry


def _remove_abandoned(folder: Path) -> None:
    """Remove what killed compiles left behind."""
    for path in folder.glob(f"{_WORK_PREFIX}*"):
        with suppress(OSError):  # Another process may be removing it too.
            if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(path)


def trim(
    paths: Iterable[Path], max_bytes: int, max_count: float = math.inf, keep: Path | None = None
) -> None:
    """Remove the files that were used longest ago, but never ``keep``, until the rest fit."""
    files = []
    for path in paths:
        with suppress(OSError):  # Another process may be trimming too.
            status = path.stat()
            files.append((path == keep, status.st_mtime_ns, status.st_size, path))
    total = 0
    for count, (is_kept, _, size, path) in enumerate(sorted(files, reverse=True), 1):
        total += size
        if (total > max_bytes or count > max_count) and not is_kept:
            with suppress(OSError):
                path.unlink()
