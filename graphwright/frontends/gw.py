"""``.gw`` files as sources."""

from __future__ import annotations

from pathlib import Path

from graphwright.errors import ModelError
from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import Source, SourceOptions
from graphwright.ir import saved
from graphwright.outputs.seals import is_sealed
from graphwright.runtime.frameworks import Runner, on_own_runtime


class SavedSource(Source):
    """A saved graph. No other framework can run it."""

    def __init__(self, path: Path) -> None:
        saved.check_version(path)
        if not is_sealed(path, []):
            raise ModelError(f"{path} is damaged or cut short: its checksum does not match")
        self.label, self.files = path.name, [path]
        self.graph = saved.read(path)

    def runner(self, *, optimised: bool = False) -> Runner:
        return on_own_runtime(self.graph)


def open_source(spec: str, options: SourceOptions) -> Source:
    options.refuse(spec, "weights", "tracer")
    return narrowed(SavedSource(Path(spec)), options)
