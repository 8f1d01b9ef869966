"""Folders of emitted PyTorch source, edited or not, as sources."""

from __future__ import annotations

from pathlib import Path

from graphwright.api.formats.base import Source, SourceOptions
from graphwright.api.formats.traced import in_own_framework, narrowed
from graphwright.api.runners import Runner, on_emitted_torch
from graphwright.errors import InputError, ModelError
from graphwright.frontends.source import load_folder


class FolderSource(Source):
    """Emitted source, read by our own tracer."""

    def __init__(self, path: Path) -> None:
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
        self.graph = load_folder(path)

    def runner(self, *, optimised: bool = False) -> Runner:
        with in_own_framework():
            return on_emitted_torch(self._file, self.graph)


def open_source(spec: str, options: SourceOptions) -> Source:
    options.refuse(spec, "inputs", "weights")
    if options.tracer == "torch":
        raise InputError("emitted source is read by our own tracer. For torch's, give FILE.py:load")
    return narrowed(FolderSource(Path(spec)), options)
