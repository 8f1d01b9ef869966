"""Drawing the items of each input."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Dim, Graph, OptionalType, SequenceType, Type, dims
from graphwright.ir.decoders import MASK, POSITIONS
from graphwright.ir.ports import Ports
from graphwright.ir.types import STRING, Array, DType, Ints, iinfo, is_float, is_integer
from graphwright.runtime.decoding import History
from graphwright.runtime.sampling.search import draw_sizes
from graphwright.runtime.sampling.tables import fill_columns
from graphwright.runtime.sampling.usage import Usage, usage_of
from graphwright.runtime.sizes import Sizes, input_symbols

MAX_DRAWN_ITEMS = 1 << 28
_SEQUENCE_LENGTH = 3
_MOST_CONSTANTS = 16
_HIDDEN_SCORE = -1e4
_POSITIONS = 100
_WORDS = ("one", "Two", "three words here", "fünf")


@dataclass(frozen=True)
class Style:
    """What drawn floats look like. ``sign`` is 1 or -1 where all are to have one sign."""

    scale: float = 1.0
    sign: int = 0


PLAIN = Style()


def draw_inputs(
    graph: Graph, seed: int = 0, sizes: Mapping[str, int] | None = None, style: Style = PLAIN
) -> dict[str, Any]:
    """Inputs by name that respect the graph's index ranges and size constraints.

    ``sizes`` gives some or all of the symbols. Successive seeds take turns through the constants
    that an input is compared with, and through the ways in which rows are padded.
    """
    is_whole = sizes is not None and sizes.keys() >= set(input_symbols(graph))
    chosen = sizes if sizes is not None and is_whole else draw_sizes(graph, fixed=sizes)[0]
    drawer = _Drawer(seed, dict(chosen), style, has_settings=sizes_follow_data(graph))
    inputs = {x.name: drawer.draw(x.name, x.type, usage_of(x)) for x in graph.inputs}
    fill_columns(graph, inputs, seed)
    if seed % 2 and MASK in inputs and graph.state and History.of(Ports.of(graph)):
        inputs[MASK] = np.flip(inputs[MASK], -1).copy()  # Prompts are padded on the left.
    return inputs


def sizes_follow_data(graph: Graph) -> bool:
    """Whether a size is computed from items, so that wild inputs could ask for any memory."""
    for node in graph.walk():
        slots = range(3) if node.kind == "Range" else node.op.sizes
        for value in (node.inputs[slot] for slot in slots if node.inputs[slot] is not None):
            if value.known is None and value.contents is None and node.kind != "Reshape":
                return True
    return False


class _Drawer:
    def __init__(self, seed: int, sizes: dict[str, int], style: Style, has_settings: bool) -> None:
        self._seed, self._random = seed, np.random.default_rng(seed)
        self._symbols, self._sizes = frozenset(sizes), Sizes(sizes)
        self._style, self._has_settings = style, has_settings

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
        if dtype == STRING:
            return self._random.choice(_WORDS, shape)
        most = int(iinfo(dtype).max) if is_integer(dtype) else MAX_DRAWN_ITEMS
        if (rows := self._smallest(usage.tables)) is not None:
            return self._indices(shape, max(1, min(rows, most + 1)), usage)
        if usage.offsets is not None:
            return self._offsets(shape, *usage.offsets)
        is_flag = is_integer(dtype) and bool(usage.compared) and usage.compared <= {0, 1}
        if dtype.kind == "b" or "mask" in name.lower() or (is_flag and len(shape) > 1):
            return self._mask(name, dtype, shape, usage)
        if is_integer(dtype) and name == POSITIONS:
            telling = [x for x in _telling_values(usage, dtype) if 0 <= x <= most]
            return self._with_constants(
                np.asarray(self._random.integers(0, _POSITIONS, shape)), telling
            )
        if is_integer(dtype):
            return self._integers(dtype, shape, usage)
        sign = self._style.sign
        telling = [x for x in _telling_values(usage, dtype) if not sign or x * sign > 0]
        return self._with_constants(self._floats(shape, usage), telling)

    def _indices(self, shape: Ints, rows: int, usage: Usage) -> Array:
        # Distinct where possible: a scatter to a repeated index has no defined result.
        indices = np.asarray(self._random.choice(rows, shape, replace=math.prod(shape) > rows))
        for place, end in ((0, 0), (-1, rows - 1)) if self._seed % 2 and indices.size > 2 else ():
            if end not in indices:
                indices.flat[place] = end
        telling = _telling_values(usage, np.dtype(np.int64))
        return self._with_constants(indices, [x for x in telling if 0 <= x < rows])

    def _offsets(self, shape: Ints, total: Dim, has_end: bool) -> Array:
        count = self._smallest([total]) or 0
        offsets = np.sort(self._random.integers(0, count + 1, math.prod(shape)))
        if has_end:
            offsets[-1:] = count
        offsets[:1] = 0
        return offsets.reshape(shape)

    def _integers(self, dtype: DType, shape: Ints, usage: Usage) -> Any:
        limits, random = iinfo(dtype), self._random
        if (longest := self._smallest(usage.lengths)) is not None:
            return self._lengths(shape, min(longest, int(limits.max)))
        telling = [x for x in _telling_values(usage, dtype) if limits.min <= x <= limits.max]
        if usage.counts_trips:
            return np.full(shape, self._in_turn([3, 0, 1, 9]))
        if telling and math.prod(shape) == 1:  # A switch, such as a sample rate.
            return np.full(shape, self._in_turn([*telling, max(telling) // 2 or max(telling) + 1]))
        if len(telling) > _MOST_CONSTANTS:  # As in a one-hot encoding.
            return random.choice(telling, shape)
        if dtype.itemsize == 1:
            return self._with_constants(random.integers(limits.min, limits.max + 1, shape), telling)
        items = random.integers(1, 4, shape)  # Safe as a count, a size or a divisor.
        if self._style.scale > 1 and not self._has_settings:
            signs = self._style.sign or random.choice([-1, 1], shape)
            items = random.integers(1, int(4 * self._style.scale), shape) * (
                signs if limits.min else 1
            )
        return self._with_constants(np.asarray(items), telling)

    def _floats(self, shape: Ints, usage: Usage) -> Array:
        style = self._style
        is_small = len(shape) <= 1 and math.prod(shape) <= 4  # A scale or a temperature, perhaps.
        if is_small and (self._has_settings or style == PLAIN):
            return np.asarray(self._random.uniform(0.5, 1.5, shape))
        if usage.positive:
            return np.asarray(self._random.uniform(0.5, 1.5, shape) * style.scale)
        if style.sign:
            return np.asarray(self._random.random(shape, np.float32) * (style.sign * style.scale))
        return np.asarray(self._random.standard_normal(shape, np.float32) * style.scale)

    def _with_constants(self, items: Array, constants: Sequence[float]) -> Array:
        """Put ``constants`` among the items: as padding at the ends of rows, or else anywhere."""
        if not constants or not items.size:
            return items
        if items.size == 1:
            return np.full_like(items, self._in_turn([*constants, items.item()]))
        if self._seed % 2 == 0 and items.ndim > 1:
            kept = self._padded_rows(items.shape[:2]).reshape(
                *items.shape[:2], *[1] * (items.ndim - 2)
            )
            return np.where(
                kept, items, sorted(constants, key=abs)[self._seed // 2 % len(constants)]
            )
        count = min(max(len(constants), items.size // 4), items.size - 1)
        items.flat[1 + self._random.choice(items.size - 1, count, replace=False)] = np.resize(
            np.roll(constants, self._seed), count
        )
        return items

    def _in_turn(self, choices: Sequence[Any]) -> Any:
        """Each choice for one of the first seeds. Later, inputs choose independently."""
        is_early = self._seed < len(choices)
        return choices[self._seed if is_early else int(self._random.integers(len(choices)))]

    def _smallest(self, limits: list[Dim]) -> int | None:
        """The least of ``limits``, where one that depends on data is taken to be 1."""
        sizes = (self._sizes.of(n) if dims.symbols(n) <= self._symbols else 1 for n in limits)
        return min(sizes, default=None)

    def _lengths(self, shape: Ints, longest: int) -> Array:
        """Lengths of padded rows, of which the first is full."""
        lengths = np.array(self._random.integers(min(1, longest), longest + 1, shape))
        lengths.reshape(-1)[:1] = longest
        return lengths

    def _padded_rows(self, shape: Ints, *, all_padded: bool = False) -> Array:
        """True, and then false for padding, along the last axis. The last row is always padded."""
        lengths = self._lengths(shape[:-1], shape[-1])
        if shape[-1] > 1:
            padded = lengths.reshape(-1)[0 if all_padded else -1 :]
            padded[...] = self._random.integers(1, shape[-1], padded.shape)
        return np.arange(shape[-1]) < lengths[..., None]

    def _mask(self, name: str, dtype: DType, shape: Ints, usage: Usage) -> Any:
        """Padded rows, of which none is wholly hidden, whichever value hides."""
        if math.prod(shape) == 1 and len(shape) < 2:
            return np.full(shape, self._in_turn([1, 0]))
        hides = True if usage.hides is None and "pad" in name.lower() else usage.hides
        is_unclear = hides is None and dtype.kind == "b"
        kept = self._padded_rows(shape, all_padded=is_unclear)
        if usage.is_added and is_float(dtype) and hides is None:
            return np.where(kept, 0, _HIDDEN_SCORE)
        if is_unclear and self._seed % 3 == 2:
            return self._random.permuted(kept, axis=-1)
        return ~kept if hides or (is_unclear and self._seed % 3 == 1) else kept


def _telling_values(usage: Usage, dtype: DType) -> list[Any]:
    """The constants that an input is compared with, and each threshold with its neighbours."""
    if is_integer(dtype):
        near = {math.floor(x) + step for x in usage.thresholds for step in (-1, 0, 1)}
        return sorted({int(x) for x in usage.compared if x == int(x)} | near)
    near_floats = {x + step * (abs(x) or 1) for x in usage.thresholds for step in (-0.01, 0, 0.01)}
    return sorted(usage.compared | near_floats)
