"""Holding a graph to a framework's integer kernels, layer by layer.

Those kernels round in fixed point, so some results of every layer are a step from the nearest
code, and the steps add up through a network. Each layer of the graph is therefore given the
framework's own codes. If all are then close enough, the graph stands in for the framework.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphwright.frontends.common.source import IntegerLayer
from graphwright.ir import Graph, Node
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.types import Array, Ints, is_float
from graphwright.runtime.runner import Runner
from graphwright.runtime.tolerances import TOLERANCE
from graphwright.verification.comparison import compare
from graphwright.verification.items import gaps
from graphwright.verification.verdict import Settled, Status

Layout = Callable[[Array], Array]

_MOST_ORDERS = 720


class LayeredRunner(Runner):
    """Runs ``graph``, and checks each run against ``framework``.

    That gives the model's outputs, and after them the codes of ``layers``.
    """

    def __init__(
        self, label: str, graph: Graph, layers: Sequence[IntegerLayer], framework: Runner
    ) -> None:
        self.name, self._label = framework.name, label
        self._interpreter, self._layers, self._framework = Interpreter(graph), layers, framework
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
        followed = follow(self._interpreter, inputs, codes, _is_within_its_steps)
        for layer, steps in followed.missed[:1]:
            raise self._fault(layer, steps)
        for layer, widest in followed.matched.items():
            self._widest[layer.name] = max(self._widest.get(layer.name, 0), widest)
        if not all(
            compare("", *pair).within(TOLERANCE / 10) for pair in zip(followed.outputs, outputs)
        ):
            self.stands_in = False
            return outputs
        own = self._interpreter.run(inputs)
        self._drift = max(self._drift, *map(_drift, own, outputs))
        return own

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


def _is_within_its_steps(layer: IntegerLayer, ours: Array, theirs: Array, _: Layout) -> bool:
    return bool(gaps(ours, theirs).max() <= layer.most_steps)


class Followed(NamedTuple):
    """The outputs of a run, and by how many steps its layers differed."""

    outputs: list[Any]
    matched: dict[IntegerLayer, int]
    missed: list[tuple[IntegerLayer, Array]]


def follow(
    interpreter: Interpreter,
    inputs: Sequence[Any],
    codes: Mapping[IntegerLayer, Array],
    accepts: Callable[[IntegerLayer, Array, Array, Layout], bool],
) -> Followed:
    """Run a graph in which each quantiser gives the nearest ``codes``, if it ``accepts`` them."""
    nodes = {x for x in interpreter.graph.nodes if x.kind == "QuantizeLinear" or x.subgraphs}
    matched: dict[IntegerLayer, int] = {}
    missed: list[tuple[IntegerLayer, Array]] = []

    def observe(node: Node, results: list[Any]) -> None:
        for place, ours in enumerate(results if node in nodes else ()):
            found = [
                (layer, layout, gaps(ours, layout(array)))
                for layer, array in codes.items()
                if _may_be(node, ours, layer, array)
                for layout in _layouts(array.shape, ours.shape)
            ]
            if not found:
                continue
            layer, layout, steps = min(found, key=lambda x: (x[2].sum(), x[0] in matched))
            if accepts(layer, ours, theirs := layout(codes[layer]), layout):
                matched[layer], results[place] = int(steps.max()), theirs.copy()
            else:
                missed.append((layer, steps))

    outputs = interpreter.run(inputs, observe)
    return Followed(outputs, matched, [pair for pair in missed if pair[0] not in matched])


def _may_be(node: Node, ours: Any, layer: IntegerLayer, theirs: Array) -> bool:
    """Passes rename and move a quantiser, but leave its scale and its zero point."""
    if not isinstance(ours, np.ndarray) or not 0 < ours.size == theirs.size:
        return False
    if node.subgraphs:
        return ours.dtype == theirs.dtype and layer.is_several
    _, scale, zero_point = node.inputs
    parameters = scale.scalar, 0 if zero_point is None else zero_point.scalar
    return ours.dtype == theirs.dtype and parameters == (layer.scale, layer.zero_point)


def _layouts(old: Ints, new: Ints) -> Iterator[Layout]:
    """The ways from one shape to another: a reshape, and each order of the axes that fits."""

    def turned(array: Array, order: Ints) -> Array:
        return array.squeeze().transpose(order).reshape(new)

    before, after = ([size for size in shape if size != 1] for shape in (old, new))
    orders = itertools.permutations(range(len(before)))
    for index, order in enumerate(itertools.islice(orders, _MOST_ORDERS)):
        if not index or [before[axis] for axis in order] == after:
            yield partial(turned, order=order)


def _drift(ours: Array, theirs: Array) -> float:
    """The largest difference, as a share of the largest float or of the range of the codes."""
    if is_float(theirs.dtype):
        return compare("", ours, theirs).relative
    if ours.shape != theirs.shape or theirs.dtype.kind not in "iu":
        return 0
    return float(gaps(ours, theirs).max(initial=0)) / 256**theirs.itemsize
