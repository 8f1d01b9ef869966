"""Drawing the items of each input."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Dim, Graph, OptionalType, SequenceType, Type, dims
from graphwright.ir.types import STRING, Array, DType, Ints, is_integer
from graphwright.runtime.sampling.search import draw_sizes
from graphwright.runtime.sampling.usage import Usage, usage_of
from graphwright.runtime.sizes import Sizes

MAX_DRAWN_ITEMS = 1 << 28
_SEQUENCE_LENGTH = 3
_WORDS = ("one", "Two", "three words here", "fünf")


def draw_inputs(
    graph: Graph, seed: int = 0, sizes: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """Inputs by name that respect the graph's index ranges and size constraints.

    ``sizes`` gives some or all of the symbols, as one result of ``draw_sizes`` does.
    """
    drawer = _Drawer(seed, draw_sizes(graph, fixed=sizes)[0])
    return {x.name: drawer.draw(x.name, x.type, usage_of(x)) for x in graph.inputs}


class _Drawer:
    def __init__(self, seed: int, sizes: dict[str, int]) -> None:
        self._random = np.random.default_rng(seed)
        self._symbols = frozenset(sizes)
        self._sizes = Sizes(sizes)

    def draw(self, name: str, type_: Type, usage: Usage) -> Any:
        if isinstance(type_, OptionalType):
            return self.draw(name, type_.element, usage)
        if isinstance(type_, SequenceType):
            return [self.draw(name, type_.element, usage) for _ in range(_SEQUENCE_LENGTH)]
        if type_.shape is None:
            raise InputError(f"cannot draw input {name!r}: the model does not give its rank")
        shape = tuple(map(self._sizes.of, type_.shape))
        if math.prod(shape) > MAX_DRAWN_ITEMS:
            raise InputError(f"cannot draw input {name!r}: its shape {list(shape)} is too large")
        return np.asarray(self._items(name, type_.dtype, shape, usage)).astype(type_.dtype)

    def _items(self, name: str, dtype: DType, shape: Ints, usage: Usage) -> Any:
        random = self._random
        most = int(ml_dtypes.iinfo(dtype).max) if is_integer(dtype) else MAX_DRAWN_ITEMS
        if dtype == STRING:
            return random.choice(_WORDS, shape)
        if (rows := self._smallest(usage.tables)) is not None:
            rows = max(1, min(rows, most + 1))
            # Distinct where possible: a scatter to a repeated index has no defined result.
            return random.choice(rows, shape, replace=math.prod(shape) > rows)
        if "mask" in name.lower():
            return self._mask(shape)
        if dtype.kind == "b":
            return random.integers(0, 2, shape)
        if not is_integer(dtype):
            is_setting = len(shape) <= 1 and math.prod(shape) <= 4  # A scale or a temperature.
            if usage.positive or is_setting:
                return random.uniform(0.5, 1.5, shape)
            return random.standard_normal(shape, np.float32)
        if (longest := self._smallest(usage.lengths)) is not None:
            return self._lengths(shape, min(longest, most))
        if usage.compared:
            is_flag = usage.compared <= {0, 1}
            return self._mask(shape) if is_flag else random.choice(sorted(usage.compared), shape)
        if dtype.itemsize == 1:
            return random.integers(ml_dtypes.iinfo(dtype).min, most + 1, shape)
        return random.integers(1, 4, shape)  # Safe as a count, a size or a divisor.

    def _smallest(self, limits: list[Dim]) -> int | None:
        """The least of ``limits``, where one that depends on data is taken to be 1."""
        sizes = (self._sizes.of(n) if dims.symbols(n) <= self._symbols else 1 for n in limits)
        return min(sizes, default=None)

    def _lengths(self, shape: Ints, longest: int) -> Array:
        """Lengths of padded rows, of which the first is full."""
        lengths = np.array(self._random.integers(min(1, longest), longest + 1, shape))
        lengths.reshape(-1)[:1] = longest
        return lengths

    def _mask(self, shape: Ints) -> Array:
        """Ones, then zeros for padding, along the last axis."""
        if not shape:
            return np.ones(())
        return np.arange(shape[-1]) < self._lengths(shape[:-1], shape[-1])[..., None]
