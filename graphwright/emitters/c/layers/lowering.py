"""The passes that take a graph from layers to the ops of the C kernels."""

from __future__ import annotations

from graphwright.emitters.c.layers import select, select_codes, select_integers
from graphwright.emitters.c.layers.epilogues import fuse_epilogues
from graphwright.emitters.c.layers.select_attention import select_unraised_attention
from graphwright.emitters.c.layers.storage import follow_storage_order
from graphwright.emitters.c.layers.upsampling import merge_phases
from graphwright.emitters.c.spelling import find_spelling
from graphwright.ir.graph import Graph, Node
from graphwright.ir.passes.anchors import anchor_sizes_early
from graphwright.ir.passes.canonicalize import canonicalize
from graphwright.ir.passes.common_subexpressions import merge_common_subexpressions
from graphwright.ir.passes.fold_constants import fold_constants
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.passes.transposes import reshape_trivial_transposes, sink_transposes
from graphwright.ir.rewrite import rewrite

LOWERINGS = [select.select_kernel, select_integers.select_integer_kernel]
"""Gives a kernel to a layer that a later decomposition brings in."""


def lower(graph: Graph) -> None:
    """Choose kernels, settle the layout and fuse epilogues."""
    select_unraised_attention(graph)
    decompose_unsupported(graph, _stays_whole, LOWERINGS)
    _tidy(graph)
    sink_transposes(graph)
    reshape_trivial_transposes(graph)
    rewrite(graph, select_codes.select_byte_pool)
    rewrite(graph, select.select_global_pool)
    _tidy(graph)
    rewrite(graph, select_integers.select_scaled_product)
    rewrite(graph, select_integers.fuse_clip)
    fuse_epilogues(graph)
    rewrite(graph, merge_phases)
    follow_storage_order(graph)
    select_codes.open_quantisers(graph)


def _stays_whole(node: Node) -> bool:
    """Other ops are opened now, so that layers inside them get kernels and transposes can pass.

    Activations stay whole, for the epilogues to recognise.
    """
    if select_codes.is_byte_quantiser(node):
        return True
    return node.op.elementwise or find_spelling(node) is not None


def _tidy(graph: Graph) -> None:
    anchor_sizes_early(graph)
    canonicalize(graph)
    fold_constants(graph, weights=True)
    merge_common_subexpressions(graph)
