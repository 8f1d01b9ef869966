"""Holding a graph to a framework's integer kernels, layer by layer.

Those kernels round in fixed point, so some results of every layer are a step from the nearest
code, and the steps add up through a network. Each layer of the graph is therefore given the
framework's own codes. If all are then close enough, the graph stands in for the framework.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphwright.frontends.common.source import IntegerLayer
from graphwright.ir import Graph, Node
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.types import Array, is_float
from graphwright.runtime.runner import Runner
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.verification.comparison import compare
from graphwright.verification.items import gaps
from graphwright.verification.verdict import Settled, Status

_MOST_AXES = 6


class LayeredRunner(Runner):
    """Runs ``graph``, and checks each run against ``framework``.

    That gives the model's outputs, and after them the codes of ``layers``.
    """

    def __init__(
        self, label: str, graph: Graph, layers: Sequence[IntegerLayer], framework: Runner
    ) -> None:
        self.name, self._label = framework.name, label
        self._interpreter, self._layers, self._framework = Interpreter(graph), layers, framework
        self._quantisers = {x for x in graph.nodes if x.kind == "QuantizeLinear" or x.subgraphs}
        self._widest: dict[str, int] = {}
        self._drift = 0.0
        self.stands_in = True
        """The graph has agreed with the framework in every run, in its float layers too."""

    @property
    def note(self) -> str:
        if not self._widest or not self.stands_in:
            return ""
        name, steps = max(self._widest.items(), key=lambda pair: pair[1])
        wider = f" (but {name!r:.80}, of 16 bits, within {steps})" * (steps > 1)
        return (
            f"{self._label} was run layer by layer: each is within one step of {self.name}'s "
            f"reference kernels{wider}, and those steps add up to {self._drift:.1e} of the outputs"
        )

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        results = self._framework.run(inputs)
        count = len(results) - len(self._layers)
        outputs, codes = results[:count], dict(zip(self._layers, results[count:]))
        followed = self._following(inputs, codes)
        if not all(compare("", *pair).within(TOLERANCE / 10) for pair in zip(followed, outputs)):
            self.stands_in = False
            return outputs
        own = self._interpreter.run(inputs)
        self._drift = max(self._drift, *map(_drift, own, outputs))
        return own

    def _following(self, inputs: Sequence[Any], codes: dict[IntegerLayer, Array]) -> list[Any]:
        """The graph's outputs, where each layer goes on from the framework's codes."""
        matched: set[IntegerLayer] = set()
        missed: list[tuple[IntegerLayer, Array]] = []

        def observe(node: Node, results: list[Any]) -> None:
            for place, ours in enumerate(results if node in self._quantisers else ()):
                found = [
                    (layer, theirs, gaps(ours, theirs))
                    for layer, array in codes.items()
                    if _may_be(node, ours, layer, array)
                    for theirs in _layouts(array, ours.shape)
                ]
                if not found:
                    continue
                layer, theirs, steps = min(found, key=lambda x: (x[2].sum(), x[0] in matched))
                if steps.max() > layer.most_steps:
                    missed.append((layer, steps))
                    continue
                matched.add(layer)
                self._widest[layer.name] = max(self._widest.get(layer.name, 0), int(steps.max()))
                results[place] = np.ascontiguousarray(theirs).reshape(ours.shape)

        outputs = self._interpreter.run(inputs, observe)
        for layer, steps in missed:
            if layer not in matched:
                raise self._fault(layer, steps)
        return outputs

    def _fault(self, layer: IntegerLayer, steps: Array) -> Settled:
        summary = (
            f"{layer.name!r:.200} of {self._label} is up to {steps.max():.0f} steps from what "
            f"{self.name}'s reference kernel makes of the same codes"
        )
        if layer.is_several:
            reason = f"it rounds many times in a row, and {self.name} shows only the last"
            return Settled(Status.NOT_VERIFIED, summary, reason)
        count = int(np.sum(steps > layer.most_steps))
        return Settled(Status.MISMATCH, summary, f"{count:,} of its {steps.size:,} items are off")


def _may_be(node: Node, ours: Any, layer: IntegerLayer, theirs: Array) -> bool:
    """Passes rename and move a quantiser, but leave its scale and its zero point."""
    if not isinstance(ours, np.ndarray) or not 0 < ours.size == theirs.size:
        return False
    if node.subgraphs:
        return ours.dtype == theirs.dtype and layer.is_several
    _, scale, zero_point = node.inputs
    parameters = scale.scalar, 0 if zero_point is None else zero_point.scalar
    return ours.dtype == theirs.dtype and parameters == (layer.scale, layer.zero_point)


def _layouts(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """``array`` in ``shape``: as it lies, and with its axes in each order that fits."""
    yield array.reshape(shape)
    array, sizes = array.squeeze(), [size for size in shape if size != 1]
    orders = itertools.permutations(range(array.ndim)) if array.ndim <= _MOST_AXES else iter(())
    for order in itertools.islice(orders, 1, None):
        if [array.shape[axis] for axis in order] == sizes:
            yield array.transpose(order).reshape(shape)


def _drift(ours: Array, theirs: Array) -> float:
    """The largest difference, as a share of the largest float or of the range of the codes."""
    if is_float(theirs.dtype):
        return compare("", ours, theirs).relative
    if ours.shape != theirs.shape or theirs.dtype.kind not in "iu":
        return 0
    return float(gaps(ours, theirs).max(initial=0)) / 256**theirs.itemsize
