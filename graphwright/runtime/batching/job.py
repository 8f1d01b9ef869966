"""Running the rows of one call, some at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.types import Array, is_float
from graphwright.runtime.batching.allocator import frugal
from graphwright.runtime.batching.joining import Allocate, Joiner
from graphwright.runtime.batching.memory import MemoryPlan, parse_size
from graphwright.runtime.batching.rows import SplitInputs
from graphwright.runtime.batching.slices import pieces
from graphwright.runtime.batching.splitting import HOW_TO_NAME, Place
from graphwright.runtime.tolerances import MASK_FILL, TOLERANCE

if TYPE_CHECKING:
    from graphwright.runtime.model import CompiledModel

_TRIAL_ROWS = 4
_HALF_TOLERANCE = 5e-2
"""For halves, as kernels add in another order for another number of rows."""


class Job:
    """``rows`` rows in batches of ``size``.

    ``need`` is the bytes that the plan gives a batch, if there is a budget. ``places`` has the
    outputs that are joined, and ``warning`` says if the rows are not independent.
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
            self.warning = self._examine()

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

    def _examine(self) -> str | None:
        """Settle by a trial what the graph leaves open, and say if the rows are not independent."""
        split = self.inputs.split
        node, verb = split.mixed, "makes"
        is_placed = len(self.places) == len(split.flows)
        if is_placed and not node and self.need is not None and self.size == 1:
            node, verb = split.doubted, "may make"  # A trial would not fit in the budget.
        elif (not is_placed or (split.doubted and not node)) and not self._passes_trial():
            node = node or split.doubted or split.graph.nodes[-1]
        if node is None:
            return None
        return (
            f"the rows are not independent: {node.label} {verb} each depend on the rest of its "
            f"batch, so the results change with the batch size. The rows are {split}. {HOW_TO_NAME}"
        )

    def _passes_trial(self) -> bool:
        """Whether rows from all over the inputs give the same together as one by one."""
        count = min(_TRIAL_ROWS, self.rows if self.need is None else max(self.size, 2))
        rows = np.linspace(0, self.rows - 1, count).round().astype(int)
        together = self.run(rows)
        apart = Joiner(self.places, count)
        for row in np.split(rows, count):
            alone = self.run(row)
            for name in self.inputs.split.flows.keys() - self.places.keys():
                self.places[name] = _found_place(name, alone[name], together[name], count)
            apart.add(alone, 1)
        return all(_agree(apart.outputs[name], together[name]) for name in self.places)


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


def _agree(a: Array, b: Array) -> bool:
    if a.shape != b.shape or not is_float(a.dtype):
        return np.array_equal(a, b)
    share = TOLERANCE if a.itemsize >= 4 else _HALF_TOLERANCE
    scale = 0.0
    for piece in pieces(b):
        numbers = piece.astype(np.float64)
        scale = np.abs(numbers[np.isfinite(numbers) & (numbers > MASK_FILL)]).max(initial=scale)
    pairs = zip(pieces(a), pieces(b))
    return all(np.allclose(x, y, share, share * scale, equal_nan=True) for x, y in pairs)
