"""Graphs as sources: in memory, or saved as ``.gw``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from graphwright.errors import ModelError
from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.ir import Graph, saved
from graphwright.outputs.seals import is_sealed
from graphwright.runtime.engines import numpy as numpy_engine
from graphwright.runtime.runner import Runner, RunOptions


class GraphSource(Source):
    """No other framework can run it."""

    def __init__(self, graph: Graph, label: str, files: Sequence[Path]) -> None:
        self.graph, self.label, self.files = graph, label, files

    def runner(self, options: RunOptions) -> Runner:
        return numpy_engine.start(self.graph, options)


def open(spec: str | Graph, options: ReadOptions) -> Source:
    if isinstance(spec, Graph):
        return narrowed(GraphSource(spec.copy(), "the graph", spec.files), options)
    path = Path(spec)
    saved.check_version(path)
    if not is_sealed(path, []):
        raise ModelError(f"{path} is damaged or cut short: its checksum does not match")
    return narrowed(GraphSource(saved.read(path), path.name, [path]), options)
