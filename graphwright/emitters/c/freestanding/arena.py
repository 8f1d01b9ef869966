"""Places for buffers in one block of memory, such that those which are live together lie apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from graphwright.ir.types import DType

ALIGNMENT = 8


@dataclass(eq=False)
class Buffer:
    """Memory that is live from step ``first`` to step ``last``. ``plan`` sets its offset."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    size: int
    first: int
    last: int
    offset: int = 0


_ORDERS: list[Callable[[Buffer], tuple[int, int]]] = [
    lambda buffer: (-buffer.size, buffer.first),
    lambda buffer: (-buffer.size, -buffer.first),
    lambda buffer: (-buffer.size * (buffer.last - buffer.first + 1), buffer.first),
    lambda buffer: (buffer.first, -buffer.size),
    lambda buffer: (-buffer.last, -buffer.size),
]
_REPAIRS = 40
_MOST_REPAIRED = 2000
"""With more buffers than this, only the first plan of each order is tried."""


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def live_sums(buffers: Sequence[Buffer]) -> list[int]:
    """The bytes that are live at each step. No plan can be smaller than the largest sum."""
    changes = [0] * (max((buffer.last for buffer in buffers), default=0) + 2)
    for buffer in buffers:
        changes[buffer.first] += buffer.size
        changes[buffer.last + 1] -= buffer.size
    return list(accumulate(changes))


def plan(buffers: Sequence[Buffer]) -> int:
    """Set every offset, and return the arena's size.

    Each buffer takes the lowest gap that holds it. Several orders are tried, and in each the
    buffer that ends highest moves to the front, until the plan is as small as any can be.
    """
    if not buffers:
        return 0
    neighbours, least = _neighbours(buffers), max(live_sums(buffers))
    orders = [sorted(buffers, key=key) for key in _ORDERS]
    best: tuple[int, dict[Buffer, int]] | None = None
    for attempt in range(len(orders) * (_REPAIRS if len(buffers) <= _MOST_REPAIRED else 1)):
        order = orders[attempt % len(orders)]
        offsets = _first_fit(order, neighbours)
        highest = max(order, key=lambda buffer: offsets[buffer] + buffer.size)
        size = offsets[highest] + highest.size
        if best is None or size < best[0]:
            best = size, offsets
        if size == least:
            break
        order.remove(highest)
        order.insert(0, highest)
    assert best is not None
    for buffer, offset in best[1].items():
        buffer.offset = offset
    return best[0]


def _neighbours(buffers: Sequence[Buffer]) -> dict[Buffer, list[Buffer]]:
    """For each buffer, those that are live at some step at which it is."""
    found: dict[Buffer, list[Buffer]] = {}
    live: list[Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.first):
        live = [other for other in live if other.last >= buffer.first]
        found[buffer] = list(live)
        for other in live:
            found[other].append(buffer)
        live.append(buffer)
    return found


def _first_fit(order: list[Buffer], neighbours: dict[Buffer, list[Buffer]]) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    for buffer in order:
        offset = 0
        for start, size in sorted((offsets[x], x.size) for x in neighbours[buffer] if x in offsets):
            if start - offset >= buffer.size:
                break
            offset = max(offset, start + size)
        offsets[buffer] = offset
    return offsets
