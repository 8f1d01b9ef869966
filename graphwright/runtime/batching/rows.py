"""A call's inputs, from which any rows can be taken."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphwright.ir import Graph, TensorType
from graphwright.ir.types import Array
from graphwright.runtime.batching.slices import take
from graphwright.runtime.batching.splitting import choose_split
from graphwright.runtime.casting import as_array
from graphwright.runtime.inputs import Signature


class SplitInputs:
    """Names, shapes and dtypes are checked at once, but an input that is split is not read."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Any]) -> None:
        self.arrays = dict(Signature(graph).named(inputs))
        dtypes = {x.name: x.dtype for x in graph.inputs if isinstance(x.type, TensorType)}
        for name, dtype in dtypes.items():
            if not isinstance(self.arrays[name], np.ndarray):
                self.arrays[name] = as_array(self.arrays[name], dtype, f"input {name!r}")
        self.split = choose_split(graph, self.arrays)
        for name, dtype in dtypes.items():
            if name in self.split.axes:
                as_array(np.empty(0, self.arrays[name].dtype), dtype, f"input {name!r}")
            else:
                self.arrays[name] = as_array(self.arrays[name], dtype, f"input {name!r}")

    def take(self, rows: Array) -> dict[str, Any]:
        """A copy of these rows of the inputs that are split, and the others whole."""
        axes = self.split.axes
        return {n: take(x, axes[n], rows) if n in axes else x for n, x in self.arrays.items()}

    def first(self) -> dict[str, Any]:
        """The fewest rows that the model takes, which are zeros if it needs some and has none."""
        step, rows = self.split.step, self.split.rows
        if rows or not step:
            return self.take(np.arange(min(step or 1, rows)))
        blank = dict(self.arrays)
        for name, axis in self.split.axes.items():
            x = blank[name]
            blank[name] = np.zeros((*x.shape[:axis], step, *x.shape[axis + 1 :]), x.dtype)
        return blank
