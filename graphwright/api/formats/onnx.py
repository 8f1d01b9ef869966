"""ONNX files and ``ModelProto`` objects as sources."""

from __future__ import annotations

import os
import tempfile
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from graphwright.api.formats.base import Pinned, Source, SourceOptions
from graphwright.api.runners import Inputs, Runner, on_onnxruntime, on_own_runtime
from graphwright.errors import GraphwrightError, InputError
from graphwright.frontends.onnx import load, surgery
from graphwright.frontends.onnx.plugins.splicing import splice
from graphwright.frontends.onnx.plugins.tracing import Use
from graphwright.frontends.onnx.reader import read
from graphwright.frontends.onnx.tensors import Storage
from graphwright.ir import Graph, TensorType
from graphwright.ir.dims import is_fresh
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.torch_engine import imported


class OnnxSource(Source):
    """A model whose weights lie in ``storage``. ``file`` is given if it holds just this model."""

    def __init__(
        self, model: ModelProto, storage: Storage, label: str, file: Path | None = None
    ) -> None:
        self._model, self._storage, self._file = model, storage, file
        self.label = label
        self._custom: list[Use] = []
        self.graph = load(model, storage=storage, title=label, custom=self._custom)

    def runner(self, *, optimised: bool = False) -> Runner:
        return self._start(self._file or self._whole(), optimised)

    def onnx_file(self, folder: Path) -> Path:
        if self._file is None or self._custom:
            return super().onnx_file(folder)
        return self._file

    def _start(self, model: Path | ModelProto, optimised: bool = False) -> Runner:
        """Run ``model`` as it is if ONNX Runtime can, or else with its custom ops expanded."""
        try:
            return on_onnxruntime(model, self.graph, optimised=optimised)
        except UnavailableError as error:
            if not self._custom or error.__cause__ is None:
                raise
        try:
            spliced = splice(self._whole() if isinstance(model, Path) else model, self._custom)
        except GraphwrightError as error:
            raise UnavailableError(
                f"ONNX Runtime cannot be given its custom ops: {error}"
            ) from None
        runner = on_onnxruntime(spliced, self.graph, optimised=optimised)
        names = ", ".join(sorted({use.step.operator for use in self._custom}))
        return replace(runner, name=f"{runner.name} (taking the plug-in's word for {names})")

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        rounded = surgery.rounded_values(self._model)
        if not rounded:
            return None
        probe = deepcopy(self._whole())
        surgery.set_outputs(probe, rounded)
        results = self._start(probe).run(inputs)
        opened = deepcopy(self._model)
        fed = surgery.feed_values(opened, dict(zip(rounded, results)))
        source = OnnxSource(opened, self._storage, self.label)
        return Pinned(source, {**inputs, **fed}, frozenset(rounded))

    def _whole(self) -> ModelProto:
        return surgery.with_weights(self._model, self._storage)


def open_source(spec: str | ModelProto, options: SourceOptions) -> Source:
    """Read, cut and reshape an ONNX model. A ``ModelProto`` that is given stays as it was."""
    options.refuse("an ONNX model", "weights", "tracer")
    if not isinstance(spec, str):
        model, storage = spec if options == SourceOptions() else deepcopy(spec), Storage()
        _edit(model, storage, options)
        return OnnxSource(model, storage, "the source")
    path = Path(spec)
    model, storage = read(path)
    files = [path, *(path.parent / os.fsdecode(name) for name in surgery.external_files(model))]
    _edit(model, storage, options)
    is_as_saved = options == SourceOptions() and path.suffix.lower() == ".onnx"
    source = OnnxSource(model, storage, path.name, path if is_as_saved else None)
    source.files, source.mapped = files, storage.mapped
    return source


def on_emitted_script(file: Path, graph: Graph) -> Runner:
    """Run the model that an onnx-python script writes, leaving nothing in the script's folder."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        with imported(file) as script:
            script.save(path)
        try:
            return on_onnxruntime(path, graph)
        except UnavailableError as error:
            if error.__cause__ is not None:
                raise
        return on_own_runtime(load(path))


def _edit(model: ModelProto, storage: Storage, options: SourceOptions) -> None:
    if options.inputs or options.outputs:
        surgery.check_names(model, [*options.inputs, *options.outputs])
        new_inputs = {name: _describe(model, storage, name, options) for name in options.inputs}
        surgery.cut(model, new_inputs, options.outputs)
    if options.shapes:
        surgery.reshape_inputs(model, {k: (s.dims, s.dtype) for k, s in options.shapes.items()})


def _describe(
    model: ModelProto, storage: Storage, name: str, options: SourceOptions
) -> surgery.Description:
    """The type of a value that becomes an input: as given, as inferred, or else as declared."""
    given = options.shapes.get(name)
    if given is not None and given.dtype is not None:
        return given.dims, given.dtype
    head = deepcopy(model)
    surgery.cut(head, {}, [name])
    try:
        type_ = OnnxSource(head, storage, name).graph.outputs[0].type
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
            f"Give them as in --shape {name}=batch,64:float32"
        )
    return dims, dtype
