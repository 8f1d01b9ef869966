"""Reading ``.keras`` and ``.h5`` files with h5py alone."""

from __future__ import annotations

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError, UnsupportedError
from graphwright.files import Archive, check_expansion, check_file, guess_kind
from graphwright.frontends.keras.specs import Layer, build_tree, parse
from graphwright.frontends.keras.weights import fill_from_h5, fill_from_keras, text_of
from graphwright.runtime.extras import require
from graphwright.runtime.frameworks.isolation import CrashError, call_isolated

READING_SECONDS = 5
"""The CPU time that reading a file may take, with one more second for each megabyte."""

_DAMAGE = (
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
)


@dataclass(frozen=True)
class Saved:
    """A model with its weights, and the major and minor version of the Keras that saved it."""

    title: str
    model: Layer
    release: tuple[int, int]

    @property
    def version(self) -> int:
        return self.release[0]


@contextmanager
def reporting_damage(title: str) -> Iterator[None]:
    """Round code that trusts a file to be laid out as Keras writes it."""
    try:
        yield
    except RecursionError:
        raise ModelError(f"{title} is damaged: its description is nested too deeply") from None
    except _DAMAGE as error:
        cause = f"{error} is missing" if type(error) is KeyError else str(error)
        raise ModelError(f"{title} is damaged, or is not a Keras model: {cause}") from error


def read(path: Path) -> Saved:
    """The contents decide the format, since Keras before 2.13 wrote HDF5 under any suffix."""
    check_file(path)
    require("h5py", "keras")
    seconds = READING_SECONDS + path.stat().st_size / 1e6
    try:
        return call_isolated("the HDF5 library", lambda: _read(path), seconds)
    except CrashError as error:
        raise ModelError(f"{path.name} is damaged: {error} while reading it") from None


def _read(path: Path) -> Saved:
    size = path.stat().st_size
    with reporting_damage(path.name):
        if require("h5py").is_hdf5(path):
            with _open_hdf5(path, path.name, size) as file:
                return _read_legacy(file, path.name)
        if not zipfile.is_zipfile(path):
            guess = guess_kind(path, "zip", "HDF5")
            raise ValueError(f"it is neither a whole zip archive nor an HDF5 file{guess}")
        with Archive(path) as archive:
            if "config.json" not in archive.namelist():
                raise ValueError(f"it holds no config.json{guess_kind(path)}")
            release = _release(json.loads(archive.read("metadata.json"))["keras_version"])
            model = build_tree(parse(archive.read("config.json")), release[0])
            weights = io.BytesIO(archive.read("model.weights.h5"))
            with _open_hdf5(weights, path.name, size) as file:
                fill_from_keras(model, file)
        return Saved(path.name, model, release)


def _release(version: str) -> tuple[int, int]:
    major, minor = map(int, version.split(".")[:2])
    if major not in (2, 3):
        raise UnsupportedError(f"graphwright reads files of Keras 2 and 3, not of Keras {version}")
    return major, minor


@contextmanager
def _open_hdf5(source: Path | io.BytesIO, title: str, size: int) -> Iterator[Any]:
    """Open a file that is a plain tree of its own data, and declares no more than it could hold.

    HDF5 can also point into other files, and leave a dataset of any size to a fill value.
    """
    h5py = require("h5py")
    with h5py.File(source, "r") as file:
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
        yield file


def _read_legacy(file: Any, title: str) -> Saved:
    if "model_config" not in file.attrs:
        if not {"layer_names", "layer_names0", "layers", "vars"} & {*file.attrs, *file}:
            raise ModelError(f"{title} is an HDF5 file, but holds no Keras model")
        raise ModelError(
            f"{title} holds only weights, with no architecture. "
            "Build the model in Keras, load them, and write it with model.save()"
        )
    weights = file["model_weights"]
    release = _release(text_of(file.attrs.get("keras_version") or weights.attrs["keras_version"]))
    model = build_tree(parse(file.attrs["model_config"]), release[0])
    fill_from_h5(model, weights)
    return Saved(title, model, release)
