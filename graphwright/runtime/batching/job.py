"""Running the rows of one call, some at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.types import Array
from graphwright.runtime.batching.allocator import frugal
from graphwright.runtime.batching.joining import Allocate, Joiner
from graphwright.runtime.batching.memory import MemoryPlan, format_size, parse_size
from graphwright.runtime.batching.rows import SplitInputs
from graphwright.runtime.batching.splitting import HOW_TO_NAME, Place

if TYPE_CHECKING:
    from graphwright.runtime.model import CompiledModel

_TRIAL_ROWS = 4


class Job:
    """``rows`` rows in batches of ``size``.

    ``need`` is the bytes that the plan gives a batch, if there is a budget. ``places`` has the
    outputs that are joined, and ``warning`` says if the rows are not proved independent. Only a
    batch size may split such rows, since an amount of memory does not ask for other results.
    """

    def __init__(
        self,
        model: CompiledModel,
        inputs: SplitInputs,
        batch_size: int | None,
        memory: float | str | None,
    ) -> None:
        if (batch_size is None) == (memory is None):
            raise InputError("give either a batch size or an amount of memory")
        self._model, self.inputs, split = model, inputs, inputs.split
        self.rows, step = split.rows, split.step or 1
        self.need: int | None = None
        if memory is not None:
            budget = parse_size(memory)
            plan = MemoryPlan(inputs, model.engine)
            self.size = plan.most_rows(budget, self.rows)
            self.need = plan.need(self.size)
        elif isinstance(batch_size, Integral) and batch_size > 0:
            self.size = max(int(batch_size) // step, 1) * step
        else:
            raise InputError(f"a batch size is a whole number of at least 1, not {batch_size!r}")

        self.places: dict[str, Place] = {}
        self.warning: str | None = None
        self._stacked: list[str] = []
        if split.step:
            self._place_steps()
        elif self.size < self.rows:
            split.check()
            self.places = {name: place for name in split.flows if (place := split.place(name))}
            if dependence := self._dependence():
                if memory is not None:
                    need = format_size(plan.need(self.rows))
                    raise InputError(
                        f"{dependence}\nAll of them at once need {need}. "
                        f"Allow that, or give a batch size to split them anyway. {HOW_TO_NAME}"
                    )
                self.warning = f"{dependence} {HOW_TO_NAME}"
            self._place_by_trial()

    def run(self, rows: Array) -> dict[str, Any]:
        """The outputs for these rows."""
        step = self.inputs.split.step
        with frugal(self.need):
            return self._run_steps(rows, step) if step else self._model.run(self.inputs.take(rows))

    def _run_steps(self, rows: Array, step: int) -> dict[str, Any]:
        joiner = Joiner(self.places, len(rows))
        for start in range(0, len(rows), step):
            joiner.add(self._run_step(self.inputs.take(rows[start : start + step])), step)
        if not len(rows):
            joiner.add(self._run_step(self.inputs.first()), step)
        return joiner.outputs

    def spans(self) -> Iterator[Array]:
        """The rows of each batch. No rows at all still make one batch, for the outputs' shapes."""
        for start in range(0, max(self.rows, 1), self.size):
            yield np.arange(start, min(start + self.size, self.rows))

    def run_all(
        self, allocate: Allocate = np.empty, advance: Callable[[int], None] = lambda done: None
    ) -> dict[str, Any]:
        """The outputs for all rows. Those that are joined lie in arrays from ``allocate``."""
        if self.size >= self.rows:
            return self.run(np.arange(self.rows))
        joiner = Joiner(self.places, self.rows, allocate)
        for rows in self.spans():
            joiner.add(self.run(rows), len(rows))
            advance(int(rows[-1]) + 1)
        return joiner.outputs

    def _run_step(self, inputs: dict[str, Any]) -> dict[str, Any]:
        outputs = self._model.run(inputs)
        return outputs | {name: outputs[name][None] for name in self._stacked}

    def _place_steps(self) -> None:
        """Take an axis as long as the model's batch, the inputs' own if it is, or add one."""
        split = self.inputs.split
        first = self._model.run(self.inputs.first())
        for name in split.flows:
            shape = getattr(first[name], "shape", None)
            fitting = [axis for axis, size in enumerate(shape or ()) if size == split.step]
            axes = [axis for axis in split.axes.values() if axis in fitting] or fitting
            place = split.place(name)
            if shape is not None and not (place or axes):
                self._stacked.append(name)
            self.places[name] = place or Place(axes[0] if axes else 0)

    def _dependence(self) -> str | None:
        """What to say unless the graph proves the rows independent. No trial could prove it."""
        split = self.inputs.split
        if node := split.mixed:
            return (
                f"the rows are not independent: {node.label} makes each depend on the rest of its "
                f"batch, so the results change with the batch size. The rows are {split}."
            )
        if node := split.doubted:
            return (
                f"the rows are not proved independent: {node.label} may make each depend on the "
                f"rest of its batch, so the results may change with the batch size. "
                f"The rows are {split}."
            )
        return None

    def _place_by_trial(self) -> None:
        """Where the graph leaves an output's shape open, compare one row's with that of several."""
        if names := [name for name in self.inputs.split.flows if name not in self.places]:
            count = min(_TRIAL_ROWS, self.rows if self.need is None else max(self.size, 2))
            alone, together = self.run(np.arange(1)), self.run(np.arange(count))
            for name in names:
                self.places[name] = _found_place(name, alone[name], together[name], count)


def _found_place(name: str, one: Array, many: Array, count: int) -> Place:
    """The one axis that is ``count`` times as long for ``count`` rows as for one."""
    grown = [axis for axis, (a, b) in enumerate(zip(one.shape, many.shape)) if a != b]
    if one.ndim == many.ndim and len(grown) == 1 and many.size == count * one.size:
        return Place(grown[0])
    for axis, size in enumerate(many.shape):
        if size == count and many.shape[:axis] + many.shape[axis + 1 :] == one.shape:
            return Place(axis, rank=many.ndim)
    raise InputError(
        f"the output {name!r} cannot be joined from batches: it has shape {list(one.shape)} "
        f"for 1 row, and {list(many.shape)} for {count}"
    )
