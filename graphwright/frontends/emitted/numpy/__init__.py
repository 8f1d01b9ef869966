"""An emitted NumPy folder, edited or not."""

from __future__ import annotations

from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.emitted.source import PythonSource
from graphwright.ir import Graph
from graphwright.runtime.frameworks.numpy import NumpyRunner
from graphwright.runtime.runner import Runner, RunOptions


class NumpySource(PythonSource):
    def read(self) -> Graph:
        from graphwright.frontends.emitted.numpy.tracing import load  # It is slow to import.

        return self.with_metadata(load(self.file))

    def runner(self, options: RunOptions) -> Runner:
        with self.loading():
            return NumpyRunner(self.file, self.ports)


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(NumpySource(spec, options), options)
