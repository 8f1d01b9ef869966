"""Reading ``.keras`` and ``.h5`` files with h5py alone."""

from __future__ import annotations

import json
import zipfile
import zlib
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from graphwright.errors import ModelError, UnsupportedError
from graphwright.files import Archive, check_file, guess_kind
from graphwright.frontends.common.refusals import catching_damage
from graphwright.frontends.keras.signatures import is_in_release
from graphwright.frontends.keras.specs import Layer, build_tree, parse
from graphwright.frontends.keras.weights import fill_from_h5, fill_from_keras, text_of
from graphwright.runtime.frameworks import hdf5

_OPTIMISER = ("optimizer", "optimizer_weights")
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


def reporting_damage(title: str) -> AbstractContextManager[None]:
    return catching_damage(title, "a Keras model", _DAMAGE)


def read(path: Path) -> Saved:
    """The contents decide the format, since Keras before 2.13 wrote HDF5 under any suffix."""
    check_file(path)
    with reporting_damage(path.name):
        if (file := hdf5.read(path, skipped=_OPTIMISER)) is not None:
            return _read_legacy(file, path.name)
        if not zipfile.is_zipfile(path):
            guess = guess_kind(path, "zip", "HDF5")
            raise ValueError(f"it is neither a whole zip archive nor an HDF5 file{guess}")
        with Archive(path) as archive:
            if "config.json" not in archive.namelist():
                raise ValueError(f"it holds no config.json{guess_kind(path)}")
            release = _release(json.loads(archive.read("metadata.json"))["keras_version"])
            model = build_tree(parse(archive.read("config.json")), release[0])
            members = set(archive.namelist())
            weights = hdf5.read(path, "model.weights.h5", _OPTIMISER)
            fill_from_keras(model, weights, lambda n: archive.read(n) if n in members else None)
        return Saved(path.name, model, release)


def _release(version: str) -> tuple[int, int]:
    major, minor = map(int, version.split(".")[:2])
    if major not in (2, 3):
        raise UnsupportedError(f"graphwright reads files of Keras 2 and 3, not of Keras {version}")
    return major, minor


def _read_legacy(file: hdf5.Group, title: str) -> Saved:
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
    for layer in model.walk():
        if not is_in_release(layer.kind, release):
            layer.kind = f"custom.{layer.kind}"
    fill_from_h5(model, weights)
    return Saved(title, model, release)
