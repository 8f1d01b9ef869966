"""Giving each layer its weights: a ``.keras`` file keeps them by class, an ``.h5`` file by name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.keras.registry import Spec
from graphwright.frontends.keras.signatures import has_built_in_weights
from graphwright.frontends.keras.specs import Layer, class_of, members
from graphwright.ir.types import Array

_SUBLAYERS = (
    *("query_dense", "key_dense", "value_dense", "gate_dense", "output_dense"),
    *("forward_layer", "backward_layer"),
)
"""The order of ``get_weights``, where it is not that of the alphabet."""

_PROJECTIONS = ("query", "key", "value", "gate", "attention_output")
"""The same order for a gated attention layer, by the names in an ``.h5`` file."""

_CONTAINERS = ("layers", "_pipeline_layers", "_layer_checkpoint_dependencies")
_WRAPPERS = ("Bidirectional", "TimeDistributed")

Named = Sequence[tuple[str, Array]]


def fill_from_keras(model: Layer, file: Any, read_asset: Callable[[str], bytes | None]) -> None:
    """Take the weights from the HDF5 file inside a ``.keras`` file, and vocabularies beside it."""
    folders: dict[Layer, str] = {}
    _fill_by_class(model, file, "assets", folders)
    for layer, folder in folders.items():
        if layer.kind == "IntegerLookup" and (text := read_asset(f"{folder}/vocabulary.txt")):
            layer.config["vocabulary"] = [int(token) for token in text.split()]


def fill_from_h5(model: Layer, weights: Any) -> None:
    """Take the weights from the group ``model_weights`` of an ``.h5`` file."""
    for layer in model.children:
        try:
            group = weights[layer.name]
        except KeyError:
            continue
        if not layer.kind.startswith("ops."):
            _fill_by_name(layer, [(name, _array(group[name])) for name in _weight_names(group)])


def _array(dataset: Any) -> Array:
    array = np.asarray(dataset)
    if array.dtype == object:
        raise ValueError("one of its weights is not an array of numbers")
    if array.dtype == "V2":
        return array.view(ml_dtypes.bfloat16)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _fill_by_class(layer: Layer, group: Any, folder: str, filled: dict[Layer, str]) -> None:
    """A shared layer has its weights only at its first place, whose folder ``filled`` gets."""
    filled[layer] = folder
    if not layer.children:
        layer.arrays = _variables(group, layer.spec)
    elif not layer.is_model:
        if layer.children[0] not in filled:
            _fill_by_class(layer.children[0], group.get("layer", {}), f"{folder}/layer", filled)
    else:
        container = next((key for key in _CONTAINERS if group.get(key)), "layers")
        home = group.get(container, {})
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
            _fill_by_class(child, home.get(key, {}), f"{folder}/{container}/{key}", filled)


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
    if spec and class_of(spec) == "SpectralNormalization":
        return _variables(group["layer"], config["layer"])  # Its own serve only training.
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


def text_of(text: str | bytes) -> str:
    """An attribute, which h5py gives in either form."""
    return text.decode() if isinstance(text, bytes) else text


def _weight_names(group: Any) -> list[str]:
    """A long list is stored in numbered chunks."""
    keys = sorted((key for key in group.attrs if key.startswith("weight_names")), key=_place)
    return [text_of(name) for key in keys for name in group.attrs[key]]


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
        names = list(arrays)
        inner = owner.config["layer"] if owner.kind in _WRAPPERS else None
        if not has_built_in_weights(class_of(inner) if inner else owner.kind, names):
            owner.kind = f"custom.{owner.kind}"
        if owner.kind in _WRAPPERS:
            # A frozen forward layer is listed after the backward one.
            names.sort(key=lambda name: "/forward_" not in f"/{name}")
        if owner.config.get("use_gate") and not owner.kind.startswith("custom."):
            names.sort(key=lambda name: _PROJECTIONS.index(name.split("/")[-2]))
        if "SpectralNormalization" in (owner.kind, inner and class_of(inner)):
            names = [name for name in names if "vector_u" not in name.rpartition("/")[2]]
        owner.arrays = [arrays[name] for name in names]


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
