"""Putting the outputs of batches together."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.types import Array, DType, Ints
from graphwright.runtime.batching.slices import copy
from graphwright.runtime.batching.splitting import Place

Allocate = Callable[[Ints, DType], Array]


def whole_shape(name: str, part: Any, place: Place, count: int, rows: int) -> Ints:
    """The shape for ``rows`` rows of an output that is ``part`` for ``count`` of them."""
    if not isinstance(part, np.ndarray):
        raise InputError(f"the output {name!r} is not a tensor, so cannot be joined from batches")
    shape = list(part.shape)
    if count == 1 and len(shape) + 1 == place.rank:
        shape.insert(place.axis, 1)
    if place.axis >= len(shape) or shape[place.axis] * rows % count:
        raise InputError(
            f"the output {name!r} has shape {shape} for {count} rows, "
            "so cannot be joined from batches"
        )
    shape[place.axis] = shape[place.axis] * rows // count
    return tuple(shape)


class Joiner:
    """Gathers ``rows`` rows, in order. An output with no place is the same for every batch."""

    def __init__(self, places: Mapping[str, Place], rows: int, allocate: Allocate = np.empty):
        self.outputs: dict[str, Any] = {}
        self._places, self._rows, self._allocate = places, rows, allocate
        self._done = 0

    def add(self, outputs: Mapping[str, Any], count: int) -> None:
        """Take the outputs for the next ``count`` rows."""
        for name, part in outputs.items():
            if name not in self._places:
                self.outputs.setdefault(name, part)
                continue
            place = self._places[name]
            shape = whole_shape(name, part, place, count, self._rows)
            if name not in self.outputs:
                self.outputs[name] = self._allocate(shape, part.dtype)
            whole = self.outputs[name]
            check_alike(name, whole.shape, shape)
            if whole.size:
                blocks = math.prod(shape[: place.axis]) * place.runs
                width = part.size // blocks
                start = whole.size // blocks * self._done // self._rows
                target = whole.reshape(blocks, -1)[:, start : start + width]
                copy(target, part.reshape(blocks, width))
        self._done += count


def check_alike(name: str, first: Ints, shape: Ints) -> None:
    """Refuse an output for which two batches imply different whole shapes."""
    if first != shape:
        raise InputError(
            f"the output {name!r} cannot be joined from batches, as its sizes depend on the data: "
            f"one batch makes it {list(first)}, and another {list(shape)}"
        )
