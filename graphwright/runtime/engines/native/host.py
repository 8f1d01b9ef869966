"""The Python side of a run: nodes that have no C, values that C cannot hold, and signals."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphwright.emitters.c.interface import passed_operands, shares_shape
from graphwright.emitters.c.scalars import is_native
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.types import Array, DType
from graphwright.runtime.engines.native.binding import POLL, Callback, Request

if TYPE_CHECKING:
    from graphwright.ir.evaluate import Interpreter


class Crossing(NamedTuple):
    """What a call needs to know of a value that crosses to or from C, worked out once."""

    dtype: DType
    shares_shape: bool
    held: Value | None
    """The value, if C cannot hold it. Any other is left out, so as to keep no graph alive."""

    @classmethod
    def of(cls, value: Value) -> Crossing:
        return cls(value.dtype, shares_shape(value), None if is_native(value) else value)


class Fallback(NamedTuple):
    """A node that runs on NumPy."""

    passed: list[Value]
    interpreter: Interpreter
    results: list[Crossing]

    @classmethod
    def of(cls, node: Node) -> Fallback:
        from graphwright.ir.evaluate import Interpreter

        graph = Graph()
        graph.inputs = [value for value in dict.fromkeys(node.reads) if value.data is None]
        graph.nodes, graph.outputs = [node], node.outputs
        return cls(passed_operands(node), Interpreter(graph), list(map(Crossing.of, node.outputs)))


class Host:
    """Serves one context: runs its fallbacks, and keeps the values that C cannot hold."""

    def __init__(self, fallbacks: Sequence[Fallback]) -> None:
        self.held: dict[Value, Any] = {}
        self.error: BaseException | None = None
        self._fallbacks = fallbacks
        self._results: list[Array] = []

    def callback(self) -> Any:
        """A gw_host that serves requests until the first of them fails.

        A signal that came during the run raises its exception as soon as any Python runs. That
        would be before a function had entered its ``try``, but a generator resumes inside it.
        """
        server = self._serve()
        next(server)
        return Callback(server.send)

    def _serve(self) -> Generator[None, Any, None]:
        try:
            while True:
                request = (yield).contents
                if request.node != POLL:
                    self._run(request)
                request.done = True
        except GeneratorExit:
            raise
        except BaseException as error:  # It cannot pass through C, so `run` raises it again.
            self.error = error
        while True:
            yield

    def _run(self, request: Request) -> None:
        passed, interpreter, ports = self._fallbacks[request.node]
        given = {x: request.operands[i].view(x.dtype).copy() for i, x in enumerate(passed)}
        graph = interpreter.graph
        items = interpreter.run([given[x] if x in given else self.held[x] for x in graph.inputs])
        self._results = self.hand_over(ports, items, request.results)

    def hand_over(
        self, ports: Sequence[Crossing], items: Sequence[Any], arrays: Any
    ) -> list[Array]:
        """Show ``items`` to C as far as it can see them, and return what must stay alive."""
        shown = []
        for place, ((dtype, has_shape, held), item) in enumerate(zip(ports, items, strict=True)):
            if held is not None:
                self.held[held] = item
            if has_shape:
                shown.append(arrays[place].describe(np.asarray(item, dtype)))
        return shown
