"""ONNX files and ``ModelProto`` objects as sources."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path

from onnx import ModelProto

from graphwright.errors import GraphwrightError
from graphwright.frontends.common.source import Pinned, ReadOptions, Source
from graphwright.frontends.onnx import catalog as catalog
from graphwright.frontends.onnx import load, oracle_edits, surgery
from graphwright.frontends.onnx.cutting import open_edited
from graphwright.frontends.onnx.declarations import declared_state
from graphwright.frontends.onnx.external_data import relocate
from graphwright.frontends.onnx.fixed_noise import fix_noise
from graphwright.frontends.onnx.maps import as_matrices, zipped_outputs
from graphwright.frontends.onnx.plugins.splicing import splice
from graphwright.frontends.onnx.plugins.tracing import Use
from graphwright.frontends.onnx.reader import read
from graphwright.frontends.onnx.tensors import Storage, byte_count
from graphwright.frontends.onnx.upgrading import upgraded
from graphwright.ir import Graph, mapped
from graphwright.ir.state import State
from graphwright.ir.types import is_numpy_dtype
from graphwright.runtime.extras import RejectedError, UnavailableError
from graphwright.runtime.frameworks import onnxruntime
from graphwright.runtime.runner import Inputs, Runner, RunOptions


class OnnxSource(Source):
    """A model whose weights lie in ``storage``. ``file`` is given if it holds just this model."""

    def __init__(
        self, model: ModelProto, storage: Storage, label: str, file: Path | None = None
    ) -> None:
        self._model, self._storage, self._file = model, storage, file
        self.label = label
        self._custom: list[Use] = []

    def read(self) -> Graph:
        return load(self._model, storage=self._storage, title=self.label, custom=self._custom)

    def recorded_state(self) -> Sequence[State]:
        return declared_state(self._model)

    @property
    def loads_in_worker(self) -> bool:
        return not self._custom

    def runner(self, options: RunOptions) -> Runner:
        if options.fixed_noise and (runner := self._without_draws(deepcopy(self._model))):
            return runner
        return self._start(self._file or self._model, options.optimised)

    def _without_draws(self, model: ModelProto, optimised: bool = False) -> Runner | None:
        with suppress(RejectedError):
            if fix_noise(model):
                runner = self._start(model, optimised)
                runner.fixes_noise = True
                return runner
        return None

    def saved_as(self, target: str) -> Path | None:
        return self._file if target == "onnx" and not self._custom else None

    def value_runner(self, names: Sequence[str]) -> tuple[list[str], Runner] | None:
        made = {name for node in self._model.graph.node for name in node.output}
        probe, found = deepcopy(self._model), [name for name in names if name in made]
        surgery.set_outputs(probe, found)
        return (found, self._start(probe)) if found else None

    def _start(self, model: Path | ModelProto, optimised: bool = False) -> Runner:
        """Run ``model`` as it is if ONNX Runtime can, or else upgraded or with plug-ins' ops."""
        if optimised:  # Its rewrite for exact 8-bit products fails on a tensor that is used twice.
            copy = deepcopy(self._model if isinstance(model, Path) else model)
            model = copy if oracle_edits.unshare_codes(copy) else model
        try:
            return self._session(model, optimised)
        except RejectedError:
            if not self._custom:
                newer = upgraded(self._model if isinstance(model, Path) else model)
                if newer is None:
                    raise
                runner = self._session(newer, optimised)
                runner.name += " (on a copy that graphwright rewrote for opset 7)"
                return runner
        try:
            spliced = splice(self._model if isinstance(model, Path) else model, self._custom)
        except GraphwrightError as error:
            raise UnavailableError(
                f"ONNX Runtime cannot be given its custom ops: {error}"
            ) from None
        runner = self._session(spliced, optimised)
        names = ", ".join(sorted({use.step.operator for use in self._custom}))
        runner.name += f" (taking the plug-in's word for {names})"
        return runner

    def precise_runner(self, options: RunOptions) -> Runner | None:
        """A runner that avoids two errors of ONNX Runtime, if the model meets either.

        Its Sigmoid is off by up to 1e-7, which near zero is all of its value. On some processors,
        its 8-bit products saturate unless its optimiser is on.
        """
        has_products = any(n.kind in ("MatMulInteger", "ConvInteger") for n in self.graph.walk())
        model = deepcopy(self._model)
        has_sigmoids = oracle_edits.spell_out_sigmoids(model)
        if not (has_sigmoids or has_products):
            return None
        return (self._without_draws if options.fixed_noise else self._start)(model, has_products)

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        rounded = oracle_edits.rounded_values(self._model)
        if not rounded:
            return None
        probe = deepcopy(self._model)
        surgery.set_outputs(probe, rounded)
        results = self._start(probe).run([inputs[name] for name in self.ports.input_names])
        opened = deepcopy(self._model)
        fed = oracle_edits.feed_values(opened, dict(zip(rounded, results)))
        source = OnnxSource(opened, self._storage, self.label)
        return Pinned(source, {**inputs, **fed}, frozenset(rounded))

    def _session(self, model: Path | ModelProto, optimised: bool) -> Runner:
        for port in [*self.ports.inputs, *self.ports.outputs]:
            if not is_numpy_dtype(port.dtype):
                raise UnavailableError(f"ONNX Runtime does not exchange {port.dtype} with NumPy")
        # Its quantised LSTM takes a scale for each thread's rows.
        threads = 1 if "DynamicQuantizeLSTM" in surgery.op_types(self._model) else None
        whole = self._model if isinstance(model, Path) else model
        labels = list(map(zipped_outputs(whole).get, (info.name for info in whole.graph.output)))
        external: dict[str, onnxruntime.FileRange] = {}
        if not isinstance(model, Path):
            model, external = relocate(model, self._storage)
        size = sum(map(byte_count, self._model.graph.initializer))
        runner = onnxruntime.start(
            model,
            self.ports.input_names,
            RunOptions(threads, optimised=optimised),
            external=external,
            size=size,
            is_large=size >= mapped.LARGE_BYTES,
        )
        if not any(labels):
            return runner
        return runner.wrapped(lambda inputs: as_matrices(runner.run(inputs), labels))


def open(spec: str | ModelProto, options: ReadOptions) -> Source:
    """Read, cut and reshape an ONNX model. A ``ModelProto`` that is given stays as it was."""
    if not isinstance(spec, str):
        model, storage = spec if options == ReadOptions() else deepcopy(spec), Storage()
        return open_edited(model, options, partial(OnnxSource, storage=storage, label="the source"))
    path = Path(spec)
    model, storage = read(path)
    files = [path, *(path.parent / os.fsdecode(name) for name in surgery.external_files(model))]
    is_as_saved = options == ReadOptions() and path.suffix.lower() != ".onnxtxt"
    # Other engines refuse links to external data, which are what a download cache holds.
    is_as_saved = is_as_saved and not any(map(os.path.islink, files[1:]))
    opener = partial(
        OnnxSource, storage=storage, label=path.name, file=path if is_as_saved else None
    )
    source = open_edited(model, options, opener)
    source.files = files
    return source


def companions(path: Path) -> list[str]:
    """The locations of the model's external data."""
    return list(map(os.fsdecode, surgery.external_files(read(path)[0])))
