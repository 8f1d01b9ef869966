"""Folders of emitted PyTorch source, edited or not, as sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from graphwright.api.formats.base import Port, Source, SourceOptions
from graphwright.api.formats.cutting import narrowed
from graphwright.api.formats.traced import in_own_framework, mark_own, run_module_part, trace_marked
from graphwright.api.runners import Runner, on_emitted_torch
from graphwright.errors import InputError, ModelError
from graphwright.frontends.source import load_folder
from graphwright.runtime.extras import require
from graphwright.runtime.torch_engine import imported


class FolderSource(Source):
    """Emitted source, read by our own tracer."""

    def __init__(self, path: Path, options: SourceOptions) -> None:
        self._file = path / "model.py" if path.is_dir() else path
        if not self._file.is_file():
            raise ModelError(f"there is no file {self._file}")
        if b"INPUTS" not in self._file.read_bytes():
            raise ModelError(
                f"{self._file} has no INPUTS, as emitted source does. "
                f"Name the module to trace: {self._file}:Name"
            )
        self.label = str(path)
        self.files = [self._file, self._file.with_name("model.safetensors")]
        self.graph = load_folder(path, partial(trace_marked, visit=mark_own, options=options))

    def runner(self, *, optimised: bool = False) -> Runner:
        with in_own_framework():
            return on_emitted_torch(self._file, self.graph)

    def part_runner(
        self, fed: Mapping[str, Port], wanted: Sequence[Port], *, optimised: bool = False
    ) -> Runner:
        require("torch")
        with in_own_framework(), imported(self._file) as source:
            return run_module_part(source.load(), self.graph, fed, wanted)


def open_source(spec: str, options: SourceOptions) -> Source:
    options.refuse(spec, "weights")
    if options.tracer == "torch":
        raise InputError("emitted source is read by our own tracer. For torch's, give FILE.py:load")
    return narrowed(FolderSource(Path(spec), options), options)
