"""Keras files as sources."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.frontends.common.cutting import narrowed, split_shapes
from graphwright.frontends.common.shapes import by_input
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source
from graphwright.frontends.keras import load
from graphwright.frontends.keras.files import read, reporting_damage
from graphwright.frontends.keras.layers.releases import (
    IMAGE_LAYERS_REWRITTEN,
    PREDICT_OBEYS_TRAINING,
    RANDOM_CROP_DOES_NOTHING,
)
from graphwright.frontends.keras.plugins import is_built_in
from graphwright.frontends.keras.ports import calls_of, choose_outputs
from graphwright.frontends.keras.specs import Layer, policy_of
from graphwright.frontends.keras.wiring import Wiring, find, wire
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions


class KerasSource(Source):
    """A ``.keras`` or ``.h5`` file."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        saved = read(path)
        own_shapes, self.new_shapes = split_shapes(options)
        with reporting_damage(saved.title):
            wiring = (
                wire(saved.model, saved.version) if saved.model.is_model else Wiring([], [], {})
            )
        own_shapes = by_input(own_shapes, [name for name, _ in wiring.inputs])
        shapes = {name: (shape.dims, shape.dtype) for name, shape in own_shapes.items()}
        given = by_input(self.new_shapes, options.inputs)
        starts = {x: given[x].tensor_type(x) if x in given else None for x in options.inputs}
        self.label, self.files = path.name, [path]
        self.graph = load(saved, shapes, starts, options.outputs)
        self._version, self._obstacle, self._wiring = saved.version, "", wiring
        self._release = saved.release
        with reporting_damage(saved.title):  # The graph had no need of some of this.
            whole, kept = (
                [name for name, _ in choose_outputs(wiring, chosen)[0]]
                for chosen in ((), options.outputs)
            )
            self._kept = [whole.index(name) for name in kept] if kept != whole else None
            self._survey(list(saved.model.walk()))

    def _survey(self, layers: list[Layer]) -> None:
        """Note what keeps Keras from being the reference."""
        self._has_masks = any(x.kind == "Masking" or x.config.get("mask_zero") for x in layers)
        self._changes = {release for layer in layers for release in _changes_to(layer)}
        if not all(map(is_built_in, layers)):
            self._obstacle = "Keras would have to run the code of its custom layers"
        elif _shares_across_models(layers):
            self._obstacle = "Keras does not reliably reload a layer that two models share"
        if any(policy_of(layer.config).startswith("mixed_") for layer in layers):
            self._obstacle = "Keras would compute it in mixed precision"
            self.notes = [f"{self.label} asks for mixed precision, and is computed in float32"]

    def _load(self) -> tuple[Any, Any]:
        """Keras, and the model in it."""
        if self._obstacle:
            raise UnavailableError(self._obstacle)
        keras = _import_keras(self._version)
        installed = tuple(map(int, getattr(keras, "__version__", "2.0").split(".")[:2]))
        if any((self._release < change) != (installed < change) for change in self._changes):
            raise UnavailableError(
                "the installed Keras augments otherwise than the one that saved it"
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                return keras, keras.models.load_model(str(self.files[0]), compile=False)
        except Exception as error:
            raise UnavailableError(f"Keras cannot load it: {error}") from error

    def runner(self, options: RunOptions) -> Runner:
        _, model = self._load()

        def run(arrays: Sequence[Any]) -> list[Any]:
            fed = _packed(model.input, iter(arrays)) if len(arrays) > 1 else arrays[0]
            outputs = _predict(model, fed)
            return outputs if self._kept is None else [outputs[index] for index in self._kept]

        return FunctionRunner(run, f"Keras {self._version}")

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        """A model that Keras makes of the layers in between."""
        if not fed and all(isinstance(port, int) for port in wanted):
            return super().part_runner(fed, wanted, options)
        if fed and self._has_masks:
            raise UnavailableError("a part of a model in Keras loses the masks from before it")
        keras, model = self._load()
        try:
            starts = [self._tensor(model, port) for port in fed] or model.inputs
            part = keras.Model(starts, [self._tensor(model, port) for port in wanted])
        except Exception as error:
            reason = str(error).partition(". ")[0]
            raise UnavailableError(f"Keras cannot cut it there: {reason}") from error

        def run(inputs: Sequence[Any]) -> list[Any]:
            return _predict(part, list(inputs[-len(starts) :]))

        return FunctionRunner(run, f"Keras {self._version}")

    def _tensor(self, model: Any, port: CutPoint) -> Any:
        """Keras's symbolic tensor, which it gives reliably only for a plain layer's only call."""
        if isinstance(port, int):
            return model.outputs[port if self._kept is None else self._kept[port]]
        path, _, index = port
        calls = calls_of(self._wiring, path)
        if len(calls) != 1 or self._wiring.steps[calls[0].step].layer.is_model:
            raise ValueError(f"{path!r} is nested, or is called more than once")
        result = model.get_layer(calls[0].layer).output
        return result[index] if isinstance(result, list | tuple) else result


def _changes_to(layer: Layer) -> list[tuple[int, int]]:
    """The releases of Keras 3 that changed what an augmentation layer does in ``predict``."""
    changes = [IMAGE_LAYERS_REWRITTEN, RANDOM_CROP_DOES_NOTHING] * (layer.kind == "RandomCrop")
    calls = [node for node in layer.spec.get("inbound_nodes") or () if isinstance(node, dict)]
    is_training = any(node.get("kwargs", {}).get("training") for node in calls)
    return changes + [PREDICT_OBEYS_TRAINING] * is_training


def _shares_across_models(layers: list[Layer]) -> bool:
    """Keras numbers such a layer's calls per model when it saves, but overall when it loads."""
    children = [child for layer in set(layers) for child in set(layer.children)]
    return len(children) > len(set(children))


def _import_keras(version: int) -> Any:
    """The same generation as wrote the file, since the two differ in some layers' meaning."""
    for name in ("keras", "tf_keras") if version == 3 else ("tf_keras", "keras"):
        try:
            keras = import_module(name)
        except ImportError:
            continue
        if getattr(keras, "__version__", "2").startswith(str(version)):
            return keras
    raise UnavailableError(f"Keras {version} is not installed, or lacks its backend")


def _packed(like: Any, arrays: Any) -> Any:
    """The flat ``arrays`` in the structure of ``like``."""
    if isinstance(like, dict):
        return {key: _packed(like[key], arrays) for key in sorted(like)}
    if isinstance(like, list | tuple):
        return type(like)(_packed(item, arrays) for item in like)
    return next(arrays)


def _predict(model: Any, fed: Any) -> list[Any]:
    """Keras's warnings, as on dropped masks, are for the model's author."""
    with warnings.catch_warnings(action="ignore"):
        return find(model.predict_on_batch(fed), np.ndarray)


def open(spec: str, options: ReadOptions) -> Source:
    whole = KerasSource(Path(spec), options)
    return narrowed(whole, replace(options, shapes=whole.new_shapes))
