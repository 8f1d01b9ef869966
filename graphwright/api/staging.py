"""Writing outputs so that nothing is lost: stage them, check what they replace, then commit."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from graphwright.api import seals, swap
from graphwright.errors import OutputError

_LOCK = "lock"


@dataclass(frozen=True)
class Destination:
    """Where an output goes. ``sources`` are files that even ``force`` may not replace."""

    path: Path
    is_folder: bool
    force: bool = False
    sources: Sequence[Path] = ()

    def check_kind(self) -> None:
        """Refuse a file where a folder is to be, and the reverse."""
        fits = self.path.is_dir() if self.is_folder else self.path.is_file()
        if self.path.exists() and not fits:
            kind = "a folder" if self.is_folder else "a plain file"
            raise OutputError(f"cannot write {self.path}: it exists and is not {kind}")


class Stage:
    """A hidden place beside the destination. Write ``path``, then ``finish`` and ``commit``."""

    def __init__(self, destination: Destination, final: Path, work: Path) -> None:
        self._destination, self._final = destination, final
        self._home = final if destination.is_folder else final.parent
        self._new = work / "new"
        self._new.mkdir()
        self.path = self._new if destination.is_folder else self._new / final.name

    def finish(self) -> None:
        """Mark the staged files as ours, and refuse now if they could not be committed."""
        self._check_replaced()
        if self._destination.is_folder:
            written = {path.name: seals.digest(path) for path in self._new.iterdir()}
            seals.write_manifest(self._new, seals.read_manifest(self._home) | written)
        else:
            seals.seal(self.path, self._companions(self._new))

    def commit(self) -> None:
        """Put the staged files in place, all at once."""
        self._check_replaced()
        for path in self._new.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            if (self._home / path.name).exists():
                shutil.copymode(self._home / path.name, path)
        if self._home.exists():
            swap.swap_in(self._new, self._home)
        else:
            self._new.rename(self._home)

    def _companions(self, folder: Path) -> list[Path]:
        """The files that go with a single output, such as its external data."""
        paths = folder.iterdir() if folder == self._new else self._replaced()
        return sorted(path for path in paths if path.name != self._final.name)

    def _replaced(self) -> list[Path]:
        paths = (self._home / name for name in sorted(os.listdir(self._new)))
        return [path for path in paths if path.exists() and path.name != seals.MANIFEST]

    def _check_replaced(self) -> None:
        replaced = self._replaced()
        for path in replaced:
            if not path.is_file():
                raise OutputError(f"cannot write {path}: it exists and is not a plain file")
            if any(map(path.samefile, self._destination.sources)):
                raise OutputError(f"writing {path} would destroy an input. Choose another output")
        if self._destination.force:
            return
        foreign = [str(p) for p in replaced if p.stat().st_size and not self._is_ours(p)]
        if foreign:
            raise OutputError(
                f"will not overwrite {', '.join(foreign)}: edited, or not written by graphwright. "
                "Choose another output, or use --force"
            )

    def _is_ours(self, path: Path) -> bool:
        if self._destination.is_folder:
            return seals.read_manifest(self._home).get(path.name) == seals.digest(path)
        return seals.is_sealed(self._final, self._companions(self._home))


@contextmanager
def staged(destination: Destination) -> Iterator[Stage]:
    """A stage that is cleared away afterwards, with whatever a killed run left in it."""
    destination.check_kind()
    final = Path(os.path.realpath(destination.path))
    parent = final if final.is_dir() else final.parent
    tag = "" if parent == final else hashlib.sha256(os.fsencode(final.name)).hexdigest()[:8]
    work = parent / f".graphwright-work{tag}"
    try:
        work.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(work / _LOCK, timeout=0):
            try:
                _clear(work)
                yield Stage(destination, final, work)
            finally:
                _clear(work)
                shutil.rmtree(work, ignore_errors=True)
    except filelock.Timeout:
        raise OutputError(f"another process is writing {destination.path}") from None
    except OSError as error:
        raise OutputError(f"cannot write {destination.path}: {error.strerror or error}") from error


def _clear(work: Path) -> None:
    swap.settle(work, work.parent)
    for path in list(work.iterdir()):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink()
