"""A call's rows as a sequence of batches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, overload

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.types import Array
from graphwright.runtime.batching.job import Job


class Batch:
    """Some rows of a call. Their inputs are read, and their outputs computed, on first use."""

    def __init__(self, job: Job, rows: Array) -> None:
        self._job = job
        self.rows = rows
        """The indices of the rows in the whole inputs."""

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """These rows of the inputs that are split, and the others whole."""
        return self._job.inputs.take(self.rows)

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """The outputs by name, in the graph's order."""
        return self._job.run(self.rows)

    def __repr__(self) -> str:
        return f"<Batch of {len(self.rows)} rows>"


class Batches(Sequence[Batch]):
    """Every row exactly once, in order or shuffled by ``seed``. The last batch may be short."""

    def __init__(self, job: Job, seed: int | None) -> None:
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise InputError(f"a seed is a whole number of at least 0, not {seed!r}")
        self._job = job
        self.batch_size = job.size
        self._starts = range(0, job.rows, job.size)
        # The legacy generator promises the same numbers in every release of NumPy.
        shuffler = None if seed is None else np.random.RandomState(np.random.PCG64(seed))
        self._order = None if shuffler is None else shuffler.permutation(job.rows)

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> Batch: ...

    @overload
    def __getitem__(self, index: slice) -> list[Batch]: ...

    def __getitem__(self, index: int | slice) -> Batch | list[Batch]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no batch {index} among {len(self)}")
        start = self._starts[index]
        rows = np.arange(start, min(start + self.batch_size, self._starts.stop))
        return Batch(self._job, rows if self._order is None else self._order[rows])

    def __repr__(self) -> str:
        return f"<{len(self)} batches of up to {self.batch_size} rows>"
