"""The data as batches: most rows for calibration, and some held out to measure the error."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph
from graphwright.ir.tally import Estimate
from graphwright.ir.types import Array, is_float
from graphwright.runtime.batching.mixing import ROWS
from graphwright.runtime.batching.rows import SplitInputs
from graphwright.runtime.batching.splitting import Split
from graphwright.runtime.inputs import Signature
from graphwright.runtime.runner import Inputs

HELD_OUT_ONE_IN = 5
_MOST_HELD_OUT = 64
_MOST_IN_BATCH = 32
_BATCH_BYTES = 128 << 20
"""The room for all that a batch computes, if no tensor were freed."""


class Rows:
    """Only the batch in use is read from the data's files.

    ``held_out`` is drawn from all over the data, which may be sorted by class. If there is too
    little to spare any, it is empty. Without ``calibrates``, ``calibration`` is empty.
    Unless ``is_split``, all the data is one batch, which counts as one row.
    """

    def __init__(self, graph: Graph, data: Inputs, *, calibrates: bool) -> None:
        self._names, self._signature = [x.name for x in graph.inputs], Signature(graph)
        self._inputs = SplitInputs(graph, data)
        split = self._inputs.split
        if not split.rows:
            raise InputError("the data has no rows")
        self.is_split = bool(split.step) or _has_rows(split)
        self.step = step = split.step or 1
        count = split.rows // step if self.is_split else 1
        self.size = split.step or _batch_size(split)
        # The legacy generator promises the same numbers in every release of NumPy.
        order = np.random.RandomState(0).permutation(count)
        most = max(_MOST_HELD_OUT // step, 1)
        held = min(count // HELD_OUT_ONE_IN if calibrates else count, most)
        self.held_out, self.calibration = (
            (np.sort(steps)[:, None] * step + np.arange(step)).ravel()
            for steps in (order[:held], order[held : count if calibrates else held])
        )

    @property
    def measured(self) -> Array:
        """The rows on which the error is measured."""
        return self.held_out if len(self.held_out) else self.calibration

    def batches(
        self, rows: Array, advance: Callable[[int, int], object] = lambda done, total: None
    ) -> Iterator[dict[str, Any]]:
        """Each batch has every input, in its dtype. ``advance`` is told how many rows are done."""
        for start in range(0, len(rows), self.size):
            advance(start, len(rows))
            yield self._batch(rows[start : start + self.size])

    def check(self) -> None:
        """Refuse bad rows among those that calibration would not read."""
        for _ in self.batches(self.held_out):
            pass

    def sample(self) -> dict[str, Any]:
        """One batch, to verify with."""
        return next(self.batches(self.measured))

    def _batch(self, rows: Array) -> dict[str, Any]:
        given = self._inputs.take(rows) if self.is_split else self._inputs.arrays
        batch = dict(zip(self._names, self._signature.by_name(given)))
        for name, x in batch.items():
            # Masks hold negative infinities.
            if isinstance(x, np.ndarray) and is_float(x.dtype) and not (x < np.inf).all():
                place = np.unravel_index(np.argmin(x < np.inf), x.shape)
                axis = self._inputs.split.axes.get(name) if self.is_split else None
                where = "" if axis is None else f" in row {rows[place[axis]]}"
                raise InputError(
                    f"the data for {name!r} holds {float(x[place])}{where}. "
                    "Quantisation needs real inputs"
                )
        return batch


def _has_rows(split: Split) -> bool:
    """Rows that affect each other are still valid inputs. Pieces of a signal may not be."""
    if not split.axes or split.complaint:
        return False
    leads = (split.axes.get(x.name) == 0 and x.rank > 1 for x in split.graph.inputs if x.has_rank)
    return not split.mixed or any(leads)


def _batch_size(split: Split) -> int:
    tally = Estimate(split.graph, {ROWS: 1})
    row = sum(tally.bytes_of(value) or 0 for node in tally.runs for value in node.outputs)
    return 1 if tally.unknown else min(max(_BATCH_BYTES // max(row, 1), 1), _MOST_IN_BATCH)
