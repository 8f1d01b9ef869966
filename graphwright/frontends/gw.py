"""``.gw`` files as sources."""

from __future__ import annotations

from pathlib import Path

from graphwright.errors import ModelError
from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.ir import saved
from graphwright.outputs.seals import is_sealed
from graphwright.runtime.engines import numpy as numpy_engine
from graphwright.runtime.runner import Runner, RunOptions


class SavedSource(Source):
    """A saved graph. No other framework can run it."""

    def __init__(self, path: Path) -> None:
        saved.check_version(path)
        if not is_sealed(path, []):
            raise ModelError(f"{path} is damaged or cut short: its checksum does not match")
        self.label, self.files = path.name, [path]
        self.graph = saved.read(path)

    def runner(self, options: RunOptions) -> Runner:
        return numpy_engine.start(self.graph, options)


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(SavedSource(Path(spec)), options)
