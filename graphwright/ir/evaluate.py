"""Running nodes and graphs on their NumPy kernels.

Tensors are arrays, sequences are lists, and an empty optional is None. Kernels never write to
their operands, and may return views of them.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import numpy as np

from graphwright.errors import InputError, ShapeError
from graphwright.ir.graph import Graph, Node, Value, constant
from graphwright.ir.infer import trace_decomposition
from graphwright.ir.types import HALVES, TensorType

Observer = Callable[[Node, list[Any]], None]
Kernel = Callable[[Node, list[Any], dict[str, Any]], list[Any]]
Bindings = MutableMapping[Value, Any]


def run_kernel(
    node: Node, operands: Sequence[Any], attrs: dict[str, Any] | None = None
) -> list[Any]:
    """The results of ``node`` for one operand per input slot. Subgraphs come as callables."""
    op = node.op
    if op.kernel is None:
        inputs = [_known_value(value, x) for value, x in zip(node.inputs, operands)]
        graph = trace_decomposition(op, inputs, node.attrs)
        return evaluate(graph, [x for value, x in zip(inputs, operands) if value is not None])
    if not op.exact:
        operands = [x.astype(np.float32) if _is_half(x) else x for x in operands]
    with np.errstate(all="ignore"):
        try:
            returned = op.kernel(*operands, **(node.attrs if attrs is None else attrs))
        except TypeError as error:
            # Ops do not list the dtypes that they take, so it is NumPy that finds a wrong one.
            is_real = all(value.dtype.kind not in "bcO" for value in node.operands)
            if is_real and "ufunc" not in str(error):
                raise
            given = ", ".join(str(value.type) for value in node.operands[:6])
            raise ShapeError(f"it is not defined for {given}") from error
        results = [returned] if op.outputs == 1 else returned
        return [
            np.asarray(x).astype(value.dtype, copy=False)
            if isinstance(value.type, TensorType)
            else x
            for value, x in zip(node.outputs, results, strict=True)
        ]


def _is_half(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in HALVES


def _known_value(value: Value | None, x: Any) -> Value | None:
    if value is None:
        return None
    return constant(x) if isinstance(x, np.ndarray) else Value(value.type)


class Interpreter:
    """Runs one graph any number of times, dropping each array after its last use.

    ``kernel`` runs each node, in place of ``run_kernel``.
    """

    def __init__(self, graph: Graph, kernel: Kernel | None = None) -> None:
        self.graph, self._kernel = graph, kernel
        self._inner = {
            sub: Interpreter(sub, kernel) for node in graph.nodes for sub in node.subgraphs
        }
        last_use: dict[Value, Node] = {}
        for node in graph.nodes:
            last_use.update(dict.fromkeys(node.reads + node.outputs, node))
        returned = set(graph.outputs)
        self._expired: dict[Node, list[Value]] = {node: [] for node in graph.nodes}
        for value, node in last_use.items():
            if value.producer in self._expired and value not in returned:
                self._expired[node].append(value)

    def run(
        self, inputs: Sequence[Any], observer: Observer | None = None, outer: Bindings | None = None
    ) -> list[Any]:
        """The outputs for ``inputs``. ``observer`` sees each node, and may change its results."""
        if self.graph.failure is not None:
            raise InputError(f"the model cannot take these inputs: {self.graph.failure}")
        local: dict[Value, Any] = dict(zip(self.graph.inputs, inputs, strict=True))
        bound: Bindings = local if outer is None else ChainMap(local, outer)

        def read(value: Value | None) -> Any:
            if value is None:
                return None
            return bound[value] if value.data is None else value.data

        def enter(graph: Graph) -> Callable[..., list[Any]]:
            return lambda *args: self._inner[graph].run(args, observer, bound)

        for node in self.graph.nodes:
            operands = [read(value) for value in node.inputs]
            attrs = {k: enter(a) if isinstance(a, Graph) else a for k, a in node.attrs.items()}
            try:
                results = (self._kernel or run_kernel)(node, operands, attrs)
            except (IndexError, ValueError, ZeroDivisionError, ShapeError) as error:
                raise InputError(f"{node.label} cannot take these inputs: {error}") from None
            if observer is not None:
                observer(node, results)
            local.update(zip(node.outputs, results))
            for value in self._expired[node]:
                del local[value]
        return [read(value) for value in self.graph.outputs]


def evaluate(graph: Graph, inputs: Sequence[Any]) -> list[Any]:
    """Run ``graph`` once."""
    return Interpreter(graph).run(inputs)
