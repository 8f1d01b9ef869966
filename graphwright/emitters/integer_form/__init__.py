"""One integer form for QDQ, ONNX Runtime's QOperator and TFLite's int8, for any target.

Activations stay 8-bit from layer to layer, and weights stay 8-bit:

=========================================  =====================================================
Between dequantisers and a quantiser       Becomes
=========================================  =====================================================
A convolution or a dense layer             ``QLinearConv`` or ``QLinearMatMul``
Any elementwise function of one tensor     ``q.Lookup``, or nothing if it changes no code
Sums, products, means and average pools    ``q.Add``, ``q.Mul``, ``q.ReduceMean`` and so on
Ops that move or pick items, and maxima    The same op on the codes
ReLU or a clip after any of these          ``Clip`` on the codes
=========================================  =====================================================

A layer whose result is not quantised, or whose bias is no whole number of steps, keeps its 8-bit
factors in ``ConvInteger`` or ``MatMulInteger``. Everything else stays between its quantisers.
"""

from __future__ import annotations

from graphwright.emitters.integer_form import arithmetic, layers, moves
from graphwright.emitters.integer_form.operands import BYTES
from graphwright.emitters.integer_form.tables import tabulate
from graphwright.ir.graph import Graph, Node
from graphwright.ir.passes.anchors import anchor_sizes_early
from graphwright.ir.passes.quantized_weights import fold_quantized_weights
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.rewrite import rewrite

__all__ = ["to_integer_form"]


def to_integer_form(graph: Graph) -> None:
    """Rewrite ``graph`` in place. Call it before weights are folded, which makes them floats."""
    if not any(map(_has_quantised_activations, graph.walk())):
        return
    simplify(graph)
    anchor_sizes_early(graph)
    rewrite(graph, layers.fold_codes)
    fold_quantized_weights(graph)
    rewrite(graph, lambda node: layers.fold_codes(node) or moves.sink_dequantiser(node))
    tabulate(graph)
    rewrite(graph, moves.hoist_quantiser)
    tabulate(graph)
    rewrite(graph, layers.requantised_layer)
    rewrite(graph, layers.scaled_layer)
    rewrite(graph, arithmetic.on_codes)
    rewrite(graph, moves.hoist_clip)


def _has_quantised_activations(node: Node) -> bool:
    if node.kind == "QuantizeLinear":
        return node.output.dtype in BYTES
    is_dequantiser = node.kind == "DequantizeLinear"
    return is_dequantiser and node.inputs[0].dtype in BYTES and node.inputs[0].data is None
