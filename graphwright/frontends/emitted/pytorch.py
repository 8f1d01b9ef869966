"""Folders of emitted Python, edited or not, as sources."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.files import check_file
from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import Port, Source, SourceOptions
from graphwright.frontends.emitted import main_file, target_of
from graphwright.frontends.torch.hooks import (
    in_own_framework,
    mark_own,
    run_module_part,
    trace_marked,
)
from graphwright.frontends.torch.tracer import load_folder
from graphwright.frontends.torch.tracer.reporting import reporting
from graphwright.runtime.extras import require
from graphwright.runtime.frameworks import Runner, on_emitted_numpy, on_emitted_torch
from graphwright.runtime.importing import imported


class TorchSource(Source):
    """Emitted PyTorch source, read by our own tracer."""

    def __init__(self, file: Path, options: SourceOptions) -> None:
        self.label, self._file = str(file.parent), file
        self.graph = load_folder(file, partial(trace_marked, visit=mark_own, options=options))

    def runner(self, *, optimised: bool = False) -> Runner:
        with in_own_framework():
            return on_emitted_torch(self._file, self.graph)

    def part_runner(
        self, fed: Mapping[str, Port], wanted: Sequence[Port], *, optimised: bool = False
    ) -> Runner:
        require("torch")
        with in_own_framework(), imported(self._file) as source:
            return run_module_part(source.load(), self.graph, fed, wanted)


class NumpySource(Source):
    """Emitted NumPy source, read by running it on arrays that record."""

    def __init__(self, file: Path) -> None:
        from graphwright.frontends.emitted.numpy import load

        self.label, self._file, self.graph = str(file.parent), file, load(file)

    def runner(self, *, optimised: bool = False) -> Runner:
        return on_emitted_numpy(self._file, self.graph)


def _open_script(file: Path, options: SourceOptions) -> Source:
    """The model that an onnx-python script writes, in a folder that lasts as long as it does."""
    from graphwright.frontends.onnx import source as onnx

    scratch = TemporaryDirectory(prefix="graphwright-")
    path = Path(scratch.name, "model.onnx")
    with reporting(file), imported(file) as script:
        script.save(path)
    source = onnx.open_source(str(path), replace(options, tracer=None))
    weakref.finalize(source, scratch.cleanup)
    return source


def open_source(spec: str, options: SourceOptions) -> Source:
    options.refuse(spec, "weights")
    if options.tracer == "torch":
        raise InputError("emitted source is read by our own tracer. For torch's, give FILE.py:load")
    file = main_file(Path(spec)) or Path(spec)
    check_file(file)
    target = target_of(file)
    if target in ("c", "torchsharp"):
        raise UnsupportedError(
            f"{spec} was written by the {target} target, and cannot be read as a model. "
            f"Start from its source, or compare the two with `graphwright verify SOURCE {spec}`"
        )
    if target == "onnx-python":
        source = _open_script(file, options)
    elif b"INPUTS" not in file.read_bytes():
        raise ModelError(
            f"{file} has no INPUTS, as emitted source does. Name the module to trace: {file}:Name"
        )
    else:
        whole = NumpySource(file) if target == "numpy" else TorchSource(file, options)
        source = narrowed(whole, options)
    source.label, source.files = spec, [file, file.with_name("model.safetensors")]
    return source
