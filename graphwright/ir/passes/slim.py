"""Leave a graph that is only to be run with as few nodes as its layers allow."""

from __future__ import annotations

from graphwright.ir.graph import Graph
from graphwright.ir.passes.common_subexpressions import merge_common_subexpressions
from graphwright.ir.passes.fold_scales import fold_scales
from graphwright.ir.passes.fold_weights import fold_weights
from graphwright.ir.passes.merge_reshapes import merge_reshapes
from graphwright.ir.passes.raising.convolution import PADDING_RULES
from graphwright.ir.passes.remove_dropout import remove_dropout
from graphwright.ir.passes.share_sizes import share_sizes
from graphwright.ir.pattern import first_match
from graphwright.ir.rewrite import rewrite


def slim(graph: Graph) -> None:
    """The weights change, so the result is no longer the model that was trained."""
    remove_dropout(graph)
    rewrite(graph, first_match(PADDING_RULES))
    share_sizes(graph)  # A read of a layer's size would count as a second user of its result.
    fold_weights(graph)
    fold_scales(graph)
    merge_reshapes(graph)
    merge_common_subexpressions(graph)
