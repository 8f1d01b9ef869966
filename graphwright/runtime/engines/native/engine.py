"""The native engine: a graph's C, compiled and called through ctypes."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphwright.emitters.c.interface import Program, passed_operands, shares_shape
from graphwright.emitters.c.scalars import MAX_RANK, is_native
from graphwright.errors import GraphwrightError, InputError
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.types import Array, DType
from graphwright.runtime.engines.native.forking import fork_safe_lock
from graphwright.runtime.engines.native.programs import prepare
from graphwright.runtime.engines.native.weights import load_weights
from graphwright.runtime.runner import Runner
from graphwright.runtime.store.libraries import load_library


class _CArray(ctypes.Structure):
    """gw_array"""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * MAX_RANK),
    )

    def describe(self, array: Array) -> Array:
        """Point at ``array`` or at a dense copy of it, and return the one to keep alive."""
        array = _dense(array)
        self.data, self.rank = array.ctypes.data, array.ndim
        self.shape[: array.ndim] = array.shape
        return array

    def copy(self, dtype: DType) -> Array:
        array = np.empty(self.shape[: self.rank], dtype)
        ctypes.memmove(array.ctypes.data, self.data, array.nbytes)
        return array


def _dense(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


_Arrays = ctypes.POINTER(_CArray)
_POLL = -1


class _Request(ctypes.Structure):
    """gw_request"""

    _fields_ = (
        ("node", ctypes.c_int),
        ("done", ctypes.c_int),
        ("operands", _Arrays),
        ("results", _Arrays),
    )


_Callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Request))
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "gw_model_new": (ctypes.c_void_p, [ctypes.c_int]),
    "gw_model_set_weight": (None, [ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]),
    "gw_model_prepare": (ctypes.c_int, [ctypes.c_void_p, ctypes.c_int]),
    "gw_model_run": (ctypes.c_int, [ctypes.c_void_p, _Arrays, _Arrays]),
    "gw_model_error": (ctypes.c_char_p, [ctypes.c_void_p]),
    "gw_model_set_host": (None, [ctypes.c_void_p, _Callback]),
    "gw_model_free": (None, [ctypes.c_void_p]),
}


class _Port(NamedTuple):
    """What a call needs to know of a value, worked out once."""

    dtype: DType
    shares_shape: bool
    held: Value | None
    """The value, if C cannot hold it. Any other is left out, so as to keep no graph alive."""

    @classmethod
    def of(cls, value: Value) -> _Port:
        return cls(value.dtype, shares_shape(value), None if is_native(value) else value)


class _Host:
    """Runs on NumPy the nodes that have no C, and keeps the values that C cannot hold."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.held: dict[Value, Any] = {}
        self.error: BaseException | None = None
        self._nodes = [
            (passed_operands(node), Interpreter(_graph_of(node)), list(map(_Port.of, node.outputs)))
            for node in nodes
        ]
        self._results: list[Array] = []

    def callback(self) -> Any:
        """A gw_host that serves requests until the first of them fails.

        A signal that came during the run raises its exception as soon as any Python runs. That
        would be before a function had entered its ``try``, but a generator resumes inside it.
        """
        server = self._serve()
        next(server)
        return _Callback(server.send)

    def _serve(self) -> Generator[None, Any, None]:
        try:
            while True:
                request = (yield).contents
                if request.node != _POLL:
                    self._run(request)
                request.done = True
        except GeneratorExit:
            raise
        except BaseException as error:  # It cannot pass through C, so `run` raises it again.
            self.error = error
        while True:
            yield

    def _run(self, request: _Request) -> None:
        passed, interpreter, ports = self._nodes[request.node]
        given = {value: request.operands[i].copy(value.dtype) for i, value in enumerate(passed)}
        graph = interpreter.graph
        items = interpreter.run([given[x] if x in given else self.held[x] for x in graph.inputs])
        self._results = self.hand_over(ports, items, request.results)

    def hand_over(self, ports: Sequence[_Port], items: Sequence[Any], arrays: Any) -> list[Array]:
        """Show ``items`` to C as far as it can see them, and return what must stay alive."""
        shown = []
        for place, ((dtype, has_shape, held), item) in enumerate(zip(ports, items, strict=True)):
            if held is not None:
                self.held[held] = item
            if has_shape:
                shown.append(arrays[place].describe(np.asarray(item, dtype)))
        return shown


def _graph_of(node: Node) -> Graph:
    graph = Graph()
    graph.inputs = [value for value in dict.fromkeys(node.reads) if value.data is None]
    graph.nodes, graph.outputs = [node], node.outputs
    return graph


class NativeEngine(Runner):
    """Runs one graph in C. Calls from several threads take turns, each on the whole pool."""

    ours = True

    def __init__(self, graph: Graph, threads: int) -> None:
        self._start(*prepare(graph), threads)

    def _start(self, program: Program, path: Path, threads: int) -> None:
        self.fallbacks = [node.label for node in program.hosted]
        self._library = library = load_library(path)
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments

        self._model = library.gw_model_new(threads)
        if not self._model:
            raise GraphwrightError("there is not enough memory for the model")
        # At exit, another thread may still be in a run.
        weakref.finalize(self, library.gw_model_free, self._model).atexit = False
        self._weights = load_weights(library, self._model, program)

        self._host = _Host(program.hosted)
        self._connect()
        self._inputs = list(map(_Port.of, program.graph.inputs))
        self._outputs = list(map(_Port.of, program.graph.outputs))
        self._given = (_CArray * len(self._inputs))()
        self._returned = (_CArray * len(self._outputs))()
        # Indexing a ctypes array makes a new object each time.
        self._each_given, self._each_returned = list(self._given), list(self._returned)
        self._lock = fork_safe_lock()

    def _connect(self) -> None:
        callback = self._host.callback()
        self._library.gw_model_set_host(self._model, callback)
        self._callback, self._host.error = callback, None

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The outputs for inputs of the right dtypes, in the graph's order."""
        with self._lock:
            if self._host.error is not None:  # A second signal cut the last run's ending short.
                self._connect()
            alive = self._host.hand_over(self._inputs, inputs, self._each_given)
            try:
                status = self._library.gw_model_run(self._model, self._given, self._returned)
                if status or self._host.error is not None:
                    raise self._failure()
                return list(map(self._result, self._outputs, self._each_returned))
            finally:
                alive.clear()
                self._host.held.clear()

    def _result(self, port: _Port, array: _CArray) -> Any:
        if (value := port.held) is None:
            return array.copy(port.dtype)
        return self._host.held[value] if value.data is None else value.data.copy()

    def _failure(self) -> BaseException:
        error = self._host.error
        self._connect()
        message = self._library.gw_model_error(self._model).decode(errors="replace")
        return error or InputError(f"the model cannot take these inputs: {message}")
