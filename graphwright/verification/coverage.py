"""Measuring which branches ran, and which weights could affect an output.

The graph runs on our runtime. Working back from its outputs, a value *matters* if it is an operand
of a node whose result matters, unless that node blocked it: a Relu that gave only zeros, a
saturated gate, a product with zeros, or the side of a Where that was never chosen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, InputError
from graphwright.ir import Graph, Node, Role, Value
from graphwright.ir.evaluate import Interpreter, run_kernel
from graphwright.ir.mapped import drop_pages
from graphwright.ir.ops.control import is_counted
from graphwright.ir.types import Array, is_float
from graphwright.text import count_of

MOST_STEPS = 20_000
"""How many trips of loops that only data ends a drawn input may cause."""

_GATES = {"Where", "Relu", "Clip", "Max", "Min", "Mul", "Tanh", "Sigmoid", "HardSigmoid"}
_GATES |= {"HardSwish", "ThresholdedRelu", "Shrink"}
_GLANCE = 4096
_NUDGE = 0.01


class Coverage:
    """What the runs so far have reached of one graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._entered: set[Graph] = set()
        self._matters: set[Value] = set()
        self._weights = [x for x in graph.constants if _is_weight(x)]
        self._branches = [g for node in graph.walk() for g in node.subgraphs if _can_finish(g)]
        if not any(node.subgraphs or _may_block(node) for node in graph.walk()):
            self._matters.update(self._weights)

    @property
    def is_whole(self) -> bool:
        return not (self.unreached_branches or self.unreached_weights)

    @property
    def unreached_branches(self) -> list[Graph]:
        """Branches and loop bodies that never ran, but for those inside such a one."""
        entered = {self.graph, *self._entered}
        return [g for g in self._branches if g not in entered and g.parent in entered]

    @property
    def unreached_weights(self) -> list[Value]:
        """Those that never mattered, but for those of the branches that never ran."""
        entered = {self.graph, *self._entered}
        return [
            weight
            for weight in self._weights
            if weight not in self._matters and any(n.graph in entered for n in weight.consumers)
        ]

    def summary(self) -> list[str]:
        """A line on what there was to reach, once all of it has been."""
        counts = (
            (len(self._branches), "branch", "branches"),
            (len(self._weights), "weight", "weights"),
        )
        parts = [count_of(*count) for count in counts if count[0]]
        return [f"the inputs reached all of it: {' and '.join(parts)}"] * bool(
            parts and self.is_whole
        )

    def add(self, inputs: Sequence[Any], *, keep: bool = True, flipped: Node | None = None) -> bool:
        """Run the graph, and say whether that reached something new. Only ``keep`` records it.

        The If node ``flipped`` takes the branch that it should not.
        """
        entered: set[Graph] = set()
        passed: dict[Node, set[int]] = defaultdict(set)

        def kernel(node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
            attrs = {k: _noting(entered, node.attrs[k], x) for k, x in attrs.items()}
            results = run_kernel(node, [~operands[0]] if node is flipped else operands, attrs)
            passed[node] |= _passed_slots(node, operands, results, passed[node])
            for value in node.operands:
                if value.data is not None:
                    drop_pages(value.data)
            return results

        try:
            Interpreter(self.graph, kernel).run(inputs)
        except GraphwrightError:
            return False
        matters = _mattering(self.graph, entered, passed).intersection(self._weights)
        is_new = not (entered <= self._entered and matters <= self._matters)
        if keep:
            self._entered |= entered
            self._matters |= matters
        return is_new


def flipped_run(graph: Graph, inputs: Sequence[Any], flipped: Node) -> list[Any]:
    """The outputs if the If node ``flipped`` takes the branch that it should not."""
    runs = []

    def kernel(node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
        if node is flipped:
            runs.append(operands := [~operands[0]])
        return run_kernel(node, operands, attrs)

    outputs = Interpreter(graph, kernel).run(inputs)
    if not runs:
        raise InputError("the node did not run")
    return outputs


def refused_sizes(graph: Graph, inputs: Sequence[Any]) -> str | None:
    """The message of the Check that stops a run, if only the sizes of the inputs decide it."""
    reached: list[Node] = []

    def kernel(node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
        reached[:] = [node]
        return run_kernel(node, operands, attrs)

    try:
        Interpreter(graph, kernel).run(inputs)
    except GraphwrightError:
        if reached and reached[0].kind == "Check" and _follows_from_sizes(reached[0].inputs[0]):
            return str(reached[0].attrs["message"])
    return None


def _follows_from_sizes(value: Value) -> bool:
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        if value.data is None and value.contents is None:
            if value.producer is None or value.producer.op.random:
                return False
            pending += set(value.producer.reads) - seen
            seen.update(value.producer.reads)
    return True


def may_not_end(graph: Graph) -> bool:
    loops = (node for node in graph.walk() if node.kind == "Loop")
    return any(n.inputs[0] is None or not is_counted(n.inputs[1], n.attrs["body"]) for n in loops)


def ends(graph: Graph, inputs: Sequence[Any]) -> bool:
    """Whether a run ends within ``MOST_STEPS`` trips, with a result or with an error."""
    trips = 0

    def counted(body: Any) -> Any:
        def trip(*arguments: Any) -> Any:
            nonlocal trips
            trips += 1
            if trips > MOST_STEPS:
                raise InputError("a loop does not end")
            return body(*arguments)

        return trip

    def kernel(node: Node, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
        if node.kind == "Loop":
            attrs = attrs | {"body": counted(attrs["body"])}
        return run_kernel(node, operands, attrs)

    try:
        Interpreter(graph, kernel).run(inputs)
    except GraphwrightError:
        return trips <= MOST_STEPS
    return True


def _is_weight(value: Value) -> bool:
    assert value.data is not None
    is_quantised = any(value in map(n.inputs.__getitem__, n.op.quantised) for n in value.consumers)
    return value.role is Role.PARAMETER or (is_quantised and value.data.size > 1)


def _can_finish(graph: Graph) -> bool:
    """False for a branch that only raises an error."""
    raises = (node.kind == "Check" and node.inputs[0].scalar is False for node in graph.nodes)
    return graph.failure is None and not any(raises)


def _may_block(node: Node) -> bool:
    is_scaling = node.kind == "Mul" and any(x.scalar for x in node.operands)
    return (node.kind in _GATES and not is_scaling) or node.kind in ("NonZero", "Compress")


def _noting(entered: set[Graph], graph: Any, call: Any) -> Any:
    """If ``graph`` is a subgraph, ``call`` such that it notes having run."""

    def noted(*arguments: Any) -> Any:
        entered.add(graph)
        return call(*arguments)

    return noted if isinstance(graph, Graph) else call


def _passed_slots(node: Node, operands: list[Any], results: list[Any], known: set[int]) -> set[int]:
    """The operands whose values could show in the results of this run of ``node``."""
    slots = {slot for slot, x in enumerate(operands) if x is not None} - known
    arrays = [x for x in results if isinstance(x, np.ndarray)]
    if node.subgraphs or len(arrays) < len(results) or not slots:
        return slots
    if arrays and not any(x.size for x in arrays):
        return set()
    if node.op.cost and node.op.weights and len(operands) > 1 and not operands[0].any():
        return slots - {1}  # A product with nothing but zeros.
    if node.kind not in _GATES or not node.op.elementwise or not is_float(node.output.dtype):
        return slots
    return {s for s in slots if not is_float(operands[s].dtype) or _shows(node, operands, s)}


def _shows(node: Node, operands: list[Any], slot: int) -> bool:
    """Whether nudging one operand of an elementwise node changes its result."""
    given = np.broadcast_arrays(*(x for x in operands if x is not None))
    size = given[0].size
    places = np.linspace(0, size - 1, min(size, _GLANCE)).astype(np.int64)
    for parts in [[x.flat[places] for x in given], given][: 1 + (size > _GLANCE)]:
        items = iter(parts)
        plain: list[Any] = [None if x is None else next(items) for x in operands]
        nudged = [_nudged(x) if index == slot else x for index, x in enumerate(plain)]
        before, after = (run_kernel(node, x)[0].astype(np.float64) for x in (plain, nudged))
        with np.errstate(all="ignore"):
            if (np.abs(after - before) > _NUDGE**2 * np.abs(before)).any():
                return True
    return False


def _nudged(x: Array) -> Array:
    with np.errstate(all="ignore"):
        return (x + _NUDGE * np.maximum(np.abs(x), _NUDGE)).astype(x.dtype)


def _mattering(graph: Graph, entered: set[Graph], passed: dict[Node, set[int]]) -> set[Value]:
    matters: set[Value] = set()
    pending = [*graph.outputs, *(x for node in passed if node.op.effect for x in node.operands)]
    while pending:
        value = pending.pop()
        if value in matters:
            continue
        matters.add(value)
        if (node := value.producer) is not None:
            pending += [node.inputs[slot] for slot in passed[node]]
            pending += [x for inner in node.subgraphs if inner in entered for x in inner.outputs]
    return matters
