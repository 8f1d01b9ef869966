"""What the PyTorch sources share. Once traced, only their inputs and outputs have names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from graphwright.api.formats.base import Source, SourceOptions
from graphwright.api.runners import Runner
from graphwright.errors import InputError
from graphwright.ir.passes.resize_inputs import resize_inputs
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.rewrite import remove_dead_code
from graphwright.runtime.extras import UnavailableError


class _Narrowed(Source):
    """Some of the outputs of another source, perhaps for inputs of more particular sizes."""

    def __init__(self, whole: Source, options: SourceOptions) -> None:
        self._whole = whole
        self.label, self.files, self.notes = whole.label, whole.files, whole.notes
        self.graph = graph = whole.graph.copy()
        names = list(dict.fromkeys(options.outputs or graph.output_names))
        self._kept = [_place(name, graph.output_names) for name in names]
        graph.set_outputs([graph.outputs[i] for i in self._kept], names)
        if options.shapes:
            remove_dead_code(graph)  # What is left out need not fit the new sizes.
            resize_inputs(graph, {name: (s.dims, s.dtype) for name, s in options.shapes.items()})
        simplify(graph)

    def runner(self, *, optimised: bool = False) -> Runner:
        whole = self._whole.runner(optimised=optimised)
        return replace(whole, run=lambda inputs: self._keep(whole.run(inputs)))

    def _keep(self, outputs: Sequence[object]) -> list[object]:
        return [outputs[i] for i in self._kept]


def _place(name: str, outputs: list[str]) -> int:
    if name not in outputs:
        raise InputError(
            f"the model has no output {name!r}. This source cannot be cut inside: "
            f"--output chooses among {', '.join(map(repr, outputs))}"
        )
    return outputs.index(name)


def narrowed(source: Source, options: SourceOptions) -> Source:
    """``source`` with ``--output`` and ``--shape`` applied."""
    return _Narrowed(source, options) if options.outputs or options.shapes else source


@contextmanager
def in_own_framework() -> Iterator[None]:
    """Round loading a source in torch after our tracer has read it: failing costs only a proof."""
    try:
        yield
    except (UnavailableError, MemoryError):
        raise
    except Exception as error:
        raise UnavailableError(f"PyTorch cannot load it: {error}") from error
