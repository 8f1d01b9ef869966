"""The steps of static quantisation, in order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from graphwright.ir import Graph, Node, Value
from graphwright.quantization.static.biases import corrected_biases
from graphwright.quantization.static.data import Batches, Data, Progress
from graphwright.quantization.static.equalization import equalize, find_chains
from graphwright.quantization.static.float_layers import (
    choose_float_nodes,
    choose_float_results,
    exact_weights,
    measure_harms,
)
from graphwright.quantization.static.folding import prepared
from graphwright.quantization.static.histograms import Histogram
from graphwright.quantization.static.layers import is_layer, is_lookup, layer_name, weight_slot
from graphwright.quantization.static.narrowing import narrow_ranges
from graphwright.quantization.static.placement import Plan, activations, is_finite, place
from graphwright.quantization.static.ranges import choose_quantizers, is_usable
from graphwright.quantization.static.sensitivity import output_errors
from graphwright.quantization.static.simulation import Simulation, watch_all
from graphwright.quantization.static.weights import quantize_weights
from graphwright.quantization.static.writing import insert_quantizers

_CLIP_WEIGHTS = (None, 16.0, 1.0)
"""How much the error of clipping counts against that of rounding. None clips nothing."""
_CLIPPING_BUDGET, _BIAS_BUDGET = 1.2e11, 1.5e11
"""The multiply-adds to spend on each of these steps."""


class Calibrated(NamedTuple):
    """A QDQ graph, and the harm of its layers by name, the worst first.

    A layer's harm is the relative RMS error of the outputs when it alone is quantised.
    """

    graph: Graph
    float_layers: list[tuple[str, float]]
    """The layers that stay in float for their harm."""
    layer_errors: list[tuple[str, float]]
    """The layers that compute in integers."""


def quantize_static(graph: Graph, batches: Batches, progress: Progress | None = None) -> Calibrated:
    """Quantise a copy of ``graph``. Memory grows with the size of a batch, not of the data."""
    graph = prepared(graph)
    data, plan = Data(graph, batches, progress), place(graph)
    if chains := find_chains(plan, graph):
        equalize(graph, chains, data.all("equalising channels"))
    histograms = _observe(graph, plan, data.all("calibrating"))
    excluded = set(plan.touching([x for x, seen in histograms.items() if not is_usable(x, seen)]))
    plan = place(graph, excluded)

    weighted = [node for node in graph.walk() if is_layer(node) or is_lookup(node)]
    weighted = [node for node in weighted if is_finite(node.inputs[weight_slot(node)])]
    clip_weight, whole = _choose_clipping(graph, plan, histograms, data)
    harms = measure_harms(graph, whole, data)
    float_results = choose_float_results(graph, whole, harms, data)
    harms = dict([*harms.items(), *float_results.items()])
    in_float = choose_float_nodes(graph, plan, excluded, harms, data.products)
    exact = exact_weights(plan.layers, in_float)

    plan = place(graph, {*excluded, *in_float})
    quantizers = choose_quantizers(plan, histograms, clip_weight)
    for layer in float_results:
        quantizers.pop(layer.output, None)
    whole = replace(whole, plan=plan, quantizers=quantizers)
    quantizers, harms = narrow_ranges(graph, whole, histograms, harms, data)
    weights = quantize_weights((node for node in weighted if node not in exact), quantizers)
    sample = _announced(data, "correcting biases", _BIAS_BUDGET)
    biases = corrected_biases(graph, Simulation(plan, quantizers, weights), sample)
    float_layers = _ranked({node: harm for node, harm in in_float.items() if is_layer(node)})
    layer_errors = _ranked({layer: harms[layer] for layer in plan.layers})
    insert_quantizers(graph, plan, quantizers, weights, biases)
    return Calibrated(graph, float_layers, layer_errors)


def _observe(graph: Graph, plan: Plan, batches: Iterable[list[Any]]) -> dict[Value, Histogram]:
    histograms = {x: Histogram() for group in plan.groups for x in group}
    first_readers: dict[Value, Node] = {}

    def watch(node: Node, operands: list[Any], results: list[Any]) -> None:
        if node not in plan.nodes:
            return
        for x, array in zip(activations(node), operands):
            if x.producer not in plan.nodes and first_readers.setdefault(x, node) is node:
                histograms[x].add(array)
        for y, array in zip(node.outputs, results):
            if y in histograms:
                histograms[y].add(array)

    watch_all(graph, batches, watch)
    return histograms


def _choose_clipping(
    graph: Graph, plan: Plan, histograms: Mapping[Value, Histogram], data: Data
) -> tuple[float | None, Simulation]:
    """Whether a model minds the loss of its outliers shows only in its outputs."""
    choices = [choose_quantizers(plan, histograms, weight) for weight in _CLIP_WEIGHTS]
    weights = quantize_weights(plan.layers, choices[0])
    variants = [Simulation(plan, quantizers, weights) for quantizers in choices]
    errors = output_errors(graph, variants, data, "choosing ranges", _CLIPPING_BUDGET)
    best = errors.index(min(errors))
    return _CLIP_WEIGHTS[best], variants[best]


def _announced(data: Data, stage: str, budget: float) -> Iterable[list[Any]]:
    for done, inputs in zip(count(1), data.sample(budget)):
        yield inputs
        data.progress(stage, done, data.sample_size(budget))


def _ranked(harms: Mapping[Node, float]) -> list[tuple[str, float]]:
    named = [(layer_name(node), math.sqrt(harm)) for node, harm in harms.items()]
    return sorted(named, key=lambda pair: -pair[1])
