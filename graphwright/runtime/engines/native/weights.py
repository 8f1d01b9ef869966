"""Handing a model its weights, so that each of them is in memory about once.

Most weights are needed only until C has packed them. They are lent to it for one step each, and
what they occupied is given back before the next.
"""

from __future__ import annotations

import ctypes
import mmap

import numpy as np

from graphwright.emitters.c.interface import Program
from graphwright.errors import GraphwrightError
from graphwright.ir.mapped import drop_pages, file_of
from graphwright.ir.types import Array

_PIECE_BYTES = 4 << 20


def load_weights(library: ctypes.CDLL, model: int, program: Program) -> list[Array]:
    """Take a new model through its preparation, and return the arrays that must outlive it."""
    weights, staging = program.weights, _Staging()
    files = {file for array in weights if (file := file_of(array)) is not None}
    for file in files:
        file.drop_pages()
    # Pages are dropped in whole blocks, so each step would bring all of a small file back.
    has_large_file = any(len(file) > _PIECE_BYTES for file in files)

    kept = {i: _readable(weights[i], aligned=i not in program.bytewise) for i in program.lasting}
    for index, array in kept.items():
        library.gw_model_set_weight(model, index, array.ctypes.data)

    for step, borrowed in program.packing_steps():
        lent = {
            index: _readable(weights[index], staging=None if place else staging)
            for place, index in enumerate(borrowed)
        }
        for index, array in lent.items():
            library.gw_model_set_weight(model, index, array.ctypes.data)
        if library.gw_model_prepare(model, step):
            raise GraphwrightError("there is not enough memory for the model's weights")
        for array in lent.values() if has_large_file else ():
            drop_pages(array)

    for file in files:
        file.drop_pages()
    return list(kept.values())


class _Staging:
    """Room for one copy at a time. Unlike the heap, it surely goes back to the system."""

    def __init__(self) -> None:
        self._memory: mmap.mmap | None = None

    def like(self, array: Array) -> Array:
        """A dense array that replaces the last one. Pages are reused, as new ones are slow."""
        needed = array.nbytes + -array.nbytes % mmap.PAGESIZE
        if self._memory is None or not needed <= len(self._memory) <= 2 * needed:
            self._memory = mmap.mmap(-1, needed, access=mmap.ACCESS_COPY)
        return np.ndarray(array.shape, array.dtype, self._memory)


def _readable(array: Array, *, aligned: bool = True, staging: _Staging | None = None) -> Array:
    """``array`` if C can read it where it lies, and otherwise a copy."""
    if array.flags.c_contiguous and (array.flags.aligned or not aligned):
        return array
    copy = staging.like(array) if staging else np.empty(array.shape, array.dtype)
    pieces = [(copy, array)]
    if array.flags.c_contiguous:
        target, source = (x.reshape(-1).view(np.uint8) for x in (copy, array))
        starts = range(0, array.nbytes, _PIECE_BYTES)
        pieces = [(target[i : i + _PIECE_BYTES], source[i : i + _PIECE_BYTES]) for i in starts]
    for to, piece in pieces:
        to[...] = piece
        drop_pages(piece)
    return copy
