"""Even out the channels of a tensor, which all share one scale, by rescaling the weights around it.

A gain on a layer's output channel passes unchanged through a ReLU, pooling or a gate, and the next
layers divide it out again, so the float graph computes what it did before.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node, Role, Value, constant
from graphwright.ir.types import FLOAT32, Array
from graphwright.quantization.static.layers import (
    channel_axis,
    is_layer,
    other_axes,
    scaled_outputs,
)
from graphwright.quantization.static.placement import Plan, is_fused
from graphwright.quantization.static.simulation import watch_all

_NORMS = ("LayerNormalization", "RMSNormalization")
_POOLS = ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
_MOST_GAIN = 16
"""A channel that is quiet in the calibration data may be louder in other data."""


@dataclass
class Chain:
    """A node whose output channels can be rescaled, and the layers that would undo it."""

    source: Node
    watched: Value
    axis: int
    sinks: list[Node]
    peaks: Any = 0.0


def find_chains(plan: Plan, graph: Graph) -> list[Chain]:
    found = (_chain(node, plan) for node in graph.walk() if _is_source(node, plan))
    return [chain for chain in found if chain is not None]


def equalize(graph: Graph, chains: list[Chain], batches: Iterable[list[Any]]) -> None:
    by_value = {chain.watched: chain for chain in chains}

    def watch(node: Node, operands: list[Any], results: list[Any]) -> None:
        if results and (chain := by_value.get(node.output)):
            peaks = np.abs(results[0]).max(other_axes(chain.axis, results[0].ndim), initial=0)
            chain.peaks = np.maximum(chain.peaks, peaks)

    watch_all(graph, batches, watch)
    for chain in chains:
        if 0 < np.max(chain.peaks) < np.inf:
            _rescale(chain, _gains(chain))


def _is_source(node: Node, plan: Plan) -> bool:
    if node.kind in _NORMS:
        x, *affine = node.operands
        is_last = x.has_rank and node.attrs["axis"] == x.rank - 1 and node.inputs[1] is not None
        return is_last and all(v.data is not None and v.shape == x.shape[-1:] for v in affine)
    return node in plan.nodes and is_layer(node) and node.inputs[1].only_consumer is node


def _chain(source: Node, plan: Plan) -> Chain | None:
    axis = -1 if source.kind in _NORMS else channel_axis(source)
    scaled, sinks = [source.output], []
    for x in scaled:
        for user in x.uses:
            if not isinstance(user, Node) or sum(other is x for other in user.inputs) != 1:
                return None
            if user.kind == "Dims":
                continue
            if user in plan.nodes and _is_sink(user, axis):
                sinks.append(user)
            elif _commutes(user, x, axis) and user.output not in scaled:
                scaled.append(user.output)
            else:
                return None
    # A clip has ended the chain by now, so the fused node is a ReLU.
    watched = source.output.consumers[0].output if is_fused(source.output) else source.output
    return Chain(source, watched, axis, sinks) if sinks else None


def _is_sink(node: Node, axis: int) -> bool:
    if node.kind == "ConvTranspose" or not is_layer(node):
        return False
    return channel_axis(node) == axis and node.inputs[1].only_consumer is node


def _commutes(node: Node, x: Value, axis: int) -> bool:
    """Whether a positive gain on a channel of ``x`` is the same gain on that of the result."""
    if not x.has_rank or not node.outputs or any(y.uses for y in node.outputs[1:]):
        return False
    y = node.output
    if not y.has_rank or x.rank != y.rank or x.shape[axis] != y.shape[axis]:
        return False
    if node.kind in ("Relu", "LeakyRelu", "PRelu") or (node.kind in _POOLS and axis == 1):
        return node.inputs[0] is x
    return node.kind == "Mul"


def _grouped(layer: Node) -> Array:
    """The weight with the axes (group, output, input, tap)."""
    weight, groups = layer.inputs[1].data, layer.attrs.get("group", 1)
    return weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)


def _gains(chain: Chain) -> Array:
    """A depthwise layer's own scales absorb any gain. Other layers share the unevenness."""
    peaks = np.maximum(chain.peaks / chain.peaks.max(), 1e-6)
    mixing = [layer for layer in chain.sinks if layer.inputs[1].shape[1] > 1]
    if not mixing:
        return np.minimum(1 / peaks, _MOST_GAIN).astype(FLOAT32)
    reach = np.max([_input_peaks(layer) for layer in mixing], axis=0)
    gains = np.sqrt(np.maximum(reach, 1e-6) / peaks)
    gains /= (gains * peaks).max()
    return np.clip(gains, 1 / _MOST_GAIN, _MOST_GAIN).astype(FLOAT32)


def _input_peaks(layer: Node) -> Array:
    """For each input channel, the largest share of an output channel's range that it takes."""
    sizes = np.abs(_grouped(layer)).max(axis=3)
    return (sizes / np.maximum(sizes.max(axis=2, keepdims=True), 1e-30)).max(axis=1).reshape(-1)


def _rescale(chain: Chain, gains: Array) -> None:
    source = chain.source
    for index, value in enumerate(source.inputs[1:], 1):
        if value is not None:
            is_weight = index == 1 and source.kind not in _NORMS
            _replace(
                source, index, scaled_outputs(source, gains) if is_weight else value.data * gains
            )
    for layer in chain.sinks:
        grouped = _grouped(layer)
        divided = grouped / gains.reshape(len(grouped), 1, -1, 1)
        _replace(layer, 1, divided.reshape(layer.inputs[1].data.shape))


def _replace(node: Node, index: int, data: Array) -> None:
    node.set_input(index, constant(data, Role.PARAMETER, node.inputs[index].name))
