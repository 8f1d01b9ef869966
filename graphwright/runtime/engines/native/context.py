"""A context: all that one call writes, in C and in Python."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

from graphwright.errors import GraphwrightError, InputError
from graphwright.runtime.engines.native.binding import CArray
from graphwright.runtime.engines.native.host import Crossing, Host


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
        self._arguments = (self.handle, given, returned)
        # Indexing a ctypes array makes a new object each time.
        self._given, self._returned = list(given), list(returned)

    def _connect(self) -> None:
        callback = self._host.callback()
        self._library.gw_context_set_host(self.handle, callback)
        self._callback, self._host.error = callback, None

    def run(self, inputs: Sequence[Any], state: tuple[int, ...] = ()) -> list[Any]:
        """The outputs for inputs of the right dtypes, in the graph's order.

        With ``state``, a gw_state and its version, both leave out the ports that are state.
        """
        host, taken, given = self._host, self._inputs, self._outputs
        function = self._library.gw_context_run
        if state:
            count = len(taken) - len(inputs)
            function, taken, given = self._library.gw_stream_run, taken[:-count], given[:-count]
        if host.error is not None:  # A second signal cut the last run's ending short.
            self._connect()
        alive = host.hand_over(taken, inputs, self._given)
        try:
            if function(*self._arguments, *state) or host.error is not None:
                raise self._failure()
            return list(map(self._result, given, self._returned))
        finally:
            alive.clear()
            host.held.clear()

    def _result(self, port: Crossing, array: CArray) -> Any:
        if (value := port.held) is None:
            return array.view(port.dtype).copy()
        return self._host.held[value] if value.data is None else value.data.copy()

    def _failure(self) -> BaseException:
        error = self._host.error
        self._connect()
        message = self._library.gw_context_error(self.handle).decode(errors="replace")
        return error or InputError(f"the model cannot take these inputs: {message}")
