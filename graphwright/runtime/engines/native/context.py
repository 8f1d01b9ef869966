"""A context: all that one call writes, in C and in Python."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, InputError
from graphwright.ir.types import Array
from graphwright.runtime.engines.native.binding import CArray
from graphwright.runtime.engines.native.host import Crossing, Host

_SMALL_BYTES = 1 << 14
"""An input of this size is copied sooner than its address is found."""


class Context:
    """A gw_context. It serves one call at a time, and its user keeps the model alive."""

    def __init__(
        self,
        library: ctypes.CDLL,
        model: int,
        inputs: Sequence[Crossing],
        outputs: Sequence[Crossing],
        host: Host,
    ) -> None:
        self.handle = library.gw_context_new(model)
        if not self.handle:
            raise GraphwrightError("there is not enough memory for the model")
        # At exit, another thread may still be in a run.
        weakref.finalize(self, library.gw_context_free, self.handle).atexit = False
        self._library, self._inputs, self._outputs, self._host = library, inputs, outputs, host
        self._connect()
        given, returned = (CArray * len(inputs))(), (CArray * len(outputs))()
        self._heads = memoryview(returned).cast("B") if outputs else memoryview(b"")
        self._arguments = (
            ctypes.c_void_p(self.handle),
            ctypes.byref(given),
            ctypes.byref(returned),
        )
        # Indexing a ctypes array makes a new object each time.
        self._given, self._returned = list(given), list(returned)
        self._all_in_c = all(port.held is None for port in (*inputs, *outputs))
        self._copies: list[Array | None] = [None] * len(inputs)
        """The context's own array that each input's gw_array points at, if it is small."""
        self._results: tuple[bytes, list[Array]] = (b"", [])
        """The last outputs' gw_arrays, and views of them, which serve whenever those recur."""

    def _connect(self) -> None:
        callback = self._host.callback()
        self._library.gw_context_set_host(self.handle, callback)
        self._callback, self._host.error = callback, None

    def run(self, inputs: Sequence[Any], state: tuple[int, ...] = ()) -> list[Any]:
        """The outputs for inputs of the right dtypes, in the graph's order.

        With ``state``, a gw_state and its version, both leave out the ports that are state.
        """
        host, library, count = self._host, self._library, len(self._outputs)
        if host.error is not None:  # A second signal cut the last run's ending short.
            self._connect()
        if self._all_in_c:
            alive = self._describe(inputs)
        else:
            alive = host.hand_over(self._inputs[: len(inputs)], inputs, self._given)
        try:
            if state:
                pairs = len(self._inputs) - len(inputs)
                count -= pairs
                self._copies[-pairs:] = [None] * pairs  # C points these gw_arrays at the state.
                status = library.gw_stream_run(*self._arguments, *state)
            else:
                status = library.gw_context_run(*self._arguments)
            if status or host.error is not None:
                raise self._failure()
            if not self._all_in_c:
                return list(map(self._result, self._outputs[:count], self._returned))
            heads, views = self._results
            if (now := self._heads.tobytes()) != heads or len(views) != count:
                views = [x.view(y.dtype) for x, y in zip(self._returned[:count], self._outputs)]
                self._results = now, views
            return list(map(np.ndarray.copy, views))
        finally:
            alive.clear()
            host.held.clear()

    def _describe(self, inputs: Sequence[Any]) -> list[Array]:
        """Fill in the inputs' gw_arrays, and return what must stay alive."""
        copies, alive = self._copies, []
        for place, given in enumerate(inputs):
            copy = copies[place]
            if copy is not None and copy.shape == given.shape:
                copy[...] = given
                continue
            copies[place] = None
            array = np.asarray(given, self._inputs[place].dtype)
            if array.nbytes <= _SMALL_BYTES:
                copies[place] = self._given[place].describe(array.copy())
            else:
                alive.append(self._given[place].describe(array))
        return alive

    def _result(self, port: Crossing, array: CArray) -> Any:
        if (value := port.held) is None:
            return array.view(port.dtype).copy()
        return self._host.held[value] if value.data is None else value.data.copy()

    def _failure(self) -> BaseException:
        error = self._host.error
        self._connect()
        message = self._library.gw_context_error(self.handle).decode(errors="replace")
        return error or InputError(f"the model cannot take these inputs: {message}")
