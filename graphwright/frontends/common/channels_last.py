"""``--channels-last``, applied to any source."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from graphwright.frontends.common.source import Pinned, Source
from graphwright.ir.passes.channels_last import TO_FIRST, TO_LAST, with_channels_last
from graphwright.runtime.runner import Inputs, Runner, RunOptions


class ChannelsLastSource(Source):
    """Its framework still runs the model as it was, on transposed arrays."""

    def __init__(self, whole: Source) -> None:
        self._whole, self._turned = whole, with_channels_last(whole.graph)
        self.graph, self.label, self.files = self._turned.graph, whole.label, whole.files
        self.tracing, self.dropped = whole.tracing, whole.dropped
        self.attachments, self.notes = whole.attachments, list(whole.notes)
        if not self._turned.inputs and not self._turned.outputs:
            self.notes.append("--channels-last changed nothing: no port is a channels-first image")

    def transposed(self, data: Inputs, perm: Sequence[int] = TO_LAST) -> Inputs:
        """Inputs of the source as those of this model."""
        names = {self.graph.inputs[place].name for place in self._turned.inputs}
        return {
            name: np.transpose(x, perm).copy() if name in names else x for name, x in data.items()
        }

    @property
    def loads_in_worker(self) -> bool:
        return self._whole.loads_in_worker

    def runner(self, options: RunOptions) -> Runner:
        return self._wrapped(self._whole.runner(options))

    def precise_runner(self, options: RunOptions) -> Runner | None:
        runner = self._whole.precise_runner(options)
        return runner and self._wrapped(runner)

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        given = [_transposed(inputs, self._turned.inputs, TO_FIRST) for inputs in calls]
        results = self._whole.run_stream(given)
        return results and [_transposed(y, self._turned.outputs, TO_LAST) for y in results]

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        return self._whole.pin_quantisers(self.transposed(inputs, TO_FIRST))

    def _wrapped(self, runner: Runner) -> Runner:
        def run(inputs: Sequence[Any]) -> list[Any]:
            results = runner.run(_transposed(inputs, self._turned.inputs, TO_FIRST))
            return _transposed(results, self._turned.outputs, TO_LAST)

        return runner.wrapped(run)


def _transposed(arrays: Sequence[Any], places: Container[int], perm: Sequence[int]) -> list[Any]:
    return [np.transpose(x, perm).copy() if i in places else x for i, x in enumerate(arrays)]
