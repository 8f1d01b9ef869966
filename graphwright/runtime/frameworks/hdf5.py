"""Reading an HDF5 file into plain Python objects. libhdf5 runs in a worker process."""

from __future__ import annotations

import io
import math
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.files import Archive, check_expansion
from graphwright.runtime.extras import CrashError, require
from graphwright.runtime.frameworks.isolation import call_isolated

READING_SECONDS = 10
"""The time that reading a file may take, with one more second for each megabyte."""


class Group(dict[str, Any]):
    """Groups and arrays by name. As in h5py, a key may be a path."""

    attrs: dict[str, Any]

    def __missing__(self, path: str) -> Any:
        first, _, rest = path.partition("/")
        if not rest:
            raise KeyError(path)
        return self[first][rest] if first else self[rest]


def read(path: Path, member: str = "", skipped: Collection[str] = ()) -> Group | None:
    """The contents of a file, or None if it is not HDF5, or else of a ``member`` of a zip archive.

    The top-level groups called ``skipped`` are left out.
    """
    if find_spec("h5py") is None:
        require("h5py", "keras")
    size = path.stat().st_size
    seconds, arguments = READING_SECONDS + size / 1e6, (path.absolute(), member, skipped)
    try:
        return call_isolated("the HDF5 library", _read, *arguments, seconds=seconds, size=size)
    except CrashError as error:
        raise ModelError(f"{path.name} is damaged: {error} while reading it") from None


def _read(path: Path, member: str, skipped: Collection[str]) -> Group | None:
    h5py = require("h5py", "keras")
    if member:
        with Archive(path) as archive:
            source: Any = io.BytesIO(archive.read(member))
    elif h5py.is_hdf5(path):
        source = path.open("rb")  # By its name, a file that failed to close would be found again.
    else:
        return None
    with source, h5py.File(source, "r") as file:
        _check(file, path.name, path.stat().st_size)
        return _copy(file, skipped)


def _copy(item: Any, skipped: Collection[str] = ()) -> Any:
    if not hasattr(item, "keys"):
        return item[()]
    group = Group({name: _copy(item[name]) for name in item if name not in skipped})
    group.attrs = dict(item.attrs)
    return group


def _check(file: Any, title: str, size: int) -> None:
    """Refuse a file that is no plain tree of its own data, or declares more than it could hold.

    HDF5 can also point into other files, and leave a dataset of any size to a fill value.
    """
    h5py = require("h5py")
    names: list[str] = []
    file.visit_links(names.append)  # h5py garbles an exception that a visitor raises.
    declared, groups = {}, {file["/"]}
    for name in names:
        is_link = not isinstance(file.get(name, getlink=True), h5py.HardLink)
        item: Any = None if is_link else file[name]
        is_data = isinstance(item, h5py.Dataset)
        if is_link or (is_data and (item.is_virtual or item.external)):
            raise ModelError(f"{title} is refused: its entry {name!r} links to data elsewhere")
        if is_data:
            declared[name] = math.prod(item.shape or ()) * item.dtype.itemsize
        elif item in groups:
            raise ValueError(f"its group {name!r} is in two places, or holds itself")
        else:
            groups.add(item)
    largest = max(declared, key=declared.__getitem__, default="")
    check_expansion(f"{title}, with its dataset {largest!r},", sum(declared.values()), size)
