"""A context: all that one call writes, in C and in Python."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, InputError
from graphwright.ir.types import Array, DType, Ints
from graphwright.runtime.engines.native.binding import CArray
from graphwright.runtime.engines.native.host import Crossing, Host

_SMALL_BYTES = 1 << 15
"""An input of this size is copied sooner than its address is found."""
_REMEMBERED_SHAPES = 256


class _Input:
    """An input's gw_array, and a buffer for its small values, with a view for each recent shape."""

    __slots__ = ("_array", "_buffer", "_bytes", "_dtype", "_views", "shape", "view")

    def __init__(self, array: CArray, dtype: DType) -> None:
        self._array, self._bytes, self._dtype = array, memoryview(array).cast("B"), dtype
        self._buffer = np.empty(_SMALL_BYTES, np.uint8)
        self._views: dict[Ints, tuple[Array, bytes]] = {}
        self.view = self._buffer
        self.shape: Ints | None = None
        """That of ``view``, while the gw_array describes it."""

    def describe(self, given: Array) -> Array:
        """Fill in the gw_array for these items, and return what must stay alive."""
        self.shape = None
        if known := self._views.get(given.shape):
            view, self._bytes[:] = known
        elif given.size * self._dtype.itemsize > _SMALL_BYTES:
            return self._array.describe(np.asarray(given, self._dtype))
        else:
            if len(self._views) >= _REMEMBERED_SHAPES:
                self._views.clear()
            view = self._array.describe(np.ndarray(given.shape, self._dtype, self._buffer))
            self._views[given.shape] = view, self._bytes.tobytes()
        view[...] = given
        self.view, self.shape = view, view.shape
        return view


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
        self._slots = [_Input(x, port.dtype) for x, port in zip(given, inputs) if self._all_in_c]
        self._views: dict[bytes, list[Array]] = {}
        """Views of the outputs by the bytes of their gw_arrays. They serve whenever those recur."""
        self._last: tuple[bytes, list[Array]] = b"", []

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
            alive = []
            for slot, given in zip(self._slots, inputs):
                if slot.shape == given.shape:
                    slot.view[...] = given
                else:
                    alive.append(slot.describe(given))
        else:
            alive = host.hand_over(self._inputs[: len(inputs)], inputs, self._given)
        try:
            if state:
                count -= len(self._inputs) - len(inputs)
                for slot in self._slots[len(inputs) :]:  # C points these gw_arrays at the state.
                    slot.shape = None
                status = library.gw_stream_run(*self._arguments, *state)
            else:
                status = library.gw_context_run(*self._arguments)
            if status or host.error is not None:
                raise self._failure()
            if not self._all_in_c:
                return list(map(self._result, self._outputs[:count], self._returned))
            heads, (last_heads, views) = self._heads.tobytes(), self._last
            if heads != last_heads or len(views) != count:  # This is quicker than a hash.
                views = self._view_outputs(heads, count)
                self._last = heads, views
            return list(map(np.ndarray.copy, views))
        finally:
            alive.clear()
            host.held.clear()

    def _view_outputs(self, heads: bytes, count: int) -> list[Array]:
        if (known := self._views.get(heads)) is not None and len(known) == count:
            return known
        if len(self._views) >= _REMEMBERED_SHAPES:
            self._views.clear()
        views = [x.view(port.dtype) for x, port in zip(self._returned[:count], self._outputs)]
        self._views[heads] = views
        return views

    def _result(self, port: Crossing, array: CArray) -> Any:
        if (value := port.held) is None:
            return array.view(port.dtype).copy()
        return self._host.held[value] if value.data is None else value.data.copy()

    def _failure(self) -> BaseException:
        error = self._host.error
        self._connect()
        message = self._library.gw_context_error(self.handle).decode(errors="replace")
        return error or InputError(f"the model cannot take these inputs: {message}")
