"""Rewriting a graph until torch can say every node.

A family in ``spellings/`` may have a static ``lower_<Op>``, which rewrites a refused node to other
ops. Where there is none, or it returns None, the op's own decomposition is used.
"""

from __future__ import annotations

from typing import Any

from graphwright.emitters.pytorch import unsigned
from graphwright.emitters.pytorch.fake_quantization import (
    raise_fake_quantization,
    raise_quantized_weights,
)
from graphwright.emitters.pytorch.quantized import raise_quantized_layers
from graphwright.emitters.pytorch.recurrent import raise_recurrent_layers
from graphwright.emitters.pytorch.spellings import Lowering
from graphwright.emitters.pytorch.stacked_layers import join_stacked_layers
from graphwright.emitters.weights import DTYPE_CODES
from graphwright.ir import Graph, Node
from graphwright.ir.passes.channels_first import keep_channels_first
from graphwright.ir.passes.counted_indices import scatter_as_concat
from graphwright.ir.passes.fold_fills import fold_fills
from graphwright.ir.passes.legalize import legalize
from graphwright.ir.passes.merge_reshapes import merge_reshapes
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.widen_narrow import widen_narrow
from graphwright.ir.rewrite import rewrite


def _has_torch_dtypes(node: Node) -> bool:
    if node.kind in ("ViewAsComplex", "ViewAsReal"):
        return True
    return all(value.dtype.name in DTYPE_CODES for value in node.operands + node.outputs)


def _supports(node: Node) -> bool:
    is_spelled = hasattr(Lowering, f"emit_{node.kind}") and _has_torch_dtypes(node)
    return is_spelled and not unsigned.is_needed(node) and Lowering.accepts(node)


def _lower_refused(node: Node) -> Any:
    rule = getattr(Lowering, f"lower_{node.kind}", None)
    return rule(node) if rule is not None and _has_torch_dtypes(node) else None


def legalize_for_torch(graph: Graph) -> None:
    legalize(graph, _supports, "PyTorch", [widen_narrow, unsigned.lower, _lower_refused])


def prepare(graph: Graph, *, quantized_layers: bool = True) -> Graph:
    """A copy of ``graph`` with its layers raised, in which every node has a spelling.

    Without ``quantized_layers``, quantisation is written out as arithmetic.
    """
    graph = graph.copy()
    changed = raise_layers(graph) | raise_recurrent_layers(graph)
    changed |= rewrite(graph, scatter_as_concat) | fold_fills(graph)
    if quantized_layers:
        changed |= raise_quantized_layers(graph)
    if keep_channels_first(graph):
        raise_layers(graph)
    if merge_reshapes(graph) or changed:
        simplify(graph)
    join_stacked_layers(graph)
    if quantized_layers:
        raise_fake_quantization(graph)
    legalize_for_torch(graph)
    raise_quantized_weights(graph)
    return graph
