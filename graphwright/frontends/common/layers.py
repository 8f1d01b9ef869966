"""From TensorFlow's operations, as either of its file formats has them, to ordinary layers."""

from __future__ import annotations

import re

import numpy as np

from graphwright.frontends.common.layer_names import name_weights
from graphwright.ir import Graph, Node, Role, Value
from graphwright.ir.passes.anchors import anchor_sizes_early
from graphwright.ir.passes.canonicalize import canonicalize
from graphwright.ir.passes.channels_first import make_channels_first
from graphwright.ir.passes.raising import (
    activations,
    convolution,
    detours,
    linear,
    moments,
    norms,
    pooling,
)
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.pattern import Rule, first_match
from graphwright.ir.rewrite import rewrite

_WITH_BIAS = ("Conv", "ConvTranspose", "Linear")
_OPERAND_NAME = re.compile(r";|/(x|y|truediv\w*|Const\w*)\d*$")
"""What TensorFlow calls a number in a formula, and its converter one that it has folded."""


def recover_layers(graph: Graph) -> None:
    """Make a graph channels-first inside, with its norms and biases in layers that have names.

    Each image layer stands between two transposes when it comes here, its constants have their
    roles, and they and the nodes have the file's names. The ports keep their layout.
    """
    _fix_numbers(graph)
    canonicalize(graph)
    # BatchNorm's statistics may be buffers, whose arithmetic is about to be folded.
    rewrite(graph, first_match(moments.RULES))
    simplify(graph)
    anchor_sizes_early(graph, formulas=any(map(detours.is_space_to_batch, graph.walk())))
    _raise(graph, detours.one_axis_rules(), detours.DILATION_RULES)
    # A norm is over the last axis, so it is found while the channels are still there.
    _raise(
        graph, moments.RULES, norms.RULES + activations.RULES, norms.AFFINE_RULES + pooling.RULES
    )
    make_channels_first(graph)
    anchor_sizes_early(graph, formulas=False)
    simplify(graph)
    _raise(graph, convolution.CROP_RULES, linear.product_rules())
    _restore_biases(graph)
    _raise(graph, convolution.RULES + linear.RULES, linear.HEAD_RULES)
    _store_as_pytorch_does(graph)
    name_weights(graph)


def _raise(graph: Graph, *stages: list[Rule]) -> None:
    changes = [rewrite(graph, first_match(rules)) for rules in stages]
    if any(changes):
        simplify(graph)


def _fix_numbers(graph: Graph) -> None:
    """A factor such as attention's is no parameter, however odd a number it is."""
    for value in graph.constants:
        if value.role is not Role.PARAMETER or "ReadVariable" in value.name:
            continue
        is_written = bool(re.fullmatch(r"[^;]*/[xy]", value.name))
        is_written &= not any(node.op.weights for node in value.consumers)
        if is_written or (not value.rank and _OPERAND_NAME.search(value.name)):
            value.role = Role.BUFFER if value.rank else Role.LITERAL
            for node in value.consumers:
                node.mark_stale()


def _restore_biases(graph: Graph) -> None:
    """TFLite's converter gives zeros to a layer with no bias, and stores equal biases once.

    The zeros go where the real bias is added afterwards. Other layers each get their own.
    """
    own: dict[tuple[Value, Value], Value] = {}
    for node in graph.walk():
        bias = node.inputs[2] if node.kind in _WITH_BIAS else None
        if bias is None or bias.data is None:
            continue
        if not bias.data.any() and _is_offset(node.output.only_consumer):
            node.set_input(2, None)
        elif len(bias.uses) > 1 or (node.inputs[1], bias) in own:
            node.set_input(2, own.setdefault((node.inputs[1], bias), bias.twin()))


def _store_as_pytorch_does(graph: Graph) -> None:
    """A transposed view would have the emitters keep the file's layout of a weight."""
    for node in graph.walk():
        if node.kind == "Linear" and (weight := node.inputs[1]).data is not None:
            weight.data = np.ascontiguousarray(weight.data)


def _is_offset(node: Node | None) -> bool:
    return bool(node and node.kind == "Add" and any(x.data is not None for x in node.inputs))
