"""What every kind of source takes, and gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from graphwright.errors import InputError
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.ir import Graph
from graphwright.runtime.frameworks import Inputs, Runner

ModuleResult: TypeAlias = tuple[str, int, int]
"""A module's path, which call of it, and which of the tensors that it returns."""
Port: TypeAlias = int | ModuleResult
"""What a framework can be asked for: an output, by its place, or a module's result."""

_ONLY_FOR = {
    "weights": "--weights is for a source of the form net.py:Name",
    "tracer": "--tracer is for a source of the form net.py:Name",
}


@dataclass(frozen=True)
class SourceOptions:
    """How to read a source. ``example`` is data that a source which is traced may look at."""

    shapes: Mapping[str, ShapeSpec] = field(default_factory=dict)
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    weights: Path | None = None
    tracer: str | None = None
    example: Inputs = field(default_factory=dict, compare=False)

    @property
    def cuts(self) -> bool:
        return bool(self.inputs or self.outputs)

    def refuse(self, source: str, *names: str) -> None:
        """Refuse any of these options that is given, as ``source`` has no use for it."""
        for name in names:
            if getattr(self, name):
                raise InputError(f"{_ONLY_FOR[name]}, not for {source}")


class Source(ABC):
    """A model that has been read. ``files`` are all those that it was read from.

    ``notes`` are what its user must be told, such as that its weights are untrained.
    """

    label: str
    graph: Graph
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()
    mapped: Mapping[Path, memoryview] = {}
    """The bytes of the files that the graph's weights may be views of."""
    dropped: Collection[str] = ()
    """The inputs of the whole model that a cut has made needless."""

    @abstractmethod
    def runner(self, *, optimised: bool = False) -> Runner:
        """The model in its own framework. Raises ``UnavailableError`` where that cannot be had."""

    def part_runner(
        self, fed: Mapping[str, Port], wanted: Sequence[Port], *, optimised: bool = False
    ) -> Runner:
        """``runner``, with the inputs ``fed`` in place of results, giving those ``wanted``."""
        places = [port for port in wanted if isinstance(port, int)]
        assert not fed and len(places) == len(wanted), "a source that marks modules overrides this"
        whole = self.runner(optimised=optimised)
        return replace(whole, run=lambda inputs: list(map(whole.run(inputs).__getitem__, places)))

    def relevant(self, data: Inputs | None) -> Inputs | None:
        """``data`` without the inputs that were cut away; None if that leaves nothing of it."""
        kept = {name: x for name, x in (data or {}).items() if name not in self.dropped}
        return kept or (None if data else data)

    def onnx_file(self, folder: Path) -> Path:
        """The model as ONNX, for another engine to read. It may be written to ``folder``."""
        from graphwright.emitters.onnx import emit

        emit(self.graph, folder / "model.onnx")
        return folder / "model.onnx"

    def precise_runner(self) -> Runner | None:
        """``runner``, without its framework's loose approximations. None if it meets none."""
        return None

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        """This model with its rounding steps cut open, if it has any."""
        return None


@dataclass(frozen=True)
class Pinned:
    """A model in which no rounding error can travel past a quantiser.

    Each quantiser's results are outputs, named in ``rounded``, and their users read ``inputs``
    instead: the values that the model's own framework computed.
    """

    source: Source
    inputs: Inputs
    rounded: frozenset[str]
