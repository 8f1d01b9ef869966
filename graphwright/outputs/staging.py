"""Writing outputs so that nothing is lost: stage them, check what they replace, then commit."""

from __future__ import annotations

import gc
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright.errors import OutputError
from graphwright.outputs import c_files, manifest, metadata, seals, swap

_WORK = ".graphwright-work"
_LOCK = "lock"


@dataclass(frozen=True)
class Destination:
    """Where an output goes. ``sources`` are files that even ``force`` may not replace."""

    path: Path
    is_folder: bool
    force: bool = False
    sources: Sequence[Path] = ()
    is_addition: bool = False
    """The files join the model that the folder holds, and do not take its place."""


class Stage:
    """A hidden place beside the destination. Write ``path``, then ``finish`` and ``commit``."""

    def __init__(self, destination: Destination, final: Path, work: Path) -> None:
        self._destination, self._final = destination, final
        self._home = final if destination.is_folder else final.parent
        self._new = work / "new"
        self._new.mkdir()
        self._superseded: dict[str, str] = {}
        self.path = self._new if destination.is_folder else self._new / final.name

    def finish(self, description: Mapping[str, Any] | None = None) -> None:
        """Mark the staged files as ours, and refuse now if they could not be committed.

        A folder's ``description`` goes into its manifest.
        """
        self._keep_projects_build_file()
        self._check_replaced()
        if self._destination.is_folder:
            written = {path.name: seals.digest(path) for path in self._new.iterdir()}
            old = manifest.read(self._home)
            for name in () if self._destination.is_addition else metadata.NAMES:
                old["sha256"].pop(name, None)  # It described the model that was here.
            superseded = c_files.superseded(old["sha256"], written)
            self._superseded = {name: old["sha256"].pop(name) for name in superseded}
            digests = {"sha256": old["sha256"] | written}
            manifest.write(self._new, {**old, **(description or {}), **digests})
        else:
            seals.seal(self.path, _companions(self.path))

    def commit(self, dropped: Sequence[str] = ()) -> None:
        """Put the staged files in place, all at once. The files called ``dropped`` go with that."""
        if swap.IS_WINDOWS:
            gc.collect()  # Graphs that were read for verification may still map the files.
        for path in self._new.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            if (self._home / path.name).is_file():
                shutil.copymode(self._home / path.name, path)
        self._check_replaced()
        if self._new.parent.parent == self._home:
            swap.swap_in(self._new, self._home, [*self._stale(), *dropped])
        else:  # A new folder. This fails if somebody has made it and put files in it meanwhile.
            self._new.rename(self._home)

    def _keep_projects_build_file(self) -> None:
        """One that we never wrote builds the user's own project, so even ``force`` leaves it."""
        name = c_files.BUILD_FILE
        is_there = self._destination.is_folder and (self._home / name).exists()
        if is_there and name not in manifest.read(self._home)["sha256"]:
            (self._new / name).unlink(missing_ok=True)

    def _stale(self) -> list[str]:
        """The metadata or external data that we wrote for the old output, if the new has none."""
        if self._destination.is_folder:
            names = () if self._destination.is_addition else metadata.NAMES
            left = [self._home / name for name in names if not (self._new / name).exists()]
            ours = [path.name for path in left if path.is_file() and not self._foreign([path])]
            return [*ours, *self._stale_c()]
        old = _companions(self._final)
        if not old or _companions(self.path) or any(map(self._is_source, old)):
            return []
        return [path.name for path in old] if seals.is_sealed(self._final, old) else []

    def _stale_c(self) -> list[str]:
        """The C of another name or kind. If one file was edited, those that it needs stay too."""
        left = {name: x for name, x in self._superseded.items() if (self._home / name).is_file()}
        is_untouched = all(seals.digest(self._home / name) == x for name, x in left.items())
        return list(left) if is_untouched else []

    def _check_replaced(self) -> None:
        paths = (self._home / name for name in sorted(os.listdir(self._new)))
        replaced = [path for path in paths if path.exists() and path.name != manifest.NAME]
        for path in replaced:
            if not path.is_file():
                raise OutputError(f"cannot write {path}: it exists and is not a plain file")
            if self._is_source(path):
                raise OutputError(f"writing {path} would destroy an input. Choose another output")
        if self._destination.force:
            return
        if foreign := self._foreign([path for path in replaced if path.stat().st_size]):
            raise OutputError(
                f"will not overwrite {', '.join(map(str, foreign))}: edited, or not written by "
                "graphwright. Choose another output, or use --force"
            )

    def _is_source(self, path: Path) -> bool:
        return any(x.exists() and path.samefile(x) for x in self._destination.sources)

    def _foreign(self, paths: list[Path]) -> list[Path]:
        """Those of ``paths`` that are not our own untouched output."""
        if self._destination.is_folder:
            digests = manifest.read(self._home)["sha256"]
            return [path for path in paths if digests.get(path.name) != seals.digest(path)]
        if not paths or seals.is_sealed(self._final, _companions(self._final)):
            return []
        is_sealed_alone = seals.is_sealed(self._final, [])
        return [path for path in paths if path != self._final or not is_sealed_alone]


def _companions(output: Path) -> list[Path]:
    """The external data that lies beside a single file."""
    data = f"{output}.data"
    return [Path(data)] if os.path.isfile(data) else []


@contextmanager
def staged(destination: Destination) -> Iterator[Stage]:
    """A stage that is cleared away afterwards, with whatever a killed run left in it."""
    path, is_folder = destination.path, destination.is_folder
    if path.exists() and not (path.is_dir() if is_folder else path.is_file()):
        kind = "a folder" if is_folder else "a plain file"
        raise OutputError(f"cannot write {path}: it exists and is not {kind}")
    import filelock  # It is slow to import, and a command may write nothing.

    final = _final(path)
    beside = final.parent / (_WORK + hashlib.sha256(os.fsencode(final.name)).hexdigest()[:8])
    try:
        work = final / _WORK if final.is_dir() else beside
        if work != beside and beside.exists():  # From the run that first made this folder.
            with suppress(PermissionError), _held(beside):
                pass
        with _held(work):
            yield Stage(destination, final, work)
    except filelock.Timeout:
        raise OutputError(f"another process is writing {path}") from None
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def holding_parts(folder: Path) -> Iterator[None]:
    """Round the stages of several outputs in ``folder``. If they fail, no new folder is left."""
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"cannot write {folder}: it exists and is not a folder")
    is_new = not folder.exists()
    try:
        yield
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise


def _final(path: Path) -> Path:
    """Where ``path`` leads, but not into a work folder, as it does if a swap was cut short."""
    final = Path(os.path.realpath(path))
    work = final.parent.parent
    return work.parent / final.name if work.name.startswith(_WORK) else final


@contextmanager
def _held(work: Path) -> Iterator[None]:
    """Have a work folder to ourselves. It starts empty, and is gone afterwards."""
    import filelock

    work.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(work / _LOCK, timeout=0) as lock:
        try:
            _clear(work)
            yield
        finally:
            # On Windows, an error's traceback may keep files mapped until the next run.
            with suppress(*[PermissionError] if swap.IS_WINDOWS else []):
                _clear(work)
            if swap.IS_WINDOWS:
                lock.release()
            with suppress(OSError):  # Once the lock is gone, the next writer may move in.
                (work / _LOCK).unlink(missing_ok=True)
                work.rmdir()


def _clear(work: Path) -> None:
    swap.settle(work, work.parent)
    for path in list(work.iterdir()):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink()
