"""Replace formulas that lose precision when they are computed step by step."""

from __future__ import annotations

from graphwright.ir.builder import op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.pattern import P, Rule, first_match
from graphwright.ir.rewrite import rewrite


def stabilize(graph: Graph) -> bool:
    """Turn the spelled-out form of log-softmax into the op."""
    return rewrite(graph, first_match(_RULES))


def _log_softmax(x: Value, total: Node) -> Value | None:
    axes = reduced_axes(*total.inputs)
    return op.LogSoftmax(x, axis=axes[0]) if axes is not None and len(axes) == 1 else None


_RULES: list[Rule] = [
    (P.Sub("x", P.Log(P.ReduceSum(P.Exp("x"), name="total", keepdims=True))), _log_softmax),
]
