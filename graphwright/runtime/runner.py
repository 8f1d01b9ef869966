"""One way to call a model, whether one of our engines or another framework runs it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

Inputs = Mapping[str, Any]
"""Inputs by name, as users give them."""
Watcher = Callable[[str, str, list[Any], bool], None]
"""Gets a module's path and class: with its arguments and False, then its results and True."""


@dataclass(frozen=True)
class RunOptions:
    """How to run a model. Each runner heeds those that it has a use for."""

    threads: int | None = None
    device: str | None = None
    optimised: bool = False
    """The framework may rewrite the model."""
    benchmark: bool = False
    """Set the framework up for speed: in this process, optimised, and sharing the arrays."""
    fixed_noise: bool = False
    """Random draws give the numbers of ``ir.passes.fix_noise``. See ``Runner.fixes_noise``."""


class KeptState(Protocol):
    """A model's state in an engine's own memory."""

    def run(self, inputs: Sequence[Any]) -> tuple[list[Any], KeptState]:
        """The outputs for the inputs, both without the state, and the next state.

        This state stays as it is until that next one runs.
        """

    def views(self) -> list[Any]:
        """The tensors where they lie, in the order of their pairs. A run may move them."""


class Runner(ABC):
    """A model that is ready to run."""

    name = "graphwright's runtime"
    """For messages only."""
    ours = False
    """graphwright does the computing, so the results are no independent evidence."""
    fixes_noise = False
    """It was asked for ``fixed_noise``, and can give it."""
    fallbacks: Sequence[str] = ()
    """The nodes that the native engine leaves to NumPy."""
    keeps_state = False
    """It has ``keep``, which spares a stream from passing the state in and out."""

    @abstractmethod
    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The outputs in order, for inputs in order that have the declared dtypes."""

    def keep(self, state: Sequence[Any]) -> KeptState:
        """A copy of the inputs that are state, from which runs can go on."""
        raise NotImplementedError

    def wrapped(self, function: Callable[[Sequence[Any]], list[Any]]) -> Runner:
        """A runner like this one, for a ``function`` that calls it."""
        return FunctionRunner(function, self.name, self.ours, self.fixes_noise)

    def watch(self, see: Watcher) -> AbstractContextManager[None] | None:
        """A block inside which runs report each call of a module, if the framework has modules."""
        return None


@dataclass
class FunctionRunner(Runner):
    """A runner that is just a function."""

    function: Callable[[Sequence[Any]], list[Any]]
    name: str = ""
    ours: bool = False
    fixes_noise: bool = False

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return self.function(inputs)
