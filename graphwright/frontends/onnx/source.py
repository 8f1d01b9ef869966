"""ONNX files and ``ModelProto`` objects as sources."""

from __future__ import annotations

import os
import tempfile
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnx import ModelProto

from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import Pinned, Source, SourceOptions
from graphwright.frontends.onnx import load, surgery
from graphwright.frontends.onnx.cutting import open_edited
from graphwright.frontends.onnx.lending import lend
from graphwright.frontends.onnx.plugins.splicing import splice
from graphwright.frontends.onnx.plugins.tracing import Use
from graphwright.frontends.onnx.reader import read
from graphwright.frontends.onnx.tensors import Storage
from graphwright.ir import Graph
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks import Inputs, Runner, on_onnxruntime, on_own_runtime
from graphwright.runtime.importing import imported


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
        return self._start(self._file or self._model, optimised)

    def onnx_file(self, folder: Path) -> Path:
        if self._file is None or self._custom:
            return super().onnx_file(folder)
        return self._file

    def _start(self, model: Path | ModelProto, optimised: bool = False) -> Runner:
        """Run ``model`` as it is if ONNX Runtime can, or else with its custom ops expanded."""
        if optimised:  # Its rewrite for exact 8-bit products fails on a tensor that is used twice.
            copy = deepcopy(self._model if isinstance(model, Path) else model)
            model = copy if surgery.unshare_codes(copy) else model
        try:
            return self._session(model, optimised)
        except UnavailableError as error:
            if not self._custom or error.__cause__ is None:
                raise
        try:
            spliced = splice(self._model if isinstance(model, Path) else model, self._custom)
        except GraphwrightError as error:
            raise UnavailableError(
                f"ONNX Runtime cannot be given its custom ops: {error}"
            ) from None
        runner = self._session(spliced, optimised)
        names = ", ".join(sorted({use.step.operator for use in self._custom}))
        return replace(runner, name=f"{runner.name} (taking the plug-in's word for {names})")

    def precise_runner(self) -> Runner | None:
        """ONNX Runtime's Sigmoid is off by up to 1e-7, which near zero is all of its value.

        On some processors, its 8-bit products saturate unless its optimiser is on.
        """
        has_products = any(n.kind in ("MatMulInteger", "ConvInteger") for n in self.graph.walk())
        model = deepcopy(self._model)
        has_sigmoids = surgery.spell_out_sigmoids(model)
        return self._start(model, optimised=has_products) if has_sigmoids or has_products else None

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        rounded = surgery.rounded_values(self._model)
        if not rounded:
            return None
        probe = deepcopy(self._model)
        surgery.set_outputs(probe, rounded)
        results = self._start(probe).run(inputs)
        opened = deepcopy(self._model)
        fed = surgery.feed_values(opened, dict(zip(rounded, results)))
        source = OnnxSource(opened, self._storage, self.label)
        return Pinned(source, {**inputs, **fed}, frozenset(rounded))

    def _session(self, model: Path | ModelProto, optimised: bool) -> Runner:
        if isinstance(model, Path):
            return on_onnxruntime(model, self.graph, optimised=optimised)
        model, lent = lend(model, self._storage)
        return on_onnxruntime(model, self.graph, optimised=optimised, lent=lent)


def open_source(spec: str | ModelProto, options: SourceOptions) -> Source:
    """Read, cut and reshape an ONNX model. A ``ModelProto`` that is given stays as it was."""
    options.refuse("an ONNX model", "weights", "tracer")
    if not isinstance(spec, str):
        model, storage = spec if options == SourceOptions() else deepcopy(spec), Storage()
        return open_edited(model, options, partial(OnnxSource, storage=storage, label="the source"))
    path = Path(spec)
    model, storage = read(path)
    files = [path, *(path.parent / os.fsdecode(name) for name in surgery.external_files(model))]
    is_as_saved = options == SourceOptions() and path.suffix.lower() == ".onnx"
    # Other engines refuse links to external data, which are what a download cache holds.
    is_as_saved = is_as_saved and not any(map(os.path.islink, files[1:]))
    opener = partial(
        OnnxSource, storage=storage, label=path.name, file=path if is_as_saved else None
    )
    source = open_edited(model, options, opener)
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
