"""What every kind of source takes, and gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphwright.api.runners import Inputs, Runner
from graphwright.api.shapes import ShapeSpec
from graphwright.ir import Graph


@dataclass(frozen=True)
class SourceOptions:
    """Shapes by input name, and the values at which to cut the graph."""

    shapes: Mapping[str, ShapeSpec] = field(default_factory=dict)
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()


class Source(ABC):
    """A model that has been read. ``files`` are all those that it was read from."""

    label: str
    graph: Graph
    files: Sequence[Path] = ()

    @abstractmethod
    def runner(self, *, optimised: bool = False) -> Runner:
        """The model in its own framework. Raises ``UnavailableError`` where that cannot be had."""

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
