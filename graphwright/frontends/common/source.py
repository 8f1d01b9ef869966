"""What every format takes, and gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from graphwright.errors import GraphwrightError
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.ir import Graph
from graphwright.ir.ports import Ports
from graphwright.ir.state import State
from graphwright.runtime.inputs import relevant_inputs
from graphwright.runtime.runner import Inputs, Runner, RunOptions

if TYPE_CHECKING:
    from graphwright.runtime.cross import CrossToolchain

CutPoint: TypeAlias = int | tuple[str, int, int]
"""An output by its place; or a module's path, which call of it, and which tensor that returns."""

DTYPES = ("float32", "float16", "bfloat16")
"""What a pretrained model may compute in. The first is the default."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source. An example is for a format that has no signature of its own."""

    shapes: Mapping[str, ShapeSpec] = field(default_factory=dict)
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    weights: Path | None = None
    tracer: str | None = None
    example: Inputs = field(default_factory=dict, compare=False, repr=False)
    example_ports: Ports | None = field(default=None, compare=False, repr=False)
    """Those of a model that it is compared with, to go by where there is no example."""
    batched: bool = field(default=False, compare=False, repr=False)
    """The example will be run in batches, so its first axis is free."""
    fix: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Inputs that become constants: each a number, a bool, a text, a list or an array.

    Only a format that ``takes`` it sees it. It adds the names that it has dealt with to
    ``Source.dropped``, and ``binding`` does the rest.
    """
    state: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For each output that is the next call's input, that input. ``binding`` applies it."""
    task: str | None = None
    dtype: str | None = None
    signature: str | None = None
    cross: CrossToolchain | None = field(default=None, repr=False)
    """What builds and runs the source in place of CC, if its format ``takes`` that."""

    @property
    def cuts(self) -> bool:
        return bool(self.inputs or self.outputs)


@dataclass(frozen=True)
class Tracing:
    """Which tracer read a module, and the sizes that the module takes but its graph refuses."""

    tracer: str
    limits: Sequence[str] = ()


class Source(ABC):
    """A model that has been opened. A subclass defines ``read``, or sets ``graph`` at once."""

    label: str
    files: Sequence[Path] = ()
    """All that it is read from."""
    notes: Sequence[str] = ()
    """What its user must be told, such as that its weights are untrained."""
    tracing: Tracing | None = None
    dropped: Collection[str] = ()
    """The inputs of the whole model that a cut or ``--fix`` has made needless."""
    attachments: Sequence[Path] = ()
    """Files that belong beside a conversion of it, such as a tokenizer's."""
    _failure: GraphwrightError | None = None

    def read(self) -> Graph:
        raise NotImplementedError

    @cached_property
    def graph(self) -> Graph:
        if self._failure is None:
            try:
                return self.read()
            except GraphwrightError as error:
                self._failure = error
        raise self._failure

    @property
    def unreadable(self) -> GraphwrightError | None:
        """Why it has no graph, if it has none. Such a source may still have ports and a runner."""
        try:
            _ = self.graph
        except GraphwrightError as error:
            return error
        return None

    @cached_property
    def ports(self) -> Ports:
        return Ports.of(self.graph)

    def recorded_state(self) -> Sequence[State]:
        """The state that the files hold. An output's format tells it without reading the graph."""
        return self.graph.state

    @property
    def parts(self) -> Mapping[str, Source]:
        """The graphs of a model that is several, by name. It then has no graph itself."""
        return {}

    @property
    def loads_in_worker(self) -> bool:
        """Whether ``runner`` only waits for another process, so that any thread may call it."""
        return False

    @abstractmethod
    def runner(self, options: RunOptions) -> Runner:
        """The model in its own framework. Raises ``UnavailableError`` where that cannot be had."""

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        """The outputs of calls in a row from a fresh start, with the state left to the framework.

        Neither side has the ports that are state. None if the framework keeps no state itself.
        """
        return None

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        """``runner``, giving the results ``wanted``. After the inputs it takes those ``fed``."""
        places = [point for point in wanted if isinstance(point, int)]
        assert not fed and len(places) == len(wanted), "a source that marks modules overrides this"
        whole = self.runner(options)
        return whole.wrapped(lambda inputs: list(map(whole.run(inputs).__getitem__, places)))

    def value_runner(self, names: Sequence[str]) -> tuple[list[str], Runner] | None:
        """Which of these inner values its framework can give, and a runner for them."""
        return None

    def precise_runner(self, options: RunOptions) -> Runner | None:
        """``runner``, without its framework's loose approximations. None if it meets none."""
        return None

    def layer_runner(self, options: RunOptions) -> tuple[list[IntegerLayer], Runner] | None:
        """The layers that its framework computes in fixed point, if there are any.

        The runner gives their codes after the outputs.
        """
        return None

    def pin_quantisers(self, inputs: Inputs) -> Pinned | None:
        """This model with its rounding steps cut open, if it has any."""
        return None

    def saved_as(self, target: str) -> Path | None:
        """The user's own file, if it holds just this model in the format of ``target``."""
        return None

    def relevant(self, data: Inputs | None) -> Inputs | None:
        """``data`` without the inputs that were cut away; None if that leaves nothing of it."""
        return relevant_inputs(data, self.dropped)


@dataclass(frozen=True)
class Pinned:
    """A model in which no rounding error can travel past a quantiser.

    Each quantiser's results are outputs, named in ``rounded``, and their users read ``inputs``
    instead: the values that the model's own framework computed.
    """

    source: Source
    inputs: Inputs
    rounded: frozenset[str]


@dataclass(frozen=True, eq=False)
class IntegerLayer:
    """A result of an integer kernel, which may be ``most_steps`` from the nearest codes.

    If it ``is_several`` layers, as a loop is, nothing bounds how their steps add up.
    """

    name: str
    scale: float
    zero_point: int
    most_steps: int = 1
    is_several: bool = False
