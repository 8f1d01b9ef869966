"""Narrower ranges around the layers that do most of the harm, judged by the model's outputs.

A histogram cannot tell which numbers matter. Before a maximum and a norm, for one, it is worth
losing the largest to tell the others apart.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from graphwright.ir import Graph, Node, Value
from graphwright.quantization.static.data import Data
from graphwright.quantization.static.float_layers import NOTABLE_HARM, Harms, harm_in, result_of
from graphwright.quantization.static.histograms import Histogram
from graphwright.quantization.static.ranges import Quantizer, may_be_narrowed
from graphwright.quantization.static.sensitivity import output_errors
from graphwright.quantization.static.simulation import Simulation

_BUDGET = 6e11
"""The multiply-adds to spend on all the trials."""
_LEAST_SHARE = 0.2
"""A layer is tried if it causes this share of the squared error."""
_FRACTIONS = (1, 0.7, 0.5, 0.35, 0.25)
_CLOSE = 1.2
"""The widest range with a squared error this close to the least wins: other data reach further."""


def narrow_ranges(
    graph: Graph, whole: Simulation, histograms: Mapping[Value, Histogram], harms: Harms, data: Data
) -> tuple[dict[Value, Quantizer], Harms]:
    """The quantisers of ``whole`` with some narrowed, and the harms that are left."""
    plan = whole.plan
    least = max(NOTABLE_HARM, _LEAST_SHARE * harm_in(plan, harms))
    worst = [layer for layer in plan.layers if harms[layer] >= least]
    makers: dict[Value, Node] = {result_of(layer, plan): layer for layer in worst}
    around = {*makers, *(layer.inputs[0] for layer in worst)}
    around.intersection_update(whole.quantizers)
    groups = [x for x in plan.groups if around.intersection(x) and may_be_narrowed(x, histograms)]
    quantizers, left = dict(whole.quantizers), dict(harms)
    variants = [
        replace(
            whole,
            quantizers=dict.fromkeys(group, quantizers[group[0]].narrowed(fraction)),
            weights={makers[x]: whole.weights[makers[x]] for x in group if x in makers},
        )
        for group in groups
        for fraction in _FRACTIONS
    ]
    errors = output_errors(graph, variants, data, "narrowing ranges", _BUDGET)
    for start in range(0, len(variants), len(_FRACTIONS)):
        tried = errors[start : start + len(_FRACTIONS)]
        best = next(index for index, error in enumerate(tried) if error <= _CLOSE * min(tried))
        if best:
            quantizers |= variants[start + best].quantizers
            for layer in variants[start + best].weights:
                left[layer] *= tried[best] / tried[0]
    return quantizers, left
