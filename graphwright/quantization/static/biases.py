"""Correct each bias for the mean error that rounding gives the layer's channels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.types import FLOAT32, Array
from graphwright.quantization.static.layers import along, bias_of, channel_axis, other_axes
from graphwright.quantization.static.simulation import Simulation


class _Shift:
    """The running mean of a layer's error by channel, with one observation for each row of data."""

    def __init__(self) -> None:
        self.count = 0
        self.total: Any = 0.0
        self.squares: Any = 0.0

    def add(self, errors: Array) -> None:
        self.count += len(errors)
        self.total += errors.sum(axis=0)
        self.squares += np.square(errors).sum(axis=0)

    def estimate(self) -> Array:
        """The mean, shrunk by the share of it that chance would explain."""
        if self.count < 2:
            return np.zeros(1, FLOAT32)
        mean = self.total / self.count
        power = np.square(mean).sum()
        chance = (self.squares.sum() / self.count - power) / (self.count - 1)
        return (mean * (1 - chance / power if power > chance and power else 0)).astype(FLOAT32)


def corrected_biases(
    graph: Graph, simulation: Simulation, batches: Iterable[list[Any]]
) -> dict[Node, Array]:
    """Each correction applies once it is estimated, so later layers mend only what is left."""
    shifts = {layer: _Shift() for layer in simulation.plan.layers}
    expected: dict[Node, list[Array]] = defaultdict(list)  # A layer in a loop has several results.

    def remember(node: Node, operands: list[Any], results: list[Any]) -> None:
        if node in shifts and results[0].size:
            expected[node].append(_means(node, results[0]))

    def correct(node: Node, operands: list[Any], results: list[Any]) -> None:
        if not expected.get(node) or not (y := results[0]).size:
            return
        wanted, found = expected[node].pop(0), _means(node, y)
        if wanted.shape == found.shape and np.isfinite(errors := wanted - found).all():
            shifts[node].add(errors)
        results[0] = y + along(shifts[node].estimate(), channel_axis(node), y.ndim)

    exact = Interpreter(graph, Simulation(watch=remember))
    rounded = replace(simulation, watch=correct)
    for inputs in batches:
        expected.clear()
        exact.run(inputs)
        rounded.attempt(graph.nodes, dict(zip(graph.inputs, inputs)), [])
    return {layer: bias_of(layer) + shift.estimate() for layer, shift in shifts.items()}


def _means(layer: Node, y: Array) -> Array:
    """The mean of each channel in each row."""
    y = np.atleast_2d(y)
    return y.mean(other_axes(channel_axis(layer), y.ndim)[1:]).astype(np.float64)
