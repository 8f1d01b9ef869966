"""Raise a graph's layers, and fold into each the scales and offsets that follow it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node, Role, Value, bind, constant, op
from graphwright.ir.builder import credited_to
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.passes.fold_scales import channel_affine
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.remove_dropout import remove_dropout
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32
from graphwright.quantization.static.layers import (
    bias_of,
    channel_axis,
    is_float32,
    is_layer,
    scaled_outputs,
)


def prepared(graph: Graph) -> Graph:
    """A float graph that computes the same, with as much as possible inside its layers."""
    graph = graph.copy()
    remove_dropout(graph)
    simplify(graph)
    raise_layers(graph)
    if rewrite(graph, _computed_weight):
        raise_layers(graph)
    rewrite(graph, partial(_as_linear, cache(_transposed)))
    rewrite(graph, _folded)
    return graph


def _computed_weight(node: Node) -> list[Value] | None:
    """Work out a weight that is computed from parameters, as by weight normalisation.

    A parameter with other users is left alone, or the file would hold it twice.
    """
    operands = node.operands
    if node.subgraphs or node.op.random or node.op.effect or node.op.quantised:
        return None
    if not all(x.data is not None for x in operands) or not all(map(is_float32, node.outputs)):
        return None
    stored = [x for x in operands if x.role is Role.PARAMETER]
    if not stored or any(_computes(user) for x in stored for user in x.consumers):
        return None
    shapes: list[Any] = [y.shape if y.has_rank else (None,) for y in node.outputs]
    if not all(isinstance(size, int) for shape in shapes for size in shape):
        return None
    room = sum(x.data.size for x in operands if x.data is not None)
    if sum(math.prod(shape) for shape in shapes) > room:
        return None
    try:
        results = run_kernel(node, [x and x.data for x in node.inputs])
    except (IndexError, ValueError):
        return None  # The node may stand in a branch that never runs.
    return [constant(result, Role.PARAMETER, stored[0].name) for result in results]


def _computes(node: Node) -> bool:
    """Whether the node applies a weight to computed values."""
    return bool(node.op.weights or node.op.selects) and any(x.data is None for x in node.operands)


def _as_linear(transposed: Callable[[Value], Value], node: Node) -> Value | None:
    """A product that raising leaves: it is scaled, or its weight is on the left or is tied."""
    if node.kind not in ("Gemm", "MatMul") or not is_float32(node.output):
        return None
    a, b, *offset = node.operands
    flips_a, flips_b = node.attrs.get("transA"), node.attrs.get("transB")
    if _is_matrix(b) and a.data is None and a.has_rank:
        y = op.Linear(_swapped(a) if flips_a else a, b if flips_b else transposed(b))
    elif _is_matrix(a) and b.data is None and b.has_rank:
        y = _swapped(op.Linear(b if flips_b else _swapped(b), transposed(a) if flips_a else a))
    else:
        return None
    if (alpha := node.attrs.get("alpha", 1)) != 1:
        y = y * alpha
    if not offset or (beta := node.attrs["beta"]) == 0:
        return y
    (c,) = offset
    return y + (c * beta if c.data is None else constant(c.data * beta, Role.PARAMETER, c.name))


def _is_matrix(value: Value) -> bool:
    return value.data is not None and value.role is Role.PARAMETER and value.rank == 2


def _transposed(matrix: Value) -> Value:
    assert matrix.data is not None
    return constant(matrix.data.T, Role.PARAMETER, matrix.name)


def _swapped(x: Value) -> Value:
    return swap_last_axes(x) if x.rank > 1 else x


def _folded(node: Node) -> Value | None:
    if node.kind not in ("BatchNormalization", "Add", "Sub", "Mul", "Div"):
        return None
    computed = [x for x in node.operands if x.data is None]
    if len(computed) != 1 or computed[0].only_consumer is not node:
        return None
    x = computed[0]
    layer, reshape = x.producer, None
    if layer is not None and layer.op.reshapes and layer.inputs[0].only_consumer is layer:
        layer, reshape = layer.inputs[0].producer, layer
    if layer is None or layer.graph is not node.graph or not is_layer(layer):
        return None
    axis = channel_axis(layer)
    kept = slice(-1, None) if axis == -1 else slice(2)
    if not x.rank or x.shape[kept] != layer.output.shape[kept] or x.shape != node.output.shape:
        return None
    with np.errstate(all="ignore"):
        if (affine := channel_affine(node, x, axis % x.rank)) is None:
            return None
        gain, offset = (part.astype(FLOAT32) for part in affine)
        weight, bias = layer.inputs[1:]
        if (gain != 1).any():
            if weight.only_consumer is not layer:
                return None
            weight = constant(scaled_outputs(layer, gain), Role.PARAMETER, weight.name)
        shifted = bias_of(layer) * gain + offset
    if not (np.isfinite(shifted).all() and np.isfinite(weight.data).all()):
        return None
    bias = constant(shifted, Role.PARAMETER, bias.name if bias else "")
    with credited_to(layer.origin):
        y = bind(layer.kind, layer.inputs[0], weight, bias, **layer.attrs)
    return bind(reshape.kind, y, *reshape.inputs[1:], **reshape.attrs) if reshape else y
