"""From nodes to a class of the tree.

A family of spellings is a class in ``spellings/`` with up to three methods for each op:

``emit_<Op>``      is called like the op, on values. It returns an expression, a list with one for
                   each output, or None if it has defined the outputs itself.
``supports_<Op>``  is static and optional, and says whether ``emit_<Op>`` takes this node.
``lower_<Op>``     is static and optional, and rewrites a refused node to other ops. Where there is
                   none, or it returns None, the op's own decomposition is used.
"""

from __future__ import annotations

from typing import Any

from graphwright.emitters.pytorch import unsigned
from graphwright.emitters.pytorch.quantized import raise_quantized_layers
from graphwright.emitters.pytorch.recurrent import raise_recurrent_layers
from graphwright.emitters.pytorch.spellings import FAMILIES
from graphwright.emitters.weights import DTYPE_CODES
from graphwright.ir import Graph, Node
from graphwright.ir.passes.channels_first import keep_channels_first
from graphwright.ir.passes.legalize import legalize
from graphwright.ir.passes.merge_reshapes import merge_reshapes
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.widen_narrow import widen_narrow


class Lowering(*FAMILIES):  # type: ignore[misc]
    """Every family of spellings, over one context."""


def _has_torch_dtypes(node: Node) -> bool:
    return all(value.dtype.name in DTYPE_CODES for value in node.operands + node.outputs)


def has_spelling(kind: str) -> bool:
    """Whether torch can say some nodes of this op."""
    return hasattr(Lowering, f"emit_{kind}")


def supports(node: Node) -> bool:
    """Whether torch can say this node as it stands."""
    if not has_spelling(node.kind) or not _has_torch_dtypes(node):
        return False
    check = getattr(Lowering, f"supports_{node.kind}", None)
    return not unsigned.is_needed(node) and (check is None or check(node))


def _lower_refused(node: Node) -> Any:
    rule = getattr(Lowering, f"lower_{node.kind}", None)
    return rule(node) if rule is not None and _has_torch_dtypes(node) else None


def prepare(graph: Graph, *, quantized_layers: bool = True) -> Graph:
    """A copy of ``graph`` with its layers raised, in which every node has a spelling.

    Without ``quantized_layers``, dynamic quantisation is written out as arithmetic.
    """
    graph = graph.copy()
    changed = raise_layers(graph) | raise_recurrent_layers(graph)
    if quantized_layers:
        changed |= raise_quantized_layers(graph)
    if keep_channels_first(graph):
        raise_layers(graph)
    if merge_reshapes(graph) or changed:
        simplify(graph)
    legalize(graph, supports, "PyTorch", [widen_narrow, unsigned.lower, _lower_refused])
    return graph
