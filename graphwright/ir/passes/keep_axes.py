"""Give a rank to the outputs that lose an axis only in the runs where it is 1.

It is for targets in which every tensor has a fixed number of axes. They refuse those runs.
"""

from __future__ import annotations

from graphwright.ir import dims
from graphwright.ir.builder import op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.rewrite import rewrite

TARGET_LIMIT = "this target cannot"
"""How the message of a check starts if the limit is the target's, and not the model's."""
_MESSAGE = f"{TARGET_LIMIT} vary an output's number of axes, so squeeze needs {{}} != 1"


def keep_axes(graph: Graph, kinds: tuple[str, ...] = ("Squeeze", "If")) -> bool:
    """Replace each such squeeze, if its op is one of ``kinds``, by a Check."""
    return rewrite(graph, lambda node: _keep(node) if node.kind in kinds else None)


def _keep(node: Node) -> Value | None:
    if len(node.outputs) != 1 or node.output.consumers or node.output not in node.graph.outputs:
        return None
    if node.kind == "Squeeze":
        x, axes = node.inputs
        if axes is not None or not x.has_rank or node.output.has_rank:
            return None
        free = (n for n in x.shape if not isinstance(n, int) and not dims.at_least(n, 2))
        for size in dict.fromkeys(free):
            op.Check(~op.Equal(size, 1), message=_MESSAGE.format(size))
        ones = [axis for axis, size in enumerate(x.shape) if size == 1]
        return op.Squeeze(x, ones) if ones else x
    then, otherwise = node.attrs["then_branch"], node.attrs["else_branch"]
    squeeze, x = then.outputs[0].made_by("Squeeze"), otherwise.outputs[0]
    if otherwise.nodes or squeeze is None or squeeze.inputs[0] is not x or not x.has_rank:
        return None
    axes = squeeze.inputs[1]
    if axes is None or not axes.ints:
        return None
    op.Check(~node.inputs[0], message=_MESSAGE.format(x.shape[axes.ints[0]]))
    return x
