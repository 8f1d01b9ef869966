"""ONNX files and ``ModelProto`` objects as sources."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from onnx import ModelProto

from graphwright.api.formats.base import Pinned, Source, SourceOptions
from graphwright.api.runners import Inputs, Runner, on_onnxruntime
from graphwright.errors import GraphwrightError, InputError
from graphwright.frontends.onnx import load, surgery
from graphwright.frontends.onnx.reading import read_model
from graphwright.ir import TensorType
from graphwright.ir.dims import is_fresh


class OnnxSource(Source):
    def __init__(self, model: ModelProto, path: Path | None) -> None:
        self._model, self._path = model, path
        self._folder = path.parent if path else None
        self.label = path.name if path else "the source"
        self.graph = load(model, folder=self._folder)
        self.files = [path] if path else []

    def runner(self, *, optimised: bool = False) -> Runner:
        return on_onnxruntime(self._model, self.graph, folder=self._folder, optimised=optimised)

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        rounded = surgery.rounded_values(self._model)
        if not rounded:
            return None
        probe = _copy(self._model)
        surgery.set_outputs(probe, rounded)
        results = on_onnxruntime(probe, self.graph, folder=self._folder).run(inputs)
        opened = _copy(self._model)
        fed = surgery.feed_values(opened, dict(zip(rounded, results)))
        return Pinned(OnnxSource(opened, self._path), {**inputs, **fed}, frozenset(rounded))


def open_source(spec: str | ModelProto, options: SourceOptions) -> Source:
    """Read, cut and reshape an ONNX model. A ``ModelProto`` that is given stays as it was."""
    if isinstance(spec, str):
        path = Path(spec)
        model = read_model(path)
        files = [path, *(path.parent / name for name in surgery.external_files(model))]
    else:
        path, files = None, []
        model = spec if options == SourceOptions() else _copy(spec)
    if options.inputs or options.outputs:
        _cut(model, path, options)
    if options.shapes:
        surgery.reshape_inputs(model, {k: (s.dims, s.dtype) for k, s in options.shapes.items()})
    source = OnnxSource(model, path)
    source.files = [file for file in files if file.exists()]
    return source


def _cut(model: ModelProto, path: Path | None, options: SourceOptions) -> None:
    surgery.check_names(model, [*options.inputs, *options.outputs])
    new_inputs = {name: _describe(model, path, name, options) for name in options.inputs}
    surgery.cut(model, new_inputs, options.outputs)


def _describe(
    model: ModelProto, path: Path | None, name: str, options: SourceOptions
) -> surgery.Description:
    """The type of a value that becomes an input: as given, as inferred, or else as declared."""
    given = options.shapes.get(name)
    if given is not None and given.dtype is not None:
        return given.dims, given.dtype
    head = _copy(model)
    surgery.cut(head, {}, [name])
    try:
        type_ = OnnxSource(head, path).graph.outputs[0].type
    except GraphwrightError:
        type_ = None
    if isinstance(type_, TensorType) and type_.shape is not None:
        sizes = [d if isinstance(d, int) else d.name for d in type_.shape]
        return [None if isinstance(d, str) and is_fresh(d) else d for d in sizes], type_.dtype
    dims, dtype = surgery.declared(model, name)
    dims = dims if given is None else given.dims
    if dims is None or dtype is None:
        raise InputError(
            f"the shape and dtype of {name!r} are not known. "
            f"Give them as in --shape {name}=batch,64:{np.dtype(dtype or np.float32)}"
        )
    return dims, dtype


def _copy(model: ModelProto) -> ModelProto:
    twin = ModelProto()
    twin.CopyFrom(model)
    return twin
