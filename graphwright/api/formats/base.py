"""What every kind of source takes, and gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphwright.api.runners import Inputs, Runner
from graphwright.api.shapes import ShapeSpec
from graphwright.errors import InputError
from graphwright.ir import Graph

_ONLY_FOR = {
    "inputs": "--input is for ONNX sources",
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

    @abstractmethod
    def runner(self, *, optimised: bool = False) -> Runner:
        """The model in its own framework. Raises ``UnavailableError`` where that cannot be had."""

    def onnx_file(self, folder: Path) -> Path:
        """The model as ONNX, for another engine to read. It may be written to ``folder``."""
        from graphwright.emitters.onnx import emit

        emit(self.graph, folder / "model.onnx")
        return folder / "model.onnx"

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
