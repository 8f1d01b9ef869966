"""An emitted PyTorch folder, edited or not, which our own tracer reads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source
from graphwright.frontends.emitted.source import PythonSource
from graphwright.frontends.torch.hooks import mark_own, run_module_part, trace_marked
from graphwright.ir import Graph
from graphwright.ir.ports import Ports
from graphwright.runtime.extras import is_installed
from graphwright.runtime.frameworks.torch import TorchRunner, load_emitted
from graphwright.runtime.runner import Runner, RunOptions


class TorchSource(PythonSource):
    def read(self) -> Graph:
        from graphwright.frontends.torch.tracer import load_folder  # It is slow to import.

        has_state = bool(self.recorded_state())
        around = partial(trace_marked, visit=mark_own, options=self.options, has_state=has_state)
        return self.with_metadata(load_folder(self.file, around))

    def declared_ports(self) -> Ports:
        """Without torch nothing can run the folder, and the tracer's error is the one to give."""
        return super().declared_ports() if is_installed("torch") else Ports.of(self.graph)

    def runner(self, options: RunOptions) -> Runner:
        return TorchRunner(self._module(), self.ports, options)

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        return run_module_part(self._module(), self.ports, fed, wanted)

    def _module(self) -> Any:
        with self.loading():
            return load_emitted(self.file)


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(TorchSource(spec, options), options)
