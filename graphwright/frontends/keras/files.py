"""Reading ``.keras`` and ``.h5`` files with h5py alone."""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.files import Archive, check_expansion, check_file, guess_kind
from graphwright.frontends.keras.registry import Spec
from graphwright.frontends.keras.specs import Layer, build_tree, class_of, members, parse
from graphwright.ir.types import Array
from graphwright.runtime.extras import require
from graphwright.runtime.isolation import CrashError, call_isolated

READING_SECONDS = 5
"""The CPU time that reading a file may take, with one more second for each megabyte."""

_SUBLAYERS = (
    *("query_dense", "key_dense", "value_dense", "gate_dense", "output_dense"),
    *("forward_layer", "backward_layer"),
)
"""The order of ``get_weights``, where it is not that of the alphabet."""
_DAMAGE = (
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
)

Named = Sequence[tuple[str, Array]]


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
    require("h5py")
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
            guess = guess_kind(path, "zip", ".keras", "HDF5")
            raise ValueError(f"it is neither a whole zip archive nor an HDF5 file{guess}")
        with Archive(path) as archive:
            if "config.json" not in archive.namelist():
                raise ValueError(f"it holds no config.json{guess_kind(path, '.keras')}")
            release = _release(json.loads(archive.read("metadata.json"))["keras_version"])
            model = build_tree(parse(archive.read("config.json")), release[0])
            weights = io.BytesIO(archive.read("model.weights.h5"))
            with _open_hdf5(weights, path.name, size) as file:
                _fill_by_class(model, file, set())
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


def _array(dataset: Any) -> Array:
    array = np.asarray(dataset[()])
    if array.dtype == "V2":
        return array.view(ml_dtypes.bfloat16)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _fill_by_class(layer: Layer, group: Any, filled: set[Layer]) -> None:
    """Take weights from a ``.keras`` file, which has a shared layer's only at its first place."""
    filled.add(layer)
    if not layer.children:
        layer.arrays = _variables(group, layer.spec)
    elif not layer.is_model:
        if layer.children[0] not in filled:
            _fill_by_class(layer.children[0], group.get("layer", {}), filled)
    else:
        home = group.get("layers") or group.get("_layer_checkpoint_dependencies", {})
        layers = [child for child in layer.children if not child.kind.startswith("ops.")]
        seen, first = set(filled), {}
        for index, child in enumerate(layers):
            if child not in seen:
                first[index] = child
                seen.update(child.walk())
        # A layer that is met again takes a number in Keras 3, but not in every Keras 2.
        counted = list(_keys([child.spec for child in layers]))
        schemes = [counted[i] for i in first], list(_keys([child.spec for child in first.values()]))
        keys = max(schemes, key=lambda keys: sum(key in home for key in keys))
        for child, key in zip(first.values(), keys):
            _fill_by_class(child, home.get(key, {}), filled)


def _keys(specs: Sequence[Spec]) -> Iterator[str]:
    """What a container calls its items: the class in snake case, counted per class."""
    seen: Counter[str] = Counter()
    for spec in specs:
        key = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W+", "", class_of(spec)))
        key = re.sub(r"([a-z])([A-Z])", r"\1_\2", key).lower()
        yield f"{key}_{seen[key]}" if seen[key] else key
        seen[key] += 1


def _variables(group: Any, spec: Spec | None) -> list[Array]:
    """A layer's own weights, and then those of its sublayers."""
    own = group.get("vars", {})
    arrays = [_array(own[key]) for key in sorted(own, key=_place)]
    config = spec["config"] if spec else {}
    for key in sorted(group.keys() - {"vars"}, key=_place):
        if key == "cells" and "cells" in config:
            for cell, name in zip(config["cells"], _keys(config["cells"])):
                arrays += _variables(group[key][name], cell)
        else:
            inner = config.get(key) or config.get("layer")
            arrays += _variables(group[key], inner if isinstance(inner, dict) else None)
    return arrays


def _place(key: str) -> tuple[int, str, int]:
    stem = key.rstrip("0123456789")
    name = stem.strip("_")
    return _SUBLAYERS.index(name) if name in _SUBLAYERS else -1, name, int(key[len(stem) :] or 0)


def _read_legacy(file: Any, title: str) -> Saved:
    if "model_config" not in file.attrs:
        if not {"layer_names", "layer_names0", "layers", "vars"} & {*file.attrs, *file}:
            raise ModelError(f"{title} is an HDF5 file, but holds no Keras model")
        raise ModelError(
            f"{title} holds only weights, with no architecture. "
            "Build the model in Keras, load them, and write it with model.save()"
        )
    weights = file["model_weights"]
    release = _release(_text(file.attrs.get("keras_version") or weights.attrs["keras_version"]))
    model = build_tree(parse(file.attrs["model_config"]), release[0])
    for layer in model.children:
        if not layer.kind.startswith("ops.") and layer.name in weights:
            group = weights[layer.name]
            _fill_by_name(layer, [(name, _array(group[name])) for name in _weight_names(group)])
    return Saved(title, model, release)


def _text(text: str | bytes) -> str:
    return text.decode() if isinstance(text, bytes) else text


def _weight_names(group: Any) -> list[str]:
    """A long list is stored in numbered chunks."""
    keys = sorted((key for key in group.attrs if key.startswith("weight_names")), key=_place)
    return [_text(name) for key in keys for name in group.attrs[key]]


def _fill_by_name(layer: Layer, weights: Named) -> None:
    """A nested model has one list, whose order depends on what is frozen; names tell the owners."""
    owned: dict[Layer, dict[str, Array]] = {}
    if not members(layer):
        owned[layer] = dict(weights)
    else:
        leaves: dict[str, list[tuple[Layer, set[str]]]] = {}
        for leaf, parents in _leaves(layer, set()):
            leaves.setdefault(leaf.name, []).append((leaf, parents))
        for name, array in weights:
            owners, rest = _owners(name, leaves)
            if not owners or any(rest in owned.get(owner, ()) for owner in owners):
                raise UnsupportedError(
                    f"cannot tell which layer of {layer.name!r} has the weight {name!r}. "
                    "Save the model as a .keras file"
                )
            for owner in owners:
                owned.setdefault(owner, {})[rest] = array
    for owner, arrays in owned.items():
        if owner.config.get("lora_rank"):
            raise UnsupportedError(f"{owner.name!r} uses LoRA. Save the model as a .keras file")
        owner.arrays = list(arrays.values())


def _leaves(layer: Layer, parents: set[str]) -> Iterator[tuple[Layer, set[str]]]:
    if not layer.children:
        yield layer, parents
    for child in layer.children:
        yield from _leaves(child, parents | {layer.name})


def _owners(name: str, leaves: dict[str, list[tuple[Layer, set[str]]]]) -> tuple[set[Layer], str]:
    """The layers that a weight's name points to, and the rest of that name."""
    found = [key for key in leaves if f"/{key}/" in f"/{name}"]
    if not found:
        return set(), name
    owner = min(found, key=lambda key: (f"/{name}".index(f"/{key}/"), -len(key)))
    before, _, rest = f"/{name}".partition(f"/{owner}/")
    fits = [(len(parents & set(before.split("/"))), leaf) for leaf, parents in leaves[owner]]
    best = max(fit for fit, _ in fits)
    return {leaf for fit, leaf in fits if fit == best}, rest
