"""A stream's state in C memory, as ``templates/c/stream.c.in`` keeps it."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_void_p
from typing import Any, NamedTuple

from graphwright.errors import GraphwrightError
from graphwright.ir.types import Array
from graphwright.runtime.engines.native.binding import CArray, declare

_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "gw_state_new": (c_void_p, [c_void_p]),
    "gw_state_get": (None, [c_void_p, c_int, c_int, c_void_p, c_void_p]),
    "gw_state_free": (None, [c_void_p]),
    "gw_stream_run": (c_int, [c_void_p, c_void_p, c_void_p, c_void_p, c_int]),
}

Run = Callable[[Sequence[Any], tuple[int, int]], list[Any]]
"""An engine's run, given a gw_state and the version to read."""


class Buffers:
    """A gw_state whose version 0 is a copy of ``values``."""

    def __init__(self, library: ctypes.CDLL, run: Run, values: Sequence[Array]) -> None:
        declare(library, _SIGNATURES)
        described = (CArray * len(values))()
        dense = list(map(CArray.describe, described, values))
        self.handle = library.gw_state_new(described)
        if not self.handle:
            raise GraphwrightError("there is not enough memory for the stream's state")
        # At exit, another thread may still be in a run.
        weakref.finalize(self, library.gw_state_free, self.handle).atexit = False
        self.library, self.run, self.dtypes = library, run, [x.dtype for x in dense]


class NativeState(NamedTuple):
    """One version of some buffers. It is a ``KeptState``."""

    buffers: Buffers
    version: int = 0

    def run(self, inputs: Sequence[Any]) -> tuple[list[Any], NativeState]:
        buffers, version = self
        return buffers.run(inputs, (buffers.handle, version)), NativeState(buffers, 1 - version)

    def views(self) -> list[Array]:
        buffers, value, room, views = self.buffers, CArray(), CArray(), []
        for index, dtype in enumerate(buffers.dtypes):
            place = (buffers.handle, self.version, index)
            buffers.library.gw_state_get(*place, byref(value), byref(room))
            corner: Any = (*map(slice, value.shape[: value.rank]), ...)
            views.append(room.view(dtype)[corner])
        return views
