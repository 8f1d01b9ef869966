"""Choosing typical sizes for the symbols that the user left open."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import chain

from graphwright.errors import InputError
from graphwright.ir import Graph, Sym, dims
from graphwright.ir.guards import Guard
from graphwright.ir.types import tensor_of
from graphwright.runtime.sampling.positions import position_guards
from graphwright.runtime.sampling.search import draw_sizes
from graphwright.runtime.sizes import Sizes, decidable_guards

_BATCH = re.compile("batch|^[nb]$", re.IGNORECASE)
_LENGTH = re.compile("seq|len|time|token|frame|sample|step|past", re.IGNORECASE)

_BATCHES = (1,)
_LENGTHS = (128, 256, 512, 1024, 16000, 64, 32)
_SIDES = (224, 256, 512, 128, 64, 32)
_VOLUME_SIDES = (32, 64, 128, 16)
"""The sizes that are tried for each kind of axis, in order."""


def typical_sizes(graph: Graph) -> dict[str, int]:
    """A batch of 1, images of 224 and sequences of 128, as far as the model accepts them.

    It is empty if no sizes are found that the model accepts.
    """
    wishes = _wishes(graph)
    first = {name: wish[0] for name, wish in wishes.items()}
    guards = _guards(graph, set(wishes))

    def broken(sizes: Mapping[str, int]) -> set[Guard]:
        return set(filter(Sizes(sizes).complaint, guards))

    def completed(fixed: Mapping[str, int]) -> dict[str, int] | None:
        """``fixed`` with the other symbols, at their first wishes if that breaks nothing."""
        if not broken(sizes := first | dict(fixed)):
            return sizes
        try:
            return draw_sizes(graph, fixed=fixed)[0]
        except InputError:
            return None

    # One other wish is often enough, as for a mask that covers the past and the present.
    seconds = (first | {name: wish[1]} for name, wish in wishes.items() if len(wish) > 1)
    for sizes in chain([first], seconds):
        if not broken(sizes):
            return sizes

    best = completed({})
    if best is None:
        return {}
    # Branches may exclude each other, so some guards can stay broken whatever is chosen.
    excused = broken(best)
    settled: dict[str, int] = {}
    for name in sorted(wishes, key=lambda name: wishes[name] != _BATCHES):
        for size in wishes[name]:
            trial = best if best[name] == size else completed(settled | {name: size})
            if trial is not None and broken(trial) <= excused:
                best, settled[name] = trial, size
                break
    return {name: best[name] for name in wishes}


def _wishes(graph: Graph) -> dict[str, tuple[int, ...]]:
    wishes: dict[str, tuple[int, ...]] = {}
    for value in graph.inputs:
        shape = tensor_of(value.type).shape or ()
        for axis, dim in enumerate(shape):
            for name in dims.symbols(dim):
                wish = _wish(name, axis, len(shape))
                if name not in wishes or wish == _BATCHES:
                    wishes[name] = wish
    return wishes


def _wish(name: str, axis: int, rank: int) -> tuple[int, ...]:
    if _BATCH.search(name):
        return _BATCHES
    if _LENGTH.search(name):
        return _LENGTHS
    if axis == 0 and rank > 1:
        return _BATCHES
    return _LENGTHS if rank < 4 else _SIDES if rank == 4 else _VOLUME_SIDES


def _guards(graph: Graph, symbols: set[str]) -> list[Guard]:
    """What the nodes demand, and that no tensor shrinks to nothing."""
    values = (value for node in graph.walk() for value in node.outputs if value.has_rank)
    inner = {dim for value in values for dim in value.shape if isinstance(dim, Sym)}
    filled = (Guard(">=", dim, 1, "a size") for dim in inner if dims.symbols(dim) <= symbols)
    return [*decidable_guards(graph.walk(), symbols), *position_guards(graph, symbols), *filled]
