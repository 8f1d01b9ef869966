"""Finding the inputs that give an ensemble of trees the features that are wanted.

Scalers, imputers and encoders may stand between the two. What each column of the inputs does is
found by trying values: a feature that rises or falls with it is then bisected, and one that it
encodes is looked up.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.ir import Graph, Node
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.ops.trees import from_keys, to_keys
from graphwright.ir.rewrite import remove_dead_code
from graphwright.ir.types import FLOAT32, FLOAT64, STRING, Array, DType
from graphwright.runtime.sampling.splits import Rows

_MOST_COLUMNS = 2048
_MOST_TRIED = 256
_MOST_TRIED_ALONE = 32
_TRIED = (0, 1, -1, 2, 3, 4, 5, 6, 7, 0.3, -0.3, 100, -100, 1e6, -1e6)


class _Column(NamedTuple):
    """A column of an input, the values that were tried in it, and the features that they gave."""

    input: int
    place: int
    tried: Array
    features: Array
    results: Array


class Features:
    """The part of ``graph`` before the Forest ``node``. ``example`` is a valid list of inputs."""

    def __init__(self, graph: Graph, node: Node, example: Sequence[Any]) -> None:
        part = graph.copy()
        part.set_outputs([part.nodes[graph.nodes.index(node)].inputs[0]])
        remove_dead_code(part)
        self._part, self._run, self._example = part, Interpreter(part).run, list(example)
        (features,) = self._run(example)
        self.batch, self.width = features.shape
        size = node.inputs[0].shape[0]
        self.is_fixed = isinstance(size, int)
        """The model takes only ``batch`` rows at a time."""
        self._rows = {
            index: x.reshape(self.batch, -1)[:1]
            for index, (value, x) in enumerate(zip(graph.inputs, example))
            if isinstance(x, np.ndarray) and x.size and value.has_rank
            if self.batch == size == 1 or value.shape[:1] == (size,)
        }
        self.is_steered = np.zeros(self.width, bool)
        """Which features can be given any value that the model can give them."""
        self._monotonic: list[_Column] = []
        self._encoded: list[_Column] = []
        source = part.outputs[0]
        while source.producer and source.producer.op.reshapes:
            source = source.producer.inputs[0]
        self._direct = next((i for i in self._rows if part.inputs[i] is source), None)
        if self._direct is not None:
            self.is_steered[:] = True
        elif sum(x.size for x in self._rows.values()) <= _MOST_COLUMNS:
            self._explore()

    def inputs_for(self, rows: Rows) -> dict[int, Array]:
        """A matrix for each input that has rows, with features as near to ``rows`` as can be."""
        if self._direct is not None:
            return self._repeated(len(rows.values)) | {self._direct: rows.values}
        matrices = self._repeated(len(rows.values))
        for column in self._encoded:
            wanted, low, high = (x[:, column.features] for x in rows[:3])
            best, fewest = np.zeros(len(wanted), int), np.full(len(wanted), math.inf)
            for index, result in enumerate(column.results):
                outside = ((result < low) | (result > high)) & ~np.isnan(wanted)
                misses = outside.sum(axis=1) + (np.abs(result - wanted) > 0.5).mean(axis=1) / 2
                best[misses < fewest], fewest = index, np.minimum(fewest, misses)
            matrices[column.input][:, column.place] = column.tried[best]
        self._bisect(matrices, rows)
        return matrices

    def of(self, matrices: dict[int, Array]) -> Array:
        """The features that these rows give."""
        (features,) = self._run(self.as_inputs(matrices))
        return np.asarray(features).reshape(-1, self.width)

    def as_inputs(self, matrices: dict[int, Array]) -> list[Any]:
        """All the inputs of the graph, with these rows."""
        inputs = list(self._example)
        for index, x in matrices.items():
            shape = inputs[index].shape
            if self.batch == 1 and shape[:1] != (1,):  # The input is one row, with no axis for it.
                inputs[index] = x.reshape(shape if len(x) == 1 else (len(x), *shape))
            else:
                inputs[index] = x.reshape(len(x), *shape[1:])
        return inputs

    def _repeated(self, count: int) -> dict[int, Array]:
        return {index: np.repeat(x, count, axis=0) for index, x in self._rows.items()}

    def _explore(self) -> None:
        columns: list[_Column] = []
        for index, row in self._rows.items():
            values = self._values_to_try(row.dtype)
            for place in range(row.size if self._part.inputs[index].uses else 0):
                columns += filter(
                    None, [self._try(index, place, np.append(row[0, place : place + 1], values))]
                )
        causes = np.zeros(self.width, int)
        for column in columns:
            causes[column.features] += 1
        for column in columns:
            is_own = causes[column.features] == 1
            steps = np.diff(column.results[:, 0].astype(FLOAT64))
            is_whole = np.array_equal(column.results, np.round(column.results))
            is_number = column.tried.dtype in (FLOAT32, FLOAT64) or column.tried.dtype.kind == "i"
            is_monotonic = is_number and ((steps >= 0).all() or (steps <= 0).all())
            if is_monotonic and is_own[0] and np.count_nonzero(steps) > 1:
                self._monotonic.append(column)
                self.is_steered[column.features[0]] = True
            elif is_whole and is_own.all():
                self._encoded.append(column)
                self.is_steered[column.features] = True

    def _values_to_try(self, dtype: DType) -> Array:
        """An encoder's categories are among the constants, or the attributes, of the part."""
        held = [np.ravel(x.data) for x in self._part.constants if x.data is not None]
        held += [
            np.array(x) for n in self._part.nodes for x in n.attrs.values() if type(x) is tuple
        ]
        if dtype == STRING:
            texts = (item for x in held if x.dtype.kind in "OU" for item in x.ravel().tolist())
            return np.array(["", *dict.fromkeys(x for x in texts if isinstance(x, str))], STRING)
        whole = [
            x[x == np.round(x)] for x in held if x.dtype.kind in "if" and x.size <= _MOST_TRIED
        ]
        numbers = np.unique(np.concatenate([np.zeros(0), *whole]))
        return np.concatenate([_TRIED, numbers[np.abs(numbers) < 2**24][:_MOST_TRIED]]).astype(
            dtype
        )

    def _try(self, index: int, place: int, values: Array) -> _Column | None:
        def results(tried: Array) -> Array:
            matrices = self._repeated(len(tried))
            matrices[index][:, place] = tried
            with suppress(GraphwrightError, ValueError):
                return self.of(matrices)
            return np.zeros((0, self.width))

        tried = np.unique(values)
        if len(found := results(tried)) != len(tried):  # An encoder may refuse unknown categories.
            tried = np.unique(values[: len(_TRIED) + _MOST_TRIED_ALONE])
            tried = tried[[len(results(x)) == 1 for x in tried[:, None]]]
            if not tried.size or len(found := results(tried)) != len(tried):
                return None
        is_same = (found == found[0]) | (np.isnan(found) & np.isnan(found[0]))
        (features,) = np.nonzero(~is_same.all(axis=0))
        is_number = ~np.isnan(found[:, features]).any(axis=1)
        if not (features.size and is_number.any()):
            return None
        return _Column(index, place, tried[is_number], features, found[is_number][:, features])

    def _bisect(self, matrices: dict[int, Array], rows: Rows) -> None:
        """Give each column the first value whose feature is not below the one wanted, or the value
        before that if the feature is then out of bounds. All columns and rows go at once.
        """
        if not (columns := self._monotonic):
            return
        features = [column.features[0] for column in columns]
        wanted, most = rows.values[:, features], rows.high[:, features]
        ends = np.array([_ends(column) for column in columns])
        before, after = (np.repeat(end[None], len(wanted), axis=0) for end in ends.T)

        def put(keys: Array) -> Array:
            for column, own, is_missing in zip(columns, keys.T, np.isnan(wanted).T):
                x = matrices[column.input]
                if x.dtype.kind == "f":
                    own = np.where(is_missing, np.nan, from_keys(own.astype(f"i{x.itemsize}")))
                x[:, column.place] = own
            return self.of(matrices)[:, features]

        for _ in range(max(abs(int(a) - int(b)) for a, b in ends).bit_length()):
            middle = (before >> 1) + (after >> 1) + (before & after & 1)
            is_past = put(middle) >= wanted
            before, after = np.where(is_past, before, middle), np.where(is_past, middle, after)
        put(np.where(put(after) > most, before, after))


def _ends(column: _Column) -> Array:
    """The keys of a column's extreme values: first that with the least feature."""
    dtype = column.tried.dtype
    if dtype.kind == "i":
        ends = np.array([-1, 1]) * min(np.iinfo(dtype).max, 2**53)
    else:
        is_positive = column.tried[0] >= 0  # As under a logarithm.
        ends = to_keys(np.array([0 if is_positive else -1e30, 1e30], dtype)).astype(np.int64)
    return ends if column.results[0, 0] < column.results[-1, 0] else ends[::-1]
