"""Keras files as sources."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.api.formats.base import Source, SourceOptions
from graphwright.api.runners import Inputs, Runner
from graphwright.frontends.keras import load
from graphwright.frontends.keras.files import read
from graphwright.frontends.keras.plugins import is_built_in
from graphwright.frontends.keras.ports import choose_outputs
from graphwright.frontends.keras.specs import Layer, policy_of
from graphwright.frontends.keras.wiring import find, wire
from graphwright.runtime.extras import UnavailableError


class KerasSource(Source):
    """A ``.keras`` or ``.h5`` file."""

    def __init__(self, path: Path, options: SourceOptions) -> None:
        saved = read(path)
        shapes = {name: (shape.dims, shape.dtype) for name, shape in options.shapes.items()}
        self.label, self.files = path.name, [path]
        self.graph = load(saved, shapes, options.outputs)
        self._version, self._obstacle = saved.version, ""
        wiring = wire(saved.model, saved.version)
        whole = [name for name, _ in choose_outputs(wiring, ())]
        self._kept = [whole.index(n) for n in dict.fromkeys(options.outputs) if n in whole]
        layers = list(saved.model.walk())
        if not all(map(is_built_in, layers)):
            self._obstacle = "Keras would have to run the code of its custom layers"
        elif not set(options.outputs) <= set(whole):
            self._obstacle = "it is cut at an inner layer"
        elif _shares_across_models(layers):
            self._obstacle = "Keras does not reliably reload a layer that two models share"
        if any(policy_of(layer.config).startswith("mixed_") for layer in layers):
            self._obstacle = "Keras would compute it in mixed precision"
            self.notes = [f"{path.name} asks for mixed precision, and is computed in float32"]

    def runner(self, *, optimised: bool = False) -> Runner:
        if self._obstacle:
            raise UnavailableError(self._obstacle)
        keras = _import_keras(self._version)
        try:
            model = keras.models.load_model(str(self.files[0]), compile=False)
        except Exception as error:
            raise UnavailableError(f"Keras cannot load it: {error}") from error

        def run(inputs: Inputs) -> list[Any]:
            arrays = [inputs[value.name] for value in self.graph.inputs]
            fed = _packed(model.input, iter(arrays)) if len(arrays) > 1 else arrays[0]
            outputs = find(_listed(model.predict_on_batch(fed)), np.ndarray)
            return [outputs[index] for index in self._kept] or outputs

        return Runner(f"Keras {self._version}", run)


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


def _listed(result: Any) -> Any:
    return [_listed(item) for item in result] if isinstance(result, list | tuple) else result


def open_source(spec: str, options: SourceOptions) -> Source:
    options.refuse(spec, "inputs", "weights", "tracer")
    return KerasSource(Path(spec), options)
