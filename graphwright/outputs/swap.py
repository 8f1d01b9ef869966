"""Replacing several files of a folder in one step, without touching its other files.

No system call does that, so for a moment each name becomes a symbolic link through one pointer,
``work/current``. Turning the pointer from the old files to the new ones is a single rename, and
then the links become plain files again. Wherever a kill falls, the folder reads as wholly old or
wholly new, and ``settle`` finishes the job.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

IS_WINDOWS = os.name == "nt"
"""Windows renames no file that is open or mapped, and no link to a folder over another."""

_POINTER = "current"


def swap_in(new: Path, home: Path, dropped: Sequence[str] = ()) -> None:
    """Move the files of ``new``, which lies in a work folder inside ``home``, into ``home``.

    The files called ``dropped`` go in the same step.
    """
    work, written = new.parent, sorted(os.listdir(new))
    names = [*written, *dropped]
    if len(names) == 1 or IS_WINDOWS or not _keep_old(names, work, home):
        for path in filter(Path.exists, (home / name for name in names if IS_WINDOWS)):
            path.rename(path)  # If one is in use, fail before any has been replaced.
        for name in written:
            (new / name).replace(home / name)
        for name in dropped:
            (home / name).unlink()
        return
    for name in names:
        _point(home / name, Path(work.name, _POINTER, name), work)
    _point(work / _POINTER, Path(new.name), work)
    settle(work, home)


def settle(work: Path, home: Path) -> None:
    """Turn the links into ``work`` back into plain files."""
    if not (work / _POINTER).is_symlink():
        return
    for path in list(home.iterdir()):
        if not path.is_symlink() or path.readlink().parent != Path(work.name, _POINTER):
            continue
        if path.exists():
            spare = _spare(work)
            spare.hardlink_to(path.resolve())
            spare.replace(path)
        else:
            path.unlink()


def _keep_old(names: list[str], work: Path, home: Path) -> bool:
    """Aim the pointer at the present files. False where the file system has no links."""
    old = work / "old"
    old.mkdir()
    try:
        for name in names:
            if (home / name).exists():
                (old / name).hardlink_to((home / name).resolve())
        (work / _POINTER).symlink_to(old.name)
    except (OSError, NotImplementedError):
        return False
    return True


def _point(link: Path, target: Path, work: Path) -> None:
    spare = _spare(work)
    spare.symlink_to(target)
    spare.replace(link)


def _spare(work: Path) -> Path:
    spare = work / "spare"
    spare.unlink(missing_ok=True)
    return spare
