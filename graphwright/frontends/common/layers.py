"""From TensorFlow's operations, as either of its file formats has them, to ordinary layers."""

from __future__ import annotations

from graphwright.frontends.common.layer_names import name_weights
from graphwright.ir import Graph
from graphwright.ir.passes.anchors import anchor_sizes_early
from graphwright.ir.passes.channels_first import make_channels_first
from graphwright.ir.passes.raising import activations, convolution, detours, moments, norms
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.pattern import first_match
from graphwright.ir.rewrite import rewrite


def recover_layers(graph: Graph) -> None:
    """Make a graph channels-first inside, with its norms and biases in layers that have names.

    Each image layer stands between two transposes when it comes here, its constants have their
    roles, and they and the nodes have the file's names. The ports keep their layout.
    """
    simplify(graph)
    anchor_sizes_early(graph, formulas=any(map(detours.is_space_to_batch, graph.walk())))
    for rules in (detours.ONE_AXIS_RULES, detours.DILATION_RULES):
        if rewrite(graph, first_match(rules)):
            simplify(graph)
    # A norm is over the last axis, so it is found while the channels are still there.
    for rules in (moments.RULES, norms.RULES + activations.RULES, norms.AFFINE_RULES):
        rewrite(graph, first_match(rules))
    make_channels_first(graph)
    rewrite(graph, first_match(convolution.RULES + convolution.TENSORFLOW_RULES))
    name_weights(graph)
